"""The files that keep compiled code: that they are whole, private and bounded, and that no failure is an error."""

import errno
import os
import stat
import subprocess
import sys
from pathlib import Path

import platformdirs
import pytest

from tapegrad.backends.compiler.cpu import disk_cache
from tapegrad.backends.compiler.cpu.disk_cache import key_of, load, store

KEY, CODE, BLOCK = key_of("source"), b"machine code" * 100, 4096
with_owners = pytest.mark.skipif(os.name != "posix", reason="it needs Unix's owners and modes")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("TAPEGRAD_CACHE_DIR", str(tmp_path / "cache"))
    disk_cache._location.cache_clear()
    yield tmp_path / "cache" / "compiled"
    disk_cache._location.cache_clear()


def entries(folder):
    return {path.name for path in folder.iterdir()} - {"tally"}


def bytes_on_disk(folder):
    return sum(-(-(folder / name).stat().st_size // BLOCK) * BLOCK for name in entries(folder))


def test_code_is_found_under_its_own_key_alone(folder):
    assert load(KEY) is None
    assert not folder.parent.exists()
    store(KEY, CODE)
    assert load(KEY) == CODE
    other = key_of("other source")
    assert load(other) is None
    (folder / KEY).rename(folder / other)
    assert load(other) is None


def test_a_key_tells_where_its_parts_meet():
    assert len({key_of("ab", "c"), key_of("a", "bc"), key_of("abc"), key_of("abc", ""), key_of("2:ab1:c")}) == 5


@pytest.mark.parametrize(
    "damage",
    [
        lambda x: b"",
        lambda x: x[:10],
        lambda x: x[:32],
        lambda x: x[:-1],
        lambda x: x + b"\0",
        lambda x: bytes(len(x)),
        lambda x: bytes([x[0] ^ 1]) + x[1:],
        lambda x: x[:500] + bytes([x[500] ^ 1]) + x[501:],
    ],
)
def test_a_damaged_entry_is_missing_until_it_is_stored_again(folder, damage):
    store(KEY, CODE)
    (folder / KEY).write_bytes(damage((folder / KEY).read_bytes()))
    assert load(KEY) is None
    store(KEY, CODE)
    assert load(KEY) == CODE


# Where it is.


@pytest.mark.parametrize("setting", [None, ""])
def test_by_default_it_is_in_the_users_cache_folder(tmp_path, monkeypatch, setting):
    monkeypatch.delenv("TAPEGRAD_CACHE_DIR") if setting is None else monkeypatch.setenv("TAPEGRAD_CACHE_DIR", setting)
    monkeypatch.setattr(platformdirs, "user_cache_dir", lambda name, appauthor: str(tmp_path / "usual" / name))
    store(KEY, CODE)
    assert entries(tmp_path / "usual" / "tapegrad" / "compiled") == {KEY}


def _no_home():
    raise RuntimeError("could not determine the home directory")


@pytest.mark.parametrize("answer", [lambda: "~/.cache/tapegrad", _no_home])
def test_a_user_with_no_home_has_no_cache(tmp_path, monkeypatch, answer):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("TAPEGRAD_CACHE_DIR")
    monkeypatch.setattr(platformdirs, "user_cache_dir", lambda name, appauthor: answer())
    store(KEY, CODE)
    assert load(KEY) is None
    assert list(tmp_path.iterdir()) == []


def test_a_relative_path_stays_the_same_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TAPEGRAD_CACHE_DIR", "here")
    store(KEY, CODE)
    monkeypatch.chdir(tmp_path / "here")
    assert load(KEY) == CODE


# Who may write to it.


@with_owners
def test_it_is_private_whatever_the_umask(folder):
    before = os.umask(0)
    try:
        store(KEY, CODE)
    finally:
        os.umask(before)
    assert [stat.S_IMODE(x.stat().st_mode) for x in (folder, *folder.iterdir())] == [0o700, 0o600, 0o600]
    assert load(KEY) == CODE


@with_owners
@pytest.mark.parametrize("mode", [0o720, 0o702, 0o1777])
def test_a_folder_that_others_can_write_to_is_not_used(folder, mode):
    store(KEY, CODE)
    folder.chmod(mode)
    assert load(KEY) is None
    store(key_of("more"), CODE)
    assert entries(folder) == {KEY}


@with_owners
@pytest.mark.parametrize("mode", [0o620, 0o602])
def test_files_that_others_can_write_to_are_replaced(folder, mode):
    store(KEY, CODE)
    for path in folder.iterdir():
        path.chmod(mode)
    assert load(KEY) is None
    store(KEY, CODE)
    assert load(KEY) == CODE


@with_owners
def test_another_users_cache_is_not_used(monkeypatch):
    store(KEY, CODE)
    me = os.geteuid()
    monkeypatch.setattr(os, "geteuid", lambda: me + 1)
    assert load(KEY) is None


@with_owners
@pytest.mark.parametrize("linked", ["", KEY])
def test_no_link_is_followed(folder, tmp_path, linked):
    store(KEY, CODE)
    (folder / linked).rename(tmp_path / "elsewhere")
    (folder / linked).symlink_to(tmp_path / "elsewhere")
    assert load(KEY) is None


@with_owners
def test_the_chosen_folder_may_be_a_link(folder, tmp_path):
    (tmp_path / "large disk").mkdir()
    folder.parent.symlink_to(tmp_path / "large disk")
    store(KEY, CODE)
    assert load(KEY) == CODE


@pytest.mark.parametrize("make", [os.mkdir, *filter(None, [getattr(os, "mkfifo", None)])])
def test_only_a_plain_file_is_read(folder, make):
    store(key_of("more"), CODE)
    make(folder / KEY)
    assert load(KEY) is None
    store(KEY, CODE)
    assert entries(folder) == {KEY, key_of("more")}


# When it cannot be written.


@pytest.mark.parametrize("path", [os.devnull, __file__])
def test_a_path_that_is_no_folder_keeps_nothing(monkeypatch, path):
    monkeypatch.setenv("TAPEGRAD_CACHE_DIR", path)
    store(KEY, CODE)
    assert load(KEY) is None


def test_a_cache_on_a_read_only_disk_is_still_read(folder, monkeypatch):
    def refuse(*args, **kwargs):
        raise OSError(errno.EROFS, "read-only file system")

    def open_to_read(path, flags, *args, really=os.open, **kwargs):
        return (refuse if flags & os.O_WRONLY else really)(path, flags, *args, **kwargs)

    store(KEY, CODE)
    for name, stand_in in {"open": open_to_read, "utime": refuse, "unlink": refuse}.items():
        monkeypatch.setattr(os, name, stand_in)
    store(key_of("more"), CODE)
    assert load(KEY) == CODE
    assert entries(folder) == {KEY}


def start(script, *arguments):
    head = "import os, sys\nfrom tapegrad.backends.compiler.cpu import disk_cache\n"
    return subprocess.Popen([sys.executable, "-c", head + script, *map(str, arguments)])


@with_owners
def test_a_write_that_runs_out_of_room_leaves_nothing(folder):
    script = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))\n"
    assert start(script + "disk_cache.store(sys.argv[1], bytes(2000))", KEY).wait() == 0
    assert entries(folder) == set()


