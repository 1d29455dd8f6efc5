"""The package's front: fetch what a spec names, and tell which specs name the same thing."""

import re
from pathlib import Path

from gitops_agent.fetch.address import Address, parse_address
from gitops_agent.fetch.answers import Answers
from gitops_agent.fetch.deadline import Deadline
from gitops_agent.fetch.git import fetch_git
from gitops_agent.fetch.job import Job
from gitops_agent.model.content import Artifact
from gitops_agent.model.errors import AgentError, Reason, TemporaryError
from gitops_agent.model.fetch_spec import FetchSpec
from gitops_agent.model.limits import MIB, Limits
from gitops_agent.model.references import ReadData, no_data
from gitops_agent.system.toolbox import Toolbox

_REVISION = re.compile(r"(?:(.+)@)?(sha1:[0-9a-f]{40}|sha256:[0-9a-f]{64})")
_DEFAULT_LIMITS = Limits()
DEFAULT_CACHE_SIZE = 2048 * MIB


class Fetcher:
    """One poll: each remote is asked once, and its answer or error holds for as long as this object lives.

    Threads may share a Fetcher, and processes a cache. `allow_local` permits Git repositories on this machine's disk.
    """

    def __init__(
        self,
        cache: Path,
        limits: Limits = _DEFAULT_LIMITS,
        *,
        allow_local: bool = True,
        toolbox: Toolbox | None = None,
        max_cache_size: int = DEFAULT_CACHE_SIZE,
    ) -> None:
        self._cache = cache
        self._limits = limits
        self._allow_local = allow_local
        self._answers = Answers()

    def close(self) -> None:
        """End the poll."""

    def with_includes(self, root: Path, spec: FetchSpec, *, timeout: float, read: ReadData = no_data) -> Path:
        return root

    def fetch(self, spec: FetchSpec, *, timeout: float, read: ReadData = no_data) -> Artifact:
        remote = _address(spec)
        job = Job(self._cache, self._limits, self._answers, Deadline(timeout, str(remote)))
        try:
            return self._fetch(job, spec, remote)
        except OSError as error:
            message = f"cannot store {remote} in the cache {self._cache}: {error.strerror or error}"
            raise TemporaryError(Reason.FETCH_FAILED, message) from None

    def _fetch(self, job: Job, spec: FetchSpec, remote: Address) -> Artifact:
        if spec.git:
            return fetch_git(job, spec.git, remote, allow_local=self._allow_local)
        from gitops_agent.fetch import helm_repo, oci  # They import requests, which is slow to load.

        if spec.helm_repo:
            return helm_repo.fetch_chart(job, spec.helm_repo, remote, insecure=spec.insecure)
        assert spec.oci
        return oci.fetch_oci(job, spec.oci, remote, insecure=spec.insecure)


def repository_key(spec: FetchSpec) -> str:
    """Equal for specs of the same repository, however its address is written. It holds no login."""
    try:
        repository = _address(spec).repository
    except AgentError:
        return "invalid"  # Such a spec fetches nothing.
    if spec.helm_repo:
        # A chart in a registry is the same repository, whichever field names it.
        return f"package:{repository.removesuffix('/index.yaml').rstrip('/')}/{spec.helm_repo.chart}"
    return f"{'git' if spec.git else 'package'}:{repository}"


def inherit_credentials(wanted: FetchSpec, parent: FetchSpec) -> FetchSpec:
    return wanted


def pinned(spec: FetchSpec, revision: str) -> FetchSpec | None:
    """The spec that fetches `revision` again, or None if `spec` cannot have produced it.

    A chart is pinned by its version, so compare revisions if it may have been published twice.
    """
    if not (match := _REVISION.fullmatch(revision)):
        return None
    name, digest = match.groups()
    algorithm, _, value = digest.partition(":")
    if (git := spec.git) and algorithm == "sha1":
        if git.commit:
            fits = not name and value.startswith(git.commit.lower())
        else:
            fits = bool(name) and (git.branch or git.tag) in (None, name)
        exact = git.model_copy(update={"branch": None, "tag": None, "commit": value})
        return spec.model_copy(update={"git": exact}) if fits else None
    if spec.oci and algorithm == "sha256":
        oci = spec.oci.model_copy(update={"tag": None, "semver": None, "digest": digest})
        return spec.model_copy(update={"oci": oci})
    if spec.helm_repo and algorithm == "sha256" and name:
        return spec.model_copy(update={"helm_repo": spec.helm_repo.model_copy(update={"version": name})})
    return None


def _address(spec: FetchSpec) -> Address:
    if spec.git:
        return parse_address(spec.git.url, "git.url")
    if spec.helm_repo:
        return parse_address(spec.helm_repo.url, "helmRepo.url")
    assert spec.oci
    return parse_address(spec.oci.url, "oci.url")
