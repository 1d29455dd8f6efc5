"""Runs servers that must not be root: as this user, or as nobody when the tests run as root."""

import os
import shutil
import sys

UID, GID = (os.getuid(), os.getgid()) if os.getuid() else (65534, 65534)
_DROP = f"import os, sys; os.setgroups([]); os.setgid({GID}); os.setuid({UID}); os.execv(sys.argv[1], sys.argv[1:])"


def unprivileged(*argv):
    return [*([] if os.getuid() else [sys.executable, "-I", "-S", "-c", _DROP]), *map(str, argv)]


def lend(path, folder):
    """Put a program or library where that user can reach it, which root's cache is not."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        os.link(path.resolve(), folder / path.name)
    except OSError:
        shutil.copy(path, folder)
    return folder / path.name


def hand_over(*paths):
    for path in paths:
        os.chown(path, UID, GID)
