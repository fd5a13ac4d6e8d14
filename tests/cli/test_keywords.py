import shutil
from pathlib import Path

import pandas as pd
import pytest

import cmiml_numba as cm
from cmiml_numba.cli.main import main
from cmiml_numba.data.tag_table import Source

QUICK = "--features histograms --segmentation grid --regions 4 --jobs 1 --quiet"


def cmiml(line):
    return main(line.split())


@pytest.fixture
def tagged(tmp_path, monkeypatch, album):
    """The album with its tags in sidecars, and a copy of its photos without them."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(album, tmp_path, dirs_exist_ok=True)
    shutil.copytree("photos", "new")
    photos = cm.read_photos("photos", "tags.csv")
    cm.write_keywords(photos.paths, photos.label_frame)
    return photos


def test_keywords_give_what_the_table_gives(tagged, capsys):
    assert cmiml("info photos --tags tags.csv") == 0
    lines = capsys.readouterr().out.splitlines(keepends=True)
    assert lines[1] == "Columns: ids 'photo'; tags 'tags'\n"
    from_table = "".join([lines[0], *lines[4:]])
    assert cmiml("info photos") == 0
    assert capsys.readouterr().out == from_table.replace("tags.csv", "keywords")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("info new --keywords", "no photo has keywords"),
        ("info photos --keywords --tags tags.csv", "give --tags or --keywords, not both"),
        ("info tags.csv --keywords", "--keywords does not apply to a data file"),
    ],
)
def test_mistakes(tagged, capsys, line, cause):
    assert cmiml(line) == 2
    assert cause in capsys.readouterr().err


def test_predictions_are_added_to_the_sidecars(tagged, capsys):
    assert cmiml(f"fit photos --keywords --model m.cmiml {QUICK}") == 0
    paths = cm.read_photos("new", labelled=False).paths
    damaged = paths[1].with_suffix(".xmp")
    damaged.write_text("<broken")
    line = "predict m.cmiml new --out found.csv --jobs 1 --xmp-naming stem"
    assert (cmiml(line), cmiml(f"{line} --xmp")) == (2, 2)
    errors = capsys.readouterr().err
    assert "--xmp-naming needs --xmp" in errors
    assert f"{damaged}: its XMP is damaged" in errors
    assert not Path("found.csv").exists()

    damaged.unlink()
    cm.write_keywords(paths[:1], [[1]], label_names=["mine"])
    assert cmiml(f"{line} --xmp --xmp-all") == 0
    scores = pd.read_csv("found.csv", index_col="bag_id").filter(like="score_")
    tags = cm.read_photos("new", keywords=True).tags
    assert (tags.to_frame() == 1).sum().loc[lambda counts: counts > 0].to_dict() == {"mine": 1}
    stored = pd.DataFrame(tags.having(Source.GUESSED), columns=tags.label_names).drop(columns="mine")
    assert (stored.to_numpy() == (scores > 0).to_numpy()).all()
    assert damaged.exists()
