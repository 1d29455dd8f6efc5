"""The Kubernetes API. The `kubernetes` library is confined to this package, which decides nothing."""
