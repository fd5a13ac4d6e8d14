"""Every command, with no options, on every medium; among them one that only this file knows."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import cmiml_numba as cm
from cmiml_numba import registry
from cmiml_numba.cli.main import main
from cmiml_numba.media.medium import Medium, Reading
from cmiml_numba.tables.bag_labels import read_bag_labels
from tests.released.workspace import make_workspace


class SequenceReading(Reading):
    """DNA, a sequence a line. An instance is a window of eight letters, described by their counts."""

    def recognises(self, path, options, is_expected):
        return path.suffix == ".dna"

    def read(self, path, tags, options):
        sequences = dict(line.split() for line in path.read_text().splitlines())
        bags = [
            [[text[at : at + 8].count(letter) for letter in "ACGT"] for at in range(0, len(text), 8)]
            for text in sequences.values()
        ]
        labels = read_bag_labels(tags, list(sequences), self.medium.noun).tags if tags else None
        items = cm.Dataset(bags, labels, bag_ids=sequences, name=path.stem)
        items.medium = "sequences"
        return items


SEQUENCES = Medium("sequence", "a file of sequences", SequenceReading)
DATA = {
    "bags": ("data.csv", None),
    "photos": ("photos", "tags.csv"),
    "documents": ("reviews.csv", None),
    "slides": ("slides", "slides.csv"),
    "sequences": ("genes.dna", "genes.csv"),
}


@pytest.fixture(autouse=True)
def workspace(monkeypatch, tmp_path):
    make_workspace(monkeypatch, tmp_path)
    rng = np.random.default_rng(0)
    lines = [f"g{k} {''.join(rng.choice(list('ACGT'), 40))}{'AAAAAAAA' * (k % 2)}\n" for k in range(24)]
    Path("genes.dna").write_text("".join(lines))
    Path("genes.csv").write_text("id,tail\n" + "".join(f"g{k},{k % 2}\n" for k in range(24)))
    # The new line goes first, as the table's medium takes any file.
    listed = {"sequences": f"{__name__}:SEQUENCES", **registry.MEDIA}
    for module in ("medium", "reading"):
        monkeypatch.setattr(f"cmiml_numba.media.{module}.MEDIA", listed)


def cmiml(line):
    return main(line.split())


@pytest.mark.parametrize("plural", DATA)
def test_every_command(plural, capsys):
    path, tags = DATA[plural]
    data, items = path + (f" --tags {tags}" if tags else ""), cm.read(path, tags)

    assert cmiml(f"info {data}") == 0
    assert capsys.readouterr().out.startswith(f"{len(items)} {plural}")

    assert cmiml(f"fit {data} --model m.cmiml") == cmiml(f"predict m.cmiml {path} --out p.csv") == 0
    predicted = pd.read_csv("p.csv", dtype={"bag_id": str}, index_col="bag_id")
    scores, probabilities = (
        predicted.filter(like=prefix).to_numpy() for prefix in ("score_", "probability_")
    )
    assert list(predicted.index) == items.bag_ids
    np.testing.assert_allclose(
        scores, cm.AutoTagger(verbose=0).fit(items).decision_function(items), atol=1e-4
    )
    np.testing.assert_allclose(probabilities, expit(scores))
    assert ((scores > 0) == items.labels).mean() > 0.9

    tag = items.label_names[0]
    assert cmiml(f"predict m.cmiml {path} --out p.csv --maps maps") == 0
    assert main(["search", path, tag, "--model", "m.cmiml", "--top", "3", "--out", "best"]) == 0
    best = pd.read_csv("best/search.csv", dtype={"bag_id": str})
    np.testing.assert_allclose(best["score"], predicted[f"probability_{tag}"].nlargest(3), atol=1e-6)
    assert Path("maps/index.html").exists() and Path("best/index.html").exists()

    assert cmiml(f"evaluate {data} --repeats 1 --jobs 1 --out scores") == 0
    assert pd.read_csv("scores/annotation.csv")["method"].tolist() == ["AutoTagger"]
    for seen in (f"--test {path}", "--model m.cmiml"):
        assert cmiml(f"evaluate {data} {seen} --out tested") == 2
        assert f"none of the {plural} of {path} is new" in capsys.readouterr().err

    assert cmiml(f"align {data} --out found") == cmiml(f"audit {data} --entries 3 --out review") == 0
    assert pd.read_csv("found/audit.csv")["given"].sum() == items.labels.sum()
    cell = pd.read_csv("review/audit.csv", dtype=str).head(1)
    cell.assign(present="no").to_csv("decisions.csv", index=False)
    assert cmiml(f"correct {data} --decisions decisions.csv --out new_tags.csv") == 0
    corrected = cm.read(path, "new_tags.csv") if tags else cm.read("new_tags.csv")
    assert corrected.labels.sum() == items.labels.sum() - 1

    assert cmiml(f"convert {data} converted.npz") == 0
    assert cm.read("converted.npz").label_frame.equals(items.label_frame)
    said = "".join(capsys.readouterr())
    assert f"from {len(items)} {plural}" in said
    assert plural == "bags" or " bag" not in said.replace("bag_id", "").replace("n_bags", "")


@pytest.mark.parametrize("plural", DATA)
def test_the_five_lines(plural, capsys):
    items = cm.read(*DATA[plural])
    model = cm.AutoTagger().fit(items)
    new = items.subset([3, 1])
    predicted = model.predict(new)
    located = model.locate(new)
    audit = model.audit()

    said = capsys.readouterr().err
    assert f"Learned from {len(items)} {plural}." in said and model.choice_ not in said
    names = np.array(model.label_names_)
    assert iter(located) is located
    for row, found in zip(predicted, located, strict=True):
        assert found.tags == names[row > 0].tolist()
        assert isinstance(found.to_frame(), pd.DataFrame)
    assert set(audit["bag_id"]) <= set(items.bag_ids)
    assert list(model.describe_tags().index) == items.label_names
    cm.save_model(model, "m.cmiml")
    np.testing.assert_array_equal(cm.load_model("m.cmiml").predict_proba(new), model.predict_proba(new))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("predict photos.cmiml photos --tags tags.csv", "--tags does not apply to new photos"),
        ("predict photos.cmiml photos --keywords", "--keywords does not apply to new photos"),
        ("predict photos.cmiml photos --passages q.csv", "--passages does not apply to a folder of photos"),
        ("fit photos --keywords --label-columns a", "--label-columns needs a table of --tags"),
        ("fit photos --tags tags.csv --memory-budget 2GB", "--memory-budget does not apply to PhotoTagger"),
        ("fit data.csv --method KISAR --scheduler tcp://x", "--scheduler does not apply to KISAR"),
        ("fit slides --tags slides.csv --encoder e", "--encoder does not apply to a folder of slides"),
        ("fit reviews.csv --things a", "--things does not apply to a table or a folder of documents"),
        ("audit data.csv --new-tags a", "--new-tags does not apply to a data file"),
        (
            "audit photos --tags tags.csv --regions 3 --new-tags a",
            "--new-tags does not apply to a model of regions",
        ),
        ("search photos ball --tags tags.csv", "--tags does not apply to a search"),
        ("search slides tumor", "slides can be searched only by the tags of a model"),
        ("fit data.csv --memory-budget much", "not a number of bytes"),
    ],
)
def test_a_flag_that_would_do_nothing_is_refused(line, message, capsys):
    if line.startswith("predict"):
        assert cmiml("fit photos --tags tags.csv --model photos.cmiml") == 0
    try:
        status = cmiml(f"{line} --out o.csv")
    except SystemExit as stop:
        status = stop.code
    assert status == 2
    assert message in capsys.readouterr().err


def test_the_memory_budget_reaches_the_model():
    assert cmiml("fit data.csv --memory-budget 1.5GB --model m") == 0
    assert cm.load_model("m").model_.memory_budget == 1.5e9


@pytest.mark.parametrize(
    ("path", "own", "other"), [("photos", "--keywords", "--split"), ("reviews.csv", "--split", "--keywords")]
)
def test_the_help_starts_with_the_options_for_the_user_s_data(path, own, other, capsys):
    with pytest.raises(SystemExit):
        cmiml(f"fit {path} --help")
    shown = capsys.readouterr().out
    assert shown.index(own) < shown.index("for other kinds of data") < shown.index(other)


def test_the_bare_command_lists_the_commands(capsys):
    assert main([]) == 0
    assert "predict" in capsys.readouterr().out


def test_one_photo_can_be_tagged():
    assert cmiml("fit photos --tags tags.csv --model m") == cmiml("predict m photos/003.png --out p.csv") == 0
    assert pd.read_csv("p.csv")["bag_id"].tolist() == ["003.png"]


@pytest.mark.parametrize("plural", ["photos", "regions", "documents", "slides"])
@pytest.mark.parametrize("flags", ["--decisions no.csv", "--threshold 0.999", "--threshold 0.001"])
def test_every_file_of_a_prediction_has_the_table_s_tags(plural, flags):
    path, tags = DATA.get(plural, DATA["photos"])
    items = cm.read(path, tags)
    method = "--method Tagger --features histograms" * (plural == "regions")
    assert cmiml(f"fit {path} {f'--tags {tags}' if tags else ''} {method} --model m.cmiml") == 0
    # The first tagged item is left with no tag at all.
    refused = items.bag_ids[items.labels.any(axis=1).argmax()]
    pd.DataFrame({"bag_id": refused, "label": items.label_names, "present": "no"}).to_csv(
        "no.csv", index=False
    )
    more = {"documents": "--passages found.csv", "slides": ""}.get(plural, "--coco found.json")
    assert cmiml(f"predict m.cmiml {path} --out p.csv --maps maps {more} {flags}") == 0

    table = pd.read_csv("p.csv", dtype=str).dropna(subset="tags")
    given = {(row.bag_id, tag) for row in table.itertuples() for tag in row.tags.split(";")}
    assert "no.csv" not in flags or (given and refused not in set(table["bag_id"]))
    if plural == "documents":
        found = pd.read_csv("found.csv", dtype=str)
        assert set(zip(found["document"], found["tag"], strict=True)) == given
    elif plural == "slides":
        outlined = {
            own.stem for own in Path("maps/outlines").iterdir() if json.loads(own.read_text())["features"]
        }
        assert outlined <= {bag_id for bag_id, _ in given}
        assert outlined or "0.999" in flags
    else:
        boxes = pd.read_csv("maps/boxes.csv").dropna(subset="label")
        assert set(zip(boxes["bag_id"], boxes["label"], strict=True)) == given
        coco = json.loads(Path("found.json").read_text())
        photos = {entry["id"]: entry["file_name"] for entry in coco["images"]}
        names = {entry["id"]: entry["name"] for entry in coco["categories"]}
        assert {(photos[one["image_id"]], names[one["category_id"]]) for one in coco["annotations"]} <= given
