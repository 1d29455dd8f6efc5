"""The commands that only show things."""

from typing import Annotated

from typer import Argument

from gitops_agent.cli.options import (
    AgentFlags,
    ClusterFlags,
    Format,
    Output,
)


def status(
    cluster: ClusterFlags,
    agent: AgentFlags,
    name: Annotated[str | None, Argument(help="A Source to show in full.", show_default="a table of all")] = None,
    output: Format = Output.TEXT,
) -> int:
    """Show what is applied, how healthy it is, and since when."""
    from gitops_agent.cli.session import Session
    from gitops_agent.cli.status import show_status

    return show_status(Session(cluster, agent=agent), name, output)


def tree(cluster: ClusterFlags, output: Format = Output.TEXT) -> int:
    """Draw the Sources by their dependencies and parents, each with its state."""
    from gitops_agent.cli.session import Session
    from gitops_agent.cli.tree import show_tree

    return show_tree(Session(cluster), output)


COMMANDS = (status, tree)
