"""A sync that a hook has held up, while other Sources went on to newer commits."""

import pytest

from tests.support import objects as o
from tests.support.agent import running
from tests.support.processes import eventually


@pytest.mark.parametrize("heir", ["there before", "a new child"])
def test_it_does_not_take_back_an_object_that_has_moved_on(world, heir):
    hook = o.job("hook", running=True)
    hook["metadata"]["annotations"] = {"argocd.argoproj.io/hook": "PreSync"}
    own = {name: o.config_map(name) for name in ("slow", "heir", "app")}
    files = {f"{name}/all.yaml": obj for name, obj in own.items()}
    world.commit(files | {"slow/all.yaml": [own["slow"], hook, o.config_map("moving", "1")]})
    first = "heir" if heir == "there before" else "app"
    with running(world) as agent:
        world.save(first)
        world.reaches("Ready", first)
        world.save("slow")
        (pod,) = eventually(lambda: world.list("Pod"))

        files["heir/all.yaml"] = [own["heir"], o.config_map("moving", "2")]
        files["app/all.yaml"] = [own["app"], world.child("heir", interval="1h")]
        revision = world.commit(files)
        world.settle(first)
        world.reaches("Ready", "heir", revision)
        moved = world.get("ConfigMap/moving")

        ending = {"metadata": {"annotations": {"sandbox.gitops-agent.dev/outcome": None}}}
        world.patch(f"Pod/{pod['metadata']['name']}", ending)
        world.reaches("Ready", "slow", revision)
        assert agent.logged("starting again")
    assert world.get("ConfigMap/moving") == moved
    assert not world.events("OwnershipConflict")


def test_a_commit_that_does_not_concern_the_object_is_no_reason_to_start_again(world):
    hook = o.job("hook", running=True)
    hook["metadata"]["annotations"] = {"argocd.argoproj.io/hook": "PreSync"}
    own, heir, moving = (o.config_map(name) for name in ("own", "heir", "moving"))
    world.commit({"own/all.yaml": [own, moving]})
    with running(world) as agent:
        world.save("own")
        world.reaches("Ready", "own")
        revision = world.commit({"own/all.yaml": own, "heir/all.yaml": [heir, hook, moving]})
        world.save("heir")
        (pod,) = eventually(lambda: world.list("Pod"))

        world.commit({"own/all.yaml": o.config_map("own", "2"), "other/all.yaml": o.config_map("other")})
        world.save("other")
        world.reaches("Ready", "other")
        world.patch("ConfigMap/moving", {"metadata": {"annotations": {"touched": "so that it is examined again"}}})

        ending = {"metadata": {"annotations": {"sandbox.gitops-agent.dev/outcome": None}}}
        world.patch(f"Pod/{pod['metadata']['name']}", ending)
        eventually(lambda: world.get("ConfigMap/moving")["metadata"]["labels"]["gitops-agent.dev/name"] == "heir")
        world.reaches("Ready", "heir", revision)
        assert not agent.logged("starting again")
