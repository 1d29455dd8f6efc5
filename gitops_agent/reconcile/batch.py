"""Syncs several Sources side by side, and then the Sources that those created."""

from concurrent.futures import ThreadPoolExecutor

from gitops_agent.model.changes import Action, Outcome
from gitops_agent.model.source import SOURCE, SourceId
from gitops_agent.reconcile.pipeline import sync_source
from gitops_agent.reconcile.run import Run


def sync_all(run: Run, workers: int) -> list[Outcome]:
    outcomes: dict[SourceId, Outcome] = {}
    synced: set[tuple[SourceId, int]] = set()
    todo = sorted(run.selected)
    with ThreadPoolExecutor(workers) as pool:
        while todo:
            synced |= {(source, run.sources[source]["metadata"].get("generation", 0)) for source in todo}
            results = list(pool.map(lambda source: sync_source(run, run.sources[source]), todo))
            outcomes |= {outcome.source: outcome for outcome in results}
            todo = [] if run.preview or run.stop.is_set() else _children(run, results, synced)
    return list(outcomes.values())


def _children(run: Run, results: list[Outcome], synced: set[tuple[SourceId, int]]) -> list[SourceId]:
    children = []
    for change in (change for outcome in results for change in outcome.changes):
        written = change.ref.group_kind == SOURCE and change.action in (Action.CREATED, Action.CONFIGURED)
        if written and (obj := run.cluster.get(change.ref)):
            run.sources[child := SourceId.of(obj)] = obj
            if (child, obj["metadata"]["generation"]) not in synced:
                children.append(child)
    run.selected.update(children)
    return children
