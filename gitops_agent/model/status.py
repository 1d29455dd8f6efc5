"""The shape of a Source's status, from which the CRD's is generated."""

from typing import Annotated, Literal

from pydantic import Field

from gitops_agent.model.fields import Part

Time = Annotated[str, Field(json_schema_extra={"format": "date-time"})]


class Condition(Part):
    type: str
    """Ready, Stalled, Available, Progressing or Degraded."""
    status: Literal["True", "False", "Unknown"]
    reason: str
    message: str = ""
    observed_generation: int = 0
    last_transition_time: Time


class HeldDeletion(Part):
    group: str = ""
    kind: str
    namespace: str = ""
    name: str
    reason: str


class Attempt(Part):
    revision: str
    outcome: Literal["Succeeded", "Failed"]
    reason: str
    time: Time
    changes: dict[str, int] = Field(default_factory=dict)
    """How many objects got each action."""
    snapshot: str = ""
    """The digest of the render that was applied."""


class SourceStatus(Part):
    """What the agent last did."""

    state: Literal["Processing", "Ready", "Error", "Deleting"] | None = None
    observed_generation: int | None = None
    """The generation that the last attempt worked on."""
    last_applied_revision: str | None = None
    """Set only after a whole, successful sync."""
    last_attempted_revision: str | None = None
    """The revision that the last attempt worked on."""
    # Not a keyed list: it has one writer, and tracking each field of each condition makes every write dearer.
    conditions: list[Condition] = Field(default_factory=list)
    held_deletions: list[HeldDeletion] = Field(default_factory=list)
    """The first hundred deletions that wait for approval."""
    history: list[Attempt] = Field(default_factory=list)
    """Recent attempts, newest first."""
    last_handled_sync_request: str | None = None
    """The text of the sync-requested annotation, once that sync has ended."""
    snapshot_digest: str | None = None
    """Vouches for the stored render that was last applied."""
    record_digest: str | None = None
    """Vouches for the stored list of applied objects."""
