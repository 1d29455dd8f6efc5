import json

import pytest

from gitops_agent.model.errors import Reason

POD = "spec: {containers: [{name: a, image: 'nginx:1'}]}\n"
HOOK = "  annotations: {helm.sh/hook: pre-install}\n"
OVERLAY = {
    "patches": [{"target": {"kind": "Pod"}, "patch": "- {op: add, path: /spec/hostname, value: host}"}],
    "images": [{"name": "nginx", "newTag": "2"}],
    "components": ["../extra"],
    "labels": [{"pairs": {"team": "08"}}],
    "namespace": "moved",
    "namePrefix": "a-",
    "nameSuffix": "-z",
}


@pytest.mark.parametrize(
    "files",
    [
        {},
        {"app/Chart.yaml": "apiVersion: v2\nname: c\nversion: 1.0.0"},
        {"app/kustomization.yaml": "resources: [templates/p.yaml]"},
    ],
    ids=["plain", "helm", "kustomize"],
)
def test_every_field_applies_on_top_of_every_renderer(repo, files):
    repo.write(
        {
            **files,
            "app/templates/p.yaml": repo.object("p", "Pod", POD) + "---\n" + repo.object("h", "Pod", HOOK + POD),
            "extra/kustomization.yaml": "kind: Component\ncommonAnnotations: {from: component}",
        }
    )
    result = repo.render("app", kustomize=OVERLAY)
    for found, name in ((result.manifests, "a-p-z"), (result.hooks, "a-h-z")):
        [manifest] = found
        meta = manifest.obj["metadata"]
        assert (meta["name"], meta["namespace"], meta["labels"]) == (name, "moved", {"team": "08"})
        assert meta["annotations"]["from"] == "component"
        assert manifest.obj["spec"] == {"containers": [{"name": "a", "image": "nginx:2"}], "hostname": "host"}
        assert manifest.origin.startswith("app/templates/p.yaml")


def test_hooks_may_share_a_name_or_have_none(repo):
    unnamed = repo.object("job-", "Pod", HOOK).replace("name:", "generateName:")
    repo.write({"a.yaml": "---\n".join([repo.object("a"), repo.object("a", rest=HOOK), unnamed])})
    result = repo.render(kustomize={"namePrefix": "x-"})
    assert [each.obj["metadata"] for each in result.manifests] == [{"name": "x-a"}]
    names = [(each.obj["metadata"].get("name"), each.obj["metadata"].get("generateName")) for each in result.hooks]
    assert names == [(None, "x-job-"), ("x-a", None)]


def test_a_patch_names_a_generated_object_without_its_hash(repo):
    repo.write({"kustomization.yaml": "configMapGenerator: [{name: env, literals: [a=b]}]"})
    [obj] = repo.objects(kustomize={"patches": [{"patch": repo.object("env", rest="data: {a: c}")}]}).values()
    assert obj["data"] == {"a": "c"} and obj["metadata"]["name"].startswith("env-")


def test_text_that_looks_like_another_type_stays_text(repo):
    data = {"a": "y", "b": "08", "c": "1234e56", "d": "2024-01-01", "e": "12:30", "on": "😀\n"}
    repo.write({"a.yaml": repo.object("a", rest=f"data: {json.dumps(data, ensure_ascii=False)}")})
    patch = {"target": {"kind": "ConfigMap"}, "patch": '[{"op": "add", "path": "/data/f", "value": "no"}]'}
    assert repo.objects(kustomize={"patches": [patch]})["a"]["data"] == data | {"f": "no"}


def test_mistakes_are_named(repo):
    repo.write({"app/a.yaml": repo.object("a"), "empty/README.md": ""})
    assert repo.error("app", kustomize={"components": ["../.."]}).reason == Reason.UNSAFE_CONTENT
    assert "'gone' is not a folder" in repo.error("app", kustomize={"components": ["gone"]}).message
    message = repo.error(
        "app", kustomize={"patches": [{"patch": repo.object("b", "Secret", "data: {p: hunter2}")}]}
    ).message
    assert "cannot build spec.kustomize: no resource matches" in message and "hunter2" not in message
    assert repo.error("empty", kustomize={"namespace": "a"}).reason == Reason.EMPTY_RENDER
