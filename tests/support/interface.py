"""The commands, flags and fields that the product has now."""

from functools import cache

import typer.main

from gitops_agent.cli.app import app


@cache
def commands():
    """By the words that call them, groups included."""

    def below(command, name):
        yield name, command
        for word, each in getattr(command, "commands", {}).items():
            yield from below(each, f"{name} {word}")

    return dict(below(typer.main.get_command(app), "agent"))


def flags(command, *, hidden=False):
    shown = (each for each in command.params if hidden or not getattr(each, "hidden", False))
    return {flag for each in shown for flag in (*each.opts, *each.secondary_opts) if flag.startswith("-")}


def fields(node, path):
    """Each path in a schema, such as spec.include[].to, with its own schema."""
    if "items" in node:
        return fields(node["items"], f"{path}[]")
    found = {}
    for name, child in node.get("properties", {}).items():
        found |= {f"{path}.{name}": child, **fields(child, f"{path}.{name}")}
    return found
