"""Boxes, outlines and a start from names alone, with stand-ins for the networks."""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageDraw

import cmiml_numba as cm
from cmiml_numba.metrics.localization import box_overlaps, box_precision
from cmiml_numba.photos.encoding import detector, segmenter
from cmiml_numba.photos.encoding.detector import Proposals
from cmiml_numba.photos.tagger import teaching
from cmiml_numba.photos.tagger.kinds import followers
from cmiml_numba.photos.tagger.locating import _divided
from cmiml_numba.photos.tagger.objects import Scene, are_another_s, separate_objects
from examples.make_photos import COLOURS
from tests.fake_network import install_detector, install_network
from tests.library import cmiml, keywords

pytestmark = pytest.mark.filterwarnings("ignore:.*no keywords")


@pytest.fixture(autouse=True)
def detected(album, tmp_path, monkeypatch):
    shutil.copytree(album, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    install_network(monkeypatch, tmp_path / "cache")
    return install_detector(monkeypatch)


@pytest.fixture
def photos():
    return cm.read("photos", "tags.csv")


def scene(*balls):
    photo = Image.new("RGB", (120, 90), COLOURS["sky"])
    pen = ImageDraw.Draw(photo)
    pen.rectangle((0, 40, 120, 90), COLOURS["grass"])
    for x in balls:
        pen.ellipse((x, 50, x + 23, 73), COLOURS["ball"])
    return np.asarray(photo)


def test_each_object_has_a_box_and_an_outline_and_the_backdrop_gives_way(photos):
    [found] = cm.PhotoTagger().fit(photos).locate([scene(20, 46)])
    balls = found.boxes.query("label == 'ball'").sort_values("x")
    np.testing.assert_allclose(
        balls[["x", "y", "width", "height"]], [[20, 50, 24, 24], [46, 50, 24, 24]], atol=1.5
    )
    left, right = map(found.outline, balls.index)
    is_ball = (scene(20, 46) == COLOURS["ball"]).all(axis=2)
    assert ((left | right) == is_ball).mean() > 0.995 and not (left & right).any()
    assert not (found.mask("grass") & found.mask("ball")).any()
    again = pickle.loads(pickle.dumps(found))
    assert np.array_equal(again.mask("ball"), found.mask("ball"))
    assert np.array_equal(again.labels, found.labels)
    assert (found.labels[left | right] == found.label_names.index("ball")).all()
    assert found.labels[85, 110] == found.label_names.index("grass")


def test_a_pixel_goes_to_the_smallest_outline_on_it_or_else_to_the_highest_map():
    maps = np.array([[[0.9, 0.9, 0.9, 0.6, 0.2]], [[0.1, 0.1, 0.1, 0.7, 0.4]]])
    belt, wearer = np.array([[[0, 1, 0, 0, 0]], [[1, 1, 0, 0, 0]]], dtype=bool)
    labels = _divided(np.array([3, 5]), maps, np.array([7, 5]), np.array([belt, wearer]))
    assert labels.tolist() == [[5, 7, 3, 5, -1]]


def test_neither_network_runs_until_it_is_needed(photos, detected, monkeypatch):
    model = cm.PhotoTagger().fit(photos)
    model.predict([scene(20)])
    list(cm.PhotoTagger(quick=True).fit(photos).locate([scene(20)]))
    assert not detected
    monkeypatch.setattr(segmenter, "run_network", None)
    for _ in range(2):
        assert "ball" in set(next(model.locate([scene(20)])).boxes["label"])
    assert sum(np.array_equal(photo, scene(20)) for photo in detected) == 1


@pytest.mark.parametrize("keep", [cm.load_model, lambda _: pickle.loads(Path("pickle").read_bytes())])
def test_a_code_is_learned_from_a_few_photos_that_a_saved_model_does_not_need(photos, detected, keep):
    model = cm.PhotoTagger().fit(photos.paths, photos.label_frame.rename(columns={"ball": "K7"}))
    assert not detected
    cm.save_model(model, "model")
    Path("pickle").write_bytes(pickle.dumps(model))
    assert 2 <= len(detected) <= 15 and b"photos/0" not in Path("pickle").read_bytes()
    shutil.rmtree("photos")
    [found] = keep("model").locate([scene(20, 46)])
    assert sorted(found.boxes.query("label == 'K7'")["x"].round(-1)) == [20, 50]


@pytest.mark.parametrize("is_training_photo", [False, True])
def test_a_tag_that_is_not_there_is_not_found(photos, is_training_photo):
    tags = photos.label_frame
    row = int(np.argmax((tags["ball"] == 0) & (tags["sand"] == 0)))
    wrong = tags.iloc[[row]].assign(ball=1, sand=1)
    if is_training_photo:
        tags.iloc[[row]] = wrong
    rows = [own for own in range(len(tags)) if is_training_photo or own != row]
    [found] = cm.PhotoTagger().fit(photos.subset(rows), tags.iloc[rows]).locate([photos.paths[row]], wrong)
    assert found.not_found == ["ball", "sand"] and not found.mask("ball").any()


def test_a_thing_on_every_photo_is_located(photos):
    with_ball = photos.subset(photos.label_frame["ball"].to_numpy() == 1)
    [found] = cm.PhotoTagger().fit(with_ball).locate([scene(20)], with_ball.label_frame[:1].to_numpy())
    assert found.boxes.query("label == 'ball'")["x"].round(-1).tolist() == [20]


def test_coco_has_one_outline_an_object():
    Path("new").mkdir()
    Image.fromarray(scene(20, 46)).save("new/a.png")
    assert (
        cmiml("fit photos --tags tags.csv --model m") == cmiml("predict m new --out p.csv --coco c.json") == 0
    )
    coco = json.loads(Path("c.json").read_text())
    balls = [one for one in coco["annotations"] if one["category_id"] == 1]
    assert [one["area"] for one in balls] == [pytest.approx(np.pi * 12**2, rel=0.1)] * 2


def test_a_library_is_keyworded_from_a_vocabulary_alone(photos):
    Path("words.txt").write_text("\ufeffFonds K: a ball\r\n\r\nstone\nsky\ngiraffe\n", "utf-8")
    assert cmiml("update photos --vocabulary words.txt") == 0
    facts, guesses = keywords("photos")
    cells = photos.label_frame[["ball", "stone", "sky"]].rename(columns={"ball": "Fonds K"}).stack()
    true = set(cells.index[cells == 1])
    assert not facts and guesses <= true and {cell for cell in true if cell[1] != "sky"} <= guesses
    Path("photos/000.png").touch()
    assert cmiml("update photos") == 0
    assert keywords("photos") == [facts, guesses]


def test_a_table_of_nan_is_ranked_and_its_marks_are_no_doubts(photos):
    unknown = pd.DataFrame(np.nan, photos.bag_ids, ["ball", "giraffe"])
    model = cm.AutoTagger().fit(photos.paths, unknown)
    assert model.predict(photos).T.tolist() == [photos.label_frame["ball"].tolist(), [0] * len(photos)]
    assert model.audit().empty
    assert cmiml("audit photos --new-tags stone --out review") == 0
    ranked = photos.label_frame.loc[pd.read_csv("review/suggestions.csv")["bag_id"], "stone"]
    assert ranked[: ranked.sum()].all() and ranked.sum() == photos.label_frame["stone"].sum()


def test_only_absent_words_give_nothing():
    assert cmiml("update photos --new-tags giraffe,piano") == 0
    assert not list(Path("photos").glob("*.xmp"))


@pytest.mark.parametrize(("hints", "follows"), [([-0.1, 0.06], False), ([0.1, 0.06], True)])
def test_a_thing_follows_no_backdrop(hints, follows):
    tags = np.array([[1, 1]] * 5 + [[1, 0]] * 5, dtype=bool)
    words = np.array([[1, 0, 0], [0.8, 0.6, 0]])
    assert followers(tags, words, np.array([0, 0, 1]), np.array(hints), {})[1, 0] == follows


def test_a_box_s_agreement_with_a_map_is_that_of_its_pixels():
    rng = np.random.default_rng(0)
    heights = rng.random((4, 5, 1))
    corners = np.sort(rng.integers(0, 21, (9, 2, 2)), axis=1).reshape(9, 4) + np.array([0, 0, 1, 1])
    fine = np.kron((heights[..., 0] / heights.max()) ** 2, np.ones((5, 4)))
    found = Scene(Proposals(corners / 20, None, None, None), None, heights, np.array([0, 0, 1, 1])).agreement(
        0
    )
    for (left, top, right, bottom), density, coverage in zip(corners, *found, strict=True):
        inside = fine[top:bottom, left:right]
        assert (density, coverage) == pytest.approx(
            (inside.sum() / max(inside.size, 1), inside.sum() / fine.sum()), abs=1e-4
        )


def test_one_box_an_object():
    corners = np.array([[0, 0, 4, 4], [0, 0, 4, 5], [1, 1, 2, 2], [4, 0, 8, 4], [0, 6, 2, 8]]) / 8
    assert separate_objects(corners, np.array([0.9, 0.8, 0.7, 0.6, 0.1])) == [0, 3]
    scores, tags = np.array([0.9, 0.2, 0.3]), np.array([0, 1, 1])
    assert are_another_s(corners[[0, 1, 3]], scores, tags).tolist() == [False, True, False]
    assert not are_another_s(corners[:2], scores[:2], tags[:2]).any()


def test_box_precision_counts_a_second_box_on_one_object_as_wrong():
    def boxes(xs, scores=0):
        return pd.DataFrame({"x": xs, "y": 0, "width": 10, "height": 10, "score": scores})

    found = [boxes([0, 1, 21], [0.9, 0.8, 0.6]), boxes([50], [0.7])]
    assert box_precision(found, [boxes([0, 20, 40]), boxes([])]) == pytest.approx((1 + 2 / 4) / 3)


@pytest.mark.deep
def test_the_real_networks_box_and_outline_a_cup(monkeypatch):
    from skimage.data import coffee

    monkeypatch.undo()
    finder = detector.Detector.named(detector.DEFAULT_DETECTOR, None, "float32", "cpu")
    proposals = finder.proposals(coffee(), "coffee")
    cup, giraffe = proposals.scores(finder.words(["cup", "giraffe"])).T
    assert cup.max() > 0.2 > 4 * giraffe.max()
    box = proposals.corners[[cup.argmax()]]
    # The true box is model-labelled. The detector's leaves out the handle.
    assert box_overlaps(np.array([0.28, 0.04, 0.41, 0.72]), np.c_[box[:, :2], box[:, 2:] - box[:, :2]]) > 0.7
    [outline] = segmenter.Segmenter.named(segmenter.DEFAULT_SEGMENTER, "float32", "cpu").outlines(
        coffee(), "coffee", box
    )
    assert outline[64, 60] > 0 > outline[110, 10]


def test_a_thing_that_is_nobody_s_caption_is_found_and_an_absent_one_is_named(photos, monkeypatch, capsys):
    monkeypatch.setattr(teaching, "_FITS", np.inf)
    Path("tags.csv").unlink()
    assert cmiml("update photos --new-tags ball,giraffe") == 0
    assert "Not found: 'giraffe'." in capsys.readouterr().out
    with_ball = photos.label_frame.index[photos.label_frame["ball"] == 1]
    assert keywords("photos") == [set(), {(name, "ball") for name in with_ball}]
    assert cmiml("info photos") == 0 and "guessed" in capsys.readouterr().out
