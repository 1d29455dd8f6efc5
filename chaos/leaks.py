"""Looks for the canaries that every secret value starts with, plain or in base64."""

import base64
import re
from contextlib import suppress
from pathlib import Path

from chaos.model import COMMITTED_CANARY, PRIVATE_CANARY


def _pattern(*canaries: str) -> re.Pattern[bytes]:
    forms = [canary.encode() for canary in canaries]
    for canary in forms.copy():
        # Base64 has three alignments. Leave out the characters that the neighbours have a part in.
        forms += [base64.b64encode(b"." * shift + canary)[(0, 2, 3)[shift] : 12] for shift in range(3)]
    return re.compile(b"|".join(map(re.escape, forms)))


_ANY, _PRIVATE = _pattern(COMMITTED_CANARY, PRIVATE_CANARY), _pattern(PRIVATE_CANARY)


def find(content: bytes, where: str, pattern: re.Pattern[bytes] = _ANY) -> list[str]:
    found = pattern.search(content)
    return [f"a secret is in {where}: {content[max(found.start() - 80, 0) : found.end() + 30]!r}"] if found else []


def in_cache(folder: Path) -> list[str]:
    """What was committed belongs there."""
    found = []
    with suppress(OSError):  # The agent is at work in it.
        for path in folder.rglob("*"):
            with suppress(OSError):
                found += find(bytes(path) + path.read_bytes(), f"the cache file {path.name}", _PRIVATE)
    return found
