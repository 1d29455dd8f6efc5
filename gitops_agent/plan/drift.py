"""Tells drift from other changes to a live object, and says who caused it."""

import orjson

from gitops_agent.model.apply_spec import ApplySpec
from gitops_agent.model.markers import read_markers
from gitops_agent.model.objects import Obj, annotations, labels
from gitops_agent.model.record import Entry
from gitops_agent.plan import fieldsets
from gitops_agent.plan.evidence import fingerprint, is_ours, our_fields, untouched
from gitops_agent.plan.intent import Intent
from gitops_agent.plan.takeover import plan_takeover

_NAMED = 3


def may_have_drifted(live: Obj | None, entry: Entry, spec: ApplySpec) -> bool:
    """From metadata alone. A status update or another writer's own fields give False."""
    if live is None or not untouched(live, entry.fingerprint):
        return True
    merge = read_markers(live, spec.selectors).apply == "merge"
    return plan_takeover(live, live, spec, set(), merge=merge) is not None


def signature(live: Obj | None) -> int:
    """The same for two states of an object that a repair would treat alike."""
    if live is None:
        return 0
    by_hand = [entry.get("fieldsV1") for entry in fieldsets.entries(live) if not entry.get("subresource")]
    markers = {key: value for key, value in (labels(live) | annotations(live)).items() if "gitops-agent" in key}
    return hash((fingerprint(live), orjson.dumps([by_hand, markers], option=orjson.OPT_SORT_KEYS)))


def explain(intent: Intent) -> str:
    """Which fields were changed, and by whom. Never a value."""
    if intent.live is None or intent.expected is None:
        return "it was deleted"
    live = intent.live
    lost = (our_fields(intent.expected) - our_fields(live)) | (intent.takeover.taken if intent.takeover else set())
    leaves = sorted(lost - {path[:length] for path in lost for length in range(len(path))})
    others = [entry for entry in fieldsets.entries(live) if not is_ours(entry)]
    writers = sorted({entry.get("manager", "") for entry in others if fieldsets.paths([entry]).intersection(leaves)})
    names = ", ".join(map(_dotted, leaves[:_NAMED])) + (", …" if len(leaves) > _NAMED else "")
    if not leaves:
        return "it was changed"
    return f"{names} changed by {' and '.join(writers)}" if writers else f"{names} removed"


def _dotted(path: fieldsets.Path) -> str:
    def step(text: str) -> str:
        if text.startswith("k:"):
            return f"[{','.join(map(str, orjson.loads(text[2:]).values()))}]"
        return f".{text[2:]}" if text.startswith("f:") else "[]"

    return "".join(map(step, path)).lstrip(".")
