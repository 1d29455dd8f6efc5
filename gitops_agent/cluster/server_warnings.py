"""Logs what the API server warns of when it takes a write: a deprecated version, or a policy that is not enforced."""

import functools
import logging
import re

from gitops_agent.system.redaction import redact

_log = logging.getLogger(__name__)

_WARNING = re.compile(r'299 \S+ "((?:[^"\\]|\\.)*)"')
_LONGEST = 1000


def log_warnings(path: str, header: str) -> None:
    for quoted in _WARNING.findall(header.encode("latin-1", "replace").decode(errors="replace")):
        _log_once(re.sub(r"^/(api|apis/[^/]+)/[^/]+/", "", path), redact(re.sub(r"\\(.)", r"\1", quoted))[:_LONGEST])


@functools.lru_cache(1000)
def _log_once(subject: str, text: str) -> None:
    _log.warning("the cluster warns about %s: %s", subject, text)
