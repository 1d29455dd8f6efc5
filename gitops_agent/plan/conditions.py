"""A Source's status, as a function of the old one and of what happened."""

from collections.abc import Sequence
from datetime import datetime

from gitops_agent.model.changes import WRITES, Action, Change, Outcome, count, tally
from gitops_agent.model.errors import OutageError, Reason
from gitops_agent.model.objects import Obj, Ref

_LONGEST_MESSAGE = 2000
_HELD_SHOWN = 100
_HISTORY = 10

_Row = tuple[bool | None, Reason, str]


def processing(old: Obj, generation: int, revision: str, now: datetime, waiting: str = "") -> Obj:
    serving = _serving(old)
    busy = (Reason.SYNCING, f"Syncing {revision}" if revision else "Fetching")
    busy = (Reason.DEPENDENCY_NOT_READY, waiting) if waiting else busy
    rows = {
        "Ready": (False if waiting else None, *busy),
        "Stalled": (False, *busy),
        "Available": _available(old, serving, *busy),
        "Progressing": (True, *busy),
        "Degraded": (serving, *busy),
    }
    return _status(old, "Processing", generation, revision, rows, now)


def suspended(old: Obj, generation: int, now: datetime) -> Obj:
    """All else stays as the last sync left it."""
    paused = _status(
        old, "", generation, "", {"Progressing": (False, Reason.SUSPENDED, "The Source is suspended")}, now
    )
    rest = [each for each in old.get("conditions") or [] if each["type"] != "Progressing"]
    return old | {"conditions": [*rest, *paused["conditions"]]}


def deleting(old: Obj, generation: int, message: str, changes: Sequence[Change], stuck: bool, now: datetime) -> Obj:
    busy = (Reason.DELETING, message)
    flags = {"Ready": False, "Stalled": False, "Available": False, "Progressing": True, "Degraded": stuck}
    rows: dict[str, _Row] = {name: (flag, *busy) for name, flag in flags.items()}
    return _status(old, "Deleting", generation, "", rows, now) | {"heldDeletions": _held(changes)}


def finished(old: Obj, generation: int, outcome: Outcome, still_held: Sequence[Change], now: datetime) -> Obj:
    """`still_held` outlasts a sync that failed before it came to pruning."""
    rows = _failure(old, outcome) if outcome.error else _success(outcome)
    status = _status(old, outcome.state, generation, outcome.revision, rows, now)
    if not outcome.error:
        status["lastAppliedRevision"] = outcome.revision
    return status | {"heldDeletions": _held(still_held), "history": _history(old, outcome, now)}


def success_message(revision: str, changes: Sequence[Change], warnings: Sequence[str]) -> str:
    """The same for every sync of one revision, so that a sync without news writes no status."""
    return "; ".join(filter(None, [f"Applied {revision}", _held_message(changes), *warnings]))


def held_in(status: Obj) -> list[Change]:
    return [
        Change(Ref(*(held.get(part, "") for part in Ref._fields)), Action.HELD, held["reason"])
        for held in status.get("heldDeletions") or []
    ]


def shorten(message: str, longest: int = _LONGEST_MESSAGE) -> str:
    if len(message) <= longest:
        return message
    return f"{message[:longest]}… ({len(message) - longest:,} more characters in the agent's output)"


def _success(outcome: Outcome) -> dict[str, _Row]:
    fine = (Reason.SYNCED, f"Applied {outcome.revision}")
    degraded: _Row = (False, *fine)
    if outcome.held or outcome.warnings:
        reason = Reason.DELETIONS_HELD if outcome.held else Reason.PRUNE_INCOMPLETE
        degraded = (True, reason, "; ".join(filter(None, [_held_message(outcome.changes), *outcome.warnings])))
    return {
        "Ready": (True, Reason.SYNCED, outcome.message),
        "Stalled": (False, *fine),
        "Available": (True, *fine),
        "Progressing": (False, *fine),
        "Degraded": degraded,
    }


def _failure(old: Obj, outcome: Outcome) -> dict[str, _Row]:
    assert outcome.error
    why, stalled = (outcome.error.reason, outcome.message), outcome.error.permanent
    # When the revision that was serving is itself unhealthy, there is no older one behind it.
    wrote = any(change.action in WRITES for change in outcome.changes)
    broke = why[0] is Reason.UNHEALTHY and outcome.revision == old.get("lastAppliedRevision") and not wrote
    broke = broke or isinstance(outcome.error, OutageError)
    return {
        "Ready": (False, *why),
        "Stalled": (stalled, *why),
        "Available": _available(old, _serving(old) and not broke, *why),
        "Progressing": (not stalled, *why),
        "Degraded": (True, *why),
    }


def _serving(old: Obj) -> bool:
    return any((each["type"], each["status"]) == ("Available", "True") for each in old.get("conditions") or [])


def _available(old: Obj, serving: bool, reason: Reason, message: str) -> _Row:
    return (True, Reason.SYNCED, f"Applied {old.get('lastAppliedRevision')}") if serving else (False, reason, message)


def _status(old: Obj, state: str, generation: int, revision: str, rows: dict[str, _Row], now: datetime) -> Obj:
    since = {(each["type"], each["status"]): each["lastTransitionTime"] for each in old.get("conditions") or []}
    conditions = []
    for name, (flag, reason, message) in rows.items():
        value = "Unknown" if flag is None else str(flag)
        conditions.append(
            {
                "type": name,
                "status": value,
                "reason": reason.value,
                "message": shorten(message),
                "observedGeneration": generation,
                "lastTransitionTime": since.get((name, value), _stamp(now)),
            }
        )
    attempted = {"lastAttemptedRevision": revision} if revision else {}
    return old | attempted | {"state": state, "observedGeneration": generation, "conditions": conditions}


def _held(changes: Sequence[Change]) -> list[Obj]:
    held = sorted((change for change in changes if change.action is Action.HELD), key=lambda change: change.ref)
    return [{**change.ref._asdict(), "reason": shorten(change.note, 300)} for change in held[:_HELD_SHOWN]]


def _held_message(changes: Sequence[Change]) -> str:
    held = sorted(change.ref for change in changes if change.action is Action.HELD)
    names = ", ".join(map(str, held[:3])) + (", …" if len(held) > 3 else "")
    return f"{count(len(held), 'deletion')} held for `agent approve` ({names})" if held else ""


def _history(old: Obj, outcome: Outcome, now: datetime) -> list[Obj]:
    """Only news is added: another revision, another outcome, or a successful sync that wrote something."""
    history: list[Obj] = old.get("history") or []
    attempt = {
        "revision": outcome.revision,
        "outcome": "Failed" if outcome.error else "Succeeded",
        "reason": (outcome.error.reason if outcome.error else Reason.SYNCED).value,
    }
    repeated = bool(history) and attempt.items() <= history[0].items()
    wrote = not outcome.error and any(change.action in WRITES for change in outcome.changes)
    if not outcome.revision or (repeated and not wrote):
        return history
    snapshot = {"snapshot": old["snapshotDigest"]} if not outcome.error and old.get("snapshotDigest") else {}
    return [{**attempt, "time": _stamp(now), "changes": tally(outcome.changes), **snapshot}, *history][:_HISTORY]


def _stamp(now: datetime) -> str:
    return f"{now:%Y-%m-%dT%H:%M:%SZ}"
