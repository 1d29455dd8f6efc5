"""Faults on the way to the API server, to Git and to the registry."""

import time
from random import Random

from chaos.lab import Lab
from chaos.process_faults import MOMENTS
from chaos.proxy import CUT, TRUNCATE, Proxy, Request, Trap

_PATIENCE = 4


def refuse(answers: tuple[int, ...], lab: Lab, random: Random) -> bool:
    """A burst of requests never reaches the API server. Some bursts outlast the agent's retries."""
    writes_only = random.random() < 0.5
    trap = Trap(lambda r: r.writes or not writes_only, random.choice(answers), times=random.choice((1, 4, 12, 30)))
    return _burst(lab.cluster, trap)


def lose_answer(lab: Lab, random: Random) -> bool:
    """Writes take effect, and the agent is not told so."""
    answer, times = random.choice((CUT, CUT, TRUNCATE, 500, 504)), random.choice((1, 4, 12))
    return _burst(lab.cluster, Trap(lambda r: r.writes, answer, forward=True, times=times))


def spoil_watches(fate: str, lab: Lab, _: Random) -> bool:
    return lab.cluster.spoil_watches(fate)


def take_away(server: str, lab: Lab, random: Random) -> bool:
    trap = Trap(lambda _: True, random.choice((CUT, 502, 503, 429)), times=10**6)
    return _burst(lab.files if server == "git" else lab.registry, trap, random.uniform(0.5, 3))


def truncate(lab: Lab, random: Random) -> bool:
    proxy, folder = random.choice(((lab.files, "plain-0"), (lab.files, "helm-index"), (lab.registry, "oci")))

    def is_download(request: Request) -> bool:
        return MOMENTS["fetch"](request) and ("/config.git/" in request.path) == (folder == "plain-0")

    with proxy.armed(trap := Trap(is_download, TRUNCATE, forward=True, times=2)):
        lab.stream.edit([folder])
        return trap.sprung.wait(_PATIENCE)


def _burst(proxy: Proxy, trap: Trap, seconds: float = 0.8) -> bool:
    with proxy.armed(trap):
        if hit := trap.sprung.wait(_PATIENCE):
            time.sleep(seconds)
    return hit
