"""The polls that Sources share, in a leader that runs in this process so that its races can be staged."""

import socket
import threading
import time
from contextlib import closing
from dataclasses import replace
from functools import partial, reduce

import pytest

from gitops_agent.cluster.auth.kubeconfig import load_login
from gitops_agent.cluster.client import Cluster
from gitops_agent.cluster.targets import Targets
from gitops_agent.cluster.transport import Transport
from gitops_agent.daemon.leader import Leader
from gitops_agent.daemon.metrics import Metrics
from gitops_agent.daemon.polls import Polls
from gitops_agent.daemon.settings import Settings
from gitops_agent.daemon.turns.questions import Questions, is_news
from gitops_agent.model.confinement import Confinement
from gitops_agent.model.errors import AgentError, Reason
from gitops_agent.model.formats.selectors import Selector
from gitops_agent.model.limits import Limits
from gitops_agent.model.objects import Ref
from gitops_agent.model.roles import role_objects
from gitops_agent.model.source.resource import SourceId
from gitops_agent.model.source.validation import parse_source
from gitops_agent.reconcile.inputs import Machine
from gitops_agent.reconcile.ownership.asking import ask
from gitops_agent.reconcile.ownership.rendered_by import version_of
from gitops_agent.reconcile.report.status import Status
from gitops_agent.system.threads.errands import Errands
from tests.support import objects as o
from tests.support.processes import eventually
from tests.support.world import TOOLBOX


@pytest.fixture
def leader(world):
    world.commit({"app/all.yaml": [o.config_map("app")]})
    world.save(labels={"shard": world.ns}, interval="100ms", timeout="1h")
    targets = Targets(Cluster(Transport(load_login(str(world.kubeconfig), None))))
    machine = Machine(world.folder / "cache", 2**30, TOOLBOX, Limits(min_interval=0.1, max_timeout=3600))
    settings = Settings(targets, machine, world.ns, Selector.parse(f"shard={world.ns}"), 2, 3600)
    leader = Leader(settings, lambda: True, Metrics(lambda: None))
    leader.start()
    try:
        world.reaches("Ready")
        eventually(lambda: leader._memories[SourceId(world.ns, "app")].settled)
        yield leader
    finally:
        leader.stop()


def test_timers_go_on_while_drift_is_being_noted(world, leader):
    """Noting drift may set a timer, so a timer that waited for it would stop the agent for good."""
    fired = threading.Event()
    with leader._place.drift._lock:
        leader._place.timers.after(SourceId(world.ns, "other"), "later", 0.3, fired.set)
        assert fired.wait(10)


@pytest.mark.parametrize("way", ["the answer to a write", "a read after a list"])
def test_a_spec_that_overtakes_the_watch_is_checked_for_confinement(world, leader, way):
    leader._watch.stop()
    role, told = world.cluster.apply(role_objects(Confinement("tenant"))[1]), []
    known = leader._sources[SourceId(world.ns, "app")]
    try:
        world.patch("Source/app", {"spec": {"path": "tenants-choice"}})
        if way == "a read after a list":
            leader._listed([known | {"metadata": known["metadata"] | {"resourceVersion": "1"}}])
        else:
            with leader._place.polls.since(0) as poll:
                run = replace(leader._place.run(poll), status_changed=lambda _, after: told.append(after))
                Status(run, known).deleting(None, "news for the receivers that the spec names")
        assert leader.too_loose and not told
        assert leader._sources[SourceId(world.ns, "app")]["spec"]["path"] == "app"
    finally:
        world.cluster.delete(Ref.of(role))


def test_a_corrected_kubeconfig_is_tried_though_its_secret_cannot_be_watched(world, leader):
    config = world.kubeconfig.read_text()
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        wrong = config.replace(world.sandbox.server, f"https://127.0.0.1:{closed.getsockname()[1]}")
        world.create(o.secret("spoke", value=wrong))
        world.commit({"far/all.yaml": [o.config_map("far")]})
        world.save("far", labels={"shard": world.ns}, interval="100ms", kubeConfig={"secretRef": {"name": "spoke"}})
        eventually(lambda: any(leader._place.silences._waiting.values()))
        for watch in leader._references._watches.values():
            watch.stop()
            watch.current.clear()
        world.patch("Secret/spoke", {"stringData": {"value": config}})
        world.reaches("Ready", "far")


