"""`agent diff`."""

from gitops_agent.cli.options import (
    AgentFlags,
    ClusterFlags,
    ContentFlags,
    Files,
    Local,
    MachineFlags,
    Names,
    Refresh,
)


def diff(
    agent: AgentFlags,
    cluster: ClusterFlags,
    machine: MachineFlags,
    content: ContentFlags,
    names: Names = None,
    files: Files = None,
    local: Local = None,
    refresh: Refresh = False,
) -> int:
    """Show what a sync would change and delete. Exits with 1 if there are differences, and 2 on an error."""
    from gitops_agent.cli.diff import show_diff
    from gitops_agent.cli.session import Session

    with Session(cluster, machine, content, agent) as session:
        return show_diff(session.preview(names or [], files or [], local, refresh=refresh))


COMMANDS = (diff,)
