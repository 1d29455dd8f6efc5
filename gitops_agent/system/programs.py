"""The outside programs that the agent runs: which versions will do, and which one it installs."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Program:
    """A version on PATH is used when `oldest <= version < too_new`. Otherwise `package` comes from conda-forge."""

    package: str
    pinned: str
    oldest: tuple[int, ...]
    too_new: tuple[int, ...]
    version_args: tuple[str, ...] = ("version",)


_KUBERNETES = Program("kubernetes-server", "1.34.3", (1, 32), (2,), ("--version",))

PROGRAMS = {
    "helm": Program("kubernetes-helm", "4.2.0", (3, 17), (5,), ("version", "--short")),
    "kustomize": Program("kustomize", "5.8.1", (5, 4), (6,)),
    # The sandbox.
    "etcd": Program("etcd", "3.4.16", (3, 4), (4,), ("--version",)),
    "kube-apiserver": _KUBERNETES,
    "kube-controller-manager": _KUBERNETES,
    # The demo and the tests.
    "kubectl": Program("kubernetes-client", "1.34.3", (1, 33), (1, 36), ("version", "--client")),
    "crane": Program("crane", "0.21.6", (0, 20), (1,)),
    "flux": Program("flux", "2.8.8", (2, 4), (3,), ("--version",)),
    "oras": Program("oras", "1.2.3", (1, 2), (2,)),
}
