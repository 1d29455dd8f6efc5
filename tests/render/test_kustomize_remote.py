import json

import pytest
import yaml

from gitops_agent.model.errors import Reason, TemporaryError
from gitops_agent.model.limits import Limits
from tests.support.world import TOOLBOX, Repository


@pytest.fixture
def upstream(repo, www):
    (www.root / "org").mkdir()
    upstream = Repository(www.root / "org/lib.git")
    upstream.commit({"base/kustomization.yaml": "resources: [../a.yaml]", "a.yaml": repo.object("old")})
    upstream.git("tag", "v1")
    upstream.first = upstream.git("rev-parse", "HEAD")
    upstream.commit({"a.yaml": repo.object("new")})
    upstream.address = f"{www.url}/org/lib.git"
    return upstream


def test_a_remote_base_is_built_at_its_tag_branch_or_commit(repo, upstream):
    ends = {"//base?ref=v1": "old", "/base?ref=main": "new", f"//base?ref={upstream.first}": "old", "//base": "new"}
    for end, name in ends.items():
        repo.write({"kustomization.yaml": f"namePrefix: x-\nresources: ['{upstream.address}{end}']"})
        assert repo.names() == [f"x-{name}"]


def test_a_remote_base_is_confined_like_any_artifact(repo, upstream):
    repo.write({"kustomization.yaml": f"resources: ['{upstream.address}//base']"})
    for reference in ("../../outside.yaml", f"{upstream.url}//base", f"git::{upstream.url}"):
        upstream.commit({"base/kustomization.yaml": f"resources: ['{reference}']"})
        assert repo.error().reason == Reason.UNSAFE_CONTENT
    upstream.commit({"base/kustomization.yaml": f"resources: ['{upstream.address}//base']"})
    assert "includes itself" in repo.error().message


def test_remote_files_are_downloaded_within_the_limits(repo, www):
    www.write({"install": repo.object("a"), "patch.yaml": repo.object("a", rest="data: {b: c}"), "app.ini": "x"})
    generator = f"[{{name: g, files: ['{www.url}/app.ini'], options: {{disableNameSuffixHash: true}}}}]"
    text = f"resources: ['{www.url}/install']\npatches: [{{path: '{www.url}/patch.yaml'}}]"
    repo.write({"kustomization.yaml": f"{text}\nconfigMapGenerator: {generator}"})
    assert {name: obj["data"] for name, obj in repo.objects().items()} == {"a": {"b": "c"}, "g": {"app.ini": "x"}}
    assert "--max-download-size" in repo.error(limits=Limits(max_download_size=10)).message
    (www.root / "patch.yaml").unlink()
    assert "patch.yaml: the server answered 404" in repo.error(kind=TemporaryError).message


@pytest.mark.parametrize(
    "text", ["resources: ['URL/a.yaml']", "resources: ['URL/a/b//c']", "helmCharts: [{name: a, repo: 'URL'}]"]
)
def test_a_flag_forbids_all_that_is_remote(repo, www, text):
    repo.write({"kustomization.yaml": text.replace("URL", www.url)})
    repo.context["allow_remote_bases"] = False
    assert "--no-remote-bases" in repo.error().message
    assert repo.digest() and not www.requests


@pytest.mark.parametrize(
    "more",
    [
        {},
        {"valuesFile": "v.yaml", "namespace": "other"},
        {"valuesFile": "v.yaml", "valuesMerge": "merge", "includeCRDs": True},
        {"valuesMerge": "merge"},
        {"valuesFile": "v.yaml", "valuesMerge": "replace", "additionalValuesFiles": ["w.yaml"]},
    ],
)
def test_helm_charts_give_what_kustomize_gives(repo, www, publish, more):
    crd = repo.object("crd", "CustomResourceDefinition").replace("v1", "apiextensions.k8s.io/v1")
    publish("db", "1.0.0", {"values.yaml": "a: own\nb: own", "crds/a.yaml": crd})
    entry = {"name": "db", "repo": www.url, "version": "1.0.0", "releaseName": "r", "valuesInline": {"a": "inline"}}
    kustomization = {"namespace": "shop", "nameSuffix": "-x", "helmCharts": [entry | more]}
    repo.write({"kustomization.yaml": json.dumps(kustomization), "v.yaml": "a: file\nc: file", "w.yaml": "d: more"})
    found = repo.objects()
    built = repo.tool("kustomize", "build", "--enable-helm", f"--helm-command={TOOLBOX.path('helm')}")
    expected = {obj["metadata"]["name"]: obj for obj in yaml.safe_load_all(built)}
    if "namespace" not in more:
        expected["db-x"]["metadata"]["namespace"] = "shop"  # Kustomize 5.8 leaves this to whoever applies it.
    assert found == expected
    www.requests.clear()
    assert repo.objects() == found and not www.requests  # Kustomize has left the chart in charts/.
