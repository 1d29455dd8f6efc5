"""Gives a translation the rest of its tree, as the cluster has it or is about to."""

import contextlib
from collections.abc import Callable
from dataclasses import replace
from functools import cache

from gitops_agent.model.api_error import ApiError
from gitops_agent.model.content import Artifact, Render
from gitops_agent.model.errors import AgentError, PermanentError, Reason
from gitops_agent.model.objects import SECRET, Obj
from gitops_agent.model.snapshot import Snapshot
from gitops_agent.model.source import Source
from gitops_agent.model.validation import parse_source
from gitops_agent.plan import graph
from gitops_agent.reconcile.job import Job
from gitops_agent.translate.renders import TreeTranslator

_ARGO_CD_LOGIN = "argocd.argoproj.io/secret-type in (repository,repo-creds)"


def with_children(job: Job, snapshot: Snapshot, render: Callable[[Job, Artifact], Snapshot]) -> Snapshot:
    """Done at every whole sync, since a repository that another Source defines may have changed."""
    run = job.run

    def rendered(other: Source) -> Render:
        def compute() -> Render:
            neighbour = Job(run, other)
            return render(neighbour, run.inputs.fetch(neighbour.source)).render

        return run.memo.get(("untranslated", other.id, other.spec.model_dump_json()), compute)

    def admit(parent: Source, child: Source) -> Source | None:
        """Nothing has checked yet that a new child may have other rights than its parent."""
        account, stored = run.targets.resolve(parent).account, run.sources.get(child.id)
        named = child.spec.service_account_name or account
        if not account or (child.id.namespace, named) == (parent.id.namespace, account):
            spec = child.spec.model_copy(update={"service_account_name": named or None})
            return replace(child, spec=spec, obj=stored or child.obj)
        with contextlib.suppress(AgentError):
            return parse_source(stored) if stored else None
        return None

    @cache
    def logins(namespace: str) -> list[Obj]:
        try:
            return list(run.targets.at_home(job.source).list(SECRET, namespace, labels=_ARGO_CD_LOGIN))
        except ApiError as error:
            if error.status != 403:
                raise
            return []

    above = []
    for ancestor in graph.ancestors(job.source.id, run.sources):
        with contextlib.suppress(AgentError, KeyError):
            above.append(parse_source(run.sources[ancestor]))
    translator = TreeTranslator(job.source, above, rendered, admit, logins)
    result = translator.translated(snapshot.render)
    if not result.manifests and _has_objects(job):
        # A folder of repositories is fine. But to come down to one is to be empty, which deletes nothing.
        message = f"path {job.spec.path!r} now holds only objects of {job.spec.translate} that make no Source"
        raise PermanentError(Reason.EMPTY_RENDER, f"{message}. To remove everything, delete the Source")
    job.notices += translator.warnings
    job.unsettled |= translator.looked_outside
    return replace(snapshot, render=result)


def _has_objects(job: Job) -> bool:
    applied = job.ledger.trusted_snapshot()
    return bool(job.ledger.record.entries or (applied.render.manifests if applied else job.ledger.lost))
