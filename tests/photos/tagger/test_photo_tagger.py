"""PhotoTagger on flat colours: a backdrop, and one or two squares that lie on it."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import cmiml_numba as cm
from cmiml_numba.data.tag_table import TagTable
from cmiml_numba.photos.encoding import index, network
from cmiml_numba.photos.tagger import witnesses
from examples.make_photos import COLOURS, draw
from tests.fake_network import install_network

THINGS, BACKDROPS = ["ball", "stone"], ["sky", "grass", "sand"]


def scene(backdrop, *things):
    """A photo, and the mask of each of its tags. A thing is its name and its top left corner."""
    names = np.full((56, 84), backdrop, dtype=object)
    for name, top, left in things:
        names[top : top + 21, left : left + 21] = name
    masks = {name: names == name for name in np.unique(names)}
    return sum(mask[..., None] * np.array(COLOURS[name]) for name, mask in masks.items()).astype(
        np.uint8
    ), masks


def collection():
    rng = np.random.default_rng(0)
    things = [[(THINGS[k % 2], *rng.integers(8, [28, 56]))] * (k % 5 > 0) for k in range(30)]
    photos, masks = zip(*(scene(BACKDROPS[k % 3], *things[k]) for k in range(30)), strict=True)
    tags = pd.DataFrame([dict.fromkeys(own, 1) for own in masks], columns=THINGS + BACKDROPS)
    return list(photos), tags.fillna(0).astype(int)


PHOTOS, TAGS = collection()


def overlap(one, other):
    return (one & other).sum() / (one | other).sum()


@pytest.fixture(scope="module", autouse=True)
def stand_in(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        install_network(patch, tmp_path_factory.mktemp("features"))
        yield


@pytest.fixture(scope="module")
def model(stand_in):
    return cm.PhotoTagger(n_jobs=1).fit(PHOTOS, TAGS)


def test_kinds_are_decided_and_can_be_overruled(model):
    assert model.describe_tags()["kind"].tolist() == ["thing"] * 2 + ["backdrop"] * 3
    assert_allclose(model.shares_[:2], 21 * 21 / (56 * 84), atol=0.05)
    overruled = cm.PhotoTagger(things=["SKY"], backdrops="ball").fit(PHOTOS, TAGS)
    assert overruled.kinds_ == ["backdrop", "thing", "thing", "backdrop", "backdrop"]
    with pytest.raises(ValueError, match="the thing 'cow' is none of the tags"):
        cm.PhotoTagger(things=["cow"]).fit(PHOTOS, TAGS)


def test_a_new_photo_gets_its_tags_masks_and_a_box_for_each_object(model):
    photo, masks = scene("grass", ("ball", 10, 9), ("ball", 24, 52))
    assert_array_equal(model.predict([photo]), [[1, 0, 0, 1, 0]])
    [found] = model.locate([photo])
    assert found.tags == ["ball", "grass"]
    assert min(overlap(found.mask(name), masks[name]) for name in masks) > 0.95
    assert np.mean(found.labels == np.where(masks["ball"], 0, 3)) > 0.98
    boxes = found.boxes.query("label == 'ball'").sort_values("x")[["x", "y", "width", "height"]]
    assert_allclose(boxes, [[9, 10, 21, 21], [52, 24, 21, 21]], atol=1)


def test_given_tags_are_matched_by_name(model):
    given = TAGS.iloc[[1], ::-1].assign(grass=0)
    assert next(model.locate([PHOTOS[1]], given)).tags == ["stone"]


def test_two_names_of_one_thing_share_its_pixels():
    with pytest.warns(cm.TagWarning, match="ball . sphere"):
        model = cm.PhotoTagger().fit(PHOTOS, TAGS.assign(sphere=TAGS["ball"]))
    photo, masks = scene("sky", ("ball", 20, 30))
    [found] = model.locate([photo])
    assert min(overlap(found.mask(name), masks["ball"]) for name in ("ball", "sphere")) > 0.9
    assert not (found.mask("sky") & found.mask("sphere")).any()


def test_empty_rows_that_are_not_tagged_yet_get_their_tags_in_the_audit():
    partly = pd.concat([TAGS, TAGS * 0], ignore_index=True)
    photos = [*PHOTOS, *(np.ascontiguousarray(photo[::-1]) for photo in PHOTOS)]
    model = cm.PhotoTagger().fit(photos, partly)
    assert ((model.suspicion_[30:] > 0.5) == TAGS).mean(axis=None) > 0.95


def test_tags_on_one_photo_on_all_or_on_none_and_an_untagged_photo():
    tags = TAGS.assign(once=np.arange(30) == 3, always=1, never=0).astype(int)
    tags.iloc[4, :5] = 0
    with pytest.warns(cm.TagWarning) as warned:
        model = cm.PhotoTagger().fit(PHOTOS, tags)
    assert [str(warning.message).split()[-1].strip("'") for warning in warned] == ["always", "once"]
    assert model.kinds_[-2:] == ["unlocated"] * 2
    photo, masks = scene("sky", ("ball", 20, 30))
    [found] = model.locate([photo])
    assert found.tags == ["ball", "sky", "always"] and not found.mask("always").any()
    assert overlap(found.mask("ball"), masks["ball"]) > 0.9


@pytest.mark.parametrize("shape", [(1, 1), (400, 12_000), (3, 500)])
def test_photos_of_any_shape(model, shape):
    [found] = model.locate([np.full((*shape, 3), COLOURS["sky"], dtype=np.uint8)])
    assert found.tags == ["sky"] and found.mask("sky").shape == shape and found.mask("sky").all()


def test_threads_and_turns_change_nothing(model, monkeypatch):
    assert_array_equal(clone(model).set_params(n_jobs=2).fit(PHOTOS, TAGS).support_, model.support_)
    monkeypatch.setattr(witnesses, "_TAGS_AT_ONCE", 2)
    monkeypatch.setattr(index, "_READ_AT_ONCE", 7)
    assert_allclose(clone(model).fit(PHOTOS, TAGS).support_, model.support_, atol=1e-4)


def test_a_stored_model_gives_the_same_answers(model, tmp_path):
    cm.save_model(model, tmp_path / "m", keep_audit=True)
    for stored in cm.load_model(tmp_path / "m"), pickle.loads(pickle.dumps(model)):
        assert_array_equal(stored.decision_function(PHOTOS[:3]), model.decision_function(PHOTOS[:3]))
        assert_array_equal(next(stored.locate(PHOTOS[1:])).labels, next(model.locate(PHOTOS[1:])).labels)
        pd.testing.assert_frame_equal(stored.audit(swaps=True), model.audit(swaps=True))


def test_an_interrupted_fit_changes_nothing_and_resumes(model, monkeypatch, tmp_path):
    batches, again = install_network(monkeypatch, tmp_path), pickle.loads(pickle.dumps(model))
    run = network.run_network

    def interrupted(*arguments):
        if len(batches) == 3:
            batches.append(0)
            raise KeyboardInterrupt
        return run(*arguments)

    monkeypatch.setattr(network, "run_network", interrupted)
    with pytest.raises(KeyboardInterrupt):
        again.fit(PHOTOS, 1 - TAGS)
    assert_array_equal(again.support_, model.support_)
    again.fit(PHOTOS, TAGS)
    assert sum(batches) == len({photo.tobytes() for photo in PHOTOS})


def test_a_frame_is_left_out_of_the_maps_and_changes_no_kind():
    def framed(photo):
        return np.pad(photo, [(4, 4), (4, 4), (0, 0)])

    model = cm.PhotoTagger().fit(list(map(framed, PHOTOS)), TAGS)
    assert model.kinds_ == ["thing"] * 2 + ["backdrop"] * 3
    photo, masks = scene("grass", ("ball", 10, 9))
    [found] = model.locate([framed(photo)])
    assert overlap(found.mask("ball"), np.pad(masks["ball"], 4)) > 0.85
    assert not found.mask("grass")[:4].any()


def test_a_keyword_that_refines_another_lies_on_the_thing():
    # Every beach ball lies on sand, and nothing else sets it apart.
    tags = TAGS.drop(columns="sand").assign(**{"beach ball": TAGS["ball"] * TAGS["sand"]})
    photo, masks = scene("sand", ("ball", 20, 30))
    [found] = cm.PhotoTagger().fit(PHOTOS, tags).locate([photo], tags.iloc[[2]])
    assert overlap(found.mask("beach ball"), masks["ball"]) > 0.9


def test_a_parent_in_the_tree_lies_on_its_children():
    tags = TAGS.assign(toy=TAGS["ball"] | TAGS["stone"])
    tags = TagTable(tags.to_numpy(), list(tags), branches={"ball": ["toy|ball"], "stone": ["toy|stone"]})
    photo, masks = scene("sky", ("stone", 20, 30))
    [found] = cm.PhotoTagger().fit(PHOTOS, tags).locate([photo])
    assert overlap(found.mask("toy"), masks["stone"]) > 0.9


def test_a_small_thing_beside_the_subject_keeps_its_own_place():
    def with_moth(photo):
        photo = photo.copy()
        photo[:11, 73:] = COLOURS["night"]
        return photo

    has_moth = (np.arange(30) % 5 > 0) & (np.arange(30) % 4 < 2)
    photos = [with_moth(photo) if has else photo for photo, has in zip(PHOTOS, has_moth, strict=True)]
    model = cm.PhotoTagger().fit(photos, TAGS.assign(moth=has_moth.astype(int)))
    [found] = model.locate([with_moth(scene("grass", ("ball", 20, 20))[0])])
    assert model.kinds_[-1] == "thing"
    assert found.mask("moth")[:11, 73:].mean() > 0.7 and found.mask("moth").mean() < 0.05


def test_a_name_counts_only_as_far_as_it_fits_the_tag_s_photos(model):
    def weights(fitted):
        return np.linalg.norm(fitted.predictor_.names.weights, axis=0)

    # Two names have changed places.
    misnamed = cm.PhotoTagger().fit(PHOTOS, TAGS.rename(columns={"ball": "stone", "stone": "ball"}))
    assert weights(model).min() > 0 and not weights(misnamed)[:2].any()
    assert_array_equal(misnamed.predict(PHOTOS), TAGS)


def test_the_quick_setting_needs_no_joint_model(monkeypatch):
    monkeypatch.setattr(index.JointModel, "checked", pytest.fail)
    assert_array_equal(cm.PhotoTagger(quick=True).fit(PHOTOS, TAGS).predict(PHOTOS), TAGS)


def test_the_model_holds_no_photo_s_point():
    photos = [np.asarray(draw(np.random.default_rng(seed))[0]) for seed in range(12)]
    fitted = cm.PhotoTagger().fit(photos, [[1, 0], [0, 1]] * 6)
    space = fitted.predictor_.space
    assert len(space.centres) and (fitted._search_space(photos, None).points @ space.centres.T).max() < 0.995


def test_two_tags_that_always_come_together_are_one_thing_only_if_they_lie_together():
    photos = [scene("sand", ("ball", 15, 9 + k))[0] if k % 2 else scene("sky")[0] + k for k in range(20)]
    tags = pd.DataFrame({name: np.arange(20) % 2 for name in ("ball", "red ball", "sand")})
    model = cm.PhotoTagger(things=["ball", "red ball"], backdrops="sand").fit(photos, tags)
    assert model.audit_pairs().query("relation == 'same thing'")[["label", "other"]].to_numpy().tolist() == [
        ["ball", "red ball"]
    ]
