"""The pipeline for a Source: the only place where an error becomes status."""
