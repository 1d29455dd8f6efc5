"""Renders a chart with `helm template`, from a private copy and with private Helm folders."""

import contextlib
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from gitops_agent.model.errors import PermanentError, Reason, TemporaryError
from gitops_agent.model.render_spec import LONGEST_RELEASE_NAME
from gitops_agent.model.source import Source
from gitops_agent.model.yaml_reader import load_documents
from gitops_agent.model.yaml_writer import dump
from gitops_agent.render.context import RenderContext
from gitops_agent.render.helm_inputs import Chart
from gitops_agent.render.problems import Problems, invalid
from gitops_agent.render.tool_errors import leaves, scrub
from gitops_agent.render.tree import Tree, join, printable
from gitops_agent.system import process

# Linux caps one argument at 128 KiB, and a cluster with many CRDs has more API versions than that.
_VERSIONS_PER_ARGUMENT = 300
_TEMPLATE_HEADER = re.compile(rb"^---\n# Source: (.*)\n", re.MULTILINE)
_TEMPLATE_PATH = re.compile(r"(?<![\w./-])[\w.-]+/((?:templates|charts)/[\w./@+-]+\.\w+)")
_AUTHORS_MESSAGE = re.compile(r"execution error at \(")
_SENSITIVE_KEY = re.compile(r"pass|secret|token|key|credential|auth|cert|dsn|ur[il]", re.IGNORECASE)


def release_name(source: Source) -> str:
    return (source.spec.helm and source.spec.helm.release_name) or source.id.name


def render_chart(tree: Tree, chart: Chart, source: Source, context: RenderContext) -> Iterator[tuple[Any, str]]:
    """Each document, with the template that it came from."""
    values = (source.spec.helm and source.spec.helm.values) or {}
    arguments = _arguments(source, context)
    helm = context.toolbox.path("helm")
    with _private_copy(tree, chart) as home:
        done = process.run(
            [helm, "template", *arguments, "--", release_name(source), "./chart"],
            timeout=source.timeout,
            cwd=home,
            env=_environment(home),
            stdin=dump(values).encode(),
            max_output=context.limits.max_render_size,
            overflow=context.limits.exceeded("max_render_size", "the render"),
        )
    if done.status:
        raise _explain(tree, chart, values, done)
    _, *parts = _TEMPLATE_HEADER.split(done.stdout)
    for template, text in zip(parts[::2], parts[1::2], strict=True):
        origin = _in_artifact(chart, template.decode(errors="replace").partition("/")[2])
        with tree.problems.gathered():
            for document in load_documents(text, f"the output of {origin}", context.limits):
                yield document.value, origin


def _arguments(source: Source, context: RenderContext) -> list[str]:
    if len(release_name(source)) > LONGEST_RELEASE_NAME:
        message = (
            f"a Helm release's name has at most {LONGEST_RELEASE_NAME} characters, and this Source's name is longer"
        )
        raise PermanentError(Reason.INVALID_SOURCE, f"{message}; set spec.helm.releaseName")
    arguments = [f"--namespace={source.target_namespace}", "--include-crds", "--values=-"]
    if context.is_upgrade:
        arguments.append("--is-upgrade")
    if capabilities := context.capabilities():
        arguments.append(f"--kube-version={capabilities.kube_version}")
        versions = sorted(capabilities.api_versions)
        for start in range(0, len(versions), _VERSIONS_PER_ARGUMENT):
            arguments.append("--api-versions=" + ",".join(versions[start : start + _VERSIONS_PER_ARGUMENT]))
    return arguments


@contextlib.contextmanager
def _private_copy(tree: Tree, chart: Chart) -> Iterator[Path]:
    """Helm sees only the files that were checked and hashed: no symlink, and no `.git`."""
    try:
        with tempfile.TemporaryDirectory(prefix="gitops-agent-helm-") as home:
            size = 0
            for name, file in chart.files.items():
                copy = Path(home, "chart", name)
                copy.parent.mkdir(parents=True, exist_ok=True)
                size += copy.write_bytes(tree.read(file))
                tree.limits.check("max_unpacked_size", size, "the chart")
            yield Path(home)
    except OSError as error:
        message = f"cannot copy the chart to a temporary folder: {error.strerror}; check TMPDIR"
        raise TemporaryError(Reason.RENDER_FAILED, message) from None


def _environment(home: Path) -> dict[str, str]:
    folders = {f"HELM_{kind}_HOME": str(home / kind.lower()) for kind in ("CACHE", "CONFIG", "DATA")}
    return {"HOME": str(home), "KUBECONFIG": str(home / "no-kubeconfig"), **folders}


def _in_artifact(chart: Chart, name: str) -> str:
    return printable(join(chart.folder.path, name))


def _explain(tree: Tree, chart: Chart, values: dict[str, Any], done: process.Completed) -> PermanentError:
    secrets = list(leaves(values))
    problems = Problems()
    for name, file in chart.files.items():
        if re.fullmatch(r"(charts/[^/]+/)*(Chart|values)\.yaml", name):
            with problems.gathered():
                for document in load_documents(tree.read(file), str(file), tree.limits):
                    secrets += _sensitive(document.value)
    problems.raise_any()

    # What comes before the error is warnings, which print whole tables of values.
    start = re.search(r"^Error: ", done.stderr, re.MULTILINE)
    text = done.stderr[start.end() :] if start else f"it ended with status {done.status}"
    text = text.partition("\n\nUse --debug flag")[0]
    if missing := re.search(r"missing in charts/ directory: (.*)", text):
        folder = _in_artifact(chart, "charts")
        return invalid(
            f"{_in_artifact(chart, 'Chart.yaml')}: dependencies are not downloaded, and {folder} lacks {missing[1]}; "
            "run `helm dependency build` and commit that folder, or use the packaged chart"
        )
    text = scrub(text, secrets, by_shape=not _AUTHORS_MESSAGE.match(text))
    text = _TEMPLATE_PATH.sub(lambda match: _in_artifact(chart, match[1]), text)
    if text.startswith("YAML parse error"):
        text = re.sub(r"yaml: line (\d+)", r"line \1 of the rendered document", text)
    return invalid(f"helm cannot render {_in_artifact(chart, 'Chart.yaml')}: {text}")


def _sensitive(value: Any) -> Iterator[str]:
    """The chart's own values that look like credentials. Masking them all would garble every message."""
    if isinstance(value, list):
        for item in value:
            yield from _sensitive(item)
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from leaves(item) if _SENSITIVE_KEY.search(key) else _sensitive(item)
