"""`agent diff`: the plan that a sync would run, as unified diffs."""

import hashlib
import secrets
from dataclasses import replace

from gitops_agent.cli.report import STYLES, print_problems
from gitops_agent.cli.sync import run_syncs
from gitops_agent.cli.terminal import say
from gitops_agent.model.changes import WRITES, Action, Change, tally
from gitops_agent.model.objects import CRD
from gitops_agent.plan.compare import unified_diff
from gitops_agent.reconcile.rendering import conceal_secrets
from gitops_agent.reconcile.run import Run
from gitops_agent.system.redaction import MASK, redact

_WORKERS = 4
_SALT = secrets.token_bytes(16)
_VERBS = {
    Action.CREATED: "would be created",
    Action.CONFIGURED: "would be configured",
    Action.DELETED: "would be deleted",
    Action.HELD: "would be held for approval",
    Action.SKIPPED: "would be skipped",
    Action.UNCHANGED: "is unchanged",
}
_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


def show_diff(run: Run) -> int:
    run.with_suspended = True
    outcomes = run_syncs(run, _WORKERS, lines=False)
    # A live Secret's old value may have been copied into other objects.
    conceal_secrets([change.before for outcome in outcomes for change in outcome.changes if change.before])
    for outcome in outcomes:
        for change in outcome.changes:
            _print_change(change)
        for hook in outcome.hooks:
            say(f"# the {hook} would run", "magenta")
        for notice in outcome.notices:
            say(f"# warning: {notice}", "yellow")
        counts = ", ".join(f"{number} {action}" for action, number in tally(outcome.changes).items())
        if counts and not outcome.error:
            say(f"{outcome.source} at {outcome.revision}: {counts}", "bold", stderr=True)
        print_problems(replace(outcome, notices=()))
    if any(outcome.error for outcome in outcomes):
        return 2
    return int(
        any(outcome.hooks for outcome in outcomes)
        or any(change.action in (*WRITES, Action.HELD) for outcome in outcomes for change in outcome.changes)
    )


def _print_change(change: Change) -> None:
    routine = change.action is Action.UNCHANGED and change.ref.group_kind != CRD
    if routine or change.action is Action.FAILED:
        return
    lines = unified_diff(change.ref, change.before, change.after, _mask)
    note = change.note or (
        "only its field ownership changes" if change.action is Action.CONFIGURED and not lines else ""
    )
    say(f"# {change.ref} {_VERBS[change.action]}" + (f": {note}" if note else ""), STYLES.get(change.action, "dim"))
    for number, line in enumerate(lines):
        say(line, "bold" if number < 2 else _COLOURS.get(line[0], ""), keep_queries=True)


def _mask(text: str) -> str:
    """The tag shows whether a masked value changed. It is salted, so it says nothing else."""
    masked = redact(text, keep_queries=True)
    tag = hashlib.blake2b(text.encode(errors="replace"), key=_SALT, digest_size=3).hexdigest()
    return f"{masked} (masked {tag})" if masked.count(MASK) > text.count(MASK) else text
