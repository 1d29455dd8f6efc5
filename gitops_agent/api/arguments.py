"""Checks a caller's arguments, and copies its objects so that nothing can change them."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import orjson

from gitops_agent.model.content import Manifest, Render
from gitops_agent.model.errors import AgentError, PermanentError, Reason, UsageError, listing
from gitops_agent.model.limits import Limits
from gitops_agent.model.objects import Ref
from gitops_agent.render.objects import Collector
from gitops_agent.render.problems import Problems

_YEAR = 365 * 24 * 3600


def dns_label(value: object, argument: str, longest: int) -> str:
    if not isinstance(value, str) or len(value) > longest or not re.fullmatch(r"[a-z0-9]([-a-z0-9]*[a-z0-9])?", value):
        raise UsageError(f"{argument} must be at most {longest} lower-case letters, digits and dashes")
    return value


def duration(seconds: object) -> str:
    if isinstance(seconds, bool) or not isinstance(seconds, int | float) or not 0 < seconds <= _YEAR:
        raise UsageError("timeout must be a number of seconds, above zero and at most a year")
    return f"{math.ceil(seconds)}s"


def check_flags(**flags: object) -> None:
    """The text "false" is true, which must not decide a deletion."""
    for name, value in flags.items():
        if not isinstance(value, bool):
            raise UsageError(f"{name} must be True or False")


def as_render(objects: object, *, with_refs: bool = False) -> Render:
    problems = Problems()
    collector = Collector(Limits(), problems)
    for index, given in enumerate(_items(objects)):
        origin = f"objects[{index}]"
        if with_refs and isinstance(given, Ref):
            given = stub(given).obj
        if given is not None:  # An empty YAML document.
            with problems.gathered():
                collector.add(_copy(given, origin), origin)
    render = collector.result(uses_lookup=False)
    mistakes = [error.message for error in problems.found] + list(hook_mistakes(render))
    if mistakes:
        raise invalid(mistakes)
    return render


def hook_mistakes(render: Render) -> Iterator[str]:
    for hook in render.hooks:
        yield f"{hook.origin}: this is a hook, and only a Source runs those; leave it out, or remove the annotation"


def invalid(mistakes: list[str]) -> AgentError:
    return PermanentError(Reason.INVALID_OBJECTS, listing(f"{len(mistakes)} objects are invalid", mistakes))


def stub(ref: Ref) -> Manifest:
    """Enough of an object to name it. The version is no part of its identity."""
    meta = {"name": ref.name, "namespace": ref.namespace}
    return Manifest({"apiVersion": f"{ref.group}/v1".lstrip("/"), "kind": ref.kind, "metadata": meta}, "the record")


def _items(objects: object) -> Iterable[Any]:
    if isinstance(objects, Mapping | str | bytes | Ref) or not isinstance(objects, Iterable):
        raise UsageError(f"objects must be a list of dicts, not a {type(objects).__name__}")
    return objects


def _copy(given: object, origin: str) -> Any:
    try:
        return orjson.loads(orjson.dumps(given, default=_plain))
    except TypeError as error:
        raise PermanentError(Reason.INVALID_OBJECTS, f"{origin}: this is not plain JSON data: {error}") from None


def _plain(value: object) -> dict[Any, Any]:
    if not isinstance(value, Mapping):
        raise TypeError
    return dict(value)
