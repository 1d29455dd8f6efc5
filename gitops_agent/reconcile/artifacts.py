"""Where a run's files come from: the remotes, or a working tree that stands in for one of them."""

from collections.abc import Sequence
from pathlib import Path

from gitops_agent.fetch.fetcher import Fetcher, repository_key
from gitops_agent.model.content import Artifact
from gitops_agent.model.errors import UsageError
from gitops_agent.model.fetch_spec import FetchSpec, GitSpec
from gitops_agent.model.limits import Limits
from gitops_agent.model.objects import Obj
from gitops_agent.model.source import Source
from gitops_agent.model.validation import parse_source
from gitops_agent.system import process


class Artifacts:
    def __init__(self, cache: Path, limits: Limits) -> None:
        self._fetcher = Fetcher(cache, limits)
        self._local: dict[tuple[str, str], Artifact] = {}

    def fetch(self, source: Source) -> Artifact:
        return self._local.get(_line(source.spec)) or self._fetcher.fetch(source.spec, timeout=source.timeout)

    def use_local(self, folder: Path, sources: Sequence[Obj]) -> None:
        """The folder stands in for the repository that it is a clone of, or else for the only one there is."""
        specs = [parse_source(obj).spec for obj in sources]
        specs = [spec for spec in specs if spec.git] or specs
        repositories = {repository_key(spec) for spec in specs}
        if len(repositories) > 1:
            repositories &= _remotes(folder)
        if specs and not repositories:
            raise UsageError(
                f"these Sources use several repositories, and {folder} is a clone of none; name its Sources"
            )
        artifact = Artifact(folder.resolve(), "local")
        self._local = {_line(spec): artifact for spec in specs if repository_key(spec) in repositories}


def _line(spec: FetchSpec) -> tuple[str, str]:
    """The repository, and the branch or tag in it."""
    origin = spec.git or spec.oci or spec.helm_repo
    assert origin
    return repository_key(spec), origin.model_dump_json(exclude={"url"})


def _remotes(folder: Path) -> set[str]:
    argv = ["git", "-C", str(folder), "config", "--get-regexp", r"^remote\..*\.url$"]
    lines = process.run(argv, timeout=30).stdout.decode(errors="replace").splitlines()
    urls = [line.partition(" ")[2] for line in lines] + [str(folder.resolve())]
    return {repository_key(FetchSpec(git=GitSpec(url=url))) for url in urls if url}
