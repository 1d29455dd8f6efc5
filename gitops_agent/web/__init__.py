"""The listener: probes, metrics and webhooks. It knows nothing of the daemon, so any replica can answer."""
