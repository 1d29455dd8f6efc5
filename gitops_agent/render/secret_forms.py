"""Conceals a secret also in the forms that a template gives it inside a larger text, such as a configuration file."""

import json
import textwrap

from gitops_agent.system.redaction import conceal_content

_GO_ESCAPES = {ord(character): f"\\u{ord(character):04x}" for character in "<>&"}
_INDENTS = range(2, 17, 2)


def conceal_forms(*values: str) -> None:
    conceal_content(*values)
    for value in map(str.strip, values):
        quoted = json.dumps(value, ensure_ascii=False)[1:-1]
        forms = {quoted, quoted.translate(_GO_ESCAPES), value.replace("'", "''")}
        # Whole blocks, because masking each line would also hide common ones, such as `enabled: true`.
        for size in _INDENTS if "\n" in value else ():
            forms |= {textwrap.indent(value, " " * size), value.replace("\n", "\n" + " " * size)}
        conceal_content(*forms)
