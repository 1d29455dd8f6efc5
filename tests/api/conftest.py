import shutil
import sys
import tomllib
from pathlib import Path

import pytest

from gitops_agent import ObjectSet

_HERE = Path(__file__).parent


@pytest.fixture
def new_set(world):
    return lambda name="shop", **more: ObjectSet(name, kubeconfig=world.kubeconfig, **{"namespace": world.ns, **more})


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Lays a distribution out as pip would, in a folder that only this test has on its import path."""

    def install(name, target, module, version="1"):
        site = tmp_path / f"site-{name}-{version}"
        (info := site / f"{name.replace('-', '_')}-{version}.dist-info").mkdir(parents=True)
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
        (info / "entry_points.txt").write_text(f"[gitops_agent.plugins]\n{name} = {target}\n")
        shutil.copy(module, site)
        sys.modules.pop(module.stem, None)
        monkeypatch.syspath_prepend(site)
        monkeypatch.setenv("PYTHONPATH", str(site))

    return install


@pytest.fixture
def probe(install):
    """The module of an installed plugin that notes its calls, and does what `probe.ACTS` says."""
    install("probe", "probe:Probe", _HERE / "probe.py")
    return __import__("probe")


@pytest.fixture
def install_example(install):
    folder = _HERE.parent.parent / "examples/config-checksum"
    project = tomllib.loads((folder / "pyproject.toml").read_text())["project"]
    ((name, target),) = project["entry-points"]["gitops_agent.plugins"].items()
    return lambda version=project["version"]: install(name, target, folder / "config_checksum.py", version)
