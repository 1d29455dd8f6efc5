"""Gives a Source's render: the stored one while its inputs are the same, so that generated values stay put."""

from dataclasses import replace

from gitops_agent.model.content import Artifact, Capabilities
from gitops_agent.model.objects import Obj, dig
from gitops_agent.model.snapshot import Snapshot
from gitops_agent.plan.desired import secret_values
from gitops_agent.plan.generated import keep_generated
from gitops_agent.reconcile.job import Job
from gitops_agent.render.renderer import RenderContext, input_digest, render
from gitops_agent.system.redaction import conceal


def current_render(job: Job, artifact: Artifact) -> Snapshot:
    inputs = input_digest(artifact.root, job.source, job.run.limits)
    stored = job.ledger.trusted_snapshot()
    if stored is None or stored.inputs != inputs:
        snapshot = _render(job, artifact, inputs, stored)
    elif stored.capabilities is None or stored.capabilities == _capabilities(job, stored):
        snapshot = stored
    else:
        first, second = (_render(job, artifact, inputs, stored) for _ in range(2))
        snapshot = replace(first, render=keep_generated(first.render, second.render, stored.render))
    conceal_secrets([manifest.obj for manifest in (*snapshot.render.manifests, *snapshot.render.hooks)])
    return snapshot


def _render(job: Job, artifact: Artifact, inputs: str, stored: Snapshot | None) -> Snapshot:
    told: list[Capabilities] = []

    def capabilities() -> Capabilities:
        told.append(told[0] if told else _capabilities(job, stored))
        return told[0]

    same_release = stored is not None and stored.inputs == inputs and not stored.is_upgrade
    is_upgrade = (
        bool(dig(job.source.obj, "status", "lastAppliedRevision") or job.ledger.record.size) and not same_release
    )
    context = RenderContext(job.run.toolbox, job.run.limits, capabilities, is_upgrade)
    result = render(artifact.root, job.source, context)
    return Snapshot(inputs, result, told[0] if told else None, is_upgrade)


def _capabilities(job: Job, stored: Snapshot | None) -> Capabilities:
    """A group that is not answering counts as it did last time, or the objects that it guards would be pruned."""
    now, down = job.cluster.capabilities(), job.cluster.catalog.unavailable
    before = stored.capabilities.api_versions if stored and stored.capabilities else ()
    return Capabilities(now.kube_version, now.api_versions | {api for api in before if api.partition("/")[0] in down})


def conceal_secrets(objects: list[Obj]) -> None:
    """A value that is part of an object's name is no secret, and masking it would hide which object is meant."""
    names = " ".join(f"{obj['metadata'].get('namespace')} {obj['metadata'].get('name')}" for obj in objects)
    conceal(*(value for value in secret_values(objects) if value.strip() not in names))
