"""No command loses a run: to a bad item, a bad output, an interrupt or a closed console."""

import errno
import io
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cmiml_numba as cm
import reproduce
from cmiml_numba.cli.main import main
from cmiml_numba.pages.writer import Report
from tests.odd_inputs import BAGS, LABELS

PHOTOS = "photos --tags tags.csv --features histograms --segmentation grid --regions 2 --quiet"
linux = pytest.mark.skipif(sys.platform != "linux", reason="needs odd file names, a shell and /dev/full")


def cmiml(line):
    return main(line.split())


def files(folder="."):
    return {path: path.is_file() and path.read_bytes() for path in Path(folder).rglob("*")}


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch, album):
    shutil.copytree(album, tmp_path / "work")
    monkeypatch.chdir(tmp_path / "work")
    cm.write_dataset(cm.Dataset(BAGS, LABELS), "data.csv")


def break_two():
    empty, cut = sorted(Path("photos").iterdir())[1:6:4]
    empty.write_bytes(b"")
    cut.write_bytes(cut.read_bytes()[: cut.stat().st_size * 2 // 3])
    return [empty.name, cut.name]


def n_tested():
    return len(pd.read_csv("o/predictions.csv"))


@linux
def test_predict_writes_the_rest_and_names_every_failure(capsys):
    assert (
        cmiml(f"fit {PHOTOS} --method TagAligner --model m --keep-audit")
        == cmiml("predict m photos --out all.csv")
        == 0
    )
    shutil.copy(min(Path("photos").iterdir()), os.fsdecode(b"photos/caf\xe9.png"))
    broken = break_two()
    capsys.readouterr()
    assert cmiml("predict m photos --out p.csv --maps maps --quiet") == 1
    errors = capsys.readouterr().err
    assert all(part in errors for part in (*broken, r"caf\xe9.png: its name is not UTF-8", "3 of 31 photos"))
    expected = pd.read_csv("all.csv", index_col=0).drop(broken)
    pd.testing.assert_frame_equal(pd.read_csv("p.csv", index_col=0), expected)
    assert set(pd.read_csv("maps/boxes.csv")["bag_id"]) == set(expected.index)

    Path("bad").mkdir()
    Path("bad/a.png").touch()
    assert cmiml("predict m bad --out q.csv") == 2
    assert not Path("q.csv").exists()


@pytest.mark.parametrize(
    ("line", "result"),
    [
        (
            f"fit {PHOTOS} --method TagAligner --model m --keep-audit",
            lambda: len(cm.load_model("m")[-1].bag_ids_),
        ),
        (f"align {PHOTOS} --out o", lambda: len(list(Path("o/masks").iterdir()))),
        (
            f"audit {PHOTOS} --method TagFinder --out o",
            lambda: pd.read_csv("o/audit.csv")["bag_id"].nunique(),
        ),
        (f"convert {PHOTOS} o.npz", lambda: len(cm.read_dataset("o.npz"))),
        (f"evaluate {PHOTOS} --method LabelFrequency --out o", n_tested),
    ],
    ids=["fit", "align", "audit", "convert", "evaluate"],
)
def test_learning_names_all_bad_photos_and_may_skip_them(capsys, line, result):
    broken, before = break_two(), files()
    assert cmiml(line) == 2
    errors = capsys.readouterr().err
    assert all(part in errors for part in (*broken, "2 of 30 photos", "--skip-unreadable"))
    assert files() == before
    assert cmiml(f"{line} --skip-unreadable") == 0
    warned = capsys.readouterr().err
    assert all(name in warned for name in broken)
    assert result() == 28


def test_fit_names_all_files_with_bad_values(capsys):
    Path("slides").mkdir()
    for slide in range(6):
        np.save(f"slides/s{slide}.npy", np.full((3, 4), np.nan if slide in (1, 4) else 1.0))
    Path("slides.csv").write_text("id,tumor\n" + "".join(f"s{k},{k % 2}\n" for k in range(6)))
    for _ in range(2):
        assert cmiml("fit slides --tags slides.csv --method LabelFrequency --model m --quiet") == 2
        errors = capsys.readouterr().err
        assert all(part in errors for part in ("s1.npy", "s4.npy", "--skip-unreadable"))
        Path("slides/s0.npy").write_bytes(b"")


def test_an_interrupted_align_leaves_the_old_set(monkeypatch, capsys):
    def interrupted(_):
        raise KeyboardInterrupt

    assert cmiml(f"align {PHOTOS} --out o") == 0
    before = files()
    capsys.readouterr()
    monkeypatch.setattr(Report, "close", interrupted)
    assert cmiml(f"align {PHOTOS} --regions 4 --out o") == cmiml("align data.csv --out new") == 130
    assert files() == before
    assert "Wrote" not in capsys.readouterr().out


@pytest.mark.parametrize("out", ["nope/../data.csv", "photos/../data.csv"])
def test_an_input_is_not_overwritten_by_another_path(capsys, out):
    before = files()
    assert cmiml(f"convert data.csv {out}") == 2
    assert "is also an input" in capsys.readouterr().err
    assert files() == before


@pytest.mark.parametrize(
    "line",
    [
        "fit data.csv --model o/m",
        "align data.csv --out o",
        "audit data.csv --out o",
        "evaluate data.csv --out o",
        "convert data.csv o/a.npz",
        "predict m data.csv --out o/p.csv",
        "demo --out o",
        "--out o",
    ],
)
def test_a_read_only_folder_is_refused_before_any_work(monkeypatch, capsys, line):
    # Permissions do not bind root, so stand in for the system's answer.
    def refuse(*_, **__):
        raise PermissionError(errno.EACCES, "Permission denied")

    monkeypatch.setattr(tempfile, "mkdtemp", refuse)
    monkeypatch.setattr(cm, "read_dataset", pytest.fail)
    monkeypatch.setattr(Report, "add", pytest.fail)
    assert (reproduce.main if line.startswith("-") else main)(line.split()) == 2
    assert "cannot be written: Permission denied" in capsys.readouterr().err


def test_a_file_that_is_held_open_is_refused_before_any_work(monkeypatch, capsys):
    def locked(path, mode="r", *args, open=Path.open, **options):
        if path.name == "audit.csv":
            raise PermissionError(errno.EACCES, "Permission denied")
        return open(path, mode, *args, **options)

    Path("o").mkdir()
    Path("o/audit.csv").touch()
    monkeypatch.setattr(Path, "open", locked)
    monkeypatch.setattr(cm, "read_dataset", pytest.fail)
    assert cmiml("align data.csv --out o") == cmiml("convert data.csv tags.csv/a.npz") == 2
    errors = capsys.readouterr().err
    assert "audit.csv cannot be written" in errors
    assert "a.npz cannot be written" in errors


class Broken(io.StringIO):
    def write(self, _):
        raise BrokenPipeError(errno.EPIPE, "Broken pipe")


@pytest.mark.parametrize("stream", [Broken(), None])
def test_a_closed_console_loses_no_file(monkeypatch, stream):
    monkeypatch.setattr(sys, "stdout", stream)
    monkeypatch.setattr(sys, "stderr", stream)
    assert cmiml("align data.csv --out o") == 0
    assert {path.name for path in files("o")} == {"regions.csv", "audit.csv", "report.html", "index.html"}
    assert cmiml("align absent.csv --out o") == 2


@linux
def test_real_closed_streams():
    reader, writer = os.pipe()
    os.close(reader)
    command = ["sh", "-c", '"$0" -m cmiml_numba convert data.csv o.npz 2>&- <&-', sys.executable]
    status = subprocess.run(command, stdout=writer).returncode
    os.close(writer)
    assert (status, len(cm.read_dataset("o.npz"))) == (0, len(BAGS))


@linux
def test_a_full_standard_output_is_an_error_after_the_files(monkeypatch, capsys):
    with Path("/dev/full").open("w") as full, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", full)
        assert cmiml("convert data.csv o.npz") == 2
    assert "standard output" in capsys.readouterr().err
    assert Path("o.npz").exists()
