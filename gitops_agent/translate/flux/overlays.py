"""Patches, images and common metadata as `spec.kustomize`."""

import json

from gitops_agent.model.objects import Obj
from gitops_agent.translate.fields import Fields, tidy

TARGET_FIELDS = ("group", "version", "kind", "name", "namespace", "labelSelector", "annotationSelector")


def overlay(fields: Fields) -> Obj:
    """The beta versions' two further lists of patches keep their places in Kustomize's order."""
    patches = [{"patch": json.dumps(patch)} for patch in fields.maps("patchesStrategicMerge")]
    patches += [_patch(entry, entry.text("patch", required=True)) for entry in fields.parts("patches")]
    patches += [_patch(entry, json.dumps(entry.maps("patch"))) for entry in fields.parts("patchesJson6902")]
    images = [entry.pick("name", "newName", "newTag", "digest") for entry in fields.parts("images")]
    return {"patches": patches, "images": images}


def post_renderers(spec: Fields) -> Obj:
    """One run of Kustomize does for all of them: it keeps the order of patches, and of images, which come last."""
    merged: Obj = {"patches": [], "images": []}
    for renderer in spec.parts("postRenderers"):
        step = overlay(renderer.part("kustomize"))
        if merged["images"] and any("image" in patch.get("patch", "") for patch in step["patches"]):
            why = "it patches images that an earlier post-renderer's images change; move those images to the last one"
            renderer.refuse(why, "kustomize")
        merged = {key: merged[key] + step[key] for key in merged}
    if spec.choice("postRenderStrategy", "combined", "separate", "nohooks") == "nohooks" and any(merged.values()):
        why = "patches and images reach hooks too; narrow them so that they match none, and remove this field"
        spec.refuse(why, "postRenderStrategy")
    return merged


def with_common_metadata(kustomize: Obj, spec: Fields) -> Obj:
    """Kustomize's commonAnnotations would reach pod templates, and restart the pods."""
    common = spec.part("commonMetadata")
    labels, patches = common.text_map("labels"), kustomize["patches"]
    # A strategic merge would also drop every null, and those mean something in a HelmRelease's values.
    steps = [
        {"op": "add", "path": "/metadata/annotations/" + key.replace("~", "~0").replace("/", "~1"), "value": value}
        for key, value in common.text_map("annotations").items()
    ]
    if steps:
        patches = [*patches, {"patch": json.dumps(steps), "target": {"name": ".*"}}]
    return tidy(kustomize | {"patches": patches, "labels": labels and [{"pairs": labels}]})


def _patch(entry: Fields, text: str) -> Obj:
    target = entry.part("target").pick(*TARGET_FIELDS)
    # An empty target selects everything, while none leaves it to the patch's own name.
    return {"patch": text, "target": target} if entry.has("target") else {"patch": text}
