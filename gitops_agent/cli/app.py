"""The `agent` command: its subcommands and their flags. Each returns its exit status."""

import functools
import gc
import os
import signal
import sys
from collections.abc import Callable
from typing import Annotated, Any

import typer
from typer import Argument, Option

from gitops_agent import __version__
from gitops_agent.cli.install import install, uninstall
from gitops_agent.cli.options import (
    AgentFlags,
    ClusterFlags,
    ContentFlags,
    Files,
    Format,
    Local,
    MachineFlags,
    Name,
    Names,
    Output,
    Refresh,
    ServeFlags,
    flag_groups,
)
from gitops_agent.model.errors import AgentError, UsageError

app = typer.Typer(
    help="A GitOps pull agent: it makes a Kubernetes cluster follow Git, Helm and OCI sources.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,  # Rich takes three times as long to load as the rest of `--help`.
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

_CLUSTER_FLAGS = ("--kubeconfig", "--context", "--namespace", "-n")


def _command(*, failure: int = 1) -> Callable[[Callable[..., int]], Callable[..., int]]:
    """Registers a command whose errors become one message, and the exit status `failure`."""

    def register(command: Callable[..., int]) -> Callable[..., int]:
        expanded = flag_groups(command)

        @functools.wraps(expanded)
        def guarded(**given: Any) -> None:
            from gitops_agent.cli.terminal import complain

            try:
                status = expanded(**given)
                sys.stdout.flush()
            except BrokenPipeError:
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
                status = 128 + signal.SIGPIPE
            except KeyboardInterrupt:
                status = 128 + signal.SIGINT
            except Exception as caught:
                error = AgentError.of(caught)
                complain(error.message)
                status = 2 if isinstance(error, UsageError) else failure
            raise typer.Exit(status)

        app.command()(guarded)
        return command

    return register


def _show_version(asked: bool) -> None:
    if asked:
        print(f"gitops-agent {__version__}")
        raise typer.Exit


@app.callback()
def _main(
    version: Annotated[
        bool, Option("--version", callback=_show_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


@_command()
def sync(
    cluster: ClusterFlags,
    agent: AgentFlags,
    machine: MachineFlags,
    content: ContentFlags,
    serving: ServeFlags,
    names: Names = None,
    files: Files = None,
    selector: Annotated[
        str, Option("--selector", "-l", metavar="LABELS", help="Only the Sources with these labels.")
    ] = "",
    once: Annotated[bool, Option("--once", help="Sync one time, and exit.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Say what would happen, and write nothing.")] = False,
    refresh: Refresh = False,
    workers: Annotated[int, Option(min=1, metavar="N", help="How many Sources to sync at a time.")] = 4,
    output: Format = Output.TEXT,
) -> int:
    """Make the cluster follow the Sources until stopped, or --once. That exits with 1 on a failure, and 3 on a hold."""
    from gitops_agent.cli.session import Session
    from gitops_agent.model.selectors import Selector

    if once and serving != ServeFlags():
        raise UsageError("--listen and the other flags of a running agent make no sense with --once")
    if not once and (names or files or dry_run or refresh or output is Output.JSON or cluster.namespace):
        raise UsageError("names, -f, -n, -o, --dry-run and --refresh need --once; a running agent takes --selector")
    with Session(cluster, machine, content, agent) as session:
        if not once:
            from gitops_agent.cli.serve import serve

            return serve(session, serving, Selector.parse(selector), workers)
        from gitops_agent.cli.sync import sync_once

        chosen = (names or [], files or [], Selector.parse(selector))
        return sync_once(session, *chosen, dry_run=dry_run, refresh=refresh, workers=workers, output=output)


@_command(failure=2)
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


@_command()
def render(
    cluster: ClusterFlags,
    machine: MachineFlags,
    content: ContentFlags,
    names: Names = None,
    files: Files = None,
    local: Local = None,
    refresh: Refresh = False,
    output: Format = Output.TEXT,
) -> int:
    """Print the manifests that a sync would apply. With -f, no cluster is needed."""
    from gitops_agent.cli.render import print_render
    from gitops_agent.cli.session import Session

    with Session(cluster, machine, content) as session:
        return print_render(session, names or [], files or [], local, output, refresh=refresh)


@_command()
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


@_command()
def tree(cluster: ClusterFlags, output: Format = Output.TEXT) -> int:
    """Draw the Sources by their dependencies and parents, each with its state."""
    from gitops_agent.cli.session import Session
    from gitops_agent.cli.tree import show_tree

    return show_tree(Session(cluster), output)


@_command()
def suspend(cluster: ClusterFlags, name: Name) -> int:
    """Stop syncing and repairing a Source."""
    from gitops_agent.cli.session import Session
    from gitops_agent.cli.suspend import set_suspended

    return set_suspended(Session(cluster), name, suspended=True)


@_command()
def resume(cluster: ClusterFlags, name: Name) -> int:
    """Sync a suspended Source again."""
    from gitops_agent.cli.session import Session
    from gitops_agent.cli.suspend import set_suspended

    return set_suspended(Session(cluster), name, suspended=False)


@_command()
def approve(cluster: ClusterFlags, name: Name) -> int:
    """Let exactly the deletions that are now held go ahead at the next sync."""
    from gitops_agent.cli.approve import approve_holds
    from gitops_agent.cli.session import Session

    return approve_holds(Session(cluster), name)


@_command()
def delete(
    cluster: ClusterFlags,
    agent: AgentFlags,
    machine: MachineFlags,
    content: ContentFlags,
    name: Name,
    purge: Annotated[bool, Option("--purge", help="Delete its Namespaces, CRDs and volumes too.")] = False,
    no_hooks: Annotated[bool, Option("--no-hooks", help="Do not run its delete hooks.")] = False,
    yes: Annotated[bool, Option("--yes", "-y", help="Do not ask first.")] = False,
    output: Format = Output.TEXT,
) -> int:
    """Delete a Source and its objects, after showing what will go."""
    from gitops_agent.cli.delete import delete_source
    from gitops_agent.cli.session import Session

    with Session(cluster, machine, content, agent) as session:
        return delete_source(session, name, purge=purge, hooks=not no_hooks, yes=yes, output=output)


_command()(install)
_command()(uninstall)


@_command()
def sandbox(machine: MachineFlags) -> int:
    """Run a throwaway local control plane, with a simulated node, and print its kubeconfig's path."""
    from gitops_agent.cli.sandbox import run_sandbox
    from gitops_agent.cli.terminal import install_progress
    from gitops_agent.system.toolbox import Toolbox

    run_sandbox(Toolbox(machine.cache_dir, install=not machine.no_install, progress=install_progress))
    return 0


@_command()
def crd() -> int:
    """Print the Source CustomResourceDefinition."""
    from gitops_agent.model.crd import source_crd
    from gitops_agent.model.yaml_writer import dump

    sys.stdout.write(dump(source_crd()))
    return 0


def main() -> None:
    # Imports and manifests make a great many containers and few cycles, so the collector's usual pace is wasted.
    gc.set_threshold(100_000, 5, 5)
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")  # Looking for them reads every installed package.
    try:
        app(_cluster_flags_last(sys.argv[1:]), prog_name="agent")
    finally:
        gc.freeze()


def _cluster_flags_last(arguments: list[str]) -> list[str]:
    """kubectl takes these before the subcommand too, and fingers remember that."""
    start = 0
    while start < len(arguments) and arguments[start].partition("=")[0] in _CLUSTER_FLAGS:
        start += 1 if "=" in arguments[start] else 2
    return [*arguments[start : start + 1], *arguments[:start], *arguments[start + 1 :]]
