"""The listener: probes, metrics, webhooks and the dashboard. It knows nothing of the daemon, so any replica answers."""
