"""Requests that reach a Source as annotations. One is open until the status repeats its text."""

from gitops_agent.model.markers import DELETE_OPTIONS, ROLLBACK_REQUESTED, SYNC_REQUESTED
from gitops_agent.model.objects import Obj, annotations, dig

BEHIND, AFTER_PAUSE = "behind-", "pause-"
"""How the sync requests begin that are a side effect, which nobody has made on purpose."""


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


def deliberate_requests(obj: Obj, *, rollback: bool) -> list[str]:
    """The latest sync request, and for a rollback the latest of those too, whether handled or not."""
    given = annotations(obj)
    texts = (given.get(SYNC_REQUESTED, "")[:256], given.get(ROLLBACK_REQUESTED, "")[:512] if rollback else "")
    return [text for text in texts if text and not text.startswith((BEHIND, AFTER_PAUSE))]


def delete_options(obj: Obj) -> list[str]:
    return annotations(obj).get(DELETE_OPTIONS, "").split(",")


def suspension_spares_objects(obj: Obj) -> bool:
    """A suspended Source is torn down only if `agent delete` has asked for that."""
    return bool(dig(obj, "spec", "suspend")) and DELETE_OPTIONS not in annotations(obj)


def sync_request_handled(obj: Obj) -> Obj:
    request = annotations(obj).get(SYNC_REQUESTED)
    return {"lastHandledSyncRequest": request[:256]} if request else {}


def rollback_request_handled(obj: Obj) -> Obj:
    request = annotations(obj).get(ROLLBACK_REQUESTED)
    return {"lastHandledRollbackRequest": request[:512]} if request else {}
