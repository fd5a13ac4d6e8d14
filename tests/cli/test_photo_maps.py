"""PhotoTagger and the maps on the command line, with a stand-in network whose features tell colours apart."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import ExifTags, Image
from pycocotools.coco import COCO

import cmiml_numba as cm
from cmiml_numba.cli.main import main
from cmiml_numba.photos.encoding import network
from cmiml_numba.photos.encoding.network import check_extra, load_network
from cmiml_numba.photos.pixels.reading import read_photo
from examples.make_photos import COLOURS, draw
from tests.fake_network import install_network

FIXTURES = Path(__file__).parents[1] / "fixtures"
KINDS = "--things ball,stone --backdrops sky,night --backdrops grass,sand"
TAGGED = "photos --tags tags.csv --method PhotoTagger --jobs 1"


def cmiml(line, *more):
    return main([*line.split(), *more])


def table(path):
    return pd.read_csv(path, keep_default_na=False, na_values=dict.fromkeys("xy", ""))


def mask_at(path):
    with Image.open(path) as image:
        return np.asarray(image) == 255


def overlap(one, other):
    return (one & other).sum() / (one | other).sum()


@pytest.fixture(scope="module")
def fitted(album, tmp_path_factory):
    """The album with a model ``m``, and three of its photos in ``new/``."""
    folder = shutil.copytree(album, tmp_path_factory.mktemp("fitted"), dirs_exist_ok=True)
    shutil.copytree(folder / "photos", folder / "new", ignore=lambda _, names: sorted(names)[3:])
    with pytest.MonkeyPatch.context() as patch:
        install_network(patch, tmp_path_factory.mktemp("features"))
        patch.chdir(folder)
        assert cmiml(f"fit {TAGGED} {KINDS} --model m") == 0
    return folder


@pytest.fixture(autouse=True)
def batches(fitted, tmp_path, monkeypatch):
    shutil.copytree(fitted, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return install_network(monkeypatch, tmp_path / "cache")


def test_fit_shows_the_kinds_and_passes_on_its_flags(capsys, batches):
    Path("tags.csv").write_text(Path("tags.csv").read_text().replace(", ", ";").replace("ball", "red, ball"))
    flags = "--tag-separator ; --backbone b --batch-size 7 --seed 3 --model m --things sky --backdrops"
    assert cmiml(f"fit {TAGGED} {flags}", 'Stone, "red, ball"') == 0
    model, printed = cm.load_model("m"), capsys.readouterr()
    kinds = model.describe_tags()["kind"]
    assert kinds[["sky", "stone", "red, ball"]].tolist() == ["thing", "backdrop", "backdrop"]
    assert any("stone" in line and "backdrop" in line for line in printed.out.splitlines())
    assert "30/30" in printed.err
    assert (model.backbone, model.random_state, model.verbose) == ("b", 3, 0)
    assert (max(batches), sum(batches)) == (7, 30)


def test_predict_writes_what_the_model_locates(batches):
    assert cmiml("predict m new --out p.csv --maps maps --masks --coco found.json --batch-size 2") == 0
    # In batches for the index, and one by one for the maps.
    assert sorted(batches) == [1, 1, 1, 1, 2]
    model, paths = cm.load_model("m"), sorted(Path("new").iterdir())
    predicted, boxes, coco = table("p.csv"), table("maps/boxes.csv"), COCO("found.json")
    assert_allclose(predicted.filter(like="score_"), model.decision_function(paths), atol=1e-9)
    assert [category["name"] for category in coco.cats.values()] == model.label_names_
    for number, (path, found) in enumerate(zip(paths, model.locate(paths), strict=True)):
        assert coco.imgs[number + 1] == {"id": number + 1, "file_name": path.name, "width": 120, "height": 90}
        rows = boxes[boxes["bag_id"] == path.name]
        assert set(rows["label"]) == set(predicted["tags"][number].split(";")) == set(found.tags)
        for tag, own in rows.groupby("label"):
            mask = mask_at(f"maps/masks/{tag}/{path.stem}.png")
            assert_array_equal(mask, found.mask(tag))
            assert set(own["pixels"]) == {mask.sum()}
            annotations = coco.loadAnns(coco.getAnnIds(number + 1, coco.getCatIds([tag])))
            assert [entry["bbox"] for entry in annotations] == own.loc[:, "x":"height"].to_numpy().tolist()
            assert overlap(sum(map(coco.annToMask, annotations)) == 1, mask) > 0.9


def test_odd_photos_get_maps_of_their_upright_size():
    Path("odd/deeper").mkdir(parents=True)
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    with Image.open("photos/000.png") as photo:
        photo.save("odd/a.png")
        photo.rotate(90, expand=True).save("odd/a.jpg", exif=exif, quality=95)
        photo.resize((12_000, 400)).save("odd/deeper/a.jpg")
        photo.resize((1, 1)).save("odd/=#%?.png")
    assert cmiml("predict m odd --out p.csv --maps maps --masks --coco found.json") == 0
    shapes = {"'=#%?.png": (1, 1), "a.jpg": (90, 120), "a.png": (90, 120), "deeper/a.jpg": (400, 12_000)}
    boxes = table("maps/boxes.csv")
    assert [(image["height"], image["width"]) for image in COCO("found.json").imgs.values()] == [
        *shapes.values()
    ]
    assert len(list(Path("maps/overlays").iterdir())) == boxes["overlay"].nunique() == 4
    masks = {(row.bag_id, row.label): mask_at(f"maps/{row.mask}") for row in boxes.itertuples() if row.mask}
    assert {name for name, _ in masks} >= {"a.jpg", "a.png", "deeper/a.jpg"}
    for (name, tag), mask in masks.items():
        assert mask.shape == shapes[name]
        assert name != "a.png" or overlap(mask, masks["a.jpg", tag]) > 0.8


@pytest.mark.parametrize("model", ["regions", "release_0_1_0/Photo-words.cmiml"])
def test_region_models_give_maps_too(model):
    if model == "regions":
        assert cmiml("fit photos --tags tags.csv --features histograms --segmentation grid --model m") == 0
    else:
        shutil.copy(FIXTURES / model, "m")
    assert cmiml("predict m new --out p.csv --maps maps --masks --coco found.json --jobs 1") == 0
    boxes = table("maps/boxes.csv")
    found = boxes.groupby("bag_id")["label"].agg(set).tolist()
    assert found == [set(tags.split(";")) for tags in table("p.csv")["tags"].astype(str)]
    assert len(COCO("found.json").anns) == boxes["x"].count() > 0
    assert {mask_at(f"maps/{path}").shape for path in boxes["mask"] if path} == {(90, 120)}


def test_align_locates_the_given_tags(capsys):
    assert cmiml(f"align {TAGGED} {KINDS} --gallery 2 --masks --out out --quiet") == 0
    photos, boxes, audit = (
        cm.read_photos("photos", "tags.csv"),
        table("out/boxes.csv"),
        table("out/audit.csv"),
    )
    assert audit["given"].sum() == boxes["mask"].nunique() == photos.labels.sum()
    overlaps = []
    for row in boxes.itertuples():
        truth = np.abs(read_photo(f"photos/{row.bag_id}") - np.array(COLOURS[row.label])).max(axis=2) < 30
        overlaps.append(overlap(mask_at(f"out/{row.mask}"), truth))
    assert np.median(overlaps) > 0.7
    report = Path("out/report.html").read_text("utf-8")
    assert all(part in report for part in ("<td>backdrop</td>", "Nothing looks wrong", 'href="index.html"'))
    assert capsys.readouterr().err == ""


def test_align_describes_the_tags_of_a_region_model():
    regions = "--features histograms --segmentation grid"
    assert cmiml(f"align photos --tags tags.csv {regions} --gallery 1 --out out --verbose") == 0
    report = Path("out/report.html").read_text("utf-8")
    assert ">located</th>" in report and "with the other tags" in report


def test_evaluate_gives_every_method_the_same_splits(batches):
    flags = "--method LabelFrequency --features histograms --segmentation grid --batch-size 2 --repeats 2"
    assert cmiml(f"evaluate {TAGGED} {flags} --out out") == 0
    scores, by_label = table("out/annotation.csv"), table("out/per_label.csv").groupby("method")["n_bags"]
    assert scores["method"].tolist() == ["PhotoTagger", "LabelFrequency"] * 2
    assert by_label.get_group("PhotoTagger").tolist() == by_label.get_group("LabelFrequency").tolist()
    assert scores["average_precision"][::2].min() > 0.9
    assert sum(batches) == 30
    data = cm.PhotoRegions("histograms", segmentation="grid", n_jobs=1).dataset(
        cm.read_photos("photos", "tags.csv")
    )
    compared = cm.compare([cm.PhotoTagger()], data, 1)
    assert_allclose(compared["average_precision"], scores["average_precision"][0])
    with pytest.warns(UserWarning, match="it takes photos"):
        assert (
            "it takes photos"
            in cm.compare([cm.PhotoTagger()], cm.Dataset(data.bags, data.labels), 1)["error"][0]
        )


def test_evaluate_on_a_test_folder():
    rows = []
    for number in range(4):
        image, tags = draw(np.random.default_rng(100 + number))
        image.save(f"new/other{number}.png")
        rows.append((f"other{number}.png", ", ".join(tags)))
    given = table("tags.csv")
    pd.concat([given, pd.DataFrame(rows, columns=given.columns)]).to_csv("all.csv", index=False)
    assert cmiml(f"evaluate {TAGGED} {KINDS} --test new --test-tags all.csv --out out") == 0
    assert cmiml("evaluate new --tags all.csv --model m --out saved") == 0
    names = [name for name, _ in rows]
    assert table("saved/predictions.csv")["bag_id"].tolist() == names
    # The last two are drawn nearly as training photos are, which shows only where those are at hand.
    assert table("out/predictions.csv")["bag_id"].tolist() == names[:2]
    assert table("out/annotation.csv")["average_precision"].item() > 0.9


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"fit {TAGGED} --regions 3 --model kept.csv", "--regions does not apply to PhotoTagger"),
        (f"evaluate {TAGGED} --features dinov2 --out out", "--features does not apply to PhotoTagger"),
        (f"align {TAGGED} --no-allow-none --out out", "--no-allow-none does not apply"),
        (f"align {TAGGED} --out photos/out", "lies inside"),
        (f"fit {TAGGED} --things cat --model kept.csv --quiet", "the thing 'cat' is none of the tags"),
        ("fit tags.csv --method PhotoTagger --model kept.csv", "takes photos"),
        ("align tags.csv --text-column tags --method PhotoTagger --out out", "takes photos"),
        (
            "fit photos --tags tags.csv --regions 3 --things ball --model kept.csv",
            "needs --method PhotoTagger",
        ),
        (
            "fit photos --tags tags.csv --regions 3 --batch-size 2 --model kept.csv",
            "--batch-size does not apply",
        ),
        ("predict m tags.csv --out kept.csv", "takes a folder of photos"),
        ("predict m slides --out kept.csv", "takes a folder of photos"),
        ("fit slides --tags tags.csv --method PhotoTagger --model kept.csv", "feature files"),
        ("align slides --tags tags.csv --method PhotoTagger --out out", "feature files"),
        ("audit slides --tags tags.csv --method PhotoTagger --out out", "feature files"),
        ("evaluate slides --tags tags.csv --method PhotoTagger --out out", "feature files"),
        ("evaluate photos --tags tags.csv --test slides --out out", "must be a folder of"),
        ("evaluate slides --tags tags.csv --test photos --out out", "must be a folder of"),
        ("predict m new --out kept.csv --maps new", "lies inside"),
        ("predict m new --out kept.csv --maps tags.csv", "is a file"),
        ("predict m new --out kept.csv --maps blocked", "overlays is a file"),
        ("predict m new --out kept.csv --coco found.csv", "must end in .json"),
        ("predict m new --out maps/boxes.csv --maps maps", "--out and --maps both name"),
        ("predict m new --out kept.csv --coco x.json --maps x.json", "--coco and --maps both name"),
        ("predict m old/overlays --out kept.csv --maps old", "an input"),
        ("predict m linked --out kept.csv --maps old", "holds an input"),
        ("predict bags tags.csv --out kept.csv --maps maps", "--maps does not apply"),
        ("predict m new --out kept.csv --masks", "--masks needs --maps"),
    ],
)
def test_a_mistake_is_refused_before_any_work(capsys, batches, line, message):
    shutil.copy(FIXTURES / "CMIML_v1.cmiml", "bags")
    shutil.copytree("new", "old/overlays")
    for name in ("linked", "blocked", "slides"):
        Path(name).mkdir()
    np.save("slides/000.npy", np.ones((2, 3)))
    Path("linked/000.png").symlink_to("../old/overlays/000.png")
    for name in ("kept.csv", "blocked/overlays"):
        Path(name).write_text("earlier")
    assert cmiml(line) == 2
    (error,) = capsys.readouterr().err.splitlines()
    assert message in error
    assert (Path("kept.csv").read_text(), batches) == ("earlier", [])


def test_a_model_that_labels_no_regions_gives_no_maps(capsys):
    flags = "--features histograms --segmentation grid --method LabelFrequency --quiet"
    assert cmiml(f"fit photos --tags tags.csv {flags} --model m") == 0
    assert cmiml("predict m new --out p.csv --coco found.json") == 2
    assert "gives no maps" in capsys.readouterr().err
    assert not Path("p.csv").exists()


@pytest.mark.parametrize("line", [f"fit {TAGGED}", f"align {TAGGED}", f"evaluate {TAGGED}", "predict m new"])
def test_a_missing_extra_is_named_before_any_photo_is_read(monkeypatch, capsys, line):
    monkeypatch.setattr(network, "check_extra", check_extra)
    monkeypatch.setattr(network, "load_network", load_network.__wrapped__)
    monkeypatch.setitem(sys.modules, "torch", None)
    monkeypatch.setattr(cm, "read_photos", pytest.fail)
    assert cmiml(f"{line} --out out.csv") == 2
    (error,) = capsys.readouterr().err.splitlines()
    assert error.endswith("pip install torch transformers")


def test_predict_loads_no_network_for_cached_photos(monkeypatch):
    assert cmiml("predict m new --out p.csv") == 0
    monkeypatch.setattr(network, "load_network", pytest.fail)
    assert cmiml("predict m new --out again.csv") == 0
    assert Path("again.csv").read_bytes() == Path("p.csv").read_bytes()


def test_an_interrupted_run_leaves_the_earlier_coco_file(monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    Path("found.json").write_text(json.dumps("earlier"))
    monkeypatch.setattr(cm.PhotoMaps, "mask", interrupted)
    assert cmiml("predict m new --out p.csv --coco found.json") == 130
    assert json.loads(Path("found.json").read_text()) == "earlier"


def test_pictures_of_an_earlier_run_are_named_and_kept(capsys):
    assert cmiml("predict m new --out p.csv --maps maps") == 0
    assert "warning" not in capsys.readouterr().err
    Path("new/000.png").unlink()
    assert cmiml("predict m new --out p.csv --maps maps") == 0
    assert "pictures that are not from this run" in capsys.readouterr().err
    assert Path("maps/overlays/000.jpg").exists()
    assert set(table("maps/boxes.csv")["bag_id"]) == {"001.png", "002.png"}


def test_full_size_masks_are_written_only_on_request():
    assert (
        cmiml("predict m new --out p.csv --maps with --masks")
        == cmiml("predict m new --out p.csv --maps maps")
        == 0
    )
    assert not Path("maps/masks").exists() and set(table("maps/boxes.csv")["mask"]) == {""}
    assert table("maps/boxes.csv").drop(columns="mask").equals(table("with/boxes.csv").drop(columns="mask"))
