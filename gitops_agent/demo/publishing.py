"""Puts the demo's config repository, chart and OCI artifact where the example Sources look for them."""

import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from gitops_agent.demo.shell import Shell
from gitops_agent.sandbox.servers import file_server, registry
from gitops_agent.sandbox.supervisor import LOOPBACK, PortTakenError
from gitops_agent.system.toolbox import Toolbox

_CONTENT = Path(__file__).parent
# The example Sources name these.
_HTTP_PORT = 18470
_REGISTRY_PORT = 18471


@dataclass(frozen=True)
class Published:
    url: str
    registry: str
    repository: Path


@contextmanager
def publish(toolbox: Toolbox, shell: Shell, folder: Path) -> Iterator[Published]:
    served = folder / "served"
    served.mkdir()
    with ExitStack() as stack:
        url = _listen(stack, partial(file_server, served), _HTTP_PORT)
        address = _listen(stack, partial(registry, toolbox), _REGISTRY_PORT)
        repository = served / "config.git"
        _publish_repository(shell, repository)
        _publish_charts(shell, served / "charts", f"{url}/charts")
        _publish_artifact(shell, f"oci://{address}/policies:stable")
        yield Published(url, address, repository)


def pointed_at(published: Published, sources: Path, copy: Path) -> Path:
    """`sources`, or a copy with other ports when the usual ones were taken."""
    actual = {
        f"{LOOPBACK}:{_HTTP_PORT}": published.url.removeprefix("http://"),
        f"{LOOPBACK}:{_REGISTRY_PORT}": published.registry,
    }
    if all(usual == address for usual, address in actual.items()):
        return sources
    copy.mkdir()
    for file in sources.glob("*.yaml"):
        text = re.sub(r"[\d.]+:\d+", lambda found: actual.get(found[0], found[0]), file.read_text())
        (copy / file.name).write_text(text)
    return copy


def _listen(stack: ExitStack, server: Callable[[int], AbstractContextManager[str]], port: int) -> str:
    try:
        return stack.enter_context(server(port))
    except PortTakenError:
        return stack.enter_context(server(0))


def _publish_repository(shell: Shell, repository: Path) -> None:
    shutil.copytree(_CONTENT / "config", repository, copy_function=shutil.copyfile)
    git = partial(shell.quietly, "git", cwd=repository)
    git("init")
    git("symbolic-ref", "HEAD", "refs/heads/main")
    git("config", "user.name", "Demo")
    git("config", "user.email", "demo@example.com")
    git("add", ".")
    git("commit", "-m", "Open the shop")


def _publish_charts(shell: Shell, folder: Path, url: str) -> None:
    for version in ("1.0.0", "1.1.0", "2.0.0"):
        shell.quietly("helm", "package", _CONTENT / "chart", f"--version={version}", f"--destination={folder}")
    shell.quietly("helm", "repo", "index", folder, f"--url={url}")


def _publish_artifact(shell: Shell, url: str) -> None:
    origin = ("--source=demo", "--revision=stable")
    shell.quietly("flux", "push", "artifact", url, f"--path={_CONTENT / 'policies'}", *origin, "--insecure-registry")
