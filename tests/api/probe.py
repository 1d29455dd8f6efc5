"""A plugin for tests. For a Source named `doomed`, `finalize` and `after_update` always fail."""

from gitops_agent import Plugin

CALLS = []
ACTS = {}


def _watcher(method):
    def watch(self, obj, context):
        CALLS.append(f"{method} {obj['kind']}/{obj['metadata']['name']}")
        if (context.name, method) == ("doomed", "after_update"):
            raise RuntimeError("the inventory is down")
        return ACTS[method](obj, context) if method in ACTS else None

    return watch


class Probe(Plugin):
    health, after_read = map(_watcher, ("health", "after_read"))
    before_create, before_update, before_delete = map(_watcher, ("before_create", "before_update", "before_delete"))
    after_create, after_update, after_delete = map(_watcher, ("after_create", "after_update", "after_delete"))

    def transform(self, objects, context):
        return ACTS["transform"](objects, context) if "transform" in ACTS else objects

    def finalize(self, remaining, context):
        CALLS.append(" ".join(["finalize", context.name, *(ref.name for ref in remaining)]))
        if context.name == "doomed":
            raise RuntimeError("the inventory is down")


def writes():
    found = [call for call in CALLS if not call.startswith(("after_read", "health"))]
    CALLS.clear()
    return found
