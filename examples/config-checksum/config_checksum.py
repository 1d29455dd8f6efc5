"""Restarts a workload's pods when a ConfigMap that they use changes, by putting its checksum in the pod template."""

import hashlib
import json
from collections.abc import Iterator
from typing import Any

from gitops_agent.plugins import Context, Plugin

ANNOTATION = "example.com/config-checksum"
_WORKLOADS = ("Deployment", "StatefulSet", "DaemonSet")
_REFERENCES = ("configMap", "configMapRef", "configMapKeyRef")


class ConfigChecksum(Plugin):
    def transform(self, objects: list[dict[str, Any]], context: Context) -> list[dict[str, Any]]:
        def namespace(obj: dict[str, Any]) -> str:
            return str(obj["metadata"].get("namespace") or context.target_namespace)

        contents = {
            (namespace(obj), obj["metadata"].get("name")): [obj.get("data"), obj.get("binaryData")]
            for obj in objects
            if (obj["apiVersion"], obj["kind"]) == ("v1", "ConfigMap")
        }
        for obj in objects:
            if obj["apiVersion"] != "apps/v1" or obj["kind"] not in _WORKLOADS:
                continue
            template = (obj.get("spec") or {}).get("template") or {}
            keys = {(namespace(obj), name) for name in _config_maps(template)} & contents.keys()
            if used := [contents[key] for key in sorted(keys)]:
                checksum = hashlib.sha256(json.dumps(used, sort_keys=True).encode()).hexdigest()
                meta = template["metadata"] = template.get("metadata") or {}
                meta["annotations"] = (meta.get("annotations") or {}) | {ANNOTATION: checksum}
        return objects


def _config_maps(value: Any) -> Iterator[str]:
    """The names in volumes, `envFrom` and `env`, however deep they are."""
    if isinstance(value, dict):
        yield from (value[key].get("name") for key in _REFERENCES if isinstance(value.get(key), dict))
        value = list(value.values())
    for part in value if isinstance(value, list) else ():
        yield from _config_maps(part)