def test_ctrl_c_during_a_write_gets_through_and_leaves_nothing(folder, monkeypatch):
    def interrupt(*args, **kwargs):
        raise KeyboardInterrupt

    monkeypatch.setattr(os, "replace", interrupt)
    with pytest.raises(KeyboardInterrupt):
        store(KEY, CODE)
    assert entries(folder) == set()


# Its size.


@pytest.fixture
def most_bytes(monkeypatch):
    monkeypatch.setattr(disk_cache, "MOST_BYTES", 40 * BLOCK)
    return 40 * BLOCK


def make_older(folder):
    for name in entries(folder):
        then = (folder / name).stat().st_mtime - 10
        os.utime(folder / name, (then, then))


def test_what_was_used_least_recently_goes_first(folder, most_bytes):
    store(KEY, CODE)
    for i in range(100):
        make_older(folder)
        store(key_of(i), bytes(3000 * (i % 5)))
        assert bytes_on_disk(folder) <= most_bytes
        assert load(KEY) == CODE
    kept = [i for i in range(100) if key_of(i) in entries(folder)]
    assert kept == list(range(kept[0], 100))
    assert bytes_on_disk(folder) > most_bytes / 2


def test_the_files_are_seldom_counted(most_bytes, monkeypatch):
    counts = []
    monkeypatch.setattr(os, "scandir", lambda path, really=os.scandir: counts.append(path) or really(path))
    for i in range(100):
        store(key_of(i), CODE)
    assert 2 <= len(counts) <= 8


def test_it_stays_bounded_if_the_tally_is_lost(folder, most_bytes):
    for i in range(100):
        store(key_of(i), CODE)
        assert bytes_on_disk(folder) <= most_bytes
        if i % 7 == 0:
            (folder / "tally").unlink()


def test_very_large_code_pushes_nothing_out(folder, most_bytes):
    store(KEY, CODE)
    store(key_of("large"), bytes(most_bytes))
    assert entries(folder) == {KEY}


def test_the_users_own_files_are_left_alone(folder, most_bytes):
    store(KEY, CODE)
    own = [folder / "notes.txt", folder.parent / KEY]
    for path in own:
        path.write_text("mine")
    make_older(folder)
    for i in range(100):
        store(key_of(i), CODE)
    assert load(KEY) is None
    assert all(map(Path.exists, own))


# Several processes.


def test_what_a_killed_writer_leaves_is_not_read_and_goes_in_time(folder, most_bytes):
    script = "os.replace = lambda *args, **kwargs: os._exit(9)\ndisk_cache.store(sys.argv[1], b'code')"
    assert start(script, KEY).wait() == 9
    (left,) = entries(folder)
    assert load(KEY) is None
    make_older(folder)
    for i in range(50):
        store(key_of(i), CODE)
    assert left not in entries(folder)


_BUSY = """
import random
disk_cache.MOST_BYTES, found = int(sys.argv[1]), 0
for _ in range(500):
    key = disk_cache.key_of(random.randrange(40))
    assert (code := disk_cache.load(key)) in (None, key.encode() * 100)
    found += code is not None
    disk_cache.store(key, key.encode() * 100)
assert found > 25
"""


def test_processes_can_write_read_and_remove_at_once(folder, most_bytes):
    processes = [start(_BUSY, most_bytes) for _ in range(3)]
    assert [process.wait() for process in processes] == [0, 0, 0]
    assert all(load(name) == name.encode() * 100 for name in entries(folder))
    assert bytes_on_disk(folder) <= 1.5 * most_bytes  # A count may miss the files of others that are on their way.
