"""Renders a Source from a folder, and says whether rendering it again could give anything else."""

import hashlib
import json
from pathlib import Path

from gitops_agent.model.content import Render
from gitops_agent.model.errors import PermanentError, Reason
from gitops_agent.model.limits import Limits
from gitops_agent.model.objects import dig
from gitops_agent.model.references import ReadData, no_data
from gitops_agent.model.source import Source
from gitops_agent.model.yaml_reader import load_documents
from gitops_agent.render import helm, kustomize
from gitops_agent.render.context import RenderContext
from gitops_agent.render.helm_inputs import Chart
from gitops_agent.render.inputs import PlainFile, scan
from gitops_agent.render.objects import Collector
from gitops_agent.render.tree import Entry, Tree, printable

__all__ = ["RenderContext", "input_digest", "render"]

_EXCLUDE = "; if the file is not meant to be applied, list it in .sourceignore"


def render(root: Path, source: Source, context: RenderContext) -> Render:
    """The whole render, or an error that lists every broken file. Nothing is written below `root`."""
    tree = Tree(root, context.limits)
    collector = Collector(context.limits, tree.problems)
    units = []
    with tree.problems.gathered():
        units = scan(tree, source)
    # A program runs only when all that it could read has passed the checks.
    checked = not tree.problems.found
    for unit in units:
        with tree.problems.gathered():
            if isinstance(unit, PlainFile):
                _read_plain(tree, unit.file, collector)
            elif checked:
                for document, origin in (
                    helm.render_chart(tree, unit, source, context)
                    if isinstance(unit, Chart)
                    else kustomize.build(tree, unit, source.timeout, context)
                ):
                    collector.add(document, origin)
    tree.problems.raise_any()
    result = collector.result()
    if not result.manifests:
        raise _empty(source, has_files=bool(units), has_hooks=bool(result.hooks))
    return result


def input_digest(root: Path, source: Source, limits: Limits, read: ReadData = no_data) -> str:
    """A hash of the spec and the files that the render depends on. Broken content gets one too."""
    tree = Tree(root, limits)
    try:
        scan(tree, source)
    except PermanentError as error:
        tree.problems.found.append(error)
    spec = source.spec
    facts = [
        spec.path,
        spec.helm and (spec.helm.values or {}),
        helm.release_name(source),
        source.target_namespace,
        [problem.reason for problem in tree.problems.found],
        [(path, entry.real, _content_hash(tree, entry)) for path, entry in sorted(tree.inputs.items())],
    ]
    return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()


def _read_plain(tree: Tree, file: Entry, collector: Collector) -> None:
    for document in load_documents(tree.read(file), str(file), tree.limits):
        # Hidden files, such as .sops.yaml, are mostly the settings of other tools.
        if not file.name.startswith(".") or (dig(document.value, "apiVersion") or dig(document.value, "kind")):
            collector.add(document.value, f"{file}:{document.line}", _EXCLUDE)


def _content_hash(tree: Tree, entry: Entry) -> str | None:
    try:
        with (tree.root / entry.real).open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()
    except OSError:
        return None  # A kustomization's folder, or a file that the render will report.


def _empty(source: Source, *, has_files: bool, has_hooks: bool) -> PermanentError:
    if has_hooks:
        problem = "renders only hooks, which are not applied"
    elif has_files:
        problem = "renders no objects"
    else:
        problem = "holds no .yaml, .yml or .json file outside hidden folders and .sourceignore"
    message = (
        f"path {printable(source.spec.path)!r} {problem}. Check spec.path; to remove everything, delete the Source"
    )
    return PermanentError(Reason.EMPTY_RENDER, message)
