import shutil

import pytest

from gitops_agent.sandbox import servers
from tests.support.corpus import corpus
from tests.support.world import TOOLBOX


def test_kube_prometheus_applies_in_one_run_and_the_second_writes_nothing(empty_world):
    world = empty_world
    shutil.copytree(corpus("kube-prometheus") / "manifests", world.repo.folder / "app", copy_function=shutil.copyfile)
    world.commit({})
    world.source(timeout="2m")

    first = world.sync().sources["app"]
    assert [change["action"] for change in first["changes"]] == ["created"] * 131

    with world.writes() as written:
        second = world.sync().sources["app"]
    assert [change["action"] for change in second["changes"]] == ["unchanged"] * 131
    assert written == []

    # Without its record the agent has to ask the server about every object, and comes to the same answer.
    world.kubectl("delete", "secret", "gitops-agent.app.record")
    with world.writes() as written:
        third = world.sync().sources["app"]
    assert [change["action"] for change in third["changes"]] == ["unchanged"] * 131
    assert sorted(written) == ["patch secrets/gitops-agent.app.record", "patch sources/app"]


@pytest.fixture
def podinfo(world):
    shutil.copytree(corpus("podinfo"), world.repo.folder, dirs_exist_ok=True, copy_function=shutil.copyfile)
    for folder in (world.repo.folder, *world.repo.folder.rglob("*")):
        folder.chmod(0o755)
    return world.commit({})


def assert_serving(world, name):
    assert world.get(f"Deployment/{name}")["status"]["availableReplicas"] >= 1
    assert world.true_conditions("podinfo") == {"Ready", "Available"}


def test_podinfo_as_a_kustomization_from_git(world, podinfo):
    world.source("podinfo", path="kustomize", wait=True)
    result = world.sync()
    assert result.actions == {
        f"{kind}/podinfo": "created" for kind in ("Service", "Deployment", "HorizontalPodAutoscaler")
    }
    assert world.status("podinfo")["lastAppliedRevision"] == podinfo
    assert_serving(world, "podinfo")
    assert world.sync().news == {}


def test_podinfo_as_a_chart_from_git_leaves_its_test_hooks_out(world, podinfo):
    helm = {"releaseName": "web", "values": {"replicaCount": 2}}
    world.source("podinfo", path="charts/podinfo", helm=helm, wait=True)
    assert world.sync().actions == {"Service/web-podinfo": "created", "Deployment/web-podinfo": "created"}
    assert world.get("Deployment/web-podinfo")["spec"]["replicas"] == 2
    assert_serving(world, "web-podinfo")
    assert world.sync().news == {}


def test_podinfo_from_a_helm_repository_by_range(world, podinfo):
    www = world.folder / "www"
    for version in ("6.1.0", "6.2.5", "6.3.0-rc.1", "7.0.0"):
        world.tool("helm", "package", world.repo.folder / "charts/podinfo", "--version", version, "-d", www)
    world.tool("helm", "repo", "index", www)
    with servers.file_server(www) as url:
        world.source("podinfo", helmRepo={"url": url, "chart": "podinfo", "version": "^6.0"}, wait=True)
        assert world.sync().sources["podinfo"]["revision"].startswith("6.2.5@sha256:")
    assert world.get("Deployment/podinfo")["metadata"]["labels"]["helm.sh/chart"] == "podinfo-6.2.5"
    assert_serving(world, "podinfo")


def test_podinfo_as_an_oci_artifact(world, podinfo):
    with servers.registry(TOOLBOX) as host:
        url = f"oci://{host}/podinfo"
        origin = ("--source", "local", "--revision", podinfo)
        world.tool("flux", "push", "artifact", f"{url}:v1", "--path", world.repo.folder / "kustomize", *origin)
        digest = world.tool("crane", "digest", f"{host}/podinfo:v1").strip()
        world.source("podinfo", oci={"url": url, "tag": "v1"}, insecure=True, wait=True)
        assert world.sync().sources["podinfo"]["revision"] == f"v1@{digest}"
    assert_serving(world, "podinfo")
