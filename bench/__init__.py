"""The agent beside kubectl, Flux's engine and Argo CD, on fresh sandboxes. Run it with `python -m bench`."""
