"""What goes wrong around a command, and not in its input."""

import json
import os
from pathlib import Path

from gitops_agent.model.markers import DELETE_OPTIONS
from tests.support import objects as o


def test_a_source_that_waits_for_its_finalizer_is_not_called_ready_and_its_objects_can_be_kept(world):
    world.deploy(o.config_map("app"))
    uid = world.uid("ConfigMap/app")
    world.patch("Source/app", {"metadata": {"finalizers": ["gitops-agent.dev/teardown"]}})
    world.kubectl("delete", "source", "app", "--wait=false")

    for flags in ((), ("--dry-run",)):
        refused = world.sync(*flags, code=1)
        assert refused.sources["app"]["state"] == "Deleting" and "--orphan" in refused.err
    assert world.agent("sync", "--once", "-n", world.ns).out == f"{world.ns}/app: Deleting\n"
    assert "It is being deleted" in world.agent("status", "-n", world.ns).out
    assert json.loads(world.agent("status", "-n", world.ns, "-o", "json").out)["sources"][0]["state"] == "Deleting"

    for reason_to_stay in (
        {"spec": {"deletionPolicy": "Orphan"}},
        {"spec": {"deletionPolicy": "Delete", "suspend": True}},
        {"spec": {"suspend": False}, "metadata": {"annotations": {DELETE_OPTIONS: "no-hooks,orphan"}}},
    ):
        world.patch("Source/app", reason_to_stay)
        assert "leaves its objects" in world.agent("sync", "--once", f"{world.ns}/app", code=1).err

    world.agent("delete", f"{world.ns}/app", "--orphan", "--yes")
    world.sync()
    assert world.uid("ConfigMap/app") == uid


def test_a_sync_goes_on_when_nobody_reads_its_progress(world):
    world.source()
    revision = world.commit({"app/all.yaml": o.config_map("app")})
    reading, writing = os.pipe()
    os.close(reading)
    with world.spawn("sync", "--once", "-f", world.files, stderr=writing) as agent:
        os.close(writing)
        assert "Ready" in agent.stdout.read()
    assert (agent.returncode, world.status()["lastAppliedRevision"]) == (0, revision)


def test_a_full_disk_under_the_output_is_named(world):
    with Path("/dev/full").open("w") as full, world.spawn("crd", stdout=full) as agent:
        assert agent.stderr.read() == "error: cannot write to standard output: No space left on device\n"
    assert agent.returncode == 2


def test_a_filter_that_matches_nothing_is_named(world):
    world.deploy(o.config_map("app"))
    assert "No Source has the labels a=b" in world.agent("sync", "--once", "--selector", "a=b").err
    assert "no Sources in the namespace absent" in world.agent("status", "-n", "absent").err


def test_a_missing_namespace_comes_with_advice(world):
    hook = o.config_map("first", annotations={"helm.sh/hook": "pre-install"})
    for hooks in ([], [hook]):
        assert "createNamespace" in world.deploy(o.config_map("app"), *hooks, targetNamespace="absent", code=1).message
