"""Expands `${VAR}` and its operators in one text, as Flux's envsubst does.

A `ValueError` raised here is shown to the user. It names a variable, and never quotes a value.
"""

import re
from collections.abc import Mapping
from fnmatch import fnmatchcase

_MARK = re.compile(r"\$[${]")
_LENGTH = re.compile(r"\$\{#(\w+)\}")
_HEAD = re.compile(r"\$\{(\w+)(:[-=?+]|=|:|\^\^?|,,?|##?|%%?|/[/#%]?|(?=\}))")
_DEFAULTS = (":-", ":=", ":?", ":+", "=")
_DEEPEST = 20
_MALFORMED = "a ${...} is malformed or has an unknown operator; write $${ for a literal ${"


class EmptyIfUnset(dict[str, str]):
    def __missing__(self, name: str) -> str:
        return ""


def expand(text: str, variables: Mapping[str, str]) -> str:
    parts, end = [], 0
    while mark := _MARK.search(text, end):
        parts.append(text[end : mark.start()])
        value, end = ("$", mark.end()) if mark[0] == "$$" else _expression(text, mark.start(), variables, 0)
        parts.append(value)
    return "".join([*parts, text[end:]])


def _expression(text: str, start: int, variables: Mapping[str, str], depth: int) -> tuple[str, int]:
    """The value of the expression at `start`, and where it ends."""
    if length := _LENGTH.match(text, start):
        return str(len(_value(length[1], variables).encode())), length.end()
    if depth > _DEEPEST or not (head := _HEAD.match(text, start)):
        raise ValueError(_MALFORMED)
    name, operator, end, pattern = head[1], head[2], head.end(), ""
    replaces = operator.startswith("/")
    if replaces:
        pattern, end = _word(text, end, "/", variables, depth, escapes=True)
    word, end = _word(text, end, "}", variables, depth, escapes=replaces)
    if operator in _DEFAULTS:
        return variables.get(name) or word, end
    value = _value(name, variables)
    return _replace(value, operator, pattern, word) if replaces else _apply(value, operator, word), end


def _word(text: str, at: int, stop: str, variables: Mapping[str, str], depth: int, *, escapes: bool) -> tuple[str, int]:
    parts: list[str] = []
    while at < len(text):
        if text[at] == stop:
            return "".join(parts), at + 1
        if text.startswith("${", at):
            part, at = _expression(text, at, variables, depth + 1)
        elif escapes and text.startswith(("\\/", "\\\\", "$$"), at):
            part, at = text[at + 1], at + 2
        else:
            part, at = text[at], at + 1
        parts.append(part)
    raise ValueError(_MALFORMED)


def _value(name: str, variables: Mapping[str, str]) -> str:
    try:
        return variables[name]
    except KeyError:
        raise ValueError(
            f"the variable {name} is not set; set it in spec.substitute, give it a default as in "
            f"${{{name}:=default}}, or write $${{{name}}} to keep the text"
        ) from None


def _replace(value: str, operator: str, old: str, new: str) -> str:
    if operator == "/#":
        return new + value.removeprefix(old) if value.startswith(old) else value
    if operator == "/%":
        return value.removesuffix(old) + new if value.endswith(old) else value
    return value.replace(old, new, -1 if operator == "//" else 1)


def _apply(value: str, operator: str, word: str) -> str:
    if operator == ":":
        if not (span := re.fullmatch(r"(\d{1,9})(?::(\d{1,9}))?", word)):
            raise ValueError("a substring is written ${VAR:start} or ${VAR:start:length}, with no negative number")
        return value[int(span[1]) :][: int(span[2]) if span[2] else None]
    if operator.startswith(("#", "%")):
        sizes = range(len(value) + 1)
        for size in reversed(sizes) if len(operator) == 2 else sizes:
            rest = len(value) - size
            cut, kept = (value[:size], value[size:]) if operator[0] == "#" else (value[rest:], value[:rest])
            if fnmatchcase(cut, word.replace("[^", "[!")):
                return kept
        return value
    if word:
        raise ValueError(_MALFORMED)
    change = str.upper if operator.startswith("^") else str.lower
    size = len(value) if len(operator) == 2 else len(operator)
    return change(value[:size]) + value[size:]