@pytest.mark.parametrize(
    ("since", "asks_again"), [("nothing", False), ("a commit", True), ("an outage", False), ("a recovery", True)]
)
def test_a_deferred_teardown_asks_again_if_a_possible_heir_has_news(world, leader, since, asks_again):
    """Its own branch has gone, and the heir has not been asked yet: only the poll knows the heir's branch."""
    place, heir, away = leader._place, parse_source(world.get("Source/app")), world.folder / "away"
    obj = world.child("gone", git={"url": world.repo.url, "branch": "deleted"})
    obj["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z"
    with closing(Polls(place.settings)) as polls, polls.since(0) as first:
        questions = Questions(place.run(first), None)
        if since == "a recovery":
            world.repo.folder.rename(away)
            with pytest.raises(AgentError):
                first.inputs.fetch(heir)
            away.rename(world.repo.folder)
        else:
            first.inputs.fetch(heir)
        if since == "a commit":
            world.commit({"app/more.yaml": [o.config_map("moved")]})
        elif since == "an outage":
            world.repo.folder.rename(away)
        with polls.since(time.monotonic()) as second:
            assert questions.predate(place.run(second), parse_source(obj)) == asks_again


@pytest.mark.parametrize("beside", ["an invalid twin", "a spec too deep to encode", "another sync's question"])
def test_nothing_hides_a_commit_for_an_heir_from_a_deferred_teardown(world, leader, beside):
    place, heir, over = leader._place, world.get("Source/app"), threading.Event()
    obj = world.child("gone", git={"url": world.repo.url, "branch": "deleted"})
    obj["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z"
    deep = reduce(lambda inner, _: {"a": inner}, range(300), {})
    spec = {"an invalid twin": {"interval": "soon"}, "a spec too deep to encode": {"helm": {"values": deep}}}
    twin = {**heir, "metadata": heir["metadata"] | {"name": "twin"}, "spec": heir["spec"] | spec.get(beside, {})}
    sources = {SourceId.of(each): each for each in ([heir, twin] if beside in spec else [heir])}
    with closing(Polls(place.settings)) as polls, polls.since(0) as first:
        questions = Questions(place.run(first), None)
        assert ask(place.run(first), heir, lambda _: None).result(60).refs
        world.commit({"app/more.yaml": [o.config_map("moved")]})
        with polls.since(time.monotonic()) as second, closing(Errands()) as errands:
            run = replace(place.run(second), sources=sources, errands=errands)
            if beside not in spec:
                errands.send(version_of(heir), world.ns, partial(over.wait, 60))
            try:
                assert questions.predate(run, parse_source(obj))
            finally:
                over.set()


@pytest.mark.parametrize(
    ("then", "now", "news"),
    [
        ("main@sha1:1", "main@sha1:1", False),
        ("main@sha1:1", "main@sha1:2", True),
        ("main@sha1:1", Reason.FETCH_FAILED, False),
        ("main@sha1:1", Reason.VERIFICATION_FAILED, True),
        ("main@sha1:1", Reason.LIMIT_EXCEEDED, True),
        (Reason.VERIFICATION_FAILED, Reason.VERIFICATION_FAILED, False),
        (Reason.FETCH_FAILED, "main@sha1:1", True),
    ],
)
def test_a_refused_commit_is_news_and_an_outage_is_not(then, now, news):
    assert is_news(then, now) == news


def test_a_turn_whose_poll_was_taken_by_the_one_before_ends_no_polls(world, leader):
    (shared,) = leader._rounds._rounds.values()
    for _ in range(3):
        leader._queue.add(shared.key)
        eventually(lambda: not leader._queue.depth)
    world.reaches("Ready", "app", world.commit({"app/all.yaml": [o.config_map("app", "2")]}))


def test_a_shared_fetch_may_take_as_long_as_its_sources_allow(world, leader):
    async def fetch(turn):
        turn.last_progress = turn.last_wait = time.monotonic() - 3000
        verdicts.append(leader.stuck(300))
        turn.last_progress = turn.last_wait = time.monotonic() - 8000
        verdicts.append(leader.stuck(300))

    verdicts = []
    leader._chores.add(leader._chores.key(world.ns), fetch)
    eventually(lambda: len(verdicts) == 2)
    assert not verdicts[0] and "no progress" in verdicts[1]
