"""The second stage: the words of passages, and answers about single instances."""

import io
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from sklearn.preprocessing import normalize

import cmiml_numba as cm
from cmiml_numba.data.tag_table import joined
from cmiml_numba.models import refining
from cmiml_numba.models.answers import with_evidence
from cmiml_numba.models.words import Words
from examples.make_reviews import PLAIN, make_reviews

pytestmark = pytest.mark.filterwarnings("ignore::cmiml_numba.models.tag_problems.TagWarning")


def frame(*rows):
    return pd.DataFrame(rows, columns=["bag_id", "position", "label", "present"])


def confounded(seed, n_bags=40):
    """Instance 0 of every other bag has the tag. Instance 1 always comes with it, and stands out more."""
    bags = np.random.default_rng(seed).normal(size=(n_bags, 6, 4))
    bags[::2, 0, 0] += 5
    bags[::2, 1, 1] += 7
    return bags, pd.DataFrame({"tag": np.arange(n_bags) % 2 == 0})


def test_the_word_matrix_is_tf_idf():
    documents = [[first, second] for first in PLAIN for second in PLAIN[:3]]
    words = Words.of(documents)
    found = words.matrix([*documents, ["?!"]])
    hasher = HashingVectorizer(analyzer="char_wb", ngram_range=(3, 5), alternate_sign=False, norm=None)
    texts = [" ".join(set(text.lower().strip(".").split())) for passages in documents for text in passages]
    counts = hasher.transform(texts)[:, words.buckets].toarray()
    n_documents = np.count_nonzero(counts[::2] + counts[1::2], axis=0)
    expected = normalize(counts * (1 + np.log(len(documents) / n_documents)))
    assert_allclose((found.words @ found.grams).toarray(), np.r_[expected, 0 * expected[:1]], atol=1e-6)
    assert n_documents.min() >= 3


def test_the_solver_finds_the_penalised_logistic_regression():
    rng = np.random.default_rng(0)
    documents = [[text] for text in rng.choice(PLAIN, 80)]
    text = Words.of(documents).matrix(documents)
    dense = np.c_[rng.normal(size=(80, 3)), np.ones(80)].astype(np.float32)
    targets, counts = dense[:, :2] + rng.normal(size=(80, 2)) > 0, rng.integers(3, size=(80, 2))
    targets[counts == 0] = True
    for column in range(2):  # With even classes, no base rate is taken out.
        side = targets[:, column] == (targets[:, column] @ counts[:, column] < counts[:, column].sum() / 2)
        counts[np.flatnonzero(side & (counts[:, column] > 0))[0], column] += abs(
            counts[:, column] @ (2 * targets[:, column] - 1)
        )
    weights, word_weights, logits = refining.fit_logistic(dense, text, 1, targets, counts, 60)
    features = np.c_[dense, (text.words @ text.grams).toarray()]
    assert_allclose(features @ np.r_[weights, word_weights], logits, atol=1e-3)
    for column in range(2):
        naive = LogisticRegression(C=1 / refining._RIDGE, fit_intercept=False, tol=1e-8, max_iter=1000)
        naive.fit(features, targets[:, column], counts[:, column])
        assert_allclose(logits[:, column], naive.decision_function(features), atol=0.02)


@pytest.mark.parametrize("kind", [cm.TagFinder, cm.Tagger, cm.TagAligner, cm.AutoTagger])
def test_answers_stick_and_teach(kind, tmp_path):
    bags, Y = confounded(0)
    evidence = frame(*((bag, k, "tag", k == 0) for bag in range(0, 30, 2) for k in (0, 1)))
    settings = {"allow_none": True} if kind in (cm.Tagger, cm.TagAligner) else {}
    cm.save_model(kind(**settings).fit(bags, Y, evidence=evidence), tmp_path / "model")
    model, plain = cm.load_model(tmp_path / "model"), kind(**settings).fit(bags, Y)
    for tags in (None, Y):
        assert (model.predict_instance_proba(bags, tags).reshape(40, 6)[:30:2, :2] == [1, 0]).all()
    assert (model.predict_instances(bags, Y).reshape(40, 6)[:30:2, :2] == [0, -1]).all()
    new, truth = confounded(1)[0], np.arange(240) % 12 == 0
    before, after = (
        average_precision_score(truth, fitted.predict_instance_proba(new)) for fitted in (plain, model)
    )
    assert before < 0.8 and after > 0.9


