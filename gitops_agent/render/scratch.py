"""Private folders for a render's files. None outlives its render, or for long a process that was killed."""

import contextlib
import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from gitops_agent.model.errors import Reason, TemporaryError

_PREFIX = "gitops-agent-render-"
_MEMORY = Path("/dev/shm")


@contextlib.contextmanager
def private_folder(*, secret: bool) -> Iterator[Path]:
    """One for `secret` content is in memory where the machine allows. That space is small, so others are not."""
    places = [Path(tempfile.gettempdir()), *([_MEMORY] if os.access(_MEMORY, os.W_OK | os.X_OK) else [])]
    parent = places[-1] if secret else places[0]
    try:
        for place in places:
            _sweep(place)
        folder, lock = _create(parent)
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)
            os.close(lock)
    except OSError as error:
        message = f"cannot write the render's temporary files in {parent}: {error.strerror}; make room there"
        raise TemporaryError(Reason.RENDER_FAILED, message) from None


def write(file: Path, data: bytes) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(data)


def _create(parent: Path) -> tuple[Path, int]:
    """A folder, and the lock that shows it is in use. The kernel lets go of the lock however the process ends."""
    while True:
        folder = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent)).resolve()
        with contextlib.suppress(FileNotFoundError):  # A sweep can come between the two steps.
            lock = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
            fcntl.flock(lock, fcntl.LOCK_EX)
            if folder.exists():
                return folder, lock
            os.close(lock)


def _sweep(parent: Path) -> None:
    for folder in parent.glob(f"{_PREFIX}*"):
        with contextlib.suppress(OSError):
            lock = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
            try:
                if os.fstat(lock).st_uid == os.geteuid():
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    shutil.rmtree(folder)
            finally:
                os.close(lock)
