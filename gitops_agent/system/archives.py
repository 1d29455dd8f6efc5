"""Writes untrusted trees and tar archives into a folder: nothing lands outside it, and the limits hold."""

import errno
import lzma
import os
import tarfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import IO, cast

from gitops_agent.model.errors import PermanentError, Reason
from gitops_agent.model.limits import MIB, Limits
from gitops_agent.system.tar_stream import TarStream

_CHUNK = MIB
_DEEPEST = 200  # Python removes a folder by recursion.
_WORTH_COUNTING = 256 * 1024
_LONGEST_NAME, _LONGEST_PATH = 255, 4095
_DAMAGE = (
    tarfile.TarError,
    EOFError,
    zlib.error,
    lzma.LZMAError,
    ValueError,
    RecursionError,
    IndexError,
    OverflowError,
)

_Parts = tuple[str, ...]


class TreeWriter:
    """Fills the empty folder `root`. `tick` is called as work goes on, and may raise to stop it."""

    def __init__(self, root: Path, limits: Limits, subject: str, tick: Callable[[], object] = lambda: None) -> None:
        self.root, self._limits, self._subject, self._tick = root, limits, subject, tick
        self._folders: set[_Parts] = {()}
        self._links: set[_Parts] = set()
        self._room = _LONGEST_PATH - len(os.fsencode(root)) - 1
        self._names: dict[str, str] = {}
        self._count = self._size = self._packing = 0

    def check_name(self, name: str) -> None:
        self._parts(name)

    def folder(self, name: str) -> None:
        self._make_folders(self._parts(name), name)

    def file(self, name: str, content: IO[bytes], size: int, *, executable: bool = False) -> None:
        """Write the next `size` bytes of `content`."""
        self._size += size
        self._limits.check("max_unpacked_size", self._size, f"the unpacked content of {self._subject}")
        path = self._vacate(name)
        with open(path, "xb", opener=lambda at, flags: os.open(at, flags, 0o755 if executable else 0o644)) as out:
            while size:
                self._tick()
                if not (chunk := content.read(min(size, _CHUNK))):
                    raise EOFError(f"{name!r} is cut short")
                size -= out.write(chunk)

    def symlink(self, name: str, target: str) -> None:
        if not target or "\0" in target or len(os.fsencode(target)) > _LONGEST_PATH:
            raise self._unsafe(name, "is a link without a valid target")
        self._vacate(name).symlink_to(target)
        self._links.add(self._shared(self._parts(name)))

    def unpack(self, archive: IO[bytes], *, strip: int = 0) -> None:
        """Add a tar archive, compressed or not, without the first `strip` folders of each name."""
        try:
            if archive.seek(0, os.SEEK_END) > _WORTH_COUNTING:
                self._count_ahead(archive)
            stream = TarStream(archive, self._count_packing)
            with tarfile.open(fileobj=cast(IO[bytes], stream), mode="r:") as tar:
                for member in stream.members(tar):
                    self._add_member(tar, member, strip)
            stream.finish()
            self._confine_links()
        except (*_DAMAGE, OSError) as error:
            if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
                raise  # The disk's fault, not the archive's.
            message = f"{self._subject} is not a readable tar archive ({error!s:.200}); publish it again"
            raise PermanentError(Reason.FETCH_FAILED, message) from None

    def _count_ahead(self, archive: IO[bytes]) -> None:
        """Reading headers is far quicker than writing files. This gives up where the unpacking would soon refuse."""
        read = 0

        def passed(size: int) -> None:
            nonlocal read
            self._tick()
            read += size

        stream = TarStream(archive, passed)
        with tarfile.open(fileobj=cast(IO[bytes], stream), mode="r:") as tar:
            names = set()
            for count, member in enumerate(stream.members(tar)):
                if member.isreg():
                    names.add(hash(member.name))
                self._limits.check("max_files", len(names), self._subject)
                read += max(member.size, 0)
                if read > self._limits.max_unpacked_size or count > 2 * self._limits.max_files:
                    return

    def _count_packing(self, size: int) -> None:
        """Headers and what follows the archive's end are not written, but a small download can hold any amount."""
        self._tick()
        self._packing += size
        usual = MIB + _LONGEST_PATH * self._count
        self._limits.check("max_unpacked_size", self._packing - usual, f"the unpacked content of {self._subject}")

    def _add_member(self, tar: tarfile.TarFile, member: tarfile.TarInfo, strip: int) -> None:
        name = "/".join(self._parts(member.name)[strip:])
        if member.size < 0 or (member.size and not member.isreg()):
            raise ValueError(f"{member.name!r} has an invalid size")
        if member.isdir():
            if self._parts(name) in self._folders:
                self._count_one()  # Or an archive could repeat one folder without end.
            self.folder(name)
        elif member.isreg():
            name = name or member.name
            self.file(name, cast(IO[bytes], tar.extractfile(member)), member.size, executable=bool(member.mode & 0o100))
        elif member.issym():
            self.symlink(name, member.linkname)
        elif member.islnk():
            self._copy(name, self._parts(member.linkname)[strip:])
        else:
            raise self._unsafe(member.name, "is a device or a pipe")

    def _copy(self, name: str, original: _Parts) -> None:
        """A hard link becomes a copy, so that it counts towards the limits."""
        path = self.root.joinpath(*original)
        if original[:-1] not in self._folders or original in self._links or not path.is_file():
            raise self._unsafe(name, "is a hard link to something other than a file of the archive")
        with path.open("rb") as content:
            self.file(name, content, path.stat().st_size)

    def _confine_links(self) -> None:
        """Checked last, because a later link can change where an earlier one leads."""
        root = os.path.realpath(self.root)
        for link in self._links:
            self._tick()
            if not Path(os.path.realpath(self.root.joinpath(*link))).is_relative_to(root):
                raise self._unsafe("/".join(link), "is a link that leads outside the artifact")

    def _parts(self, name: str) -> _Parts:
        encoded = os.fsencode(name)
        if len(encoded) > self._room or max(map(len, encoded.split(b"/"))) > _LONGEST_NAME:
            raise self._unsafe(name, "has a longer name than a file system takes")
        parts = tuple(part for part in name.split("/") if part not in ("", "."))
        if name.startswith("/") or ".." in parts or "\0" in name:
            raise self._unsafe(name, "leads outside the artifact")
        if len(parts) > _DEEPEST:
            raise self._unsafe(name, f"is more than {_DEEPEST} folders deep")
        return parts

    def _shared(self, parts: _Parts) -> _Parts:
        """To keep: without a copy of its own of every folder's name."""
        return tuple(self._names.setdefault(part, part) for part in parts)

    def _make_folders(self, parts: _Parts, name: str) -> None:
        """Only folders made here are ever written into, so no write follows a link."""
        if parts in self._folders:
            return
        self._make_folders(parts[:-1], name)
        self._count_one()
        try:
            self.root.joinpath(*parts).mkdir()
        except FileExistsError:
            raise self._unsafe(name, "lies behind a link or a file") from None
        self._folders.add(self._shared(parts))

    def _vacate(self, name: str) -> Path:
        """The place for a file or link. As with tar, a later entry replaces an earlier one."""
        parts = self._parts(name)
        if parts in self._folders:
            raise self._unsafe(name, "is both a file and a folder")
        self._make_folders(parts[:-1], name)
        self._count_one()
        path = self.root.joinpath(*parts)
        path.unlink(missing_ok=True)
        self._links.discard(parts)
        return path

    def _count_one(self) -> None:
        self._tick()
        self._count += 1
        self._limits.check("max_files", self._count, self._subject)

    def _unsafe(self, name: str, problem: str) -> PermanentError:
        message = f"{self._subject} is refused: {name[:200]!r} {problem}; publish it without that entry"
        return PermanentError(Reason.UNSAFE_CONTENT, message)


def is_tar(file: IO[bytes]) -> bool:
    try:
        return TarStream(file, lambda _: None).read(tarfile.BLOCKSIZE)[257:262] == b"ustar"
    except (*_DAMAGE, OSError):
        return False
    finally:
        file.seek(0)
