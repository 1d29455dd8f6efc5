"""Where the benchmark runs: a network namespace of its own, on hardware that the report names."""

import fcntl
import os
import platform
import re
import shutil
import socket
import struct
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

import gitops_agent
from gitops_agent.system import process
from gitops_agent.system.programs import PROGRAMS

_INSIDE = "GITOPS_BENCH_ISOLATED"
_SIOCSIFFLAGS, _IFF_UP = 0x8914, 0x1


def isolated() -> bool:
    return [name for _, name in socket.if_nameindex()] == ["lo"]


def isolate() -> str:  # noqa: RET503 (execve never returns)
    """Start this command again in a network namespace with only `lo`. Returns why not, or nothing once inside."""
    if os.environ.get(_INSIDE):
        with socket.socket() as handle:
            fcntl.ioctl(handle, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))
        return "" if isolated() else "a new network namespace has more interfaces than lo on this machine"
    if isolated():
        return ""
    if not (unshare := shutil.which("unshare")):
        return "it needs a network namespace, and unshare is not on PATH"
    argv = [unshare, "--net", *(["--user", "--map-root-user"] if os.geteuid() else [])]
    if (trial := process.run([*argv, "true"], timeout=20)).status:
        return f"it needs a network namespace ({trial.stderr})"
    os.execve(unshare, [*argv, sys.executable, *sys.orig_argv[1:]], os.environ | {_INSIDE: "1"})


def hardware() -> str:
    models = re.findall(r"^model name\s*: (.+)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    cores = f"{len(os.sched_getaffinity(0))} cores of {models[0] if models else platform.machine()}"
    return f"{cores}, {memory:.0f} GiB, Linux {platform.release().partition('-')[0]}"


def versions(programs: Mapping[str, Path]) -> dict[str, str]:
    """As each program tells it, since one from PATH may differ from the pinned one."""
    commands: dict[str, list[str | Path]] = {"git": ["git", "--version"]}
    commands |= {name: [path, *PROGRAMS[name].version_args] for name, path in programs.items()}
    found = {"agent": gitops_agent.__version__, "Python": platform.python_version()}
    with tempfile.TemporaryDirectory() as home:  # argocd insists on one.
        for name, argv in commands.items():
            told = re.search(r"\d+\.\d+\.\d+", process.run(argv, env={"HOME": home}, timeout=60).stdout.decode())
            found[name] = told[0] if told else "unknown"
    return found
