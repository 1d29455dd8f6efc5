"""A source's `directory` settings, as lines of `exclude`. In Argo CD's globs, a * crosses slashes."""

import itertools
import re

from gitops_agent.model.objects import Obj
from gitops_agent.translate.fields import Fields, tidy

_SUFFIXES = (".yaml", ".yml", ".json")
_MOST_PATTERNS = 256
_BRACES = re.compile(r"(?<!\\)\{([^{}]*)\}")
_WELL_FORMED = re.compile(r"(?:[^\\\[{}\n\r]|\\.|\[[^\]/\\\n\r]+\])*")
_STARS = re.compile(r"(?<!\\)\*+")


def directory_fields(directory: Fields, path: str) -> Obj:
    directory.refuse("commit Jsonnet's output", "jsonnet")
    recurse = directory.flag("recurse")
    folder = "/" if path == "." else "/" + re.sub(r"[*?\[\\]", r"\\\g<0>", path) + "/"
    lines = []
    if directory.text("include"):
        lines += [f"{folder}{'**/' * recurse}*{suffix}" for suffix in _SUFFIXES]
        lines += [f"!{folder}{each}" for each in _patterns(directory, "include", recurse=recurse)]
    lines += [folder + each for each in _patterns(directory, "exclude", recurse=recurse)]
    return tidy({"exclude": lines if recurse else [*lines, f"{folder}*/"]})


def _patterns(directory: Fields, key: str, *, recurse: bool) -> list[str]:
    patterns: list[str] = []
    pending, steps = [directory.text(key)], 0
    while pending:
        glob, steps = pending.pop(), steps + 1
        if steps > _MOST_PATTERNS or (len(_STARS.findall(glob)) > 8 and not _BRACES.search(glob)):
            directory.error(key, "has too many alternatives or stars; simplify it")
            return []
        if braces := _BRACES.search(glob):
            pending += [glob[: braces.start()] + each + glob[braces.end() :] for each in braces[1].split(",")[::-1]]
        elif not _WELL_FORMED.fullmatch(glob):
            directory.error(key, "is not a valid glob")
        # Argo CD matches whole paths of files. In gitignore, any other pattern would match a folder.
        elif _may_match_a_manifest(glob) and (recurse or "/" not in glob):
            patterns += _across_folders(glob) if recurse else [_STARS.sub("*", glob)]
    return list(dict.fromkeys(patterns))


def _may_match_a_manifest(glob: str) -> bool:
    tail = re.split(r"[*?\]]", glob)[-1]
    ends_well = tail.endswith(_SUFFIXES) or (tail != glob and any(suffix.endswith(tail) for suffix in _SUFFIXES))
    return ends_well and not glob.startswith(("/", "./"))


def _across_folders(glob: str) -> list[str]:
    texts = _STARS.split(glob)
    choices = [[texts[0]]]
    for index, (before, after) in enumerate(itertools.pairwise(texts)):
        starts_name = before.endswith("/") or (index == 0 and not before)
        if not after:
            stars = ["**"] if starts_name else ["*", "*/**"]
        elif after.startswith("/"):
            stars = ["*/**"]
        else:
            stars = ["**/*"] if starts_name else ["*", "*/**/*"]
        choices += [stars, [after]]
    return ["".join(each).replace("/**/**/", "/**/") for each in itertools.product(*choices)]
