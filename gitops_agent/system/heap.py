"""Gives back memory that a process which runs for months would otherwise sit on."""

import contextlib
import ctypes
import gc


def tidy_heap() -> None:
    """The collector runs seldom, for speed, and glibc keeps what each of many short-lived threads has freed."""
    gc.collect()
    with contextlib.suppress(AttributeError, OSError):  # Other C libraries have no such call.
        ctypes.CDLL(None).malloc_trim(0)
