"""Substitutes variables in an object.

Flux writes the object as YAML, substitutes in that text and reads it again. Here each scalar is treated on its own:
types come out the same, and a value cannot reach beyond its scalar.
"""

import re
from collections.abc import Mapping
from typing import Any

from gitops_agent.model.errors import PermanentError
from gitops_agent.model.limits import Limits
from gitops_agent.model.objects import dig
from gitops_agent.model.variables import expand
from gitops_agent.model.yaml_reader import load_documents
from gitops_agent.model.yaml_scalars import json_number, resolve

_OPT_OUTS = ("gitops-agent.dev/substitute", "kustomize.toolkit.fluxcd.io/substitute")
# What a YAML writer has to put in quotes or a block. That stays a string whatever is substituted.
_NOT_PLAIN = re.compile(r"""^([ #,\[\]{}&*!|>'"%@`]|[-?] |---|\.\.\.)|: | #|[: ]\Z|[\x00-\x1f]""")
_QUOTED = re.compile(r"""'([^']|'')*'|"([^"\\]|\\.)*\"""")
_TEXT_MAPS = ("labels", "annotations", "matchLabels")

_Path = tuple[str, ...]


def substitute(obj: Any, variables: Mapping[str, str], limits: Limits) -> Any:
    """A `ValueError` says what is wrong with an expression."""
    if any(dig(obj, "metadata", part, key) == "disabled" for part in ("labels", "annotations") for key in _OPT_OUTS):
        return obj
    holds_text = dig(obj, "kind") in ("ConfigMap", "Secret")
    size = 0

    def expanded(text: str) -> str:
        nonlocal size
        text = expand(text, variables)
        size += len(text)
        limits.check("max_render_size", size, "the render")
        return text

    def walk(value: Any, path: _Path) -> Any:
        if isinstance(value, dict):
            return {expanded(key) if "$" in key else key: walk(item, (*path, key)) for key, item in value.items()}
        if isinstance(value, list):
            return [walk(item, path) for item in value]
        if not isinstance(value, str) or "$" not in value:
            return value
        if _NOT_PLAIN.search(value):
            return expanded(value)
        return _read(expanded(value), limits, as_text=_takes_only_text(path, holds_text))

    return walk(obj, ())


def _takes_only_text(path: _Path, holds_text: bool) -> bool:
    """Where Flux would make a number that the API server then refuses."""
    if path in (("metadata", "name"), ("metadata", "namespace")) or path[-2:] == ("env", "value"):
        return True
    return len(path) > 1 and (path[-2] in _TEXT_MAPS or (holds_text and path[0] in ("data", "stringData")))


def _read(text: str, limits: Limits, *, as_text: bool) -> Any:
    bare = text.strip(" ")
    if _QUOTED.fullmatch(bare) or (not as_text and bare[:1] + bare[-1:] in ("[]", "{}")):
        try:
            [document] = load_documents(bare.encode(), "a value", limits)
        except (PermanentError, ValueError):
            return text
        return document.value
    if as_text:
        return text
    value = resolve(bare)
    return json_number(value) if isinstance(value, int | float) and not isinstance(value, bool) else value
