"""What a render needs besides the files and the Source."""

from collections.abc import Callable
from dataclasses import dataclass

from gitops_agent.model.content import Capabilities
from gitops_agent.model.limits import Limits
from gitops_agent.system.toolbox import Toolbox


@dataclass(frozen=True)
class RenderContext:
    """`capabilities` is called only for a chart, and returns None where there is no cluster."""

    toolbox: Toolbox
    limits: Limits
    capabilities: Callable[[], Capabilities | None]
    is_upgrade: bool = False
