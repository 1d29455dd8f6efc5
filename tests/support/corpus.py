"""Public manifests that are kept beside the checkout, not in it."""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def corpus(name):
    folder = Path(os.environ.get("GITOPS_AGENT_CORPUS") or ROOT.parent / "shared" / "corpus") / name
    if not folder.is_dir():
        pytest.skip(f"the public corpus has no {name} at {folder.parent}; set GITOPS_AGENT_CORPUS")
    return folder
