import shutil

from tests.support.corpus import corpus
from tests.support.migration import running_pods, traces
from tests.support.objects import config_map


def test_podinfo_goes_from_kubectl_to_the_agent_and_back_with_the_same_pods(world):
    folder = shutil.copytree(corpus("podinfo") / "kustomize", world.repo.folder / "app")
    world.commit({})
    world.kubectl("apply", "-k", folder)
    world.kubectl("scale", "deployment/podinfo", "--replicas=2")  # As its autoscaler would.
    pods = running_pods(world)
    world.source()
    assert world.diff().out.count("only its ownership changes, from kubectl") == 3
    for way_back in ([], ["--server-side"]):
        world.sync()
        assert running_pods(world) == pods
        world.agent("delete", "--orphan", "--yes", f"{world.ns}/app")
        assert traces(world) == []
        world.kubectl("apply", "-k", folder, *way_back)
        assert running_pods(world) == pods


def test_orphaning_takes_the_children_along_and_minds_a_parent_that_would_bring_one_back(world):
    world.commit({"one/a.yaml": config_map("a"), "two/b.yaml": config_map("b", markers={"prune": "allowed"})})
    world.deploy(world.child("one"), world.child("two"), config_map("c"))
    root, child = f"{world.ns}/app", f"{world.ns}/one"
    assert "give one of the two" in world.agent("delete", "--orphan", "--purge", root, code=2).err
    assert "would create it again" in world.agent("delete", "--orphan", "--yes", child, code=2).err
    assert "Delete 3 Sources" in world.agent("delete", "--orphan", root, stdin="n\n", code=1).err

    world.agent("suspend", root)
    world.agent("delete", "--orphan", "--yes", child)
    assert set(world.agent("delete", "--orphan", root, "-o", "json", stdin="y\n").sources) == {"app", "two"}
    assert [world.value(name) for name in "abc"] == ["1"] * 3
    assert traces(world) == ["ConfigMap/b"]  # The marker that its author wrote.
    world.kubectl("apply", "--server-side", manifest=config_map("a", "2"))
    assert world.value("a") == "2"
