"""Paths in an artifact, as Flux reads them."""

import posixpath


def inside(*parts: str) -> str:
    """A path from the top of an artifact. As in Flux, neither `/` nor `..` leads out."""
    return posixpath.normpath("/" + "/".join(parts)).lstrip("/") or "."


def holds(folder: str, path: str) -> bool:
    return folder in (".", path) or path.startswith(f"{folder}/")
