"""The commands that show things, and the one that hands an object to a person."""

from typing import Annotated

from typer import Argument, Option

from gitops_agent.cli.completion import source_names
from gitops_agent.cli.options import (
    AgentFlags,
    ClusterFlags,
    Format,
    Name,
    Output,
    duration,
)
from gitops_agent.model.errors import UsageError

_DEFAULT_PAUSE = 3600


def status(
    cluster: ClusterFlags,
    agent: AgentFlags,
    name: Annotated[
        str | None,
        Argument(help="A Source to show in full.", show_default="a table of all", autocompletion=source_names),
    ] = None,
    output: Format = Output.TEXT,
    watch: Annotated[bool, Option("--watch", "-w", help="Keep showing it as it changes, until Ctrl-C.")] = False,
    everything: Annotated[bool, Option("--all", help="On a terminal: show more than fits on one screen.")] = False,
) -> int:
    """Show what is applied, how healthy it is, and why a commit is not live."""
    from gitops_agent.cli.session import Session
    from gitops_agent.cli.status import show_status

    with Session(cluster, agent=agent) as session:
        if not watch:
            return show_status(session, name, output, everything=everything)
        from gitops_agent.cli.status_watch import watch_status

        return watch_status(session, name, output, everything=everything)


def history(cluster: ClusterFlags, name: Name, output: Format = Output.TEXT) -> int:
    """List a Source's recent revisions, and how each fared."""
    from gitops_agent.cli.history import show_history
    from gitops_agent.cli.session import Session

    return show_history(Session(cluster), name, output)


def tree(cluster: ClusterFlags, output: Format = Output.TEXT) -> int:
    """Draw the Sources by their dependencies and parents, each with its state."""
    from gitops_agent.cli.session import Session
    from gitops_agent.cli.tree import show_tree

    return show_tree(Session(cluster), output)


def pause(
    cluster: ClusterFlags,
    target: Annotated[str, Argument(metavar="KIND/NAME", help="An object, such as deploy/web. -n is its namespace.")],
    seconds: Annotated[
        float | None, Option("--for", parser=duration, metavar="DURATION", show_default="1h", help="For how long.")
    ] = None,
    reason: Annotated[str, Option(metavar="TEXT", show_default=False, help="Why, for others to see.")] = "",
    end: Annotated[bool, Option("--end", help="Hand the object back now.")] = False,
) -> int:
    """Leave one object to a person for a while: it is not repaired, updated or pruned."""
    from gitops_agent.cli.pause import end_pause, pause_object
    from gitops_agent.cli.session import Session

    if not end:
        return pause_object(Session(cluster), target, seconds or _DEFAULT_PAUSE, reason)
    if seconds or reason:
        raise UsageError("--end takes neither --for nor --reason")
    return end_pause(Session(cluster), target)
