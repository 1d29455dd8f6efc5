"""From an artifact's files to objects. Nothing here writes to the artifact or to a cluster."""