def test_a_large_set_is_sampled(monkeypatch):
    monkeypatch.setattr(refining, "_MOST_ROWS", 150)
    bags, Y = confounded(0)
    evidence = frame(*((bag, k, "tag", k == 0) for bag in range(0, 30, 2) for k in (0, 1)))
    unanswered = cm.TagFinder().fit(bags, Y, evidence=evidence).instance_probabilities_.reshape(40, 6)[30::2]
    assert (unanswered.argmax(axis=1) == 0).all()


def test_a_yes_gives_the_tag_and_a_no_takes_none():
    bags, Y = confounded(0, 20)
    Y = Y.astype(float).rename(index="b{}".format).mask(lambda tags: tags.index.to_numpy()[:, None] == "b5")
    evidence = frame(
        ("b1", 2, "TAG", "yes"), ("b5", 1, "tag", "no"), *(("b0", k, "tag", 0) for k in range(6))
    )
    model = cm.TagFinder().fit(bags, Y, evidence=evidence)
    assert model.tags_[:2, 0].all()
    assert model.instance_probabilities_[[0, 1, 8, 31], 0].tolist() == [0, 0, 1, 0]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([(99, 0, "tag", 1)], "row 0.*no item 99"),
        ([(0, 0, "tga", 1)], "no tag 'tga'"),
        ([(0, 6, "tag", 1)], "position 6.*last is 5"),
        ([(0, -1, "tag", 1)], "whole number"),
        ([(0, np.nan, "tag", 1)], "whole number"),
        ([(0, 1, "tag", "maybe")], "yes or no"),
        ([(0, 1, "tag", 1), (0, 1, "tag", 0)], "row 1.*opposite"),
    ],
)
def test_bad_evidence_is_named(rows, message):
    with pytest.raises(ValueError, match=message):
        cm.AutoTagger().fit(*confounded(0, 10), evidence=frame(*rows))


def test_a_model_that_cannot_use_evidence_refuses_it():
    with pytest.raises(ValueError, match="evidence needs Tagger"):
        cm.AutoTagger(model=cm.CMIML()).fit(*confounded(0, 10), evidence=frame((0, 0, "tag", 1)))


def test_evidence_follows_its_rows():
    table = with_evidence(cm.TagTable(np.eye(3), list("xyz"), list("abc")), frame(("c", 4, "x", False)))
    assert joined([cm.TagTable(np.eye(3), list("xyz"), list("def")), table.subset([2, 0])]).evidence[2:] == [
        {},
        {"x": {4: False}},
        {},
    ]


def test_a_set_s_own_truth_is_not_used():
    bags, Y = confounded(0, 20)
    knowing = cm.Dataset(bags, Y, instance_tags=(np.arange(120) % 12 == 0)[:, None])
    assert "refinement_" not in vars(cm.TagFinder().fit(knowing))


def test_text_needs_no_torch_and_the_model_holds_no_word(tmp_path):
    make_reviews(tmp_path, 45)
    documents = cm.read(tmp_path / "reviews.csv")
    model = cm.AutoTagger().fit(documents)
    assert "words alone" in model.choice_
    cm.save_model(model, file := Path(tmp_path, "model"))
    for content in (file.read_bytes(), pickle.dumps(model)):
        assert not any(word in content for word in (b"wedding", b"sister", b"expensive"))
    new = ["I had booked on Monday. Our train was hours late. We sat near the back."]
    found = cm.find_passages(cm.load_model(file), new)
    assert found[["position", "tag"]].to_numpy().tolist() == [[1, "delay"]]


