"""Reads the Sources that `-f` names. Every mistake is reported, with its file and line, before anything is done."""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from gitops_agent.model.errors import AgentError, UsageError, listing
from gitops_agent.model.limits import Limits
from gitops_agent.model.objects import Obj, dig
from gitops_agent.model.source import API_VERSION, SourceId
from gitops_agent.model.validation import parse_source
from gitops_agent.model.yaml_reader import load_documents
from gitops_agent.plan.health_checks import compile_checks

_SUFFIXES = (".yaml", ".yml", ".json")


def read_sources(names: Sequence[str], namespace: str, limits: Limits, *, only_namespace: bool) -> dict[SourceId, Obj]:
    """`namespace` is for Sources that name none."""
    sources: dict[SourceId, Obj] = {}
    origins: dict[SourceId, str] = {}
    problems: list[str] = []
    for origin, value in _documents(names, limits, problems):
        try:
            obj = _as_source(value, namespace, only_namespace)
        except AgentError as error:
            problems.append(f"{origin}: {error.message}")
            continue
        if origins.setdefault(source := SourceId.of(obj), origin) != origin:
            problems.append(f"{origin}: Source {source} is also in {origins[source]}")
        sources[source] = obj
    if problems:
        raise UsageError(listing(f"{len(problems)} documents are invalid", problems))
    if not sources:
        raise UsageError(f"there is no Source in {', '.join(names)}")
    return sources


def _as_source(value: Any, namespace: str, only_namespace: bool) -> Obj:
    if (kind := dig(value, "kind")) != "Source":
        found = f"a {kind}" if isinstance(kind, str) else "something else"
        raise UsageError(f"-f takes Sources ({API_VERSION}), and this is {found}")
    if not dig(value, "metadata", "name"):
        raise UsageError("metadata.name is required")
    named = dig(value, "metadata", "namespace") or namespace
    if only_namespace and named != namespace:
        raise UsageError(f"its namespace is {named}, but -n says {namespace}")
    obj: Obj = value | {"metadata": value["metadata"] | {"namespace": named}}
    spec = parse_source(obj).spec
    compile_checks(spec.health_checks)
    return {key: part for key, part in obj.items() if key != "status"} | {"spec": spec.model_dump(exclude_unset=True)}


def _documents(names: Sequence[str], limits: Limits, problems: list[str]) -> Iterator[tuple[str, Any]]:
    for name in dict.fromkeys(file for given in names for file in _files(given)):
        try:
            data = sys.stdin.buffer.read() if name == "-" else Path(name).read_bytes()
            documents = load_documents(data, label := "standard input" if name == "-" else name, limits)
        except OSError as error:
            problems.append(f"cannot read {name}: {error.strerror}")
        except AgentError as error:
            problems.append(error.message)
        else:
            for document in documents:
                origin, items = f"{label}:{document.line}", dig(document.value, "items")
                if isinstance(items, list) and str(dig(document.value, "kind")).endswith("List"):
                    yield from ((f"{origin}, item {number}", item) for number, item in enumerate(items, 1))
                else:
                    yield origin, document.value


def _files(name: str) -> list[str]:
    folder = Path(name)
    if name == "-" or not folder.is_dir():
        return [name]
    found = (path for path in sorted(folder.rglob("*")) if path.suffix.lower() in _SUFFIXES and path.is_file())
    return [
        str(path)
        for path in found
        if path.stem != "kustomization" and not any(part.startswith(".") for part in path.relative_to(folder).parts)
    ]
