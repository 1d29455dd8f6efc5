import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from gitops_agent.fetch.fetcher import Fetcher

_HOLD = """
import pathlib, sys
from gitops_agent.fetch.fetcher import Fetcher, FetchSpec
fetcher = Fetcher(pathlib.Path(sys.argv[1]))
print(fetcher.fetch(FetchSpec.model_validate({"git": {"url": sys.argv[2]}}), timeout=60).root, flush=True)
sys.stdin.read()
"""


@pytest.fixture
def poll(cache, fetch):
    def run(size, **spec):
        fetcher = Fetcher(cache, max_cache_size=size)
        artifact = fetch(poll=fetcher, **spec)
        assert any(artifact.root.iterdir())
        fetcher.close()
        return artifact.root

    return run


def entries(cache):
    return [path for kind in ("git", "artifacts", "indexes", "trash") for path in cache.glob(f"{kind}/*")]


def test_the_least_recently_used_goes_first(repo, poll):
    commits = [repo.commit(letter * 1_000_000) for letter in "abc"]
    a, b, _, c = (poll(2_500_000, git={"url": repo.url, "commit": commits[at]}) for at in (0, 1, 0, 2))
    assert (a.exists(), b.exists(), c.exists()) == (True, False, True)


def test_a_lower_limit_evicts_mirrors_artifacts_and_indexes(repo, package, tool, www, served, poll, cache):
    repo.commit("1")
    package("1.0.0", www)
    tool("helm", "repo", "index", www)
    poll(10**9, helmRepo={"url": served, "chart": "shop"})
    poll(10**9, git={"url": repo.url})
    assert {path.parent.name for path in entries(cache)} == {"git", "artifacts", "indexes"}
    poll(0, git={"url": repo.url})
    assert entries(cache) == []


def test_what_another_poll_or_process_uses_stays_until_that_ends(repo, other_repo, fetch, poll, cache):
    repo.commit("1")
    held, theirs = other_repo("held"), other_repo("theirs")
    held.commit("held")
    theirs.commit("theirs")
    holder = Fetcher(cache, max_cache_size=0)
    mine = fetch(git={"url": held.url}, poll=holder).root
    argv = [sys.executable, "-c", _HOLD, cache, theirs.url]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        other = cache / process.stdout.readline().strip()
        assert not poll(0, git={"url": repo.url}).exists()
        assert [(root / "app.yaml").read_text() for root in (mine, other)] == ["held", "theirs"]
        process.kill()
    holder.close()
    assert entries(cache) == []


def test_polls_that_evict_all_they_can_never_disturb_each_other(repo, poll):
    commits = [repo.commit(str(number)) for number in range(2)]
    with ThreadPoolExecutor(4) as pool:
        roots = pool.map(lambda commit: poll(0, git={"url": repo.url, "commit": commit}), commits * 8)
        assert len(set(roots)) == 2


def test_a_poll_that_added_nothing_does_not_measure_the_cache(repo, poll, cache):
    repo.commit("1")
    poll(10**9, git={"url": repo.url})
    os.utime(cache / "leases/total", (1, 1))
    poll(10**9, git={"url": repo.url})
    assert (cache / "leases/total").stat().st_mtime == 1
