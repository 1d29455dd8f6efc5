"""Dependencies, children and deletion under a running agent."""

import pytest

from tests.support import objects as o
from tests.support.agent import running
from tests.support.processes import eventually


def needs(*names):
    return [{"name": name} for name in names]


def delete(world, *names):
    world.kubectl("delete", "source", *names, "--timeout=60s")


def test_a_dependent_starts_when_its_dependency_is_ready_at_its_newest_revision_and_goes_first(world):
    world.commit({"db/a.yaml": o.job("schema", running=True), "app/a.yaml": o.config_map("app")})
    world.save(dependsOn=needs("db"))
    with running(world):
        eventually(lambda: "does not exist" in str(world.status()))
        world.save("db", wait=True)
        (pod,) = eventually(lambda: world.list("Pod"))
        assert world.status()["state"] == "Processing" and not world.exists("ConfigMap/app")
        world.patch(f"Pod/{pod['metadata']['name']}", {"metadata": {"annotations": None}})
        world.reaches("Ready")

        revision = world.commit({"db/a.yaml": o.config_map("db"), "app/a.yaml": o.config_map("app", "2")})
        with world.writes() as written:
            world.request_sync()
            world.reaches("Ready", revision=revision)
            delete(world, "db", "app")
    order = [each for each in written if "configmaps" in each]
    assert order == ["patch configmaps/db", "patch configmaps/app", "delete configmaps/app", "delete configmaps/db"]
    assert world.list("Secret") == []


def test_a_cycle_is_named_and_ends_when_it_is_broken(world):
    world.commit({f"{name}/a.yaml": o.config_map(name) for name in "ab"})
    world.save("a", dependsOn=needs("b"))
    world.save("b", dependsOn=needs("a"))
    with running(world):
        world.reaches("Error", "a")
        assert f"{world.ns}/a -> {world.ns}/b -> {world.ns}/a" in world.conditions("a")["Stalled"]["message"]
        world.save("b")
        world.reaches("Ready", "a")


def test_renaming_a_child_recreates_nothing_and_removing_it_tears_it_down(world):
    def root(*names):
        children = [world.child(name, path="shop", interval="1h") for name in names]
        revision = world.commit({"app/all.yaml": [o.config_map("root"), *children]})
        world.settle()
        world.reaches("Ready", revision=revision)

    world.commit({"app/all.yaml": o.config_map("root"), "shop/all.yaml": [o.config_map(f"c{n}") for n in range(12)]})
    world.save(wait=True)
    with running(world):
        root("old")
        uids = [each["metadata"]["uid"] for each in world.list("ConfigMap", "gitops-agent.dev/name=old")]
        root("new")
        assert [each["metadata"]["uid"] for each in world.list("ConfigMap", "gitops-agent.dev/name=new")] == uids
        assert len(uids) == 12 and not world.get("Source/old")

        root()
        assert "13 of 14 objects" in world.status()["heldDeletions"][0]["reason"]
        world.agent("approve", f"{world.ns}/app")
        eventually(lambda: not world.get("Source/new"))
        assert world.list("ConfigMap", "gitops-agent.dev/name=new") == []


def test_a_parents_repair_undoes_no_suspension_or_request_on_its_child(world):
    world.commit({"app/all.yaml": world.child("child", suspend=False), "child/a.yaml": o.config_map("a")})
    world.save(wait=True)
    with running(world):
        world.reaches("Ready")
        world.kubectl("patch", "source", "child", "--type=merge", "-p", '{"spec": {"suspend": true, "path": "x"}}')
        world.kubectl("annotate", "source", "child", "gitops-agent.dev/sync-requested=now")
        eventually(lambda: world.get("Source/child")["spec"]["path"] == "child")
        world.agent("sync", "--once", f"{world.ns}/app", "--refresh")
        child = world.get("Source/child")
    assert child["spec"]["suspend"] and "gitops-agent.dev/sync-requested" in child["metadata"]["annotations"]


def test_the_finalizer_follows_the_deletion_policy_and_needs_no_repository(world):
    world.commit({f"{name}/a.yaml": o.config_map(name) for name in ("goes", "orphans", "suspended")})
    world.commit({"goes/data.yaml": o.claim("data")})
    world.save("goes")
    world.save("orphans", deletionPolicy="Orphan")
    world.save("suspended")
    with running(world):
        for name in ("goes", "orphans", "suspended"):
            world.reaches("Ready", name)
        world.agent("suspend", f"{world.ns}/suspended")
        world.repo.folder.rename(world.folder / "gone")
        delete(world, "goes", "orphans", "suspended")
    assert [world.exists(f"ConfigMap/{name}") for name in ("goes", "orphans", "suspended")] == [False, True, True]
    assert world.exists("PersistentVolumeClaim/data") and world.list("ConfigMap", "gitops-agent.dev/name") == []


@pytest.mark.parametrize("lost", ["account", "kubeconfig", "finalizer"])
def test_a_deletion_that_cannot_be_done_orphans_with_an_event(world, lost):
    world.commit({"app/a.yaml": o.config_map("a")})
    world.create(o.rbac("Role", "tenant", rules=[o.rule(["configmaps"])]))
    world.create(o.binding("tenant", "tenant", "tenant", world.ns))
    world.create(o.secret("remote", value=world.kubeconfig.read_text()))
    specs = {
        "account": {"serviceAccountName": "tenant"},
        "kubeconfig": {"kubeConfig": {"secretRef": {"name": "remote"}}},
        "finalizer": {"wait": True, "timeout": "1s"},
    }
    world.save(**specs[lost])
    with running(world):
        world.reaches("Ready")
        world.kubectl("delete", "rolebinding/tenant", "secret/remote")
        world.patch("ConfigMap/a", {"metadata": {"finalizers": ["example.com/stuck"]}})
        delete(world, "app")
    assert world.get("ConfigMap/a") and len(world.events("Orphaned")) == 1


