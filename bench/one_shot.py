"""Scenarios in which a command runs to its end."""

import shutil
import statistics
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from bench import agent, processes, workloads
from bench.api import PATIENCE, Api, BenchError
from bench.lab import Lab, write
from gitops_agent.system.process import clean_environment


def agent_once(lab: Lab, apps: int = workloads.APPS) -> None:
    lab.commit(workloads.big(apps))
    if _apply(lab, cold=agent.once(lab), unchanged=agent.once(lab), uncached=agent.once(lab, "empty-cache")):
        raise BenchError("a sync without news rewrote objects")


def kubectl(lab: Lab) -> None:
    lab.commit(workloads.big())
    argv = (lab.toolbox.path("kubectl"), "apply", "--server-side", "--force-conflicts", "-f", lab.tree / "big")
    lab.record("unchanged", rewritten=_apply(lab, cold=argv, unchanged=argv))


def flux(lab: Lab) -> None:
    """`flux install` builds any folder and applies it with the engine that Flux's controller uses."""
    lab.commit(workloads.big())
    folder = shutil.copytree(lab.tree / "big", lab.folder / "manifests")
    owner = {f"kustomize.toolkit.fluxcd.io/{key}": "big" for key in ("name", "namespace")}  # As the controller adds.
    listing = {"resources": sorted(file.name for file in folder.iterdir()), "labels": [{"pairs": owner}]}
    write(folder / "kustomization.yaml", [listing])
    unlimited = ["--kube-api-qps=100000", "--kube-api-burst=100000"]
    argv = [str(lab.toolbox.path("flux")), "install", f"--manifests={folder}", *unlimited]
    with lab.requests("cold"):
        start, said = time.monotonic(), ""
        with subprocess.Popen(argv, env=lab.env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as child:
            limit = threading.Timer(PATIENCE, child.kill)
            limit.start()
            try:
                for line in child.stdout or ():
                    said = line
                    if "verifying installation" in line:  # All is applied. It would now wait for Flux's own pods.
                        lab.record("cold", seconds=time.monotonic() - start)
                        break
                else:
                    raise BenchError(f"flux install ended early: {said}")
            finally:
                limit.cancel()
                child.kill()
    lab.verify()


def among_unrelated(lab: Lab) -> None:
    """The same sync without news, before and after the cluster fills with other people's objects."""
    lab.commit(workloads.big())
    argv = agent.once(lab)
    _apply(lab, cold=argv)

    def middle_of_five(step: str) -> None:
        runs = []
        for _ in range(5):
            lab.command(step, argv)
            runs.append({name: lab.figures[f"{step}.{name}"] for name in ("seconds", "cpu", "peak_mib", "requests")})
        lab.record(step, **{name: statistics.median(run[name] for run in runs) for name in runs[0]})

    def create(share: list[workloads.Json]) -> None:
        with closing(Api(lab.sandbox.kubeconfig)) as api:
            for each in share:
                api.create(f"/api/v1/namespaces/{each['metadata']['namespace']}/{each['kind'].lower()}s", each)

    before, others = lab.verify(), workloads.unrelated()
    middle_of_five("alone")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(create, [others[first::4] for first in range(4)]))
    middle_of_five("crowded")
    if lab.verify() != before:
        raise BenchError("a sync without news rewrote objects")


def start_up() -> dict[str, float]:
    """It needs no cluster. The two commands take turns, after one run of each to fill the caches."""
    commands = {"help": [*agent.COMMAND, "--help"], "typer": [sys.executable, "-c", "import typer"]}
    rounds = [{name: processes.run(argv, clean_environment()) for name, argv in commands.items()} for _ in range(8)]
    return {f"{name}.seconds": statistics.median(each[name].seconds for each in rounds[1:]) for name in commands}


def _apply(lab: Lab, **steps: processes.Argv) -> int:
    """Each command must leave all live. Returns how many objects those after the first wrote again."""
    versions = []
    for step, argv in steps.items():
        lab.command(step, argv)
        versions.append(lab.verify())
    return sum(first != last for first, last in zip(versions[0], versions[-1], strict=True))
