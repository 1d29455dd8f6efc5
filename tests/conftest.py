import pytest

from gitops_agent.sandbox.control_plane import Sandbox
from gitops_agent.system import redaction
from tests.support.world import TOOLBOX, World


@pytest.fixture(autouse=True)
def _forget_secrets():
    """Each test starts like a new process, so that an earlier one cannot mask a leak."""
    redaction._secrets.clear()


@pytest.fixture(scope="session")
def shared_sandbox():
    with Sandbox(TOOLBOX, audit=True) as sandbox:
        yield sandbox


@pytest.fixture
def world(shared_sandbox, tmp_path):
    world = World(shared_sandbox, tmp_path)
    yield world
    world.close()


@pytest.fixture
def empty_world(tmp_path):
    """For a test that needs an untouched cluster, or leaves one that others could not use."""
    with Sandbox(TOOLBOX, audit=True) as sandbox:
        yield World(sandbox, tmp_path)
