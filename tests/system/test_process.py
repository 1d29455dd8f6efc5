import pytest

from gitops_agent.model.errors import AgentError, PermanentError, Reason
from gitops_agent.system.process import run
from tests.support.processes import alive, eventually


def test_status_and_both_outputs_come_back():
    done = run(["sh", "-c", "echo out; echo err >&2; exit 3"], timeout=30)
    assert (done.status, done.stdout, done.stderr) == (3, b"out\n", "err")


def test_arguments_stay_text():
    assert run(["printf", "%s", "$(echo x); *"], timeout=30).stdout == b"$(echo x); *"


def test_large_input_flows_whether_or_not_it_is_read():
    data = bytes(range(256)) * 20_000
    assert run(["cat"], stdin=data, timeout=30).stdout == data
    assert run(["true"], stdin=data, timeout=30).status == 0


@pytest.mark.parametrize("start", ["", "exec >&- 2>&-;"], ids=["open pipes", "closed pipes"])
def test_the_deadline_kills_the_whole_group(tmp_path, start):
    with pytest.raises(AgentError, match="sh did not finish within 1s") as caught:
        run(["sh", "-c", f"{start} sleep 600 & echo $! > pid; wait"], cwd=tmp_path, timeout=1)
    assert caught.value.reason is Reason.TIMEOUT
    eventually(lambda: not alive(int((tmp_path / "pid").read_text())))


def test_a_program_is_done_even_if_its_child_keeps_the_pipes_open():
    done = run(["sh", "-c", "sleep 600 & echo $!"], timeout=20)
    eventually(lambda: not alive(int(done.stdout)))


def test_endless_output_is_cut_off():
    with pytest.raises(PermanentError, match="yes printed more than 1 MiB"):
        run(["yes"], timeout=30, max_output=2**20)
    with pytest.raises(PermanentError, match="my own words"):
        run(["yes"], timeout=30, max_output=10, overflow=PermanentError(Reason.LIMIT_EXCEEDED, "my own words"))


def test_only_the_end_of_a_long_complaint_is_kept():
    done = run(["sh", "-c", "seq 200000 >&2"], timeout=30)
    assert done.stderr.endswith("\n200000")
    assert len(done.stderr) <= 64 * 1024


def test_the_agents_environment_is_not_passed_on(monkeypatch):
    for name in ("AWS_SECRET_ACCESS_KEY", "KUBECONFIG", "HOME", "HTTPS_PROXY"):
        monkeypatch.setenv(name, "set")
    lines = run(["env"], env={"EXTRA": "set"}, timeout=30).stdout.decode().splitlines()
    assert {line for line in lines if line.endswith("=set")} == {"HTTPS_PROXY=set", "EXTRA=set"}


@pytest.mark.parametrize("argv", [["no-such-program"], ["true", "nul\0byte"]])
def test_what_cannot_start_is_named(argv):
    with pytest.raises(AgentError, match=f"cannot run {argv[0]}"):
        run(argv, timeout=30)
