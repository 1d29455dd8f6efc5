"""Random commits, moves, hand edits and look-alikes over three Sources, against a model of what must be live."""

import random

import pytest

from tests.support import objects as o

SOURCES = ("red", "green", "blue")
NAMES = [f"{kind}/o{number}" for kind in ("ConfigMap", "ServiceAccount") for number in range(5)]


def manifest(name, value):
    kind, _, short = name.partition("/")
    return o.obj(kind, short, annotations={"value": value})


class History:
    def __init__(self, world, seed):
        self.world, self.random = world, random.Random(seed)
        self.git = {}  # Name to (Source, value).
        self.applied = {}  # Name to UID, for what the agent made and nobody has removed.
        self.foreign = {}  # Name to UID.
        self.log = []
        world.commit({f"{source}/anchor.yaml": o.obj("Secret", source) for source in SOURCES})
        for source in SOURCES:
            world.source(source)
        world.sync()

    def pick(self, names):
        return self.random.choice(sorted(names)) if names else None

    def commit(self, name, place):
        def file(source):
            return f"{source}/{name.replace('/', '-')}.yaml"

        files = {file(self.git.pop(name)[0]): None} if name in self.git else {}
        if place:
            self.git[name] = place
            files[file(place[0])] = manifest(name, place[1])
        self.world.commit(files)

    def add(self):
        if name := self.pick(set(NAMES) - set(self.git) - set(self.foreign)):
            self.commit(name, (self.pick(SOURCES), "new"))

    def change(self):
        if name := self.pick(self.git):
            self.commit(name, (self.git[name][0], f"v{self.random.randrange(3)}"))

    def move(self):
        if name := self.pick(self.git):
            self.commit(name, (self.pick(SOURCES), self.git[name][1]))

    def remove(self):
        if name := self.pick(self.git):
            self.commit(name, None)

    def edit_by_hand(self):
        if name := self.pick(self.applied):
            annotations = self.random.choice([{"value": "drift"}, {"value": None}, {"extra": "x"}])
            self.world.patch(name, {"metadata": {"annotations": annotations}}, "kubectl-edit")

    def delete_by_hand(self):
        if name := self.pick(self.applied):
            self.world.cluster.delete(self.world.ref(name))
            del self.applied[name]

    def copy_an_object(self):
        if name := self.pick(self.applied):
            original, short = self.world.get(name), f"copy{len(self.foreign)}"
            if self.random.choice([False, True]):
                self.world.restore(original, short)
            else:
                self.world.create(original | {"metadata": {"name": short, "labels": original["metadata"]["labels"]}})
            clone = f"{original['kind']}/{short}"
            self.foreign[clone] = self.world.uid(clone)

    def replace_a_leftover_with_a_look_alike(self):
        if name := self.pick(set(self.applied) - set(self.git)):
            labels = self.world.get(name)["metadata"]["labels"]
            self.world.cluster.delete(self.world.ref(name))
            del self.applied[name]
            self.foreign[name] = self.world.create(o.obj(*name.split("/"), labels=labels))["metadata"]["uid"]

    def sync(self):
        chosen = self.random.sample(SOURCES, self.random.randint(1, 3))
        self.log.append(f"sync {chosen}")
        self.world.sync(*chosen)
        live = {
            f"{kind}/{each['metadata']['name']}": each["metadata"]
            for kind in ("ConfigMap", "ServiceAccount")
            for each in self.world.list(kind, "gitops-agent.dev/name")
        }
        for name, uid in self.foreign.items():
            assert live.pop(name, {}).get("uid") == uid, (f"{name} was not the agent's to delete", self.log)
        for name, (source, value) in self.git.items():
            if name in self.applied:
                assert live.get(name, {}).get("uid") == self.applied[name], (f"{name} was deleted", self.log)
            if source in chosen:
                found = live[name]["labels"]["gitops-agent.dev/name"], live[name]["annotations"]
                assert found == (source, {"value": value}), (f"{name} differs from its render", self.log)
        for name in set(live) - set(self.git):
            assert live[name]["labels"]["gitops-agent.dev/name"] not in chosen, (f"{name} leaked", self.log)
        self.applied = {name: meta["uid"] for name, meta in live.items()}


@pytest.mark.parametrize("seed", range(3))
def test_the_cluster_matches_the_renders_and_nothing_foreign_is_deleted(world, seed):
    history = History(world, seed)
    steps = [
        *(history.add, history.add, history.change, history.move, history.move, history.remove),
        *(history.edit_by_hand, history.delete_by_hand, history.copy_an_object),
        history.replace_a_leftover_with_a_look_alike,
    ]
    for _ in range(30):
        for step in history.random.choices(steps, k=history.random.randint(1, 5)):
            history.log.append(step.__name__)
            step()
        history.sync()
    assert history.foreign and history.applied
