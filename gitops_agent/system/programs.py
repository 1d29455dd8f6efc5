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
_OPENSSH = Program("openssh", "10.5p1", (8, 2), (100,), ("-V",))

PROGRAMS = {
    "helm": Program("kubernetes-helm", "4.2.0", (3, 17), (5,), ("version", "--short")),
    "kustomize": Program("kustomize", "5.8.1", (5, 4), (6,)),
    "sops": Program("go-sops", "3.13.1", (3, 10), (4,), ("--version", "--disable-version-check")),
    "cosign": Program("cosign", "3.0.4", (3,), (4,)),
    "gpg": Program("gnupg", "2.5.18", (2, 2), (3,), ("--version",)),
    "ssh": _OPENSSH,
    "ssh-keygen": Program("openssh", "10.5p1", (), (100,), ("-?",)),  # It cannot tell its version.
    # The sandbox.
    "etcd": Program("etcd", "3.4.16", (3, 4), (4,), ("--version",)),
    "kube-apiserver": _KUBERNETES,
    "kube-controller-manager": _KUBERNETES,
    # The demo and the tests.
    "kubectl": Program("kubernetes-client", "1.34.3", (1, 33), (1, 36), ("version", "--client")),
    "crane": Program("crane", "0.21.6", (0, 20), (1,)),
    "flux": Program("flux", "2.8.8", (2, 4), (3,), ("--version",)),
    "oras": Program("oras", "1.2.3", (1, 2), (2,)),
    "age-keygen": Program("age", "1.3.1", (1,), (2,), ("--version",)),
    "gitea": Program("gitea", "1.25.5", (1, 25), (1, 26), ("--version",)),
    "sshd": _OPENSSH,
    "nss_wrapper.pl": Program("nss_wrapper", "1.1.16", (1,), (1,)),  # For its library, so never from PATH.
    # The benchmark.
    "argocd": Program("argocd-cli", "3.4.3", (3, 4), (3, 5), ("version", "--client", "--short")),
    "redis-server": Program("redis-server", "8.8.0", (7,), (9,), ("--version",)),
}
