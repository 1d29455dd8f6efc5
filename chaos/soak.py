"""One agent syncs without a fault, thousands of times, while what it uses is sampled."""

import re
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from statistics import median

from chaos import model
from chaos.agents import Agent
from chaos.api import wait_for
from chaos.lab import Lab
from chaos.model import Json

# By how much the median of the last quarter may exceed that of the second. The first quarter is for warming up.
_SLACK = {"memory MiB": 4, "threads": 4, "open files": 8, "child processes": 2, "disk MiB": 2}
_STALLED_AFTER = 120
_ROTATIONS_PER_ROUND = 10


def run(lab: Lab, count: int) -> Json:
    (agent,) = lab.agents.running
    samples: list[tuple[int, dict[str, float]]] = []
    start, done, rounds, progressed = _syncs(lab, agent), 0, 0, time.monotonic()
    while done < count and time.monotonic() - progressed < _STALLED_AFTER:
        lab.agents.check()
        rounds += 1
        lab.stream.act()
        lab.stream.edit(model.FOLDERS if rounds % 10 == 0 else (*model.PLAIN, *model.CHILDREN))
        for _ in range(_ROTATIONS_PER_ROUND):
            lab.stream.rotate("variables")
            if (now := _await_syncs(lab, agent, start + done + len(model.PLAIN) - 1) - start) > done:
                if now // 500 > done // 500:
                    print(f"{now} syncs", file=sys.stderr)
                done, progressed = now, time.monotonic()
        samples.append((done, _sample(lab, agent)))
    lab.converge()
    if done < count:
        lab.violations.append(f"the agent stopped syncing after {done} syncs")
    use = {name: quarters([(at, sample[name]) for at, sample in samples]) for name in _SLACK}
    lab.violations += [f"{name} is not flat: {medians}" for name, medians in use.items() if not is_flat(name, medians)]
    peaks = {name: round(max(sample[name] for _, sample in samples), 1) for name in _SLACK}
    return {"syncs": done, "median of each quarter": use, "peak": peaks} | lab.verdict()


def quarters(samples: Sequence[tuple[int, float]]) -> list[float]:
    total = samples[-1][0] + 1
    parts = ([value for at, value in samples if 4 * at // total == quarter] for quarter in range(4))
    return [round(median(part), 1) for part in parts if part]


def is_flat(name: str, medians: Sequence[float]) -> bool:
    return len(medians) < 4 or medians[3] <= medians[1] + _SLACK[name]


def _await_syncs(lab: Lab, agent: Agent, goal: int) -> int:
    wait_for(lambda: _syncs(lab, agent) >= goal, 3, 0.2)
    return _syncs(lab, agent)


def _syncs(lab: Lab, agent: Agent) -> int:
    """The histogram's count, since the series of a Source go when it does."""
    found = re.search(r"^gitops_agent_sync_duration_seconds_count (\S+)", lab.agents.metrics(agent), re.MULTILINE)
    return int(float(found[1])) if found else 0


def _sample(lab: Lab, agent: Agent) -> dict[str, float]:
    process = Path(f"/proc/{agent.pid}")
    status = dict(re.findall(r"^(\w+):\s+(\d+)", (process / "status").read_text(), re.MULTILINE))
    return {
        "memory MiB": int(status["VmRSS"]) / 1024,
        "threads": int(status["Threads"]),
        "open files": len(list((process / "fd").iterdir())),
        "child processes": len(agent.descendants()),
        "disk MiB": _size(agent.cache, lab.agents.temporary) / 2**20,
    }


def _size(*folders: Path) -> int:
    total, paths = 0, list(folders)
    for path in paths:
        with suppress(OSError):  # The agent is at work there.
            total += path.lstat().st_blocks * 512
            paths += path.iterdir()
    return total
