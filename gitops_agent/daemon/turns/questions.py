"""The poll in which a sync has asked what other Sources render, kept until that sync comes back for the answers.

In a new poll it would have to ask again, and a slow Source would be too slow each time.
"""

import math
import time
import weakref
from collections.abc import Callable, Collection, Hashable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from gitops_agent.fetch.fetcher import repository_key
from gitops_agent.model.errors import AgentError, Reason
from gitops_agent.model.formats.durations import parse_duration
from gitops_agent.model.objects import dig
from gitops_agent.model.source.fetch_spec import ORIGINS
from gitops_agent.model.source.resource import Source
from gitops_agent.model.source.validation import parse_source
from gitops_agent.plan.prune.departures import may_inherit
from gitops_agent.reconcile.context import Run
from gitops_agent.reconcile.inputs import Inputs
from gitops_agent.reconcile.ownership.asking import answered
from gitops_agent.reconcile.ownership.rendered_by import version_of
from gitops_agent.reconcile.scope import Scope
from gitops_agent.system.threads.errands import Errand, when_done

_GOOD_FOR = 60
_FETCHING = (*ORIGINS, "secretRef", "verify", "insecure", "identity", "serviceAccountName")
_REFUSALS = (Reason.VERIFICATION_FAILED, Reason.LIMIT_EXCEEDED, Reason.UNSAFE_CONTENT)


class Questions:
    def __init__(self, run: Run, occasion: Hashable) -> None:
        """The answers are no good for another `occasion`, such as a newer revision."""
        self.occasion = occasion
        self._inputs, self._memo = run.inputs, run.memo
        self._following, self._until = False, math.inf
        run.inputs.keep_open()
        weakref.finalize(self, run.inputs.close).atexit = False

    @property
    def expired(self) -> bool:
        return time.monotonic() > self._until

    def predate(self, run: Run, source: Source) -> bool:
        """Whether its repository has news since, for any Source that could inherit from it.

        The occasion tells only of what this Source applies.
        """
        if run.inputs is self._inputs:
            return False
        hanging = set[str]()
        for each in _followers(run, source, answered(self.within(run))):
            if (address := repr([dig(each.obj, "spec", key, "url") for key in ORIGINS])) in hanging:
                continue
            then = _newest(self._inputs, each)
            now = then if then is Reason.TIMEOUT else _newest(run.inputs, each)
            if now is Reason.TIMEOUT:
                hanging.add(address)
            elif is_news(then, now):
                return True
        return False

    def follow(self, errands: Collection[Errand[Any]], then: Callable[[], object]) -> None:
        """A sync that has come back too early adds nothing: `then` is still to be called."""

        def all_done() -> None:
            self._following, self._until = False, time.monotonic() + _GOOD_FOR
            then()

        if not self._following:
            self._following, self._until = True, math.inf
            when_done(errands, all_done)

    def within(self, run: Run) -> Run:
        return replace(run, inputs=self._inputs, memo=self._memo)


def is_news(then: str | Reason, now: str | Reason) -> bool:
    """Each is a revision, or why there is none. An outage is no news, but its end is, and so is a refused commit."""
    return now != then and (not isinstance(now, Reason) or now in _REFUSALS)


def _followers(run: Run, source: Source, have_answered: Collection[Hashable]) -> Iterator[Source]:
    """One for each line of the repository and each login. One whose answer is still awaited may be hanging."""
    repository, seen = repository_key(source.spec), set[tuple[str, str]]()
    for other, obj in run.sources.copy().items():
        if obj["metadata"].get("deletionTimestamp") or not may_inherit(obj, source.obj):
            continue
        with suppress(AgentError):
            follower = parse_source(obj)
            alike = other.namespace, repr([dig(obj, "spec", key) for key in _FETCHING])
            if alike in seen or repository_key(follower.spec) != repository:
                continue
            if version_of(obj) in have_answered or not run.errands.about(version_of(obj)):
                yield _for_its_revision(Scope(run, follower).source, source.spec.timeout)
                seen.add(alike)


def _for_its_revision(source: Source, timeout: str) -> Source:
    """Without what other hosts may serve, and within the asker's `timeout`.

    That counts as a minute at least, since a fetch that times out fails for everyone in the poll.
    """
    timeout = min(source.spec.timeout, max(timeout, "1m", key=parse_duration), key=parse_duration)
    git = source.spec.git and source.spec.git.model_copy(update={"submodules": False, "lfs": False})
    return replace(source, spec=source.spec.model_copy(update={"git": git, "include": [], "timeout": timeout}))


def _newest(inputs: Inputs, source: Source) -> str | Reason:
    try:
        return inputs.fetch(source).revision
    except AgentError as error:
        return error.reason
