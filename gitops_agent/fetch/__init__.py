"""From a spec to an artifact: Git repositories, Helm repositories and OCI registries."""
