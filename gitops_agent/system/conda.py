"""Installs one conda-forge package.

The work happens in a child process, which keeps the solver's threads and memory out of the agent.
"""

import os
import subprocess
import sys
import threading
from collections.abc import Callable
from pathlib import Path

from gitops_agent.model.errors import Reason, TemporaryError
from gitops_agent.system.process import process_group

_TIMEOUT = 30 * 60


def install(spec: str, prefix: Path, cache: Path, advance: Callable[[int, int], None]) -> None:
    # -P: a folder that the user happens to be in must not shadow a library.
    argv = [sys.executable, "-P", "-m", __name__, spec, str(prefix), str(cache)]
    last_words = "it gave no reason"
    with (
        subprocess.Popen(
            argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, start_new_session=True
        ) as child,
        process_group(child.pid),
    ):
        for line in child.stdout or ():
            match line.decode(errors="replace").split():
                case ["progress", done, total]:
                    advance(int(done), int(total))
                case [*words] if words:
                    last_words = " ".join(words)
        if child.wait():
            message = f"cannot install {spec} from conda-forge: {last_words}. Check the network, or put it on PATH"
            raise TemporaryError(Reason.PROGRAM_MISSING, message)


async def _install(spec: str, prefix: Path, cache: Path) -> None:
    import rattler
    from rattler.install import InstallerReporter

    gateway = rattler.Gateway(cache_dir=cache / "index")
    records = await rattler.solve(
        ["conda-forge"], [spec], gateway=gateway, virtual_packages=rattler.VirtualPackage.detect()
    )
    total = sum(record.size or 0 for record in records)
    received: list[int] = []

    class Reporter(InstallerReporter):
        def on_download_start(self, cache_entry: int) -> int:
            received.append(0)
            return len(received) - 1

        def on_download_progress(self, download_idx: int, progress: int, _total: int | None) -> None:
            if progress - received[download_idx] >= total / 200:
                received[download_idx] = progress
                os.write(1, f"progress {sum(received)} {total}\n".encode())

    reporter = Reporter()  # type: ignore[abstract]  # The other callbacks do nothing by default.
    await rattler.install(records, prefix, cache_dir=cache / "unpacked", show_progress=False, reporter=reporter)
    os.write(1, f"progress {total} {total}\n".encode())


def _end_with_parent() -> None:
    """A killed parent no longer holds the install lock, so going on would spoil the next one's work."""
    os.read(0, 1)
    os._exit(1)


def _main(spec: str, prefix: str, cache: str) -> int:
    import asyncio

    threading.Thread(target=_end_with_parent, daemon=True).start()
    try:
        asyncio.run(asyncio.wait_for(_install(spec, Path(prefix), Path(cache)), _TIMEOUT))
    except Exception as error:
        print(" ".join(str(error).split()) or type(error).__name__, flush=True)
        return 1
    return 0


if __name__ == "__main__":
    # The solver's threads can crash an interpreter that is shutting down in the ordinary way.
    os._exit(_main(*sys.argv[1:]))
