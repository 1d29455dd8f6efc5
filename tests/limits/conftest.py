import shutil

import pytest

from gitops_agent.sandbox import servers
from tests.limits.cases import Site


@pytest.fixture
def site(world):
    """Makes places to publish to. All files go when the test ends, since they may be large."""
    www = world.folder / "www"
    www.mkdir()

    def make(name):
        (www / name).mkdir()
        return Site(www / name, f"{url}/{name}", name)

    with servers.file_server(www) as url:
        yield make
    for folder in (www, world.folder / "cache"):
        shutil.rmtree(folder, ignore_errors=True)
