"""The part of a Source that says how to apply, wait and prune."""

from gitops_agent.model.fields import Duration, Part


class ApplySpec(Part):
    timeout: Duration = "5m"
    """How long fetching, rendering and each wait may take."""
    wait: bool = True
    """Wait for the objects to be healthy, and for pruned ones to be gone."""
    prune: bool = True
    """Delete what has left the render."""
