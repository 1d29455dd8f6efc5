"""Takes three Applications over from a real Argo CD, and hands one back: `python -m tests.migrate.real_argo`.

It is no part of the suite. Argo CD listens on every interface, so this runs in a network namespace with only `lo`.
"""

import shutil
import sys
from contextlib import ExitStack
from unittest.mock import patch

from bench import lab as labs
from bench import machine
from bench.argo import Argo
from gitops_agent.sandbox.control_plane import Sandbox
from tests.support.corpus import corpus
from tests.support.migration import PASSWORD_CHART, passwords, running_pods, traces
from tests.support.objects import obj
from tests.support.processes import eventually
from tests.support.world import TOOLBOX, World, write_files

APPS = ("chart", "kustomize", "db")


def application(lab, world, name, server):
    spec = {
        "project": "default",
        "source": {"repoURL": lab.url, "targetRevision": "main", "path": name},
        "destination": {"server": server, "namespace": world.ns},
        "syncPolicy": {"automated": {"prune": True, "selfHeal": True}},
    }
    manifest = obj("Application", name, "argoproj.io/v1alpha1", namespace="argocd", spec=spec)
    manifest["metadata"]["finalizers"] = ["resources-finalizer.argocd.argoproj.io"]
    return manifest


def follow(world, command):
    print(f"$ {command}")
    world.tool("kubectl", *(word.strip("'") for word in command.split()[1:]))


def migrate(lab):
    (lab.folder / "bin/helm").symlink_to(TOOLBOX.path("helm"))
    (lab.folder / "world").mkdir()
    world, argo = World(lab.sandbox, lab.folder / "world"), Argo(lab)
    shutil.copytree(corpus("podinfo") / "charts/podinfo", lab.tree / "chart")
    shutil.copytree(corpus("podinfo") / "kustomize", lab.tree / "kustomize")
    write_files(lab.tree / "db", PASSWORD_CHART)
    # Argo CD runs outside the cluster here, and so knows it by its address.
    apps = {name: application(lab, world, name, lab.sandbox.server) for name in APPS}
    home = "https://kubernetes.default.svc"
    commit = lab.commit({"apps/all.yaml": [application(lab, world, name, home) for name in APPS]})
    world.cluster.rediscover()
    for each in apps.values():
        world.cluster.apply(each, manager="kubectl")
    argo.until_synced(APPS, commit)
    eventually(lambda: len(world.list("Pod", "!job-name")) == 4)  # The autoscaler adds one.

    def state():
        return running_pods(world), passwords(world), {job["metadata"]["uid"] for job in world.list("Job")}

    before = state()
    print(f"Argo CD has made {len(before[0])} pods and ReplicaSets, and {len(before[2])} hook Jobs")
    world.source("root", git={"url": lab.url}, path="apps", translate="ArgoCD")
    print(*(line for line in world.diff().out.splitlines() if line.startswith("#")), sep="\n")
    refused = world.sync(code=1).sources
    commands = {name: refused[name]["message"].split("`")[1::2] for name in APPS}
    for name in APPS:
        print(refused[name]["message"])
        follow(world, commands[name][0])
    print(world.agent("sync", "--once", "-f", world.files).text)
    assert state() == before
    assert world.sync().news == {}

    follow(world, commands["db"][1])
    follow(world, commands["db"][2])
    world.tool("kubectl", "delete", "application", "kustomize", "-n", "argocd")
    assert state() == before
    print("One Application is deleted as advised, and one with its finalizer: pods, passwords and Jobs are the same")

    world.agent("delete", "--orphan", "--yes", f"{world.ns}/root")
    assert traces(world) == []
    world.cluster.apply(apps["chart"], manager="kubectl")
    eventually(lambda: "tracking-id" in str(world.get("Deployment/chart-podinfo")["metadata"]))
    assert state() == before
    print("Orphaned, and Argo CD has the chart again: pods, passwords and Jobs are the same")


def main():
    for program in ("argocd", "redis-server", "helm", "kustomize", "kubectl"):
        TOOLBOX.path(program)
    if why := machine.isolate():
        sys.exit(f"cannot run Argo CD: {why}")
    with ExitStack() as stack:
        # The benchmark's cluster has no controllers, and so no pods.
        with patch.object(labs, "Sandbox", lambda toolbox, **_: Sandbox(toolbox, audit=True)):
            lab = labs.Lab(TOOLBOX, stack)
        migrate(lab)


if __name__ == "__main__":
    main()
