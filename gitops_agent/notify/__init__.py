"""Tells receivers outside the cluster how a Source's outcome has changed."""
