"""The error for a branch, tag, chart or version that does not exist."""

from collections.abc import Iterable
from difflib import get_close_matches

from gitops_agent.model.errors import Reason, TemporaryError

_SHOWN = 10


def not_found(problem: str, plural: str, existing: Iterable[str], like: str = "") -> TemporaryError:
    """Lists what does exist, the names most `like` the missing one first. Temporary: it may yet be pushed."""
    names = list(existing)
    close = get_close_matches(like, names[:5000], 3) if like else []
    shown = [name[:100] for name in dict.fromkeys(close + names[:_SHOWN])][:_SHOWN]
    more = f" and {len(names) - len(shown)} more" if len(names) > _SHOWN else ""
    listed = f"its {plural} are {', '.join(shown)}{more}" if names else f"it has no {plural}"
    return TemporaryError(Reason.REVISION_NOT_FOUND, f"{problem}; {listed}")
