"""The released name of `system.private_file`."""

from gitops_agent.system.private_file import private_file

__all__ = ["private_file"]
