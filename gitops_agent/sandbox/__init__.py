"""Real servers on loopback, to try the agent against: a control plane, a Git and file server, and a registry."""
