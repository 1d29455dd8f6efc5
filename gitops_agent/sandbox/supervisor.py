"""Long-running programs and their private folder, which end with this process however it ends."""

import contextlib
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Self

from gitops_agent.model.errors import Reason, TemporaryError

LOOPBACK = "127.0.0.1"

_START_SECONDS = 120
_TAIL_LINES = 12


class PortTakenError(TemporaryError):
    """Another program listens there."""

    def __init__(self, message: str) -> None:
        super().__init__(Reason.CLUSTER_ERROR, message)


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind((LOOPBACK, 0))
        return int(probe.getsockname()[1])


class Supervisor:
    """Two tiny shells each wait for a pipe to close, which the kernel does even after SIGKILL.

    One leads the programs' process group, and kills it. The other's pipe is also held by every program, so it
    removes the folder only when nothing writes there any more.
    """

    def __init__(self) -> None:
        self._programs: dict[str, subprocess.Popen[bytes]] = {}
        self._stack = contextlib.ExitStack()

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as stack:
            try:
                self.folder = Path(tempfile.mkdtemp(prefix="gitops-sandbox-")).absolute()
                stack.callback(shutil.rmtree, self.folder, ignore_errors=True)
                self._sweeper = stack.enter_context(_on_close('command -p rm -rf -- "$0"', self.folder))
                self._leader = stack.enter_context(_on_close("kill -s KILL 0"))
            except OSError as error:
                raise TemporaryError(Reason.CLUSTER_ERROR, f"cannot set up a temporary folder: {error}") from None
            stack.callback(self._kill)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def start(self, name: str, argv: Sequence[str | Path], env: Mapping[str, str] | None = None) -> None:
        """Start a program in the folder. Its empty environment keeps proxies and the user's settings away from it."""
        assert self._sweeper.stdin
        with self._log_path(name).open("wb") as log:
            try:
                self._programs[name] = subprocess.Popen(
                    argv,
                    cwd=self.folder,
                    env={"HOME": str(self.folder), "TMPDIR": str(self.folder), **(env or {})},
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    pass_fds=[self._sweeper.stdin.fileno()],
                    process_group=self._leader.pid,
                )
            except OSError as error:
                raise TemporaryError(Reason.PROGRAM_MISSING, f"cannot run {name}: {error}") from None

    def pid(self, name: str) -> int:
        return self._programs[name].pid

    def kill(self, name: str) -> None:
        program = self._programs.pop(name)
        program.kill()
        program.wait()

    def log(self, name: str) -> str:
        try:
            return self._log_path(name).read_text(errors="replace")
        except OSError as error:
            return f"(cannot read the log: {error.strerror})"

    def check(self) -> None:
        """Raise if a program has ended."""
        for name, program in self._programs.copy().items():
            if (status := program.poll()) is None:
                continue
            if status > 0 and "address already in use" in self._tail(name):
                raise PortTakenError(f"{name} cannot listen, because its port is taken. {self._tail(name)}")
            how = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
            raise TemporaryError(Reason.CLUSTER_ERROR, f"{name} {how}. {self._tail(name)}")

    def wait_until(self, name: str, ready: Callable[[], object]) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while not ready():
            self.check()
            if time.monotonic() > deadline:
                message = f"{name} was not ready after {_START_SECONDS} seconds. {self._tail(name)}"
                raise TemporaryError(Reason.TIMEOUT, message)
            time.sleep(0.05)

    def _log_path(self, name: str) -> Path:
        return self.folder / f"{name}.log"

    def _tail(self, name: str) -> str:
        lines = self.log(name).splitlines()[-_TAIL_LINES:]
        return "\n  ".join(["Its log ends:", *(line[:400] for line in lines)]) if lines else "Its log is empty."

    def _kill(self) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._leader.pid, signal.SIGKILL)
        for program in self._programs.values():
            program.wait()


def _on_close(script: str, *arguments: Path) -> "subprocess.Popen[bytes]":
    # A group of its own keeps the terminal's Ctrl-C away from it.
    argv: list[str | Path] = ["/bin/sh", "-c", f"trap '' HUP INT TERM; read -r _; {script}", *arguments]
    quiet = subprocess.DEVNULL
    return subprocess.Popen(argv, env={}, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, process_group=0)
