"""An outcome as a running agent stores it for the command that asked for the sync."""

import orjson

from gitops_agent.model.changes import Action, Change, Outcome
from gitops_agent.model.errors import AgentError, Reason
from gitops_agent.model.objects import Ref
from gitops_agent.model.record import open_versioned
from gitops_agent.model.source import SourceId

REPORT = "report"
_VERSION = 1


def encode_report(request: str, outcome: Outcome) -> bytes:
    texts = {part: getattr(outcome, part) for part in ("revision", "message", "warnings", "notices", "hooks")}
    changes = [[*change.ref, change.action, change.note] for change in outcome.changes]
    reason = outcome.error and outcome.error.reason
    return orjson.dumps({"version": _VERSION, "request": request, "reason": reason, "changes": changes, **texts})


def decode_report(data: bytes, request: str, source: SourceId) -> Outcome | None:
    """None for the report of another request, or one that is damaged."""
    try:
        stored = open_versioned(data, _VERSION, "report")
        changes = tuple(Change(Ref(*row[:4]), Action(row[4]), row[5]) for row in stored["changes"])
        error = AgentError(Reason(stored["reason"]), stored["message"]) if stored["reason"] else None
        warnings, notices, hooks = (tuple(stored[part]) for part in ("warnings", "notices", "hooks"))
        outcome = Outcome(source, stored["revision"], changes, stored["message"], error, warnings, notices, hooks)
        return outcome if stored["request"] == request else None
    except (ValueError, KeyError, TypeError, IndexError):
        return None
