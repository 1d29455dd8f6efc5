"""Makes Helm's and Kustomize's errors fit to show. Both quote values, lines and whole objects.

Two nets overlap: whatever has the shape of quoted content is cut, and so is every value known to be sensitive.
"""

import re
from collections.abc import Container, Iterable, Iterator
from typing import Any

from gitops_agent.system.redaction import MASK, redact

_LONGEST = 2000
_LONGEST_READ = 8000
_SHORTEST_SECRET = 4
_LOCATION = r"[\w./@+-]+\.(?:ya?ml|json|tpl|txt|env)\b(?::\d+)*"
# After each of these, the rest of the line is content.
_DUMP = re.compile(
    r"(invalid map key:|can't iterate over|invalid literal source|invalid utf8 bytes|node contents:|"
    r"cannot parse template|unable to parse SM or JSON patch|illegally qualifies as both|"
    r"(?=map\[\S)|(?=&?\{[^}])|(?=\[\]\w)|(?=\[\d+ \d+)).*"
)
_BRACKETED = re.compile(r"(literal sources) \[.*\]")
_QUOTED = re.compile(r"""`[^`]*`|"(?:[^"\\]|\\.)*"|(?<!\w)'(?:[^'\\]|\\.)*'(?!\w)""")
# Quoted text that is a name, going by the words before it or by its own shape.
_BEFORE_A_NAME = re.compile(
    r"(executing|function|field|key|template|include|- at|property|properties( '[\w./$-]*',)*|path) $"
)
_NAME = re.compile(rf"{_LOCATION}|\w+\.(v\d\w*|\[noVer\])\.[\w.\[\]-]+/[\w.:\[\]-]+|[-:,\]}}]")


def scrub(text: str, secrets: Iterable[str], *, by_shape: bool = True, public: Container[str] = ()) -> str:
    """One line, without content but for the quoted texts in `public`.

    `by_shape` is off for a message that a chart's author wrote for users.
    """
    text = _mask_known(text, secrets)
    if by_shape:
        if len(text) > _LONGEST_READ:  # Unclosed quotes take quadratic time. Any that the cut leaves open is closed.
            text = text[:_LONGEST_READ] + " \"`'"
        text = _QUOTED.sub(lambda match: match[0] if match[0][1:-1] in public else _mask_quoted(match), text)
        text = _DUMP.sub(rf"\1 {MASK}", _BRACKETED.sub(r"\1", text))
    text = " ".join(redact(text).split())
    return text if len(text) <= _LONGEST else f"{text[:_LONGEST]}..."


def leaves(value: Any) -> Iterator[str]:
    """Every string and number in a value, as text."""
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from leaves(item)
    elif value is not None and not isinstance(value, bool):
        yield str(value)


def _mask_known(text: str, secrets: Iterable[str]) -> str:
    forms = {form.strip() for secret in secrets for form in (secret, *secret.splitlines())}
    found = sorted((form for form in forms if len(form) >= _SHORTEST_SECRET and form in text), key=len, reverse=True)
    if not found:
        return text
    # A value that is also part of a template's path, such as the chart's name, must not garble the location.
    known = "|".join(map(re.escape, found))
    location = rf"(?<![\w.-])[\w.-]+/(?:templates|charts)/{_LOCATION}"
    pattern = rf"(?P<location>{location})|(?<![A-Za-z0-9])(?:{known})(?![A-Za-z0-9])"
    return re.sub(pattern, lambda match: match["location"] or MASK, text)


def _mask_quoted(match: re.Match[str]) -> str:
    inner, before = match[0][1:-1], match.string[max(match.start() - 500, 0) : match.start()]
    is_name = _NAME.fullmatch(inner) or (_BEFORE_A_NAME.search(before) and re.fullmatch(r"[\w./$-]*", inner))
    return match[0] if is_name and match[0][0] != "`" else MASK
