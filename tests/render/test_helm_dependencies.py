import io
import json
import tarfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from gitops_agent.model.content import Capabilities
from gitops_agent.model.errors import Reason
from gitops_agent.model.limits import Limits
from gitops_agent.sandbox import servers
from tests.support.world import TOOLBOX


def chart_file(name, *dependencies):
    return json.dumps({"apiVersion": "v2", "name": name, "version": "1.0.0", "dependencies": dependencies})


def packed(files):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w:gz") as archive:
        for name, content in {"sub/Chart.yaml": chart_file("sub"), **files}.items():
            member, raw = tarfile.TarInfo(name), content.encode() if isinstance(content, str) else content
            member.size = len(raw)
            archive.addfile(member, io.BytesIO(raw))
    return data.getvalue()


def versions(repo, path, **options):
    return {name: obj["data"]["version"] for name, obj in repo.objects(path, **options).items()}


def test_two_charts_build_at_once_each_by_its_lock_file(repo, www, publish):
    wanted = {"name": "db", "version": "^1.0.0", "repository": www.url}
    for name, version in (("a", "1.0.0"), ("b", "1.1.0")):
        publish("db", version)
        repo.write({f"{name}/Chart.yaml": chart_file(name, wanted)})
        repo.tool("helm", "dependency", "update", name)
        (repo.root / name / f"charts/db-{version}.tgz").unlink()
    publish("db", "1.2.0")
    repo.write({"unlocked/Chart.yaml": chart_file("unlocked", wanted), "a/.helmignore": "*.tgz"})
    before = sorted(repo.root.rglob("*"))
    with ThreadPoolExecutor() as pool:
        found = list(pool.map(lambda path: versions(repo, path)["db"], ["a", "b", "unlocked"]))
    assert found == ["1.0.0", "1.1.0", "1.2.0"]
    assert sorted(repo.root.rglob("*")) == before
    repo.write({"a/Chart.yaml": chart_file("a", wanted | {"version": "^2"})})
    assert "does not match a/Chart.lock; run `helm dependency update`" in repo.error("a").message


def test_a_dependency_comes_from_a_registry(repo, publish):
    with servers.registry(TOOLBOX) as host:
        repo.tool("helm", "push", "--plain-http", publish("db", "1.2.0"), f"oci://{host}/charts")
        wanted = {"name": "db", "version": "1.x", "repository": f"oci://{host}/charts"}
        repo.write({"Chart.yaml": chart_file("app", wanted)})
        assert versions(repo, ".", insecure=True) == {"db": "1.2.0"}


def test_aliases_conditions_and_nested_local_charts_work(repo, www, publish):
    publish("db", "1.0.0")
    publish("db", "2.0.0")
    db = {"name": "db", "version": "1.0.0", "repository": www.url}
    listed = [
        db | {"alias": "old"},
        db | {"alias": "new", "version": "2.0.0"},
        db | {"alias": "spare", "condition": "spare.enabled"},
    ]
    local = {"name": "lib", "version": "1.x", "repository": "file://../lib"}
    repo.write({"app/Chart.yaml": chart_file("app", *listed, local), "lib/Chart.yaml": chart_file("lib", db)})
    found = versions(repo, "app", helm={"set": {"spare.enabled": False}})
    assert found == {"old": "1.0.0", "new": "2.0.0", "db": "1.0.0"}
    digest = repo.digest("app")
    repo.write({"lib/values.yaml": "a: 1"})
    assert repo.digest("app") != digest


@pytest.mark.parametrize(
    ("repository", "words"),
    [
        ("file://../..", "outside the artifact"),
        ("file:///", "outside the artifact"),
        ("file://.", "depends on itself"),
        ("file://../gone", "there is no Chart.yaml"),
        ("@stable", "write its repository as an address"),
    ],
)
def test_a_dependency_that_cannot_be_built_says_why(repo, repository, words):
    repo.write({"c/Chart.yaml": chart_file("c", {"name": "db", "version": "1.0.0", "repository": repository})})
    assert words in repo.error("c").message


@pytest.mark.parametrize(
    "files",
    [
        {"sub/values.schema.json": '{"$ref": "../outside.yaml"}'},
        {"sub/values.schema.json": '\ufeff{"default": {"$id": "outside.yaml"}, "$ref": "outside.yaml"}'},
        {"sub/charts/deep.tgz": packed({"sub/values.schema.json": '{"$ref": "outside.yaml"}'})},
        {"sub/../../outside.yaml": ""},
    ],
)
def test_a_packed_subchart_is_confined_too(repo, files):
    repo.write({"Chart.yaml": chart_file("c"), "charts/sub-1.0.0.tgz": packed(files)})
    assert repo.error().reason == Reason.UNSAFE_CONTENT


def test_a_packed_subchart_cannot_unpack_without_limit(repo):
    repo.write({"Chart.yaml": chart_file("c"), "charts/sub-1.0.0.tgz": packed({"sub/big": "0" * 99_999})})
    assert "--max-unpacked-size" in repo.error(limits=Limits(max_unpacked_size=9999)).message


def test_api_versions_are_exactly_the_clusters_without_asking_it(repo):
    data = """data:
  text: .Capabilities.APIVersions.Has {{ "x .Capabilities.APIVersions.Has y" }} {{/* lookup "v1" */}}
  has: {{ .Capabilities.APIVersions.Has "policy/v1beta1" }} {{ "a.io/v1" | $.Capabilities.APIVersions.Has }}"""
    sub = packed({"sub/templates/a.yaml": repo.object("sub", rest=data)})
    repo.write(
        {"Chart.yaml": chart_file("c"), "charts/sub-1.0.0.tgz": sub, "templates/a.yaml": repo.object("a", rest=data)}
    )
    repo.context["kubeconfig"] = lambda: pytest.fail("the chart needs no server")
    result = repo.render(capabilities=lambda: Capabilities("v1.34.0", frozenset({"v1", "a.io/v1"})))
    expected = {"text": ".Capabilities.APIVersions.Has x .Capabilities.APIVersions.Has y", "has": "false true"}
    assert [each.obj["data"] for each in result.manifests] == [expected] * 2
    assert not result.uses_lookup


def test_lookup_is_noticed_in_packed_subcharts_and_in_values(repo):
    call = '{{ lookup "v1" "Secret" "a" "b" | len }}'
    repo.write({"Chart.yaml": chart_file("c"), "templates/a.yaml": repo.object("a{{ tpl (default `` .Values.t) . }}")})
    assert not repo.render().uses_lookup
    assert repo.render(helm={"values": {"t": call}}).uses_lookup
    repo.write({"values.yaml": f"t: {json.dumps(call)}"})
    assert repo.render().uses_lookup
    repo.write({"values.yaml": f"# t: {call}"})
    assert not repo.render().uses_lookup
    repo.write({"charts/sub-1.0.0.tgz": packed({"sub/templates/a.yaml": repo.object(f"b{call}")})})
    assert repo.render().uses_lookup
