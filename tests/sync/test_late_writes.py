"""A writer can stand still between its check of the Lease and its write, while its successor moves things on."""

from concurrent.futures import ThreadPoolExecutor
from threading import Event
from types import SimpleNamespace

import pytest

from gitops_agent.cli.options import ClusterFlags, MachineFlags
from gitops_agent.cli.session import Session, write_under
from gitops_agent.model.source import SourceId
from gitops_agent.reconcile.pipeline import sync_source
from gitops_agent.reconcile.teardown import tear_down
from tests.support import objects as o
from tests.support.proxy import proxied

WRITES = {
    "status": "/sources/app/status",
    "record": "/secrets/gitops-agent.app.record",
    "hook": "/configmaps/hook",
    "object": "/configmaps/app",
}


def release(value):
    return o.config_map("app", value), o.config_map("hook", value, annotations={"argocd.argoproj.io/hook": "PreSync"})


def held_up(world, work, method, path, meanwhile, *, deposed):
    """Runs `work` on the Source. Its first such write reaches the server only after `meanwhile`."""
    direct, source = world.kubeconfig, SourceId(world.ns, "app")
    lease, caught, resumed = SimpleNamespace(held=True), Event(), Event()

    def hold(request):
        if request.command == method and request.path.partition("?")[0].endswith(path) and "dryRun" not in request.path:
            caught.set()
            resumed.wait(60)

    with proxied(world) as proxy, ThreadPoolExecutor() as pool:
        proxy.refuse = hold
        with Session(ClusterFlags(str(world.kubeconfig)), MachineFlags(world.folder / "own-cache")) as session:
            world.kubeconfig = direct
            run = session.run({source: world.get("Source/app")}, {source})
            write_under(run, lease, [])
            ending = pool.submit(work, run, run.sources[source])
            try:
                assert caught.wait(60)
                lease.held = not deposed
                noted = meanwhile()
            finally:
                resumed.set()
            return ending.result(), noted


def everything(world):
    return [world.get(name) for name in ("Source/app", "Secret/gitops-agent.app.record")], world.list("ConfigMap")


@pytest.mark.parametrize("write", WRITES)
def test_a_late_write_does_not_undo_what_the_successor_did(world, write):
    def succeed():
        world.deploy(*release("3"))
        return everything(world)

    world.deploy(*release("1"))
    world.commit({"app/all.yaml": list(release("2"))})
    ending, left = held_up(world, sync_source, "PATCH", WRITES[write], succeed, deposed=True)
    assert everything(world) == left
    assert "no longer holds the Lease" in ending.outcome.message


def test_a_late_deletion_spares_a_source_that_the_successor_has_synced(world):
    world.deploy(*release("1"))
    outcome, _ = held_up(world, tear_down, "DELETE", "/sources/app", lambda: world.deploy(*release("2")), deposed=True)
    assert world.exists("Source/app") and "no longer holds the Lease" in outcome.message


@pytest.mark.parametrize(("write", "name"), [("status", "Source/app"), ("record", "Secret/gitops-agent.app.record")])
def test_someone_elses_label_does_not_stop_a_writer_that_has_the_lease(world, write, name):
    def label():
        world.patch(name, {"metadata": {"labels": {"backup": "done"}}})

    world.deploy(*release("1"))
    revision = world.commit({"app/all.yaml": list(release("2"))})
    ending, _ = held_up(world, sync_source, "PATCH", WRITES[write], label, deposed=False)
    assert not ending.outcome.error and world.status()["lastAppliedRevision"] == revision
    assert world.get(name)["metadata"]["labels"]["backup"] == "done"


def test_a_hook_does_not_overwrite_an_object_that_someone_has_just_made(world):
    def make():
        return world.create(o.config_map("hook", "theirs"))

    world.deploy(o.config_map("app"))
    world.commit({"app/all.yaml": list(release("2"))})
    ending, theirs = held_up(world, sync_source, "PATCH", WRITES["hook"], make, deposed=False)
    assert world.get("ConfigMap/hook") == theirs
    assert ending.outcome.error.reason == "HookFailed"
