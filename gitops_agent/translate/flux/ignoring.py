"""The fields that a Kustomization or a HelmRelease leaves to others, as `spec.ignore`."""

import itertools
import re

from gitops_agent.model.objects import Obj
from gitops_agent.translate.fields import Fields, tidy


def ignore_rules(entries: list[Fields]) -> list[Obj]:
    return [rule for entry in entries for rule in _rules(entry)]


def _rules(entry: Fields) -> list[Obj]:
    target, paths = entry.part("target"), entry.texts("paths")
    target.refuse("name the objects by group, kind, name and namespace", "labelSelector", "annotationSelector")
    target.drop("the rule holds for every version", "version")
    if not paths or "" in paths:
        entry.error("paths", "cannot be carried over: name fields, such as /spec, rather than the whole object")
    patterns = target.pick("group", "kind", "name", "namespace")
    choices = itertools.product(*(_globs(target, key, pattern) for key, pattern in patterns.items()))
    return [tidy({"target": dict(zip(patterns, choice, strict=True)), "paths": paths}) for choice in choices]


def _globs(target: Fields, key: str, pattern: str) -> list[str]:
    bare = pattern.removeprefix("^").removesuffix("$")
    options = (bare[1:-1] if bare[:1] + bare[-1:] == "()" else bare).split("|")
    if len(options) > 10 or not all(re.fullmatch(r"([\w:-]|\\\.|\.[*+]?)+", option) for option in options):
        target.refuse("of regular expressions, only .* and up to ten alternatives have an equivalent", key)
        return []
    return [option.replace(".*", "*").replace(".+", "?*").replace("\\.", ".") for option in options]
