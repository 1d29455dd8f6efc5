"""Asks what another Source renders. That is worked out in the background, since it may take for ever."""

import contextlib
import time
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import wait
from functools import partial

from gitops_agent.model.errors import Reason, TemporaryError
from gitops_agent.model.objects import Obj
from gitops_agent.model.source.resource import SourceId
from gitops_agent.model.stored.record import Record
from gitops_agent.reconcile.context import Run
from gitops_agent.reconcile.control import Superseded
from gitops_agent.reconcile.ownership.rendered_by import Rendering, question_about, rendering_of, version_of
from gitops_agent.reconcile.scope import Scope
from gitops_agent.system.threads.errands import Errand

_SLOW = 3
"""Seconds after which one answer is overdue."""
_FOR_ALL = 5
"""Seconds for all the answers of a step that can be deferred."""
_LONGER = 10
"""For a preview, and on top of the Source's own timeout for a step that cannot be deferred."""
_GLANCE = 0.25

_RecordOf = Callable[[Obj], Record | None]


class Unanswered(TemporaryError):
    def __init__(self, source: SourceId, errand: Errand[Rendering]) -> None:
        super().__init__(Reason.DEPENDENCY_NOT_READY, f"waiting to learn what Source {source} renders")
        self.source, self.errands = source, [errand]


@contextlib.contextmanager
def deferring(scope: Scope) -> Iterator[None]:
    """For a step that can be left to a later sync. In a running agent, it gives up on a slow Source soon."""
    scope.defer_at = time.monotonic() + _FOR_ALL if scope.run.in_agent else None
    try:
        yield
    except Unanswered as open_question:
        scope.control.come_back(open_question.errands)
        raise
    finally:
        scope.defer_at = None


def ask(run: Run, obj: Obj, record_of: _RecordOf) -> Errand[Rendering]:
    """This run's errand. While another run's is under way, it is that one, so that a loop is not started twice."""
    asked, question, subject = _asked(run), question_about(run, obj), version_of(obj)
    if errand := asked.get(question) or run.errands.about(subject):
        return errand
    work = partial(rendering_of, run, obj, record_of(obj))
    run.inputs.keep_open()
    errand = asked[question] = run.errands.send(subject, subject[0].namespace, work)
    errand.add_done_callback(lambda _: run.inputs.close())
    return errand


def answer(scope: Scope, run: Run, obj: Obj, record_of: _RecordOf = lambda _obj: None) -> Rendering:
    """Raises `Unanswered` if that takes too long."""
    asked, question = _asked(run), question_about(run, obj)
    while not (errand := ask(run, obj, record_of)).done() or errand is not asked.get(question):
        _wait_for(scope, SourceId.of(obj), errand)
    if errand.exception():
        asked.pop(question, None)  # The next one to ask tries again.
    return errand.result()


def answered(run: Run) -> set[Hashable]:
    """The versions of Sources that this run has an answer about."""
    return {errand.subject for errand in _asked(run).copy().values() if errand.done()}


def give_way(scope: Scope) -> None:
    scope.check()
    if scope.inputs and scope.control.superseded(scope.inputs):
        raise Superseded


def _asked(run: Run) -> dict[Hashable, Errand[Rendering]]:
    return run.memo.get("asked", dict)


def _wait_for(scope: Scope, source: SourceId, errand: Errand[Rendering]) -> None:
    run, aside = scope.run, False
    if scope.defer_at:
        patience: float = _SLOW
    elif run.preview and source not in run.selected:
        patience = _LONGER
    else:
        patience = scope.source.timeout + _LONGER  # So a Source with the same timeout has failed by then.
    try:
        while not errand.done():
            stalled = run.errands.stalled_for(errand)
            if stalled > patience or (scope.defer_at and time.monotonic() > scope.defer_at):
                raise Unanswered(source, errand)
            if stalled > _SLOW and not aside:
                aside = True
                scope.control.step_aside()
                run.observer.trouble(scope.source.id, f"Source {source} is slow to render, and may want an object")
            if wait([errand], _GLANCE).not_done:
                give_way(scope)
    finally:
        if aside:
            scope.control.step_in()
