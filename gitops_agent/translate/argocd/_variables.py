"""Argo CD's build environment, which it fills into parameters, paths of values, images and labels."""

import re
from dataclasses import dataclass

from gitops_agent.translate.fields import Fields

_PREFIX = "ARGOCD_APP_"
_USE = re.compile(r"\$(?:\{([^}]{0,255})\}|([*#$@!?0-9-]|\w+))", re.ASCII)
_UNKNOWABLE = re.compile(r"ARGOCD_APP_REVISION(_SHORT(_8)?)?|KUBE_VERSION|KUBE_API_VERSIONS")


@dataclass(frozen=True)
class Variables:
    values: dict[str, str]
    """By their names without ARGOCD_APP_."""

    def expand(self, text: str, fields: Fields, key: str) -> str:
        def value(use: re.Match[str]) -> str:
            name = use[1] or use[2] or ""
            if name == "$":
                return "$"
            if name.startswith(_PREFIX) and name.removeprefix(_PREFIX) in self.values:
                return self.values[name.removeprefix(_PREFIX)]
            if _UNKNOWABLE.fullmatch(name):
                fields.error(key, f"uses ${name}, which is not known before the fetch; write the value out")
            else:  # Not named: it may be part of a password.
                fields.warn(key, "uses an unknown variable, which is empty as in Argo CD; write $$ for a dollar sign")
            return ""

        return _USE.sub(value, text)
