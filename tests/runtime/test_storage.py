import errno
import os
import signal
import stat
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from cmiml_numba.runtime.storage import claim, latest, publishing, remove, replacing

posix = pytest.mark.skipif(os.name != "posix", reason="needs modes, pipes and signals")
OLD = {"out/a.csv": "old", "out/b.csv": "old", "out/stale.csv": "old"}
NEW = {"out/a.csv": "new", "out/b.csv": "new", "out/masks/c.png": "new"}


def write(path, text):
    with replacing(path) as draft:
        draft.write_text(text)


def files(folder):
    return {p.relative_to(folder).as_posix(): p.read_text() for p in folder.rglob("*") if p.is_file()}


@pytest.fixture
def rewrite(tmp_path):
    for name, text in OLD.items():
        write(tmp_path / name, text)

    def run(last_step=lambda: None):
        with publishing():
            claim(tmp_path / "out")
            remove(tmp_path / "out/stale.csv")
            for name in ("out/a.csv", "out/masks/c.png", "out/b.csv"):
                write(tmp_path / name, "new")
            last_step()

    return run


def test_a_set_appears_at_its_end_and_a_cache_at_once(rewrite, tmp_path):
    def look():
        write(tmp_path / "cache", "kept")
        assert (tmp_path / "cache").read_text() == "kept"
        assert [path.read_text() for path in (tmp_path / "out/a.csv", latest(tmp_path / "out/a.csv"))] == [
            "old",
            "new",
        ]

    rewrite(look)
    assert files(tmp_path) == NEW | {"cache": "kept"}


def test_a_failed_run_leaves_the_old_set(rewrite, tmp_path):
    with pytest.raises(ZeroDivisionError):
        rewrite(lambda: 1 / 0)
    assert files(tmp_path) == OLD
    assert len(list((tmp_path / "out").iterdir())) == 3


def test_a_file_that_cannot_be_replaced_brings_the_old_set_back(rewrite, tmp_path, monkeypatch):
    def replace(path, target, replace=Path.replace):
        if target == tmp_path / "out/b.csv":
            raise PermissionError(errno.EACCES, "in use")
        return replace(path, target)

    monkeypatch.setattr(Path, "replace", replace)
    with pytest.raises(PermissionError, match="b.csv"):
        rewrite()
    assert files(tmp_path) == OLD


@posix
def test_ctrl_c_waits_for_the_last_renaming(rewrite, tmp_path, monkeypatch):
    def replace(path, target, replace=Path.replace):
        moved = replace(path, target)
        signal.raise_signal(signal.SIGINT)
        return moved

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        rewrite(lambda: monkeypatch.setattr(Path, "replace", replace))
    assert signal.signal(signal.SIGINT, before) is signal.default_int_handler
    assert files(tmp_path) == NEW


@posix
@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_a_file_keeps_its_mode_and_its_link(tmp_path, mode):
    write(tmp_path / "file", "old")
    (tmp_path / "file").chmod(mode)
    (tmp_path / "link").symlink_to("file")
    write(tmp_path / "link", "new")
    assert files(tmp_path) == {"file": "new", "link": "new"}
    assert stat.S_IMODE((tmp_path / "file").stat().st_mode) == mode


@posix
def test_a_pipe_is_written_through(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with ThreadPoolExecutor() as threads:
        heard = threads.submit(pipe.read_text)
        write(pipe, "new")
    assert (heard.result(), pipe.is_fifo()) == ("new", True)


def test_a_full_disk_names_the_file(tmp_path):
    with pytest.raises(OSError, match="No space.*big.npz"), replacing(tmp_path / "big.npz"):
        raise OSError(errno.ENOSPC, "No space left on device")
    assert list(tmp_path.iterdir()) == []
