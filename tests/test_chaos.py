import base64
import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from chaos import leaks, soak
from chaos.model import BY_HAND, Item, State
from chaos.oracle import Replay, Truth
from chaos.witness import Sighting

HISTORY = [
    State(0, 0, {"item-1": Item("ConfigMap", "plain-0", 0), "item-2": Item("ConfigMap", "plain-0", 0)}),
    State(1, 10, {"item-1": Item("ConfigMap", "plain-0", 1)}),
]
ONE, TWO = (Sighting(0, 11, "ConfigMap", name, name, "plain-0", "v0") for name in ("item-1", "item-2"))
CLAIM = Sighting(0, 11, "Source", "plain-0", "uid", value="second", facts={"true": ["Ready"]})
UPDATED, PRUNED = replace(ONE, value="v1"), replace(TWO, gone=True)
PASSWORD = Sighting(0, 11, "Secret", "chart-random-password", "uid", value="a", facts={"release": "r0"})
HOOK = Sighting(0, 11, "Job", "chart-random-hook", "uid", value="r0 x", facts={"succeeded": False})
HOOK_DONE, CHART_CLAIM = replace(HOOK, facts={"succeeded": True}), replace(CLAIM, name="chart-random")


def test_a_short_campaign_finds_nothing_wrong(tmp_path):
    argv = [sys.executable, "-m", "chaos", "--quick", "--faults=10", "--syncs=0", f"--output={tmp_path}"]
    done = subprocess.run(argv, cwd=Path(__file__).parent.parent, capture_output=True, text=True, timeout=280)
    assert done.returncode == 0, done.stdout + done.stderr
    figures = json.loads((tmp_path / "figures.json").read_text())["campaign"]
    assert (figures["faults"], figures["violations"]) == (10, [])
    assert figures["revision claims judged"] > 20
    assert figures["hook runs judged"] >= 4


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ([UPDATED, PRUNED, replace(ONE, value=BY_HAND), CLAIM], ""),
        ([PASSWORD, replace(PASSWORD, value="b", facts={"release": "r1"})], ""),
        ([PRUNED, CLAIM, UPDATED], "item-1 is ('plain-0', 'v0'), not v1"),
        ([UPDATED, CLAIM, PRUNED], "item-2 is not pruned"),
        ([replace(ONE, gone=True)], "wrongly deleted"),
        ([replace(PRUNED, time=9)], "wrongly deleted"),
        ([replace(PRUNED, name="bystander")], "wrongly deleted"),
        ([PASSWORD, replace(PASSWORD, value="b")], "was replaced"),
        ([HOOK, HOOK_DONE, PASSWORD, CHART_CLAIM, replace(HOOK, uid="next", value="r1 x")], ""),
        ([HOOK, PASSWORD, CHART_CLAIM], "its hook has not succeeded"),
        ([HOOK_DONE, replace(HOOK, uid="again")], "ran twice"),
        ([HOOK_DONE, replace(HOOK, uid="again", time=21)], ""),
    ],
)
def test_the_oracle_tells_right_from_wrong(changes, words):
    sightings = [replace(seen, version=number) for number, seen in enumerate([ONE, TWO, *changes])]
    found = Replay(Truth(HISTORY, {"second": 1}, (), [("chart-random", 20)]), sightings).violations
    assert [words in violation for violation in found] == ([True] if words else [])


@pytest.mark.parametrize(("gap", "violations"), [(range(1), 1), (range(1, 3), 0), (range(9, 20), 1)])
def test_only_a_gap_around_the_release_excuses_an_unseen_hook(gap, violations):
    sightings = [replace(seen, version=number) for number, seen in enumerate([HOOK, PASSWORD, ONE, CHART_CLAIM], 1)]
    assert len(Replay(Truth(HISTORY, {"second": 1}, ()), sightings, [gap]).violations) == violations


@pytest.mark.parametrize(
    ("name", "at", "violations"), [("item-2", 10, 0), ("item-2", 5, 1), ("item-2", 12, 1), ("x", 10, 1)]
)
def test_only_a_write_that_has_just_arrived_late_excuses_an_unpruned_object(name, at, violations):
    sightings = [replace(seen, version=number) for number, seen in enumerate([TWO, UPDATED, CLAIM])]
    assert len(Replay(Truth(HISTORY, {"second": 1}, (), held_up=[(name, at)]), sightings).violations) == violations


@pytest.mark.parametrize("before", [b"", b"a", b"ab"])
def test_a_canary_is_found_in_base64_at_any_offset(before):
    assert leaks.find(base64.b64encode(before + b"canaryKey123"), "a log")
    assert not leaks.find(base64.b64encode(before + b"canary bird"), "a log")


def test_warming_up_is_flat_and_steady_growth_is_not():
    assert soak.is_flat("memory MiB", soak.quarters([(n, 60 + min(n, 20)) for n in range(100)]))
    assert not soak.is_flat("memory MiB", soak.quarters([(n, 60 + n / 10) for n in range(100)]))
