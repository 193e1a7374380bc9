"""Keeps machine code on disk, so that another process need not generate it again.

An entry is a file that is named after its key, and holds a checksum and the code. It is written under another name and
then renamed, so processes need no lock. Whatever goes wrong here, the caller only has to compile.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os
import re
import stat
from collections.abc import Iterator
from typing import BinaryIO

MOST_BYTES = 256 << 20
_BLOCK_BYTES = 4096  # A file takes whole blocks of the disk.
_CHECKSUM_BYTES = 32
_ENTRY = re.compile(r"[0-9a-f]{64}(\.[0-9a-f]{16})?")  # The ending is that of a file that is still being written.
_TALLY = "tally"
_HAS_OWNERS = os.name == "posix"  # Windows has access lists instead, which a file inherits from its folder.
_FLAGS = sum(getattr(os, name, 0) for name in ("O_NOFOLLOW", "O_NONBLOCK", "O_BINARY"))


def key_of(*parts: object) -> str:
    """A key that is the same only for parts that print the same."""
    digest = hashlib.sha256()
    for part in parts:
        text = part if isinstance(part, bytes) else str(part).encode()
        digest.update(b"%d:" % len(text))
        digest.update(text)
    return digest.hexdigest()


def load(key: str) -> bytes | None:
    """What was stored under the key, if it is still there and whole."""
    with contextlib.suppress(OSError), _opened_folder() as folder:
        with open(key, "rb", opener=folder.open) as file:
            checksum = file.read(_CHECKSUM_BYTES)
            code = file.read(min(os.fstat(file.fileno()).st_size, MOST_BYTES // 8))
        if checksum == _checksum(key, code):
            with contextlib.suppress(OSError):  # A cache that can only be read is still of use.
                folder.mark_used(key)
            return code
    return None


def store(key: str, code: bytes) -> None:
    """Keeps the code if it can. Code that would push out much of the rest is not kept."""
    if len(code) > MOST_BYTES // 8:
        return
    with contextlib.suppress(OSError), _opened_folder(create=True) as folder:
        _make_room(folder, _blocks(_CHECKSUM_BYTES + len(code)))
        unfinished = f"{key}.{os.urandom(8).hex()}"
        try:
            with open(unfinished, "xb", opener=folder.open) as file:
                file.write(_checksum(key, code) + code)
            folder.rename(unfinished, key)
        except BaseException:
            folder.remove(unfinished)
            raise


def _checksum(key: str, code: bytes) -> bytes:
    """The checksum of an entry. It covers the key too, so a file is no good under another's name."""
    return hashlib.sha256(key.encode() + code).digest()


# The limit on its size.


def _blocks(nbytes: int) -> int:
    return max(1, -(-nbytes // _BLOCK_BYTES))


def _make_room(folder: _Folder, blocks: int) -> None:
    """Listing a full folder takes longer than compiling. So each writer first adds a byte for each of its blocks to the
    tally, whose length is then at least the number of blocks in use. Only when that is too long are the files counted.
    """
    most = MOST_BYTES // _BLOCK_BYTES
    with _opened_tally(folder) as tally:
        tally.write(bytes(blocks))
        length = tally.tell()
        if length == blocks or length > most:  # A new tally knows nothing of the files that are there.
            kept = _remove_oldest(folder, most * 3 // 4)
            added_meanwhile = max(0, os.fstat(tally.fileno()).st_size - length)
            tally.truncate(kept + blocks + added_meanwhile)


def _opened_tally(folder: _Folder) -> BinaryIO:
    try:
        return open(_TALLY, "ab", buffering=0, opener=folder.open)
    except OSError:  # Its mode has been changed, say.
        folder.remove(_TALLY)
        return open(_TALLY, "ab", buffering=0, opener=folder.open)


def _remove_oldest(folder: _Folder, most_blocks: int) -> int:
    """Returns the blocks that are left. What a killed process has left unfinished goes in its turn."""
    files = []
    for entry in folder.entries():
        with contextlib.suppress(OSError):  # Another process may be removing files too.
            status = entry.stat(follow_symlinks=False)
            files.append((status.st_mtime_ns, entry.name, _blocks(status.st_size)))
    total = sum(blocks for _, _, blocks in files)
    for _, name, blocks in sorted(files):
        if total <= most_blocks:
            break
        folder.remove(name)
        total -= blocks
    return total


# The folder.


@functools.cache  # so that a relative path stays the same folder after `os.chdir`
def _location(chosen: str | None) -> str:
    """The folder of the entries. It lies inside the one that the user chose, which need not be private."""
    parent = os.path.expanduser(chosen) if chosen else _usual_location()
    if parent.startswith("~"):
        raise FileNotFoundError("there is no home folder")
    return os.path.join(os.path.abspath(parent), "compiled")


def _usual_location() -> str:
    import platformdirs

    try:
        return platformdirs.user_cache_dir("tapegrad", appauthor=False)
    except (RuntimeError, ValueError, KeyError) as error:
        raise FileNotFoundError("this user has no cache folder") from error


@contextlib.contextmanager
def _opened_folder(create: bool = False) -> Iterator[_Folder]:
    path = _location(os.environ.get("TAPEGRAD_CACHE_DIR"))
    if create:
        os.makedirs(path, 0o700, exist_ok=True)
    if not _HAS_OWNERS:
        yield _Folder(path, None)
        return
    descriptor = _private(os.open(path, os.O_RDONLY | _FLAGS), stat.S_IFDIR)
    try:
        yield _Folder("", descriptor)
    finally:
        os.close(descriptor)


def _private(descriptor: int, kind: int) -> int:
    """Closes it and raises, unless it is of that kind and only this user can write to it."""
    status = os.fstat(descriptor)
    is_shared = _HAS_OWNERS and (status.st_uid != os.geteuid() or status.st_mode & (stat.S_IWGRP | stat.S_IWOTH))
    if is_shared or stat.S_IFMT(status.st_mode) != kind:
        os.close(descriptor)
        raise PermissionError("the cache uses only plain files and folders that no other user can write to")
    return descriptor


class _Folder:
    """Reaches files through the folder's `descriptor`, so that nobody can swap the folder once it has been checked.

    Where there is none, it reaches them by their `path`.
    """

    def __init__(self, path: str, descriptor: int | None) -> None:
        self._path, self._descriptor = path, descriptor

    def _at(self, name: str) -> str:
        return os.path.join(self._path, name)

    def open(self, name: str, flags: int) -> int:
        return _private(os.open(self._at(name), flags | _FLAGS, 0o600, dir_fd=self._descriptor), stat.S_IFREG)

    def rename(self, old: str, new: str) -> None:
        os.replace(self._at(old), self._at(new), src_dir_fd=self._descriptor, dst_dir_fd=self._descriptor)

    def remove(self, name: str) -> None:
        with contextlib.suppress(OSError):
            os.unlink(self._at(name), dir_fd=self._descriptor)

    def mark_used(self, name: str) -> None:
        os.utime(self._at(name), dir_fd=self._descriptor)

    def entries(self) -> list[os.DirEntry[str]]:
        with os.scandir(self._path if self._descriptor is None else self._descriptor) as listing:
            return [entry for entry in listing if _ENTRY.fullmatch(entry.name)]