def test_words_find_what_the_encoder_cannot():
    """The features are noise."""
    rng = np.random.default_rng(0)
    has_tag = np.arange(90) % 2
    bags = cm.Bags(rng.normal(size=(90, 5, 3)))
    bags.passages = [
        rng.permutation([*rng.choice(PLAIN, 4), ["Fine.", "Too late."][tag]]).tolist() for tag in has_tag
    ]
    model = cm.AutoTagger().fit(bags[:60], has_tag[:60])
    truth = np.concatenate(bags.passages[60:]) == "Too late."
    assert average_precision_score(truth, model.predict_instance_proba(bags[60:])) > 0.99
    assert (model.predict(bags[60:])[:, 0] == has_tag[60:]).all()
    with pytest.warns(UserWarning, match="without their text"):
        assert model.score(list(bags[60:]), has_tag[60:]) < 0.9


@pytest.mark.parametrize("kind", [cm.TagFinder, cm.Tagger, cm.AutoTagger])
def test_a_yes_sticks_to_its_item_too(kind):
    bags, Y = confounded(0)
    model = kind().fit(bags, Y, evidence=frame((1, 3, "tag", "yes"), (3, 3, "tag", "no")))
    assert model.predict(bags)[:4, 0].tolist() == [1, 1, 1, 0]
    if kind is cm.AutoTagger:
        assert [found.tags for found in model.locate(bags[[1, 3]])] == [["tag"], []]


def test_normal_tissue_in_a_tumour_s_slide_leaves_its_class_alone():
    bags = np.random.default_rng(0).normal(size=(45, 6, 4))
    bags[1::3, 0, 0] += 6
    bags[2::3, 0, 1] += 6
    classes = ["normal", "adeno", "squamous"] * 15
    evidence = frame((1, 2, "normal", "yes"), (4, 2, "normal", "yes"), (4, 0, "adeno", "yes"))
    model = cm.TagFinder().fit(bags, classes, evidence=evidence)
    assert model.describe_tags()["n_bags"].tolist() == [15, 15, 15]
    assert model.describe_tags().loc["normal", "note"] == "the default class, which gets no map"
    found = model.predict_instance_proba(bags).reshape(45, 6, 3)
    assert not found[[1, 4], 2].any() and found[4, 0, 0] == 1


def test_copies_of_a_bag_keep_each_other_s_answers():
    bags, Y = confounded(0, 20)
    bags[3] = bags[1]
    model = cm.TagFinder().fit(bags, Y, evidence=frame((1, 2, "tag", 1), (3, 4, "tag", 1)))
    assert model.predict_instance_proba(bags[1:2])[[2, 4], 0].tolist() == [1, 1]


@pytest.mark.parametrize("dtype", [None, str, {"bag_id": float, "position": float}])
def test_a_frame_from_a_csv_file_finds_its_items(dtype):
    read = pd.read_csv(io.StringIO("bag_id,position,label,present\n007,1,x,TRUE\n010,0,y,no\n"), dtype=dtype)
    table = with_evidence(cm.TagTable(np.zeros((3, 2)), ["x", "y"], ["010", "007", "a"]), read)
    assert table.evidence == [{"y": {0: False}}, {"x": {1: True}}, {}]


@pytest.mark.parametrize(("ids", "named"), [(["a", "a"], "a"), (["07", "007"], 7)])
def test_an_id_that_fits_several_items_is_refused(ids, named):
    with pytest.raises(ValueError, match="several items have the id"):
        with_evidence(cm.TagTable(np.eye(2), ["x", "y"], ids), frame((named, 0, "x", 1)))


def test_a_name_in_one_patient_s_documents_is_not_kept():
    bags = cm.Bags(np.random.default_rng(0).normal(size=(24, 2, 3)))
    bags.passages = [[PLAIN[row % 3], "Zbyszek" if row < 4 else "Fine."] for row in range(24)]

    def n_kept(groups):
        model = cm.AutoTagger().fit(bags, np.arange(24) % 2, groups=groups)
        return model.model_.refinement_.words.matrix([["Zbyszek"]]).grams.nnz

    assert n_kept(None) > 0
    assert n_kept(np.arange(24) // 4) == 0


def test_a_model_file_holds_no_answered_item_s_id(tmp_path):
    bags, Y = confounded(0, 20)
    model = cm.AutoTagger().fit(bags, Y.rename(index="ward{}".format), evidence=frame(("ward1", 2, "tag", 1)))
    cm.save_model(model, tmp_path / "model")
    assert b"ward" not in (tmp_path / "model").read_bytes()
