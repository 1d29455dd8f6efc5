"""Keeps generated passwords and certificates when a chart is rendered again from the same inputs."""

from typing import Any

from gitops_agent.model.content import Manifest, Render
from gitops_agent.model.objects import Ref


def keep_generated(first: Render, second: Render, applied: Render) -> Render:
    """`first`, in which each field that two renders disagree on is generated, and so keeps its applied value."""
    again, before = ({Ref.of(m.obj): m.obj for m in render.manifests} for render in (second, applied))
    manifests = []
    for manifest in first.manifests:
        ref = Ref.of(manifest.obj)
        known = ref in again and ref in before
        manifests.append(Manifest(_keep(manifest.obj, again[ref], before[ref]), manifest.origin) if known else manifest)
    return Render(tuple(manifests), first.hooks)


def _keep(first: Any, second: Any, applied: Any) -> Any:
    if first == second:
        return first
    if isinstance(first, dict) and isinstance(second, dict) and isinstance(applied, dict):
        return {k: _keep(v, second[k], applied[k]) if k in second and k in applied else v for k, v in first.items()}
    if isinstance(first, list) and isinstance(second, list) and isinstance(applied, list) and len(first) == len(second):
        return [_keep(a, b, _counterpart(a, i, applied)) for i, (a, b) in enumerate(zip(first, second, strict=True))]
    return applied if type(applied) is type(first) else first


def _counterpart(item: Any, index: int, items: list[Any]) -> Any:
    if isinstance(item, dict) and "name" in item:
        return next((each for each in items if isinstance(each, dict) and each.get("name") == item["name"]), None)
    return items[index] if index < len(items) else None
