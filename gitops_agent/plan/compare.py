"""Drift: the difference between a live object and the server's dry run."""

import difflib
from collections.abc import Callable
from typing import Any

from gitops_agent.model.markers import LAST_APPLIED
from gitops_agent.model.objects import Obj, Ref, annotations
from gitops_agent.model.yaml_writer import dump

_BOOKKEEPING = ("managedFields", "resourceVersion", "generation", "uid", "creationTimestamp")


def content(obj: Obj) -> Obj:
    """`obj` without what the server keeps for itself."""
    meta = {key: value for key, value in obj["metadata"].items() if key not in _BOOKKEEPING and value}
    return {key: value for key, value in obj.items() if key != "status"} | {"metadata": meta}


def differs(live: Obj, expected: Obj) -> bool:
    return content(live) != content(expected)


def unified_diff(ref: Ref, before: Obj | None, after: Obj | None, mask: Callable[[str], str]) -> list[str]:
    """`mask` sees each string whole, since a secret may span lines."""
    old, new = (content(obj) if obj else None for obj in (before, after))
    if ref.kind.lower().startswith("secret"):
        old, new = _masked(old, new, "before"), _masked(new, old, "after")
    lines = [dump(_shown(obj, mask)).splitlines() if obj else [] for obj in (old, new)]
    return list(difflib.unified_diff(lines[0], lines[1], f"live/{ref}", f"desired/{ref}", lineterm=""))


def _masked(secret: Obj | None, other: Obj | None, side: str) -> Obj | None:
    """Shows of each value only whether it is the same on the other side."""
    if secret is None:
        return None
    result = dict(secret)
    for part in ("data", "stringData"):
        if isinstance(values := secret.get(part), dict):
            theirs = (other or {}).get(part) or {}
            result[part] = {k: "***" if theirs.get(k, v) == v else f"*** ({side})" for k, v in values.items()}
    # kubectl, kapp and others keep a copy of the whole Secret in an annotation.
    copies = {k: "***" for k, v in annotations(secret).items() if k == LAST_APPLIED or v.lstrip().startswith("{")}
    if copies:
        result["metadata"] = secret["metadata"] | {"annotations": annotations(secret) | copies}
    return result


def _shown(value: Any, mask: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {key: _shown(value[key], mask) for key in sorted(value)}
    if isinstance(value, list):
        return [_shown(item, mask) for item in value]
    return mask(value) if isinstance(value, str) else value
