"""Gives a Source's render: the stored one while its inputs are the same, so that generated values stay put."""

import secrets
from dataclasses import replace
from functools import partial

from gitops_agent.fetch.seal import intact
from gitops_agent.model.api_error import ApiError
from gitops_agent.model.content import Artifact, Capabilities, Manifest, Render
from gitops_agent.model.objects import Obj, Ref
from gitops_agent.model.snapshot import Snapshot
from gitops_agent.plan import generated, inheritance
from gitops_agent.plan.desired import desired_objects, secret_values
from gitops_agent.reconcile.first_render import first_render
from gitops_agent.reconcile.job import Job
from gitops_agent.reconcile.rollback import earlier_snapshot, resume_or_stay
from gitops_agent.render.renderer import render
from gitops_agent.system.redaction import conceal_content, concealed_in


def current_render(job: Job, artifact: Artifact) -> Snapshot:
    inputs = job.inputs or job.run.inputs.digest(job.source, artifact)
    resume_or_stay(job, artifact.revision, inputs)
    if job.rollback:
        return concealed(earlier_snapshot(job))
    return newest_render(job, artifact, inputs)


def newest_render(job: Job, artifact: Artifact, inputs: str = "") -> Snapshot:
    """Of what was fetched, even if the Source has been rolled back from that."""
    snapshot = _untranslated(job, artifact, inputs)
    if not job.spec.translate:
        return snapshot
    from gitops_agent.reconcile.translating import with_children  # Most Sources never need the translators.

    return with_children(job, snapshot, _untranslated)


def _untranslated(job: Job, artifact: Artifact, inputs: str = "") -> Snapshot:
    return concealed(_Renderer(job, artifact, inputs or job.run.inputs.digest(job.source, artifact)).current())


def _in_order(job: Job, result: Render) -> Render:
    if not job.spec.translate and not result.foreign:
        return result
    from gitops_agent.translate.renders import untranslated

    return untranslated(result, job.source)


def concealed(snapshot: Snapshot) -> Snapshot:
    conceal_content(*snapshot.secrets)
    conceal_secrets([manifest.obj for manifest in (*snapshot.render.manifests, *snapshot.render.hooks)])
    return snapshot


def conceal_secrets(objects: list[Obj]) -> None:
    """A value that is part of an object's name is no secret, and masking it would hide which object is meant."""
    names = " ".join(f"{obj['metadata'].get('namespace')} {obj['metadata'].get('name')}" for obj in objects)
    conceal_content(*(value for value in secret_values(objects) if value.strip() not in names))


class _Renderer:
    def __init__(self, job: Job, artifact: Artifact, inputs: str) -> None:
        self._job = job
        self._artifact = artifact
        self._inputs = inputs
        stored = job.ledger.trusted_snapshot()
        self._stored = stored and replace(stored, render=_in_order(job, stored.render))
        conceal_content(*(self._stored.secrets if self._stored else ()))
        self._installed = job.ledger.has_synced

    def current(self) -> Snapshot:
        stored, release = self._stored, self._job.ledger.record.release
        if stored and stored.inputs == self._inputs and self._job.refresh:
            fresh = self._new_release(f"{self._inputs}.{secrets.token_hex(4)}")
            return stored if fresh.render == stored.render else fresh
        if stored and stored.inputs == self._inputs:
            if stored.capabilities is None or stored.capabilities == self._capabilities():
                return stored
            return self._again(stored.release, stored.is_upgrade)
        if not stored and release.name.startswith(self._inputs):
            return self._again(release.name, release.is_upgrade)
        return self._again(self._inputs, True) if self._installed and not stored else self._new_release(self._inputs)

    def _new_release(self, release: str) -> Snapshot:
        first, stored = self._render(release, self._installed), self._stored
        if first.capabilities and not self._installed:
            return first_render(self._job, self._artifact, first, partial(self._render, release))
        if stored and first.capabilities and generated.secrets_differ(first.render, stored.render):
            second = self._render(release, self._installed)
            for ref, keys in generated.replaced_secrets(first.render, second.render, stored.render).items():
                self._job.notices.append(
                    f"this upgrade replaces {', '.join(keys)} in {ref}: the chart generates a new value at every "
                    "render. To keep one, set it in the values"
                    + ("" if first.render.uses_lookup else ", or use lookup")
                )
        return first

    def _again(self, release: str, is_upgrade: bool) -> Snapshot:
        """Nobody asked for a change: the cluster has other capabilities, or the snapshot is lost or not trusted."""
        first = self._render(release, is_upgrade)
        if first.capabilities is None:
            return first
        second = self._render(release, is_upgrade).render
        if self._stored:
            applied = generated.by_ref(self._stored.render)
        else:
            varying = generated.with_generated_values(first.render, second)
            applied = {Ref.of(each.obj): live for each in varying if (live := self._live(each))}
        kept = generated.keep_generated(first.render, second, applied)
        return replace(first, render=inheritance.keep_pod_annotations(kept, applied) if self._stored else kept)

    def _live(self, manifest: Manifest) -> Obj | None:
        job = self._job
        (item,) = desired_objects([manifest], job.source, job.cluster.catalog)
        try:
            live = job.cluster.get(item.ref, item.obj["apiVersion"])
        except ApiError as error:
            if error.status != 404:
                raise
            return None
        return generated.as_manifest(live) if live and job.owns(live) else None

    def _render(self, release: str, is_upgrade: bool, lookup: bool = True) -> Snapshot:
        job = self._job
        told: list[Capabilities] = []

        def capabilities() -> Capabilities:
            told.append(told[0] if told else self._capabilities())
            return told[0]

        offline = job.run.inputs.context(job.source)
        kubeconfig = job.cluster.transport.kubeconfig if lookup else offline.kubeconfig
        context = replace(offline, capabilities=capabilities, is_upgrade=is_upgrade, kubeconfig=kubeconfig)
        with intact(self._artifact.root, job.spec.path):
            result = _in_order(job, render(self._artifact.root, job.source, context))
        objects = (each.obj for each in (*result.manifests, *result.hooks) if each.obj["kind"] != "Secret")
        hidden = concealed_in(objects) if any(ref.kind == "Secret" for ref in job.source.references) else ()
        asked = told[0] if told else None
        return Snapshot(self._inputs, release, result, asked, is_upgrade, hidden, namespace=job.source.target_namespace)

    def _capabilities(self) -> Capabilities:
        """A group that is not answering counts as it did last time, or the objects that it guards would be pruned."""
        cluster, stored = self._job.cluster, self._stored
        now, down = cluster.capabilities(), cluster.catalog.unavailable
        before = stored.capabilities.api_versions if stored and stored.capabilities else ()
        return Capabilities(
            now.kube_version, now.api_versions | {api for api in before if api.partition("/")[0] in down}
        )
