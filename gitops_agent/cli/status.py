"""`agent status`."""

from datetime import UTC, datetime

from gitops_agent.cli.options import Output
from gitops_agent.cli.report import short_revision
from gitops_agent.cli.session import Session
from gitops_agent.cli.terminal import print_json, print_table, say
from gitops_agent.model.objects import Obj, dig
from gitops_agent.model.source import SourceId
from gitops_agent.model.validation import parse_source
from gitops_agent.plan.conditions import held_in
from gitops_agent.plan.health import condition
from gitops_agent.reconcile.health import current_health
from gitops_agent.reconcile.job import Job
from gitops_agent.system.redaction import redact

_MESSAGE_WIDTH = 100


def show_status(session: Session, name: str | None, output: Output) -> int:
    if name:
        obj, sources = session.one(name)
        summaries = [_summary(obj) | {"objects": _objects(Job(session.run(sources, set()), parse_source(obj)))}]
    else:
        sources = session.stored_sources()
        summaries = [_summary(sources[source]) for source in sorted(session.select([], sources))]
    if output is Output.JSON:
        print_json({"sources": summaries})
    elif name:
        _print_one(summaries[0])
    elif summaries:
        print_table([["NAMESPACE", "NAME", "STATE", "REVISION", "SINCE", "MESSAGE"], *map(_row, summaries)])
    else:
        say("There are no Sources. Add one with: agent sync --once -f FILE", stderr=True)
    return 0


def _summary(obj: Obj) -> Obj:
    status, ready = obj.get("status") or {}, condition(obj, "Ready")
    message = ready.get("message", "It has not been synced yet")
    if dig(obj, "spec", "suspend"):
        message = f"Suspended. {message}"
    elif ready and status.get("observedGeneration") != obj["metadata"].get("generation"):
        message = f"Its spec has changed since the last sync. {message}"
    return {
        **SourceId.of(obj)._asdict(),
        "url": redact(
            next((dig(obj, "spec", k, "url") for k in ("git", "helmRepo", "oci") if dig(obj, "spec", k)), "")
        ),
        "path": dig(obj, "spec", "path", default="."),
        "state": status.get("state", ""),
        "revision": status.get("lastAppliedRevision", ""),
        "attemptedRevision": status.get("lastAttemptedRevision", ""),
        "message": message,
        "since": ready.get("lastTransitionTime", ""),
        **{part: status.get(part) or [] for part in ("conditions", "heldDeletions", "history")},
    }


def _objects(job: Job) -> list[Obj]:
    return [
        {
            "kind": ref.kind,
            "namespace": ref.namespace,
            "name": ref.name,
            "health": health.state,
            "message": redact(health.message),
        }
        for ref, health in sorted(current_health(job).items())
    ]


def _row(summary: Obj) -> list[str]:
    message = " ".join(summary["message"].split()).replace(summary["revision"], short_revision(summary["revision"]))
    clipped = message if len(message) <= _MESSAGE_WIDTH else f"{message[: _MESSAGE_WIDTH - 1]}…"
    revision = short_revision(summary["revision"]) or "-"
    return [summary["namespace"], summary["name"], summary["state"] or "-", revision, _age(summary["since"]), clipped]


def _print_one(summary: Obj) -> None:
    facts = {
        "Source": f"{summary['namespace']}/{summary['name']}",
        "From": f"{summary['url']}, path {summary['path']}",
        "State": f"{summary['state']} for {_age(summary['since'])}" if summary["state"] else "",
        "Applied": summary["revision"] or "nothing yet",
        "Attempted": summary["attemptedRevision"] if summary["attemptedRevision"] != summary["revision"] else "",
        "Message": summary["message"],
    }
    for label, value in facts.items():
        if value:
            say(f"{label + ':':<11}{value}")
    tables = (
        (
            ["CONDITION", "STATUS", "REASON", "SINCE"],
            [[c["type"], c["status"], c["reason"], _age(c["lastTransitionTime"])] for c in summary["conditions"]],
        ),
        (["HELD DELETION", "REASON"], [[str(held.ref), held.note] for held in held_in(summary)]),
        (["KIND", "NAMESPACE", "NAME", "HEALTH", "MESSAGE"], [list(each.values()) for each in summary["objects"]]),
    )
    for heading, rows in tables:
        if rows:
            say()
            print_table([heading, *rows])


def _age(stamp: str) -> str:
    if not stamp:
        return "-"
    seconds = max(int((datetime.now(UTC) - datetime.fromisoformat(stamp)).total_seconds()), 0)
    for size, unit in ((86400, "d"), (3600, "h"), (60, "m")):
        if seconds >= 2 * size:
            return f"{seconds // size}{unit}"
    return f"{seconds}s"
