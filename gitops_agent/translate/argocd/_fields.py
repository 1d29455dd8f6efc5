"""Reads an object field by field, so that what nobody read can be reported."""

from collections.abc import Iterator
from typing import Any

from gitops_agent.model.objects import Obj

_TYPES = {str: "a string", bool: "true or false", dict: "a map", list: "a list"}


class Remarks:
    def __init__(self, subject: str) -> None:
        self.subject = subject
        self.warnings: list[str] = []
        self.errors: list[str] = []
        self.opened: list[Fields] = []


class Fields:
    """One map of the object. A value of the wrong type is an error, and reads as if it were absent."""

    def __init__(self, value: Obj, path: str, remarks: Remarks) -> None:
        self._value, self.path, self._remarks = value, path, remarks
        self._read: set[str] = set()
        remarks.opened.append(self)

    def warn(self, key: str, text: str) -> None:
        self._remarks.warnings.append(f"{self._remarks.subject}: {self._name(key)} {text}")

    def fail(self, key: str, text: str) -> None:
        self._remarks.errors.append(f"{self._remarks.subject}: {self._name(key)} {text}")

    def has(self, key: str) -> bool:
        return self._value.get(key) is not None

    def raw(self, key: str) -> Any:
        self._read.add(key)
        return self._value.get(key)

    def text(self, key: str, *, required: bool = False) -> str:
        if required and self._value.get(key) in (None, ""):
            self.fail(key, "is missing")
        return self._typed(key, str) or ""

    def flag(self, key: str, *, default: bool = False) -> bool:
        value = self._typed(key, bool)
        return default if value is None else bool(value)

    def mapping(self, key: str) -> Obj:
        return self._typed(key, dict) or {}

    def texts(self, key: str) -> list[str]:
        return [item for _, item in self._items(key, str)]

    def pairs(self, key: str) -> dict[str, str]:
        found = self.mapping(key)
        if all(isinstance(each, str) for pair in found.items() for each in pair):
            return dict(found)
        self.fail(key, "must be a map of strings")
        return {}

    def part(self, key: str) -> "Fields":
        return Fields(self.mapping(key), self._name(key), self._remarks)

    def parts(self, key: str) -> list["Fields"]:
        return [Fields(item, self._name(name), self._remarks) for name, item in self._items(key, dict)]

    def drop(self, key: str, why: str) -> None:
        """For a field that changes nothing that is applied."""
        if _is_set(self.raw(key)):
            self.warn(key, f"is not carried over: {why}")

    def refuse(self, key: str, advice: str) -> None:
        """For a field that would."""
        if _is_set(self.raw(key)):
            self.fail(key, f"has no equivalent; {advice}")

    def refuse_unread(self) -> None:
        for key, value in self._value.items():
            if key not in self._read and value is not None:
                self.fail(str(key), "is not a field that the translation knows; check its spelling, or remove it")

    def _name(self, key: str) -> str:
        return ".".join(filter(None, (self.path, key)))

    def _typed(self, key: str, kind: type) -> Any:
        value = self.raw(key)
        if value is None or isinstance(value, kind):
            return value
        self.fail(key, f"must be {_TYPES[kind]}")
        return None

    def _items(self, key: str, kind: type) -> Iterator[tuple[str, Any]]:
        for index, item in enumerate(self._typed(key, list) or ()):
            if isinstance(item, kind):
                yield f"{key}[{index}]", item
            else:
                self.fail(f"{key}[{index}]", f"must be {_TYPES[kind]}")


def tidy(fields: Obj) -> Obj:
    return {key: value for key, value in fields.items() if value}


def _is_set(value: Any) -> bool:
    """`argocd app create` leaves empty maps behind, such as `jsonnet: {}`."""
    return any(map(_is_set, value.values())) if isinstance(value, dict) else bool(value)
