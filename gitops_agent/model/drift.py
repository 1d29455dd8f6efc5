"""How a live object came to differ from what was applied."""

from dataclasses import dataclass
from typing import NamedTuple

from gitops_agent.model.objects import Ref

_NAMED = 3


class FieldDrift(NamedTuple):
    path: str
    manager: str = ""
    """Empty for a field that was removed, since the server keeps no note of that."""
    live: str = ""
    desired: str = ""


@dataclass(frozen=True)
class Drift:
    ref: Ref
    fields: tuple[FieldDrift, ...] = ()
    deleted: bool = False
    corrected: bool = False
    reported: bool = False
    """It is not to be corrected."""

    @property
    def message(self) -> str:
        if not self.fields:
            return "it was deleted" if self.deleted else "it was changed"
        names = ", ".join(each.path for each in self.fields[:_NAMED]) + (", …" if self.fields[_NAMED:] else "")
        writers = " and ".join(sorted({each.manager for each in self.fields if each.manager}))
        values = "; ".join(
            f"{f.desired} became {f.live}" for f in self.fields[:_NAMED] if f.live and f.desired not in ("", f.live)
        )
        return (f"{names} changed by {writers}" if writers else f"{names} removed") + (f" ({values})" if values else "")