def test_removing_the_crd_or_the_agents_namespace_deletes_no_workload(empty_world):
    world = empty_world
    world.commit({"app/a.yaml": o.config_map("a")})
    world.save()
    with running(world):
        world.reaches("Ready")
        world.kubectl("delete", "crd", "sources.gitops-agent.dev", "--timeout=60s")
    assert world.exists("ConfigMap/a")

    with running(world, until="installed the Source CRD"):
        world.cluster.rediscover()
        own = world.child("own", path="app", targetNamespace=world.ns)
        world.create(own | {"metadata": {"name": "own", "namespace": "gitops-system"}})
        eventually(lambda: world.get("Source/own", "gitops-system")["status"].get("state") == "Ready")
        world.kubectl("delete", "namespace", "gitops-system", "--wait=false")
        eventually(lambda: not world.get("Source/own", "gitops-system"))
    assert world.exists("ConfigMap/a")


def test_commands_ask_the_running_agent(world):
    world.commit({"child/a.yaml": o.config_map("c")})
    world.source(git={"url": world.repo.url, "branch": "main"}, path="app")
    with running(world) as agent:
        result = world.deploy(o.config_map("a"), o.claim("data"), world.child("child", dependsOn=needs("app")))
        assert "Asking the running agent" in result.err
        assert result.sources["app"]["state"] == result.sources["child"]["state"] == "Ready"
        assert result.actions["ConfigMap/a"] == "created" and world.exists("ConfigMap/c")
        assert world.deploy(o.config_map("BAD"), code=1).actions == {"ConfigMap/BAD": "failed"}
        # On its own branch, or the child could wake the agent to apply it before the command asks.
        world.repo.git("checkout", "--quiet", "-b", "next")
        result = world.deploy(o.config_map("a", "2"), code=3, git={"url": world.repo.url, "branch": "next"}, path="app")
        assert result.news == {
            "ConfigMap/a": "configured",
            "Source/child": "deleted",
            "PersistentVolumeClaim/data": "held",
        }
        assert agent.metric("syncs_total", name="app") >= 3
        eventually(lambda: not world.get("ConfigMap/c"))

        world.agent("delete", f"{world.ns}/app", "--yes", "--purge")
        assert not any(map(world.exists, ("Source/app", "ConfigMap/a", "PersistentVolumeClaim/data")))


def test_an_object_that_moves_to_a_child_that_does_not_exist_yet_is_kept(world):
    a, b = (world.child(name, interval="1h") for name in "ab")
    world.commit({"app/all.yaml": a, "a/all.yaml": [o.config_map("a"), o.config_map("moving")]})
    world.save(wait=True)
    with running(world):
        world.reaches("Ready")
        uid = world.uid("ConfigMap/moving")
        world.commit({"app/all.yaml": [a, b], "a/all.yaml": o.config_map("a"), "b/all.yaml": o.config_map("moving")})
        world.settle("a")
        world.settle()
    meta = world.get("ConfigMap/moving")["metadata"]
    assert (meta["uid"], meta["labels"]["gitops-agent.dev/name"]) == (uid, "b")


def test_a_parent_follows_its_child_into_failure_and_out_of_it(world):
    world.commit({"app/all.yaml": world.child("child", interval="1h"), "child/a.yaml": o.config_map("a")})
    world.save(wait=True)
    with running(world):
        world.reaches("Ready")
        world.commit({"child/a.yaml": "a: [b"})
        world.request_sync("child")
        world.reaches("Error")
        world.commit({"child/a.yaml": o.config_map("a", "2")})
        world.agent("sync", "--once", f"{world.ns}/app")
        assert world.value("a") == "2"


def test_no_command_or_deletion_waits_for_ever_on_a_source_that_nobody_serves(world):
    world.commit({f"{name}/a.yaml": o.config_map(name) for name in ("app", "db", "other")})
    world.save("other")
    world.save("db", {"s": "a"}, timeout="3s")
    world.save("app", {"s": "a"}, dependsOn=needs("db", "other"))
    with running(world, "--selector", "s=a"):
        world.reaches("Ready", "db")
        assert "other has not been synced" in world.agent("sync", "--once", f"{world.ns}/app", code=1).err
        world.patch("Source/db", {"metadata": {"finalizers": ["gitops-agent.dev/teardown", "example.com/x"]}})
        world.patch("Source/app", {"metadata": {"labels": {"s": "b"}}})
        world.kubectl("delete", "source", "app", "db", "--wait=false")
        eventually(lambda: world.get("Source/db")["metadata"]["finalizers"] == ["example.com/x"])
        assert not world.exists("ConfigMap/db")
        assert (
            "waits only for the finalizer example.com/x" in world.agent("sync", "--once", f"{world.ns}/db", code=1).err
        )


def test_a_record_that_cannot_be_stored_is_reported(world):
    world.create(o.obj("ResourceQuota", "q", spec={"hard": {"secrets": "0"}}))
    with running(world):
        assert "quota" in world.deploy(o.config_map("a"), code=1).message
    assert world.status()["state"] == "Error" and not world.exists("ConfigMap/a")
