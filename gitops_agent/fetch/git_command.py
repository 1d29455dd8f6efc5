"""Runs git through GitPython, with the user's own configuration, but with a deadline and never a prompt."""

import os
import re
import select
import signal
import subprocess
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from gitops_agent.fetch.address import Address
from gitops_agent.fetch.deadline import Deadline
from gitops_agent.model.errors import AgentError, PermanentError, Reason, TemporaryError
from gitops_agent.system.process import process_group
from gitops_agent.system.redaction import redact

_SETTINGS = (
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "credential.interactive=false",
    "fetch.unpackLimit=1",  # A pack appears whole or not at all.
    "fetch.writeCommitGraph=false",
    "gc.auto=0",
    "maintenance.auto=false",
)
_NO_PROMPTS = {
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_ASKPASS": "",
    "SSH_ASKPASS_REQUIRE": "never",
    "GCM_INTERACTIVE": "never",
}
# The rest of GIT_* points at another repository, as it does inside a hook, or logs logins.
_USERS_OWN = re.compile(r"(?!GIT_)|GIT_(CONFIG_|SSH|SSL_|PROXY_|HTTP_|EXEC_PATH)")
_HELPER = '!f() { printf "username=%s\\npassword=%s\\n" "$GITOPS_AGENT_USERNAME" "$GITOPS_AGENT_PASSWORD"; }; f'
_REFUSED = re.compile(
    r"authentication failed|could not read (username|password)|permission denied \(|error: 40[13]|host key verif", re.I
)
_STDERR_KEPT = 16 * 1024


@dataclass(frozen=True)
class GitCommand:
    remote: Address
    folder: Path
    deadline: Deadline
    allow_local: bool

    def run(self, *args: str, guard: Callable[[], None] = lambda: None) -> str:
        """For commands that print little."""
        with self.stream(*args, guard=guard) as out:
            return out.read().decode(errors="replace").strip()

    @contextmanager
    def stream(
        self, *args: str, stdin: IO[bytes] | None = None, guard: Callable[[], None] = lambda: None
    ) -> Iterator[IO[bytes]]:
        """The command's output. `guard` is called while it runs, and stops it by raising."""
        handle = self._start(args, stdin)  # GitPython ends the process when this is collected.
        process: subprocess.Popen[bytes] = handle.proc
        assert process.stdout
        watch = _Watch(process, (self.deadline.left, guard))
        with process:
            try:
                with process_group(process.pid):
                    watch.start()
                    with suppress(EOFError):  # Output that is cut short is explained by the status.
                        yield process.stdout
                        watch.output_read = True
                    process.stdout.close()
                    process.wait()
            finally:
                watch.join()
        if watch.error:
            raise watch.error
        if process.returncode or not watch.output_read:
            raise self._failure(watch.stderr.decode(errors="replace"))

    def _start(self, args: Sequence[str], stdin: IO[bytes] | None) -> Any:
        try:
            import git
        except ImportError:
            raise PermanentError(Reason.PROGRAM_MISSING, "git is not on PATH; install Git 2.31 or newer") from None
        options, env = self._login()
        env |= _NO_PROMPTS | {"GIT_ALLOW_PROTOCOL": "http:https:ssh:git" + ":file" * self.allow_local}
        # GitPython can only add to the environment.
        unset = [f"-u{name}" for name in os.environ if not _USERS_OWN.match(name) and name not in env]
        settings = [word for setting in _SETTINGS for word in ("-c", setting)]
        program = git.Git.GIT_PYTHON_GIT_EXECUTABLE or "git"
        argv = ["env", *unset, program, f"--git-dir={self.folder}", "--no-replace-objects", *settings, *options, *args]
        runner: Any = git.Git("/")
        try:
            return runner.execute(argv, istream=stdin, as_process=True, env=env, start_new_session=True)
        except git.GitCommandNotFound:
            raise PermanentError(Reason.PROGRAM_MISSING, "cannot run git; check PATH") from None

    def _login(self) -> tuple[list[str], dict[str, str]]:
        """The login goes by way of the environment, to a credential helper that answers for one origin only."""
        if not (login := self.remote.login):
            return [], {}
        section = f"credential.{self.remote.origin}"
        if login.password:  # The user's own helpers would store it.
            first = ["-c", "credential.helper="]
        else:  # They may know the password of this name.
            first = [f"--config-env={section}.username=GITOPS_AGENT_USERNAME"]
        env = {"GITOPS_AGENT_USERNAME": login.username, "GITOPS_AGENT_PASSWORD": login.password}
        return [*first, "-c", f"{section}.helper={_HELPER}"], env

    def _failure(self, stderr: str) -> AgentError:
        lines = [re.sub(r"^(fatal|error): (unable to access '.*?': )?", "", line) for line in stderr.splitlines()]
        boilerplate = ("Please make sure", "and the repository", "Could not read from remote", "hint:", "warning:")
        told = [line.strip().rstrip(".") for line in lines if line.strip() and not line.startswith(boilerplate)]
        said = redact("; ".join(told[-3:]))[:500] or "git stopped early"
        if _REFUSED.search(stderr):
            message = f"access to {self.remote} was refused ({said}); check the URL and the credentials"
            return TemporaryError(Reason.AUTHENTICATION_FAILED, message)
        return TemporaryError(Reason.FETCH_FAILED, f"cannot fetch {self.remote}: {said}; check spec.git.url")


class _Watch(threading.Thread):
    """Collects a process's standard error, and kills its group when a check raises."""

    def __init__(self, process: "subprocess.Popen[bytes]", checks: Sequence[Callable[[], object]]) -> None:
        super().__init__(daemon=True)
        self._process, self._checks = process, checks
        self.stderr = bytearray()
        self.error: AgentError | None = None
        self.output_read = False

    def run(self) -> None:
        assert self._process.stderr
        poller = select.poll()
        poller.register(self._process.stderr, select.POLLIN)
        while True:
            if poller.poll(100):
                if not (chunk := os.read(self._process.stderr.fileno(), _STDERR_KEPT)):
                    return
                self.stderr = (self.stderr + chunk)[-_STDERR_KEPT:]
            elif self._process.poll() is not None:
                return  # A shared ssh connection can hold the pipe open.
            try:
                for check in self._checks:
                    check()
            except AgentError as error:
                self.error = error
                with suppress(ProcessLookupError):
                    os.killpg(self._process.pid, signal.SIGKILL)
                return
