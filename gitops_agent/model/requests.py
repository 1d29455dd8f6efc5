"""Requests that reach a Source as annotations. One is open until the status repeats its text."""

from gitops_agent.model.markers import ROLLBACK_REQUESTED, SYNC_REQUESTED
from gitops_agent.model.objects import Obj, annotations, dig


def open_request(obj: Obj) -> str:
    """The text of a sync request that has not been handled."""
    request = annotations(obj).get(SYNC_REQUESTED, "")[:256]
    return request if request != dig(obj, "status", "lastHandledSyncRequest") else ""


def wanted_with_sync(obj: Obj, annotation: str) -> str:
    """The open sync request, if the annotation goes with it."""
    request = open_request(obj)
    return request if annotations(obj).get(annotation) == request else ""


def open_rollback_request(obj: Obj | None) -> str:
    """Without a history it cannot be this Source's: it came back with a backup, or with a copy."""
    request = annotations(obj).get(ROLLBACK_REQUESTED, "")[:512] if dig(obj, "status", "history") and obj else ""
    return request if request != dig(obj, "status", "lastHandledRollbackRequest") else ""


def sync_request_handled(obj: Obj) -> Obj:
    request = annotations(obj).get(SYNC_REQUESTED)
    return {"lastHandledSyncRequest": request[:256]} if request else {}


def rollback_request_handled(obj: Obj) -> Obj:
    request = annotations(obj).get(ROLLBACK_REQUESTED)
    return {"lastHandledRollbackRequest": request[:512]} if request else {}
