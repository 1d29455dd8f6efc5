"""The fault campaign and the soak: what `make chaos` runs. See docs/reliability.md."""
