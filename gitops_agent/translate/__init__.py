"""Turns Flux's and Argo CD's objects into Sources. Pure, and shared by `spec.translate` and `agent import`."""
