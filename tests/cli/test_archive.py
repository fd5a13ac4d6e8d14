"""An archive with a tree of keywords, through predict --xmp, a review, correct --xmp and undo."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import cmiml_numba as cm
from cmiml_numba.catalogue import writes
from cmiml_numba.cli.main import main
from cmiml_numba.data.tag_table import Source, notes_of
from cmiml_numba.models.training import Training
from cmiml_numba.photos.collection import photo_fingerprint
from tests.photos.keywords.samples import lists_in, sidecar

QUICK = "--features histograms --segmentation grid --regions 4 --jobs 1"
KINDS = {"Animals|bear|polar": (230, 230, 240), "Animals|fox": (200, 80, 20), "sea": (10, 60, 200)}


def cmiml(line):
    return main([*line.split(), "--quiet"])


def keywords(name):
    return set(lists_in(f"photos/new/{name}.png.xmp")["hierarchicalSubject"])


def decide(*rows):
    photos = cm.read("photos", labelled=False)
    lines = [f"{row},{photos._fingerprint(photos.bag_ids.index(row.split(',')[0]))}\n" for row in rows]
    Path("d.csv").write_text("bag_id,label,given,present,fingerprint\n" + "".join(lines))


@pytest.fixture(autouse=True)
def archive(tmp_path, monkeypatch):
    """30 photos with keywords, and in new/ one of each kind without."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    for number in range(33):
        path, colour = list(KINDS.items())[number % 3]
        name = Path("photos", f"2019/{number}.png" if number < 30 else f"new/{path.split('|')[-1]}.png")
        name.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.uint8(np.clip(colour + rng.normal(0, 12, (24, 24, 3)), 0, 255))).save(name)
        if number < 30:
            sidecar(f"{name}.xmp", flat=path.split("|"), lr=[path])
    assert cmiml(f"fit photos --model m {QUICK}") == 0


def test_predictions_fill_only_bare_photos_with_paths_and_are_not_learned_from():
    sidecar("photos/2019/0.png.xmp", flat=["mine"])
    decide("new/fox.png,fox,no,no")
    before = {path: path.read_bytes() for path in Path().glob("**/*.xmp")}
    assert cmiml("predict m photos --out p.csv --xmp --decisions d.csv") == 0
    assert (keywords("polar"), keywords("sea")) == ({"Animals|bear|polar"}, {"sea"})
    assert not Path("photos/new/fox.png.xmp").exists()
    assert all(path.read_bytes() == data for path, data in before.items())

    Path("photos/new/sea.png").rename("photos/new/wave.png")
    Path("photos/new/sea.png.xmp").rename("photos/new/wave.png.xmp")
    photos = cm.read("photos")
    assert np.isnan(photos.label_frame.loc["new/polar.png", "polar"])
    assert photos.tags.having(Source.GUESSED).sum() == 4
    assert Training.of(photos.paths, photos.tags, None).known_cells.any(axis=1).sum() == 30


def test_all_photos_are_filled_on_request_and_undo_takes_it_back():
    sidecar("photos/2019/0.png.xmp", flat=["mine"])
    before = {path: path.read_bytes() for path in Path().glob("**/*.xmp")}
    assert cmiml("predict m photos --out p.csv --xmp --xmp-all") == 0
    assert set(lists_in("photos/2019/0.png.xmp")["subject"]) == {"mine", "Animals", "bear", "polar"}
    assert cmiml("undo photos") == 0
    assert {path: path.read_bytes() for path in Path().glob("**/*.xmp")} == before


def test_a_threshold_holds_for_the_table_and_the_sidecars():
    surest = cm.load_model("m").predict_proba(cm.read("photos/new", labelled=False)).max(axis=1)
    # The model is least sure of the sea, which is the last photo.
    assert cmiml(f"predict m photos/new --out p.csv --xmp --threshold {surest.min():.17f}") == 0
    assert pd.read_csv("p.csv")["tags"].isna().tolist() == [False, False, True]
    assert {path.name for path in Path("photos/new").glob("*.xmp")} == {"fox.png.xmp", "polar.png.xmp"}


def test_decisions_follow_a_renaming_and_a_rejection_is_remembered(capsys):
    decide(
        "new/polar.png,polar,no,yes",
        "new/fox.png,fox,no,no",
        "2019/1.png,fox,yes,no",
        "2019/2.png,sea,yes,no",
    )
    Path("photos/2019").rename("photos/2020")
    Image.new("RGB", (24, 24)).save("photos/2020/2.png")
    assert cmiml("correct photos --decisions d.csv --xmp") == 0
    said = capsys.readouterr()
    assert (
        "changed since (1): '2019/2.png'" in said.err
        and "Tags added: 3" in said.out
        and "Tags removed: 2" in said.out
    )
    assert keywords("polar") == {"Animals|bear|polar"}
    assert lists_in("photos/2020/1.png.xmp")["subject"] == []
    assert lists_in("photos/2020/2.png.xmp")["subject"] == ["sea"]
    assert cmiml("predict m photos --out p.csv --xmp") == 0
    assert lists_in("photos/2020/1.png.xmp")["subject"] == [] and not Path("photos/new/fox.png.xmp").exists()


def test_parents_are_not_asked_about_and_the_page_names_no_folder_of_this_machine():
    assert cmiml(f"audit photos --out review {QUICK}") == 0
    assert set(pd.read_csv("review/audit.csv")["label"]) == {"polar", "fox", "sea"}
    assert Path.cwd().name not in Path("review/review.html").read_text()


