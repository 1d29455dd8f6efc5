"""The read-only dashboard. It knows only what the cluster says, so a laptop or any replica can serve it."""
