"""A Source's record and snapshots in the cluster, and how far they can be trusted."""

from collections.abc import Collection, Iterable, Iterator
from datetime import datetime

from gitops_agent.cluster.client import Cluster
from gitops_agent.cluster.vault import Vault, digest_of
from gitops_agent.model.markers import APPROVED_HOLDS
from gitops_agent.model.objects import Ref, annotations
from gitops_agent.model.record import Entry, Hold, Record
from gitops_agent.model.report import REPORT
from gitops_agent.model.snapshot import Snapshot
from gitops_agent.model.source import Source
from gitops_agent.plan.conditions import held_in
from gitops_agent.plan.history import good_entries, was_applied_whole
from gitops_agent.plan.inheritance import FoundRelease
from gitops_agent.plan.prune import hold_from_status

_RECORD, _SNAPSHOT = "record", "snapshot-"
_STILL = "9999"  # Later than any timestamp.
_SNAPSHOTS_KEPT = 5
_DAY = 24 * 3600


class Ledger:
    def __init__(self, cluster: Cluster, source: Source) -> None:
        self._vault = Vault(cluster, source.id)
        self._status = source.obj.get("status") or {}
        self._stored = self._vault.read(_RECORD)
        found = Record.decode(self._stored) if self._stored else None
        self.record = found or Record()
        self._loaded: dict[str, Snapshot | None] = {}
        self._dropped = False
        self._before: dict[Ref, Entry] = {}
        vouched = self._status.get("recordDigest")
        # Only a stored Source has a status that could vouch: a program's ObjectSet has none.
        expected = vouched is not None or (found is not None and "uid" in source.obj["metadata"])
        self.lost = expected and (found is None or vouched != self.digest)
        """The record is missing, or is not the one that the status knows. It may lack whole kinds."""
        self.complete = found is not None and not self.lost
        """False until the live objects have been searched for what the record lacks."""
        self.snapshot_digest: str = self._status.get("snapshotDigest") or ""
        given = annotations(source.obj).get(APPROVED_HOLDS, "")
        self.approved = int(given) if given.isascii() and given.isdigit() and len(given) < 16 else 0
        """The serial of the newest hold that a person has approved."""
        self.found_release: FoundRelease | None = None
        """Helm's record, which stands in for this one when a chart is first rendered."""
        if not self.complete:
            self._distrust()

    @property
    def has_synced(self) -> bool:
        return bool(self._status.get("lastAppliedRevision") or self.record.size)

    @property
    def digest(self) -> str:
        return digest_of(self._stored) if self._stored else ""

    def trusted_snapshot(self) -> Snapshot | None:
        """Only one that the status vouches for: writing a Secret takes fewer rights than the agent applies it with."""
        return self.snapshot(self.snapshot_digest) if self.snapshot_digest else None

    def was_through(self, release: str, revision: str) -> bool:
        """Whether a release's hooks have run, as far as the status can tell once the record is gone."""
        if (stored := self.trusted_snapshot()) is None:
            return self._status.get("lastAppliedRevision") == revision
        return stored.release == release and was_applied_whole(self._status, self.snapshot_digest)

    def snapshot(self, digest: str) -> Snapshot | None:
        if digest not in self._loaded:
            data = self._vault.read(_item(digest))
            self._loaded[digest] = Snapshot.decode(data) if data and digest_of(data) == digest else None
        return self._loaded[digest]

    def keep_snapshot(self, snapshot: Snapshot) -> None:
        if snapshot != self.trusted_snapshot():
            data = snapshot.encode()
            self.snapshot_digest = digest_of(data)
            self._vault.write(_item(self.snapshot_digest), data)
            self._loaded[self.snapshot_digest] = snapshot
        record = self.record
        rebuilt = bool(record.entries) and not record.snapshots  # The snapshots of its predecessor are still there.
        if self.lost or rebuilt:
            self._recall_snapshots()
        digests = list(dict.fromkeys([self.snapshot_digest, *record.snapshots]))
        record.snapshots = [d for n, d in enumerate(digests) if n < _SNAPSHOTS_KEPT or d == record.healthy_snapshot]
        self._dropped |= record.snapshots != digests or self.lost or rebuilt

    def announce(self, refs: Collection[Ref]) -> None:
        """These are about to be written, so what is known of them will no longer hold."""
        entries = self.record.entries
        self._before = {ref: entries[ref] for ref in refs if ref in entries}
        entries |= dict.fromkeys(refs, Entry())

    def note_absent(self, refs: Iterable[Ref], now: datetime) -> None:
        """A creation needs only absence, so a former leader's can arrive after the object was pruned."""
        record, moment = self.record, int(now.timestamp())
        if absent := record.entries.keys() & refs:
            record.overdue = {ref: record.overdue[ref] for ref in self.overdue(now)}
        for ref in absent:
            if ref in record.kept:  # The marker is about to be forgotten, and a late object would lack it.
                record.overdue.pop(ref, None)
            elif record.overdue.get(ref, 0) < moment + _DAY:
                record.overdue[ref] = moment + 2 * _DAY  # With room to spare, so that a retry changes nothing.

    def overdue(self, now: datetime) -> set[Ref]:
        return {ref for ref, until in self.record.overdue.items() if until > now.timestamp()}

    def withdraw(self, ref: Ref) -> None:
        """It was not written after all."""
        if ref in self._before:
            self.record.entries[ref] = self._before[ref]

    def applied_snapshots(self) -> Iterator[Snapshot]:
        """Newest first. The older ones are vouched for by way of the record."""
        digests = [self.snapshot_digest, *(self.record.snapshots if self.complete and not self.lost else ())]
        return filter(None, map(self.snapshot, filter(None, dict.fromkeys(digests))))

    def snapshots_in_force(self) -> Iterator[tuple[str, Snapshot]]:
        """Without asking the record: every stored snapshot, with a time at which it was the Source's render."""
        last_whole = [entry["snapshot"] for entry in good_entries(self._status.get("history") or [])[:1]]
        current = {_item(digest) for digest in (self.snapshot_digest, *last_whole)}
        for item, time in self._vault.items().items():
            if item.startswith(_SNAPSHOT) and (snapshot := Snapshot.decode(self._vault.read(item) or b"")):
                yield _STILL if item in current else time, snapshot

    def note_success(self, size: int, path: str) -> None:
        self.record.size, self.record.path, self.record.healthy_snapshot = size, path, self.snapshot_digest

    def unapproved_holds(self) -> dict[Ref, Hold]:
        return {ref: hold for ref, hold in self.record.holds.items() if hold.serial > self.approved or not hold.uid}

    def forget(self, ref: Ref) -> None:
        for table in (self.record.entries, self.record.holds, self.record.heirs, self.record.kept):
            table.pop(ref, None)
        self.record.adopted.discard(ref)

    def save(self) -> None:
        if self.complete and (data := self.record.encode()) != self._stored:
            self._vault.write(_RECORD, data)
            self._stored = data
        if self._dropped:
            self._vault.keep_only({_RECORD, REPORT, *map(_item, self.record.snapshots)})
            self._dropped = False

    def _recall_snapshots(self) -> None:
        """The history still knows those that a rollback can go to."""
        record, stored = self.record, self._vault.items()
        good = [entry["snapshot"] for entry in good_entries(self._status.get("history") or [])]
        good = [digest for digest in good if _item(digest) in stored]
        record.snapshots = [*record.snapshots, *good]
        record.healthy_snapshot = good[0] if good else record.healthy_snapshot

    def _distrust(self) -> None:
        record = self.record
        record.entries = {ref: Entry(entry.digest) for ref, entry in record.entries.items()}
        for held in held_in(self._status):
            record.holds.setdefault(held.ref, hold_from_status(held.note))


def _item(digest: str) -> str:
    return f"{_SNAPSHOT}{digest[7:19]}"
