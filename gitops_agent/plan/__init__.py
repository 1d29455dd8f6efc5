"""The decisions, as pure functions from data to data, so that a preview and a sync cannot disagree."""
