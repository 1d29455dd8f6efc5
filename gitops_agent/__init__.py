"""A GitOps pull agent for Kubernetes."""

__version__ = "0.1.0"
