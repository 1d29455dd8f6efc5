"""`agent sync --once`."""

from collections.abc import Sequence

from gitops_agent.cli.interrupts import until_interrupted
from gitops_agent.cli.options import Output
from gitops_agent.cli.progress import watching
from gitops_agent.cli.report import report
from gitops_agent.cli.session import Session
from gitops_agent.cli.terminal import say
from gitops_agent.cluster.sources import crd_installed, install_crd, save_data, save_source
from gitops_agent.model.changes import Outcome
from gitops_agent.reconcile.batch import sync_all
from gitops_agent.reconcile.run import Run


def sync_once(
    session: Session,
    names: Sequence[str],
    files: Sequence[str],
    *,
    dry_run: bool,
    refresh: bool,
    workers: int,
    output: Output,
) -> int:
    if dry_run:
        outcomes = run_syncs(session.preview(names, files, refresh=refresh), workers)
    else:
        outcomes = _sync(session, names, files, workers, refresh)
    if not outcomes:
        say("There are no Sources to sync. Add one with: agent sync --once -f FILE", stderr=True)
    return report(outcomes, output, dry_run=dry_run)


def run_syncs(run: Run, workers: int, *, lines: bool = True) -> list[Outcome]:
    with watching(lines=lines) as run.observer:
        return until_interrupted(run, lambda: sync_all(run, workers))


def _sync(session: Session, names: Sequence[str], files: Sequence[str], workers: int, refresh: bool) -> list[Outcome]:
    read = session.read_files(files)
    given = read.sources
    chosen = session.select(names, given) if given else set()
    if not crd_installed(session.cluster) and not given:
        session.select(names, ())
        return []
    with session.lease() as lease:
        if given and install_crd(session.cluster):
            say("Installed the Source CRD", "dim", stderr=True)
        for obj in read.data.values():
            save_data(session.cluster, obj)
        saved = {source: save_source(session.cluster, given[source]) for source in sorted(chosen)}
        sources = given | session.stored_sources({source.namespace for source in chosen}) | saved
        run = session.run(sources, chosen or session.select(names, sources))
        run.may_write, run.refresh = lambda _: lease.held, refresh
        return run_syncs(run, workers)
