"""Builds a kustomization whose references have all been checked."""

import re
from collections.abc import Iterator
from typing import Any

from gitops_agent.model.errors import PermanentError
from gitops_agent.model.objects import dig
from gitops_agent.model.yaml_reader import load_documents
from gitops_agent.render.context import RenderContext
from gitops_agent.render.kustomize_inputs import Kustomization, field_values
from gitops_agent.render.objects import flatten, identity_problem
from gitops_agent.render.problems import Problems, invalid
from gitops_agent.render.tool_errors import leaves, scrub
from gitops_agent.render.tree import Entry, Tree
from gitops_agent.system import process

# Kustomize tries a file that it can't use as a Git address next; this stops Git from going anywhere.
_ENVIRONMENT = {"GIT_ALLOW_PROTOCOL": "none"}
_NOISE = re.compile(
    r"accumulating resources from '[^']*': [^']*('[^']*' must resolve to a file|is a directory)': |"
    r"accumulating (resources|components): |accumulation err='|recursed accumulation of path |"
    r"': must build at directory: '[^']*': file is not directory|map\[string\]interface \{\}\(nil\): "
)

_Located = list[tuple[Any, str]]


def build(tree: Tree, kustomization: Kustomization, timeout: float, context: RenderContext) -> _Located:
    """Each document, with its resource's file where its kind and name tell, and otherwise the kustomization."""
    # Reading the files first gives errors a line, and keeps an alias bomb from Kustomize.
    problems = Problems()
    resources = _read(tree, kustomization.resources, problems)
    patches = _read(tree, kustomization.patches, problems)
    problems.raise_any()
    done = process.run(
        [context.toolbox.path("kustomize"), "build", "--load-restrictor=LoadRestrictionsNone", "."],
        timeout=timeout,
        cwd=tree.root / kustomization.folder.real,
        env=_ENVIRONMENT,
        max_output=context.limits.max_render_size,
        overflow=context.limits.exceeded("max_render_size", "the render"),
    )
    if done.status:
        problems.found += [invalid(f"{at}: {problem}") for obj, at in resources if (problem := identity_problem(obj))]
        problems.raise_any()
        raise _explain(tree, kustomization, resources + patches, done)
    # Kustomize can annotate objects with their origin, but patches and replacements would see the annotation.
    origins: dict[str, str] = {}
    for obj, origin in resources:
        origins[_key(obj)] = str(kustomization.file) if _key(obj) in origins else origin
    documents = load_documents(done.stdout, f"the output of {kustomization.file}", context.limits)
    return [(document.value, origins.get(_key(document.value), str(kustomization.file))) for document in documents]


def _read(tree: Tree, files: tuple[Entry, ...], problems: Problems) -> _Located:
    found: _Located = []
    for file in files:
        with problems.gathered():
            for document in load_documents(tree.read(file), str(file), tree.limits):
                items = document.value if isinstance(document.value, list) else flatten(document.value)
                found += [(obj, f"{file}:{document.line}") for obj in items]
    return found


def _key(obj: Any) -> str:
    return f"{dig(obj, 'kind')}/{dig(obj, 'metadata', 'name')}"


def _explain(tree: Tree, kustomization: Kustomization, documents: _Located, done: process.Completed) -> PermanentError:
    start = re.search(r"^Error: ", done.stderr, re.MULTILINE)
    text = done.stderr[start.end() :] if start else f"it ended with status {done.status}"
    text = _NOISE.sub("", text.replace(f"{tree.root}/", "").replace(str(tree.root), "."))
    # An error about a nested folder is itself in quotes. Lines after the first are dumps of content.
    text = re.sub(r"'([\w./-]+)': (?=\S)", r"\1: ", re.sub(r"(?s) with config: `.*\n`", "", text))
    first, *rest = text.split("\n")
    text = " ".join([first, *(line for line in rest if re.match(r"\s+line \d+: mapping key", line))])
    return invalid(f"kustomize cannot build {kustomization.file}: {scrub(text, _secrets(kustomization, documents))}")


def _secrets(kustomization: Kustomization, documents: _Located) -> Iterator[str]:
    for obj, _ in documents:
        if dig(obj, "kind") == "Secret":
            yield from leaves([obj.get("data"), obj.get("stringData")])
        elif dig(obj, "op"):
            yield from leaves(obj.get("value"))
    for settings in kustomization.settings:
        for literal in leaves(
            [*field_values(settings, "secretgenerator", "literals"), *field_values(settings, "literals")]
        ):
            yield from (literal, literal.partition("=")[2])
