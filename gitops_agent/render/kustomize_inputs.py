"""Follows every reference of a kustomization.

Kustomize runs with its own file restrictions off, so that files may come from parent folders. This walk is what
confines it: a reference that can't be checked here is refused.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import yaml

from gitops_agent.model.errors import PermanentError
from gitops_agent.model.yaml_reader import load_documents
from gitops_agent.render.problems import invalid
from gitops_agent.render.tree import Entry, Tree, join

KUSTOMIZATION_FILES = ("kustomization.yaml", "kustomization.yml", "Kustomization")

_URL = re.compile(r"https?:|[a-z][a-z0-9+.-]*://", re.IGNORECASE)
_REPOSITORY = re.compile(r"git::|gh:|github\.com[/:]|[a-z][a-z0-9-]*@[^/]*[:/]", re.IGNORECASE)
# It rewrites a date in full, and would then open a file that was not checked.
_DATE = re.compile(r"\d{4}-\d\d?-\d\d?([Tt ][\d:.,Z+-]+)?")
# Anything else could rewrite a path in a transformer's configuration after it was checked.
_PLUGIN_FOLDER_FIELDS = frozenset(
    ("apiversion", "kind", "metadata", "resources", "bases", "namespace", "nameprefix", "namesuffix", "commonlabels")
)
_DEEPEST = 100


@dataclass(frozen=True)
class Kustomization:
    """`settings` holds every kustomization and built-in plugin configuration that the build reads."""

    folder: Entry
    file: Entry
    resources: tuple[Entry, ...]
    patches: tuple[Entry, ...]
    settings: tuple[Any, ...]


def scan_kustomization(tree: Tree, folder: Entry) -> Kustomization:
    walk = _Walk(tree)
    file = walk.folder(folder, (), None)
    return Kustomization(folder, file, tuple(walk.resources), tuple(walk.patches), tuple(walk.settings))


def field_values(value: Any, *path: str) -> Iterator[Any]:
    """The values at a path of lower-case keys, through any lists. Like Go, it matches keys in any case."""
    if isinstance(value, list):
        for item in value:
            yield from field_values(item, *path)
    elif not path:
        if value not in (None, ""):
            yield value
    elif isinstance(value, dict):
        for key, item in value.items():
            if key.casefold() == path[0]:
                yield from field_values(item, *path[1:])


@dataclass(frozen=True)
class _Place:
    """Where a reference is written, the real folder that it is relative to, and the folders that led there."""

    where: str
    folder: str
    trail: tuple[str, ...]


class _Walk:
    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._seen: set[tuple[str, str | None]] = set()
        self.resources: dict[Entry, None] = {}
        self.patches: dict[Entry, None] = {}
        self.settings: list[Any] = []

    def folder(self, folder: Entry, trail: tuple[str, ...], user: str | None) -> Entry:
        """In a folder of transformers or generators, `user` is the folder that their paths are relative to."""
        if folder.real in trail or len(trail) > _DEEPEST:
            raise invalid(f"the kustomization in {folder} includes itself, by way of {trail[-1]}")
        names = [name for name in self._tree.names(folder) if name in KUSTOMIZATION_FILES]
        files = [self._tree.use(self._tree.find(join(folder.real, name))) for name in names]
        if len(files) != 1:
            raise invalid(f"{folder} must hold exactly one of {', '.join(KUSTOMIZATION_FILES)}, and has {len(files)}")
        [file] = files
        self._tree.inputs[folder.path] = folder
        if (folder.real, user) not in self._seen:
            self._seen.add((folder.real, user))
            for document in load_documents(self._tree.read(file), str(file), self._tree.limits):
                self._kustomization(document.value, _Place(str(file), folder.real, (*trail, folder.real)), user)
        return file

    def _kustomization(self, value: Any, place: _Place, user: str | None) -> None:
        if not isinstance(value, dict):
            raise invalid(f"{place.where}: a kustomization is a map of fields, such as resources")
        self.settings.append(value)
        if user is not None and (others := [key for key in value if key.casefold() not in _PLUGIN_FOLDER_FIELDS]):
            raise invalid(f"{place.where}: a folder of transformers or generators cannot use {others[0]}")
        if any(field_values(value, "helmcharts")) or any(field_values(value, "helmchartinflationgenerator")):
            raise invalid(f"{place.where}: helmCharts is not supported; give the chart a Source of its own")
        for field in ("resources", "bases", "components"):
            for entry in self._references(field_values(value, field), place):
                self._resource(entry, place, user)
        for field in ("generators", "transformers", "validators"):
            for text in field_values(value, field):
                if inline := self._is_inline(text):
                    self._plugins(text.encode(), place)
                for entry in self._references([text], place, optional=inline):
                    self._resource(entry, place, place.folder)
        for field in ("patches", "patchesjson6902"):
            self._patches(field_values(value, field, "path"), place)
        self._patches(field_values(value, "patchesstrategicmerge"), place)
        for field in ("configmapgenerator", "secretgenerator"):
            self._generator(list(field_values(value, field)), place)
        for path in (("crds",), ("configurations",), ("openapi", "path"), ("replacements", "path")):
            self._files(field_values(value, *path), place)

    def _resource(self, entry: Entry, place: _Place, user: str | None) -> None:
        with self._tree.problems.gathered():
            if entry.is_folder:
                self.folder(entry, place.trail, user)
            elif user is None:
                self.resources[self._tree.use(entry)] = None
            else:
                self._plugins(self._tree.read(self._tree.use(entry)), _Place(str(entry), user, place.trail))

    def _plugins(self, data: bytes, place: _Place) -> None:
        pending = [document.value for document in load_documents(data, place.where, self._tree.limits)]
        if _may_merge(data):
            raise invalid(f"{place.where}: write this transformer or generator as YAML without merge keys (<<)")
        while pending:
            config = pending.pop()
            if isinstance(config, list):
                pending += config
                continue
            pending += field_values(config, "items")
            kinds = [str(kind) for kind in field_values(config, "kind")]
            if "HelmChartInflationGenerator" in kinds:
                raise invalid(f"{place.where}: Helm charts are not supported here; give the chart a Source of its own")
            if not any(kind.endswith("List") for kind in kinds) and [*field_values(config, "apiversion")] != [
                "builtin"
            ]:
                raise invalid(f"{place.where}: Kustomize plugins are never run; use one with apiVersion: builtin")
            self.settings.append(config)
            self._generator(config, place)
            for field in ("path", "paths"):
                self._patches(field_values(config, field), place)
            for path in (("replacements", "path"), ("targetfilepath",)):
                self._files(field_values(config, *path), place)

    def _generator(self, config: Any, place: _Place) -> None:
        self._files((str(text).rpartition("=")[2] for text in field_values(config, "files")), place)
        self._files([*field_values(config, "envs"), *field_values(config, "env")], place)

    def _patches(self, texts: Iterable[Any], place: _Place) -> None:
        for text in texts:
            self.patches |= dict.fromkeys(self._files([text], place, optional=self._is_inline(text)))

    def _files(self, texts: Iterable[Any], place: _Place, *, optional: bool = False) -> list[Entry]:
        files = []
        for entry in self._references(texts, place, optional=optional):
            with self._tree.problems.gathered():
                if _DATE.fullmatch(entry.name):
                    raise invalid(f"{place.where}: Kustomize can mistake the name of {entry} for a date; add a suffix")
                files.append(self._tree.use(entry))
        return files

    def _references(self, texts: Iterable[Any], place: _Place, *, optional: bool = False) -> list[Entry]:
        """`optional` is for inline YAML, which Kustomize tries as a path when it can't use it."""
        entries = []
        for text in texts:
            with self._tree.problems.gathered():
                if not isinstance(text, str):
                    raise invalid(f"{place.where}: a path is not a string; put it in quotes")
                subject = f"{place.where}: " + ("an inline entry" if optional or ": " in text else repr(text))
                remote = f"{place.where}: remote files and bases are not supported; commit a copy, or add a Source"
                if _URL.match(text):
                    raise invalid(remote)
                entry = self._tree.find(join(place.folder, text), subject)
                if _REPOSITORY.match(text) and (entry.is_folder or not entry.exists):
                    raise invalid(remote)
                if entry.exists:
                    entries.append(entry)
                elif not optional:
                    raise invalid(f"{subject} " + ("is not valid YAML" if ": " in text else "does not exist"))
        return entries

    def _is_inline(self, text: Any) -> bool:
        try:
            documents = load_documents(text.encode(), "inline", self._tree.limits) if isinstance(text, str) else []
        except PermanentError:
            return False
        return any(isinstance(document.value, dict | list) for document in documents)


def _may_merge(data: bytes) -> bool:
    """Kustomize merges keys in another order than kubectl, so it could see a path that was not checked."""
    try:
        return any(getattr(event, "value", None) == "<<" for event in yaml.parse(data, yaml.CBaseLoader))
    except yaml.YAMLError:
        return True
