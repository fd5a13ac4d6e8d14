"""``cmiml update`` over time: hand edits, moves, renamed keywords, a lost catalogue, and undo."""

import re
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest

import cmiml_numba as cm
from cmiml_numba.catalogue import writes
from cmiml_numba.catalogue.file import Catalogue
from cmiml_numba.data.names import renamings
from cmiml_numba.photos.keywords.lists import ORIGINS
from cmiml_numba.photos.keywords.xmp import read_sidecar
from tests.fake_network import install_network
from tests.library import N_KEYWORDED, cmiml, edit, keywords, make_library, sidecars
from tests.photos.keywords.samples import lists_in, sidecar
from tests.released.cases import FIXTURES


@pytest.fixture(scope="module")
def updated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("updated")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        install_network(patch, folder / "cache")
        truth = make_library()
        assert cmiml("update library") == 0
    return folder, truth


@pytest.fixture(autouse=True)
def truth(updated, tmp_path, monkeypatch):
    shutil.copytree(updated[0], tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    install_network(monkeypatch, tmp_path / "cache")
    return updated[1]


def rename_keyword(old, new, keeps_marks=True):
    for path in sidecars():
        if old in lists_in(path)["subject"]:
            edit(path, [new], [old], keeps_marks)


def decide(*rows):
    Path("d.csv").write_text("bag_id,label,present\n" + "".join(f"{row}\n" for row in rows))


def test_the_new_photos_get_their_true_keywords_as_guesses(truth):
    facts, guesses = keywords()
    cells = truth.stack()
    assert facts | guesses == set(cells.index[cells])
    assert {name for name, _ in guesses} == set(truth.index[N_KEYWORDED:])


def test_with_nothing_new_nothing_is_fitted_or_written(capsys, monkeypatch):
    assert cmiml("update library") == 0  # The copies have other times.
    before = sidecars()
    monkeypatch.setattr(cm.AutoTagger, "fit", None)
    assert cmiml("update library") == 0
    assert "Nothing is new" in capsys.readouterr().out and sidecars() == before


def test_a_dry_run_says_what_a_real_one_does_and_leaves_no_trace(capsys):
    assert cmiml("undo library") == 0
    shutil.rmtree("library/.cmiml")
    before = set(Path("library").rglob("*"))
    capsys.readouterr()
    assert cmiml("update library --dry-run --new-tags pebble") == 0
    assert set(Path("library").rglob("*")) == before
    unfound, said = capsys.readouterr().out.splitlines()[1:3]
    assert unfound.startswith("Not found: 'pebble'")
    assert cmiml("update library --new-tags pebble") == 0
    assert said.startswith("Added as guesses") and said in capsys.readouterr().out


@pytest.mark.parametrize("loss", ["nothing", "the catalogue", "the marks"])
def test_guesses_stay_guesses_through_a_reorganisation(loss):
    before = keywords()
    Path("library/Holiday").mkdir()
    for path in list(Path("library/new").iterdir()):
        moved = path.rename(f"library/Holiday/{path.name}")
        if loss == "the marks" and moved.suffix == ".xmp":
            edit(moved, keeps_marks=False)
    Path("library/new").rmdir()
    if loss == "the catalogue":
        shutil.rmtree("library/.cmiml")
    assert keywords() == before
    assert cmiml("update library") == 0
    shutil.rmtree("library/.cmiml")
    assert keywords() == before


@pytest.mark.parametrize("keeps_marks", [True, False])
def test_what_a_person_takes_off_stays_off_and_what_they_add_stays_on(keeps_marks):
    facts, guesses = keywords()
    (old, fact), (new, guess) = min(facts), min(guesses)
    edit(f"library/old/{old}.xmp", removed=[fact], keeps_marks=keeps_marks)
    edit(f"library/new/{new}.xmp", ["mine"], [guess], keeps_marks)
    for threshold in (0.05, 0.06):
        assert cmiml(f"update library --threshold {threshold}") == 0
        facts, guesses = keywords()
        assert not {(old, fact), (new, guess)} & (facts | guesses) and (new, "mine") in facts
    edit(f"library/new/{new}.xmp", [guess])
    assert cmiml("update library --threshold 0.9") == 0
    assert (new, guess) in keywords()[0]


def test_it_takes_back_its_own_guess_and_never_a_person_s(truth, capsys):
    first, second = truth.index[N_KEYWORDED:][~truth["ball"][N_KEYWORDED:]][:2]
    for name, mark in ((first, "Guessed"), (second, "Given")):
        path = Path(f"library/new/{name}.xmp")
        edit(path, ["ball"])
        lists = read_sidecar(path).lists
        prop = next(prop for prop in ORIGINS if prop.name == mark)
        path.write_bytes(read_sidecar(path).holding({prop: [*lists[prop], "ball"]}))
    assert cmiml("update library") == 0
    assert "Guesses taken back: 1 (ball 1)" in capsys.readouterr().out
    assert b"ball" not in Path(f"library/new/{first}.xmp").read_bytes() and (second, "ball") in keywords()[0]


@pytest.mark.parametrize("keeps_marks", [True, False])
def test_guesses_and_answers_follow_a_renamed_keyword(truth, keeps_marks):
    name = min(name for name, tag in keywords()[1] if tag == "sky")
    decide(f"new/{name},sky,no")
    assert cmiml("correct library --decisions d.csv --xmp") == 0
    assert cmiml("correct library --export all.csv") == 0
    expected = [{(name, "Himmel" if tag == "sky" else tag) for name, tag in own} for own in keywords()]
    rename_keyword("sky", "Himmel", keeps_marks)
    assert keywords() == expected
    assert cmiml("correct library --decisions all.csv --xmp") == cmiml("update library") == 0
    assert keywords() == expected


@pytest.mark.parametrize(
    ("pairs", "counts", "renamed"),
    [
        ([("ab", "cb"), ("a", "c")], {"b": 1, "c": 2}, {"a": "c"}),
        ([("a", "cp"), ("a", "cp")], {"p": 9, "c": 2}, {"a": "c"}),
        ([("a", "c"), ("a", "d")], {"c": 5, "d": 5}, {}),
        ([("a", "c"), ("c", "c")], {"c": 2}, {}),
        ([("a", "c"), ("a", "c")], {"a": 1, "c": 2}, {}),
        ([("a", "c"), ("ac", "c"), ("a", "c")], {"c": 9}, {"a": "c"}),
    ],
    ids=["plain", "moved below a parent", "two corrections", "one correction", "still in use", "merged"],
)
def test_a_renaming_is_told_from_a_correction(pairs, counts, renamed):
    assert renamings([(set(old), set(new)) for old, new in pairs], counts) == renamed


@pytest.mark.parametrize("command", ["update library", "predict library library --out p.csv --xmp"])
def test_a_photo_with_one_accepted_keyword_gets_the_others(command):
    before = keywords()
    name, tag = min(before[1])
    assert cmiml("undo library") == 0
    decide(f"new/{name},{tag},yes")
    assert cmiml("correct library --decisions d.csv --xmp") == cmiml(command) == 0
    assert keywords() == [before[0] | {(name, tag)}, before[1] - {(name, tag)}]


def test_imported_answers_serve_every_later_command():
    name, tag = min(keywords()[1])
    assert cmiml("undo library") == 0
    decide(f"new/{name},{tag},no")
    assert cmiml("audit library --decisions d.csv --out review") == cmiml("audit library --out review") == 0
    assert pd.read_csv("review/suggestions.csv").query("bag_id.str.endswith(@name) and label == @tag").empty
    assert cmiml("predict library library/new --out p.csv --xmp") == 0
    assert (name, tag) not in keywords()[1] and name in dict(keywords()[1])
    # A row that leaves its file is withdrawn.
    decide(f"new/{name},night,")
    assert cmiml("predict library library --out p.csv --xmp --decisions d.csv") == 0
    assert (name, tag) in keywords()[1]


def test_a_subfolder_learns_from_the_library_and_is_the_only_one_written_to(truth):
    Path("library/inbox").mkdir()
    assert cmiml("undo library") == 0
    Path(f"library/new/{truth.index[-1]}").rename(f"library/inbox/{truth.index[-1]}")
    assert cmiml("update library/inbox") == 0
    assert {name for name, _ in keywords()[1]} == {truth.index[-1]} and not Path(
        "library/inbox/.cmiml"
    ).exists()


def test_another_photo_under_an_old_name_has_no_past(truth):
    name = truth.index[-1]
    guessed = lists_in(f"library/new/{name}.xmp")["subject"]
    shutil.copy(f"library/old/{truth.index[0]}", f"library/new/{name}")
    sidecar(f"library/new/{name}.xmp", flat=guessed)
    assert {(name, tag) for tag in guessed} <= keywords()[0]


def test_undo_lists_says_and_tries_again_what_it_had_to_leave(truth, capsys):
    name = truth.index[-1]
    for ending in ("", ".xmp"):
        Path(f"library/new/{name}{ending}").rename(name + ending)
    assert cmiml("undo library") == 0
    said = capsys.readouterr()
    assert re.match(
        r"Took back the write of 20.*restored: 11; left as they are: 1.*guesses", said.out, re.DOTALL
    )
    assert cmiml("undo library --list") == 0
    assert "partly undone" in capsys.readouterr().out
    assert cmiml("undo library") == 2
    for ending in ("", ".xmp"):
        Path(name + ending).rename(f"library/old/back.png{ending}")
    assert cmiml("undo library") == 0
    assert not keywords()[1]


def test_an_undone_answer_is_written_again_and_is_no_removal_by_hand(truth):
    name = truth.index[0]
    decide(f"old/{name},{(tag := truth.columns[~truth.iloc[0]][0])},yes")
    assert (
        cmiml("correct library --decisions d.csv --xmp")
        == cmiml("update library")
        == cmiml("undo library")
        == 0
    )
    assert (name, tag) not in keywords()[0]
    assert cmiml("update library") == 0
    assert (name, tag) in keywords()[0]


def test_two_undos_take_turns():
    def undo(_):
        try:
            return len(cm.undo_keywords("library"))
        except ValueError:
            return 0

    with ThreadPoolExecutor(2) as pool:
        assert sorted(pool.map(undo, range(2))) == [0, 12]


def test_a_sidecar_that_another_program_holds_does_not_stop_the_others(monkeypatch, truth, capsys):
    def held(draft, target):
        if truth.index[-3] in str(target):
            raise PermissionError(13, "in use")
        return replace(draft, target)

    assert cmiml("undo library") == 0
    replace = Path.replace
    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", held)
        assert cmiml("update library") == 2
    assert truth.index[-3] in capsys.readouterr().err and len(dict(keywords()[1])) == 11
    assert cmiml("update library") == 0
    assert len(dict(keywords()[1])) == 12


def test_a_full_disk_under_the_catalogue_changes_no_sidecar(monkeypatch, capsys):
    def full(catalogue, database, entries):
        database.execute("PRAGMA max_page_count = 1")
        database.execute("INSERT INTO kept VALUES ('filler', zeroblob(9999999))")

    assert cmiml("undo library") == 0
    before = sidecars()
    monkeypatch.setattr(writes, "record", full)
    assert cmiml("update library") == 2
    assert "disk is full" in capsys.readouterr().err and sidecars() == before


@pytest.mark.parametrize(("fault", "cause"), [("damage", "is damaged"), ("version", "a later release")])
def test_a_catalogue_that_cannot_be_read_is_named(fault, cause, capsys):
    path = Catalogue.of(Path("library")).path
    if fault == "damage":
        path.write_bytes(b"junk" * 999)
    else:
        with closing(sqlite3.connect(path)) as database:
            database.execute("PRAGMA user_version = 2")
    assert cmiml("update library") == 2
    assert cause in capsys.readouterr().err


def test_the_catalogue_may_lie_elsewhere(capsys):
    assert cmiml("undo library") == 0
    shutil.rmtree("library/.cmiml")
    Path("library/.cmiml").touch()
    assert cmiml("update library") == 2
    assert "--catalogue" in capsys.readouterr().err
    assert cmiml("update library --catalogue c.sqlite") == 0
    assert keywords()[1] and cmiml("undo library --catalogue c.sqlite") == 0
    assert not keywords()[1]


def test_flags_are_remembered_until_they_are_reset():
    assert cmiml("undo library") == cmiml("update library --ignore sky") == cmiml("update library") == 0
    assert "sky" not in {tag for _, tag in keywords()[1]}
    assert cmiml("update library --reset") == 0
    assert "sky" in {tag for _, tag in keywords()[1]}


def test_journals_move_into_the_catalogue_and_their_guesses_get_marks():
    shutil.rmtree("library")
    shutil.unpack_archive(FIXTURES / "release_0_3_0/commands/library.zip")
    before, (facts, guesses) = sidecars(), keywords()
    assert cmiml("update library --threshold 0.001") == 0
    assert not list(Path().rglob(".cmiml-journal"))
    Path("library/.cmiml").rename("away")
    assert keywords()[0] == facts and guesses <= keywords()[1]
    Path("away").rename("library/.cmiml")
    assert cmiml("undo library") == 0
    assert sidecars() == before and cmiml("undo library") == 0 and sidecars() != before


def test_a_subfolder_s_catalogue_is_taken_in(truth):
    shutil.rmtree("library/.cmiml")
    before = sidecars()
    cm.write_keywords([f"library/old/{truth.index[0]}"], [[1]], label_names=["mine"])
    assert cmiml("update library") == 0
    assert not Path("library/old/.cmiml").exists()
    while cmiml("undo library") == 0:
        pass
    assert sidecars() == before


def test_corrections_in_a_subfolder_are_no_renaming():
    names = sorted(name for name, tag in keywords()[1] if tag == "sky")
    for name in names:
        edit(f"library/new/{name}.xmp", ["mine"], ["sky"])
    assert cmiml("predict library library/new --out p.csv --xmp") == cmiml("update library/new") == 0
    assert {(name, "mine") for name in names} <= keywords()[0]


def test_a_guess_that_was_taken_off_stays_off_under_a_new_name():
    name = min(name for name, tag in keywords()[1] if tag == "sky")
    edit(f"library/new/{name}.xmp", removed=["sky"])
    assert cmiml("update library") == 0
    rename_keyword("sky", "Himmel")
    assert cmiml("update library") == cmiml("update library --threshold 0.5") == 0
    assert (name, "Himmel") not in set.union(*keywords())


def test_a_damaged_sidecar_is_named_and_holds_up_nothing(truth, capsys):
    assert cmiml("undo library") == 0
    Path(damaged := f"library/new/{truth.index[-1]}.xmp").write_text("<")
    assert cmiml("update library") == 0
    assert damaged in capsys.readouterr().err and Path(damaged).read_text() == "<"
    assert len(list(Path("library/new").glob("*.xmp"))) == 12
