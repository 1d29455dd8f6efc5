"""Finds the files of a chart."""

import json
import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase

from gitops_agent.model.errors import PermanentError, Reason
from gitops_agent.render.tree import Entry, Tree, join

CHART_FILE = "Chart.yaml"

_REMOTE_OR_INNER = re.compile(r"#|$|https?://|urn:", re.IGNORECASE)


@dataclass(frozen=True)
class Chart:
    """`files` is keyed by the path inside the chart."""

    folder: Entry
    files: dict[str, Entry]


def scan_chart(tree: Tree, folder: Entry) -> Chart:
    patterns = _helmignore(tree, folder)

    def inside(path: str) -> str:
        return path.removeprefix(f"{folder.path}/")

    def left_out(path: str, is_folder: bool) -> bool:
        return inside(path) != ".helmignore" and any(_matches(rule, inside(path), is_folder) for rule in patterns)

    def walk(parent: Entry) -> Iterator[Entry]:
        for child in tree.children(parent, left_out):
            with tree.problems.gathered():
                if child.is_folder:
                    yield from walk(child)
                else:
                    yield tree.use(child)
                    if child.name == "values.schema.json":
                        _check_schema(tree, child)

    return Chart(folder, {inside(file.path): file for file in walk(folder)})


def _helmignore(tree: Tree, folder: Entry) -> list[str]:
    """The patterns whose meaning is certain. Helm applies them all again, so keeping too much is harmless."""
    file = tree.find(join(folder.path, ".helmignore"))
    lines = [line.strip() for line in tree.read(file).decode("utf-8-sig", "replace").split("\n")] if file.exists else []
    return [line for line in lines if line and not line.startswith(("#", "!")) and not re.search(r"[\\\[]", line)]


def _matches(pattern: str, path: str, is_folder: bool) -> bool:
    if pattern.endswith("/") and not is_folder:
        return False
    pattern = pattern.removesuffix("/")
    if "/" not in pattern:
        return fnmatchcase(posixpath.basename(path), pattern)
    parts, globs = path.split("/"), pattern.removeprefix("/").split("/")
    return len(parts) == len(globs) and all(map(fnmatchcase, parts, globs))


def _check_schema(tree: Tree, file: Entry) -> None:
    """Helm looks up a schema's references on the machine's disk, not in the chart."""
    pairs: list[tuple[str, object]] = []
    try:
        json.loads(tree.read(file).decode(errors="replace"), object_pairs_hook=pairs.extend)
    except (ValueError, RecursionError):
        return  # Helm says what is wrong with it.
    links = [(key, value) for key, value in pairs if isinstance(value, str)]
    own = {value.partition("#")[0] for key, value in links if key == "$id"}
    for key, link in links:
        is_reference = key in ("$ref", "$dynamicRef", "$recursiveRef", "$schema")
        if is_reference and not _REMOTE_OR_INNER.match(link) and link.partition("#")[0] not in own:
            message = f"{file}: a {key} names a file, which Helm would read from outside the artifact; inline it"
            raise PermanentError(Reason.UNSAFE_CONTENT, message)
