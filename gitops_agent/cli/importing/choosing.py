"""Picks the objects that the command line names."""

import difflib
from collections.abc import Collection, Sequence

from gitops_agent.model.errors import UsageError
from gitops_agent.model.objects import Ref


def choose(names: Sequence[str], among: Collection[Ref], namespace: str | None) -> list[Ref]:
    """No names means all. A name picks everything of that name. The order is stable."""
    near = [ref for ref in among if namespace in (None, ref.namespace)]
    if among and not near:
        elsewhere = ", ".join(sorted({ref.namespace for ref in among}))
        raise UsageError(f"there is nothing to import in the namespace {namespace}, but there is in {elsewhere}")
    for name in names:
        if not any(name.lower() in _spellings(ref) for ref in near):
            close = difflib.get_close_matches(name.rpartition("/")[2], {ref.name for ref in among})
            hints = " or ".join(sorted(str(ref) for ref in among if ref.name in close)[:3])
            raise UsageError(f"there is nothing named {name} to import" + (f"; did you mean {hints}?" if hints else ""))
    wanted = {name.lower() for name in names}
    chosen = (ref for ref in near if not wanted or wanted & _spellings(ref))
    return sorted(chosen, key=lambda ref: (ref.namespace, ref.name, ref.kind, ref.group))


def _spellings(ref: Ref) -> set[str]:
    return {text.lower() for text in (ref.name, f"{ref.namespace}/{ref.name}", f"{ref.kind}/{ref.name}", str(ref))}
