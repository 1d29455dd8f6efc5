"""A source's `kustomize` settings."""

import re

from gitops_agent.model.objects import Obj
from gitops_agent.translate.argocd._variables import Variables
from gitops_agent.translate.base import editing
from gitops_agent.translate.fields import Fields, tidy

_IMAGE = re.compile(r"(?:(?P<old>[^=]+)=)?(?P<name>[^=@]+?)(?::(?P<tag>[^:/@=]+))?(?:@(?P<digest>[^@=]+))?")
_TARGET = ("group", "version", "kind", "name", "namespace", "labelSelector", "annotationSelector")


def kustomize_fields(kustomize: Fields, variables: Variables) -> Obj:
    kustomize.drop("the agent renders with its own Kustomize", "version")
    kustomize.drop("a missing component fails the render", "ignoreMissingComponents")
    for key in ("kubeVersion", "apiVersions"):
        kustomize.refuse("remove it, and charts are rendered for the cluster as it is", key)
    for key in ("forceCommonLabels", "forceCommonAnnotations"):
        kustomize.flag(key)  # A Source's always win.
    annotations = kustomize.text_map("commonAnnotations")
    if kustomize.flag("commonAnnotationsEnvsubst"):
        annotations = {key: variables.expand(text, kustomize, "commonAnnotations") for key, text in annotations.items()}
    settings = {
        **{key: kustomize.text(key) for key in ("namespace", "namePrefix", "nameSuffix")},
        "images": [
            _image(kustomize, variables.expand(each, kustomize, "images")) for each in kustomize.texts("images")
        ],
        "labels": _labels(kustomize, variables),
        "commonAnnotations": annotations,
        "replicas": [_replicas(each) for each in kustomize.parts("replicas")],
        "patches": [_patch(each) for each in kustomize.parts("patches")],
        "components": kustomize.texts("components"),
    }
    return tidy({"kustomize": editing(tidy(settings))})


def _image(kustomize: Fields, text: str) -> Obj:
    """As `kustomize edit set image` reads it, where * keeps what is there."""
    match = _IMAGE.fullmatch(text)
    if not match or not (match["old"] or match["tag"] or match["digest"]):
        kustomize.error("images", "must have entries such as name:tag, name@digest or name=other:tag")
        return {}
    new = {"newName": match["old"] and match["name"], "newTag": match["tag"], "digest": match["digest"]}
    return {"name": match["old"] or match["name"], **{key: value for key, value in tidy(new).items() if value != "*"}}


def _labels(kustomize: Fields, variables: Variables) -> list[Obj]:
    given = kustomize.text_map("commonLabels")
    pairs = {key: variables.expand(text, kustomize, "commonLabels") for key, text in given.items()}
    selectors, templates = not kustomize.flag("labelWithoutSelector"), kustomize.flag("labelIncludeTemplates")
    reach = {"includeSelectors": True} if selectors else tidy({"includeTemplates": templates})
    return [{"pairs": pairs, **reach}] if pairs else []


def _replicas(entry: Fields) -> Obj:
    name, count = entry.text("name", required=True), entry.raw("count")
    if not re.fullmatch(r"[0-9]{1,9}", str(count)):
        entry.error("count", "must be a whole number")
        return {}
    return {"name": name, "count": int(count)}


def _patch(entry: Fields) -> Obj:
    entry.refuse("write the patch inline, or list it in the kustomization", "path")
    entry.refuse("move the patch into the kustomization", "options")
    target = entry.part("target")
    selected = tidy({key: target.text(key) for key in _TARGET})
    patch = {"patch": entry.text("patch", required=not entry.has("path"))}
    return patch | ({"target": selected} if entry.has("target") else {})
