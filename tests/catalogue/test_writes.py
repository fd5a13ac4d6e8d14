"""No kill, full disk or second writer loses a keyword, and every write can be taken back."""

import errno
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

import cmiml_numba as cm
from cmiml_numba.catalogue import writes
from cmiml_numba.catalogue.entries import standing_entries
from cmiml_numba.catalogue.file import Catalogue
from cmiml_numba.photos.keywords import writing
from tests.photos.keywords.samples import lists_in, photo, read, sidecar, write

WRITER = """
import sys
from pathlib import Path
from cmiml_numba import write_keywords
paths = sorted(Path().glob("*.jpg"))
print(flush=True)
sys.stdin.readline()
for tag in sys.argv[1:]:
    while True:
        try:
            write_keywords(paths, [[1]] * len(paths), label_names=[tag])
            break
        except ValueError as error:
            assert "changed meanwhile" in str(error)
"""


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def recorded():
    return Catalogue.of(Path()).rows("SELECT run FROM entries WHERE state != 'undone'")


def sidecars():
    return {str(path): path.read_bytes() for path in Path().glob("**/*.xmp")}


def album(n_photos):
    for number in range(n_photos):
        photo(f"{number}.jpg")
        sidecar(f"{number}.jpg.xmp", flat=["sea"])


def writer(*tags):
    process = subprocess.Popen(
        [sys.executable, "-c", WRITER, *tags], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    )
    process.stdout.readline()
    return process


def test_each_undo_goes_one_write_back_byte_for_byte():
    album(1)
    Path("trip").mkdir()
    photo("trip/b.jpg", flat=["cat"])
    states = [sidecars()]
    for tags in ({"dog": [1, 1]}, {"sea": [0, 1]}):
        write("0.jpg trip/b.jpg", **tags)
        states.append(sidecars())
    for state in states[-2::-1]:
        assert len(cm.undo_keywords(".")) == 2
        assert sidecars() == state
    with pytest.raises(ValueError, match="left to undo"):
        cm.undo_keywords(".")


def test_undo_names_a_file_that_has_changed_since():
    album(2)
    before = sidecars()
    write("0.jpg 1.jpg", dog=[1, 1])
    sidecar("1.jpg.xmp", flat=["mine"])
    edited = sidecars()["1.jpg.xmp"]
    with pytest.warns(UserWarning, match=r"1\.jpg\.xmp has changed"):
        cm.undo_keywords(".")
    assert sidecars() == before | {"1.jpg.xmp": edited}


@pytest.mark.parametrize("path", [b"../0.jpg.xmp", b"0.jpg", b"/etc/profile"])
def test_a_catalogue_can_name_no_file_but_a_sidecar_within_it(path):
    album(1)
    write("0.jpg", dog=[1])
    with Catalogue.of(Path()).changing() as database:
        database.execute("UPDATE changes SET path = ?", [path])
    with pytest.raises(ValueError, match="is no sidecar"):
        cm.undo_keywords(".")


def test_a_file_that_is_saved_meanwhile_is_not_overwritten(monkeypatch):
    album(2)

    def late(*arguments):
        sidecar("1.jpg.xmp", flat=["sea", "mine"])
        return writes.carry_out(*arguments)

    monkeypatch.setattr(writing, "carry_out", late)
    with pytest.raises(ValueError, match=r"'1\.jpg' were changed meanwhile"):
        write("0.jpg 1.jpg", dog=[1, 1])
    assert read() == {"0.jpg": {"sea", "dog"}, "1.jpg": {"sea", "mine"}}


@pytest.mark.parametrize("n_written", range(3))
def test_a_full_disk_changes_no_sidecar(monkeypatch, n_written):
    album(3)
    before, calls = sidecars(), iter(range(9))

    def fsync(_):
        if next(calls) == n_written:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(OSError, match="No space"):
        write("0.jpg 1.jpg 2.jpg", dog=[1, 1, 1])
    assert sidecars() == before and not list(Path().glob("**/.partial*")) and not recorded()


@pytest.mark.parametrize("moment", ["drafts", "record", "0.jpg.xmp", "2.jpg.xmp", "5.jpg.xmp"])
def test_after_a_kill_every_sidecar_is_whole_and_undo_restores_all(moment):
    album(60)
    before = sidecars()
    has_come = {
        "drafts": lambda: any(Path().glob(".partial*")),
        "record": recorded,
    }.get(moment, lambda: b"tag0" in Path(moment).read_bytes())
    with writer(*(f"tag{number}" for number in range(50))) as process:
        process.stdin.close()
        deadline = time.monotonic() + 60
        while not has_come() and time.monotonic() < deadline:
            pass
        process.kill()
    assert sidecars().keys() == before.keys()
    assert all("sea" in lists_in(name)["subject"] for name in before)
    while standing_entries(Catalogue.of(Path())):
        cm.undo_keywords(".")
    assert sidecars() == before


def test_two_writers_at_once_lose_nothing():
    album(25)
    with writer("a", "b", "c") as first, writer("d", "e", "f") as second:
        first.stdin.close()
        second.stdin.close()
    assert (first.returncode, second.returncode) == (0, 0)
    assert all(tags == {"sea", *"abcdef"} for tags in read().values())