def test_a_model_s_keywords_stay_its_own_through_a_move_and_another_edit():
    sidecar("photos/2019/0.png.xmp", flat=["People", "Fox", "Sea"], lr=["People|Fox", "People|Sea"])
    assert cmiml("predict m photos --out p.csv --xmp") == 0
    assert (keywords("fox"), keywords("sea")) == ({"Animals|fox"}, {"sea"})
    for name in ("polar.png", "polar.png.xmp"):
        Path("photos/new", name).rename(Path("photos/2019", name))
    cm.write_keywords(["photos/2019/polar.png"], [[1, 1]], label_names=["polar", "mine"])
    tags = cm.read("photos").tags
    assert (
        tags.sources[tags.bag_ids.index("2019/polar.png"), tags.label_names.index("polar")] == Source.GUESSED
    )
    assert {"Animals › fox", "People › Fox"} <= set(tags.label_names)


def test_a_table_made_from_keywords_keeps_their_tree():
    sidecar("photos/2019/0.png.xmp", flat=["Places", "Rome"], lr=["Places|Rome"])
    decide("2019/1.png,sea,no,yes")
    assert cmiml("correct photos --decisions d.csv --out t.csv") == 0
    assert notes_of(cm.read("photos", "t.csv").tags) == notes_of(cm.read("photos").tags)


@pytest.mark.parametrize("n_written", [0, 1, 2])
def test_a_stopped_prediction_is_finished_by_the_next(monkeypatch, n_written):
    def stopped(entry, drafts):
        if next(calls) == n_written:
            raise OSError("the power failed")
        return replace(entry, drafts)

    replace, calls = writes._replace, iter(range(9))
    with monkeypatch.context() as patch:
        patch.setattr(writes, "_replace", stopped)
        assert cmiml("predict m photos --out p.csv --xmp") == 2
    assert len(list(Path("photos/new").glob("*.xmp"))) == n_written
    assert cmiml("predict m photos --out p.csv --xmp") == 0
    assert len(list(Path("photos/new").glob("*.xmp"))) == 3
    # After a run that ended, a missing sidecar was deleted by a person.
    Path("photos/new/sea.png.xmp").unlink()
    assert cmiml("predict m photos --out p.csv --xmp") == 0
    assert not Path("photos/new/sea.png.xmp").exists()


@pytest.mark.parametrize(
    ("row", "edited"), [("2019/2.png,sea,yes,no", ["sea"]), ("2019/2.png,fox,no,yes", ["sea"])]
)
def test_an_edit_wins_over_a_decision_that_was_carried_out(row, edited, capsys):
    decide(row)
    assert cmiml("correct photos --decisions d.csv --xmp") == 0
    sidecar("photos/2019/2.png.xmp", flat=edited)
    decide(row, "2019/5.png,sea,yes,no")
    assert cmiml("correct photos --decisions d.csv --xmp") == 0
    assert lists_in("photos/2019/2.png.xmp")["subject"] == edited
    assert lists_in("photos/2019/5.png.xmp")["subject"] == []
    assert "2019/2.png" in capsys.readouterr().err


def test_undo_passes_over_a_run_that_only_repeated_itself():
    decide("2019/2.png,sea,yes,no")
    for _ in range(2):
        assert cmiml("correct photos --decisions d.csv --xmp") == 0
    assert cmiml("undo photos") == 0
    assert lists_in("photos/2019/2.png.xmp")["subject"] == ["sea"]


@pytest.mark.parametrize("place", ["photos/2020/sea.png", "photos/new/[a] wave.png", "elsewhere/sea.png"])
def test_undo_follows_a_moved_photo_or_keeps_its_record(place, capsys):
    def move(old, new):
        Path(new).parent.mkdir(exist_ok=True)
        for ending in ("", ".xmp"):
            Path(old + ending).rename(new + ending)

    assert cmiml("predict m photos --out p.csv --xmp") == 0
    move("photos/new/sea.png", place)
    assert cmiml("undo photos") == 0
    assert Path(place + ".xmp").exists() == place.startswith("elsewhere")
    if place.startswith("elsewhere"):
        assert "sea.png.xmp is gone" in capsys.readouterr().err
        move(place, "photos/new/sea.png")
        assert cm.read("photos").tags.having(Source.GUESSED).sum() == 1


@pytest.mark.parametrize("progressive", [False, True])
def test_photos_that_end_in_the_same_matte_are_told_apart(progressive):
    Path("phone").mkdir()
    for seed, name in enumerate("abc"):
        pixels = np.random.default_rng(seed).integers(0, 255, (24, 24, 3), dtype=np.uint8)
        matte = {"save_all": True, "append_images": [Image.new("L", (8, 8))], "progressive": progressive}
        Image.fromarray(pixels).save(f"phone/{name}.jpg", "MPO", **matte)
        sidecar(f"phone/{name}.jpg.xmp", flat=["dog"])
    first, _, last = map(photo_fingerprint, sorted(Path("phone").glob("*.jpg")))
    # The second row is as release 0.3.0 saved it, with the matte's digest alone.
    Path("d.csv").write_text(
        f"bag_id,label,given,present,fingerprint\na.jpg,dog,yes,no,{first}\nc.jpg,dog,yes,no,{last[:17]}\n"
    )
    Path("phone/a.jpg").unlink()
    assert cmiml("correct phone --decisions d.csv --xmp") == 0
    assert [lists_in(f"phone/{name}.jpg.xmp")["subject"] for name in "bc"] == [["dog"], []]
