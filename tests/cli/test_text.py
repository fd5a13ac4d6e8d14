import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cmiml_numba as cm
from cmiml_numba import registry
from cmiml_numba.cli.main import main
from cmiml_numba.pages.tables import probability_columns
from cmiml_numba.registry import Can
from examples.make_reviews import make_reviews
from tests import fake_encoder
from tests.browser_pages import open_page


def cmiml(line):
    return main(line.split())


@pytest.fixture(autouse=True)
def calls(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make_reviews(tmp_path)
    return fake_encoder.install(monkeypatch, tmp_path)


@pytest.mark.parametrize("method", ["TagAligner", "VSCAligner"])
def test_users_text_stays_text(method, page):
    rows = pd.read_csv("reviews.csv").replace({"text": {"^The bus": "=<script>bus"}}, regex=True)
    rows["tags"], rows["document"] = rows["tags"].str.replace("delay", '<i>"late'), "<b>" + rows["document"]
    rows.to_csv("odd.csv", index=False)
    assert cmiml(f"align odd.csv --text-column text --method {method} --gallery 90 --out out") == 0
    found = pd.read_csv("out/passages.csv")
    assert not re.search("<(script|i|b)>", Path("out/report.html").read_text("utf-8"))
    open_page(page, "out/index.html")
    assert page.locator("#cards .card").count() == 90
    assert page.locator("#cards :is(script, i, b)").count() == 0
    assert "=<script>bus was two hours late." in page.locator("#cards mark").all_text_contents()
    assert '<i>"late' in page.locator("#cards .chips bdi").all_text_contents()
    assert "'=<script>bus was two hours late." in set(found["text"])
    assert found["probability"].isna().all() == (method == "VSCAligner")


def test_a_test_table_may_not_take_another_document_s_tags(capsys):
    rows = pd.read_csv("reviews.csv")
    rows[["document", "tags"]].to_csv("tags.csv", index=False)
    rows[::-1].to_csv("other.csv", index=False)
    line = "evaluate reviews.csv --text-column text --tags tags.csv --method CMIML --out out --test"
    assert (cmiml(f"{line} reviews.csv"), cmiml(f"{line} other.csv")) == (2, 2)
    same, other = (line for line in capsys.readouterr().err.splitlines() if "error" in line)
    assert "is new" in same and "would tag both document" in other


def test_a_model_keeps_its_encoder_and_id_column():
    pd.read_csv("reviews.csv").rename(columns={"document": "trip"}).to_csv("trips.csv", index=False)
    assert (
        cmiml("fit trips.csv --text-column text --bag-column trip --encoder mine --method TagAligner --out m")
        == 0
    )
    Path("long.csv").write_text(f"trip,said\nt,{'late ' * 300}\n")
    assert cmiml("predict m long.csv --text-column said --device cpu --out p.csv --passages q.csv") == 0
    assert (cm.load_model("m")[0].encoder, pd.read_csv("p.csv")["bag_id"][0]) == ("mine", "t")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("info reviews.csv --text-column said", "--text-column names columns that are missing"),
        ("info reviews.csv --pad", "--pad does not apply to a table or a folder of documents"),
        ("fit reviews.csv --text-column text --features sift --out x", "--features does not apply"),
        ("fit new.csv --text-column text --out x", "has no tags"),
        ("predict text new.csv --out p.csv --passages q.csv", "LabelFrequency, which finds none"),
        ("predict text new.csv --out p.csv --passages new.csv", "is also an input"),
        ("predict text new.csv --out p.csv --passages p.csv", "both name"),
        ("predict text slide.npy --out p.csv", "takes a table or a folder of documents"),
        ("predict plain new.csv --out p.csv --passages q.csv", "--passages does not apply"),
    ],
)
def test_a_mistake_is_one_line(capsys, line, message):
    assert cmiml("fit reviews.csv --text-column text --method LabelFrequency --out text --quiet") == 0
    cm.save_model(cm.load_model("text")[-1], "plain")
    np.save("slide.npy", np.ones((2, 3)))
    assert cmiml(line) == 2
    (printed,) = capsys.readouterr().err.splitlines()
    assert message in printed


def test_regions_of_overlapping_tags():
    data = cm.Dataset([[[0.0], [1.0]]], [[1, 1]], ["cat", "tiger"])
    columns = probability_columns(data, np.array([1, -1]), np.array([[0.8, 0.9], [0.25, 0.25]]), overlap=True)
    assert columns.to_dict("list") == {"probability": [0.9, 0.75], "labels": ["cat;tiger", ""]}


@pytest.mark.parametrize(
    "entry",
    [entry for entry in registry.methods_that(Can.ALIGN | Can.AUDIT) if not entry.takes_photos],
    ids=lambda entry: entry.name,
)
def test_regions_list_every_tag_just_where_tags_may_overlap(entry):
    assert cmiml(f"align reviews.csv --text-column text --method {entry.name} --allow-none --out out") == 0
    regions = pd.read_csv("out/regions.csv")
    assert list(regions) == ["bag_id", "region", "label", "probability"] + ["labels"] * entry.can(Can.OVERLAP)
    assert regions["probability"].between(0, 1).all()
