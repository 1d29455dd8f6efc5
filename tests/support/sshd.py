"""A real sshd on loopback, with one account, `git`, that exists only for it."""

import contextlib
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

from gitops_agent.sandbox.supervisor import Supervisor, free_port
from gitops_agent.system.toolbox import Toolbox
from tests.support.unprivileged import GID, UID, hand_over, lend, unprivileged


def ssh_key(path, *options):
    """Returns the private key and the public one."""
    argv = [Toolbox().path("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", path, *options]
    subprocess.run(argv, check=True, stdin=subprocess.DEVNULL)
    return path.read_text(), Path(f"{path}.pub").read_text()


@dataclass
class Sshd:
    home: Path
    port: int
    host_key: str

    @property
    def known_hosts(self):
        return f"[127.0.0.1]:{self.port} {self.host_key}"

    def authorize(self, public_key):
        with (self.home / "authorized_keys").open("a") as keys:
            keys.write(f"restrict {public_key}")

    def publish(self, folder, name):
        """Serve a copy of a repository. Returns its URL."""
        subprocess.run(["git", "clone", "--quiet", "--bare", "--no-hardlinks", folder, self.home / name], check=True)
        hand_over(self.home / name, *(self.home / name).rglob("*"))
        return f"ssh://git@127.0.0.1:{self.port}{self.home / name}"


@contextlib.contextmanager
def sshd():
    toolbox = Toolbox()
    with Supervisor() as supervisor:
        home, port, program = supervisor.folder, free_port(), toolbox.path("sshd")
        settings = {
            "ListenAddress": f"127.0.0.1:{port}",
            "HostKey": home / "host",
            "AuthorizedKeysFile": home / "authorized_keys",
            "PasswordAuthentication": "no",
            "StrictModes": "no",
            "PidFile": "none",
            "SetEnv": f'"PATH={os.defpath}:{os.environ["PATH"]}"',
        }
        prefix = program.parent.parent
        if (prefix / "conda-meta").exists():
            for path in (*prefix.glob("lib/*.so*"), *prefix.glob("libexec/sshd-*")):
                lend(path, home / path.parent.name)
            program = lend(program, home / "bin")
            settings |= {"SshdSessionPath": home / "libexec/sshd-session", "SshdAuthPath": home / "libexec/sshd-auth"}
            settings["PerSourcePenalties"] = "no"  # Tests fail to log in on purpose.
        host_key = ssh_key(home / "host")[1]
        files = {
            "config": "".join(f"{name} {value}\n" for name, value in settings.items()),
            "passwd": f"git:x:{UID}:{GID}::{home}:/bin/sh\n",
            "group": f"git:x:{GID}:\n",
            "authorized_keys": "",
        }
        for name, text in files.items():
            (home / name).write_text(text)
        hand_over(home, home / "host", *(home / name for name in files))
        accounts = lend(toolbox.path("nss_wrapper.pl").parent.parent / "lib/libnss_wrapper.so", home / "nss")
        env = {"LD_PRELOAD": accounts, "NSS_WRAPPER_PASSWD": home / "passwd", "NSS_WRAPPER_GROUP": home / "group"}
        env["OPENSSL_CONF"] = os.devnull
        supervisor.start("sshd", unprivileged(program, "-D", "-e", "-f", home / "config"), env)
        supervisor.wait_until("sshd", lambda: "Server listening" in supervisor.log("sshd"))
        yield Sshd(home, port, host_key)
