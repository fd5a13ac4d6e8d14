import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline

import cmiml_numba as cm
from cmiml_numba.data.tag_table import TagTable
from cmiml_numba.text.collection import Documents
from cmiml_numba.text.finding import passage_table
from examples.make_reviews import make_reviews
from tests import fake_encoder


def test_all_above_the_threshold_are_listed_and_the_best_for_each_of_a_document_s_tags():
    documents = Documents(
        [["p", "q"], ["r", "s"]], TagTable(np.array([[1, 0], [0, 1]]), ["x", "y"], ["a", "b"])
    )
    table = passage_table(documents, np.array([[0.6, 0.7], [0.9, 0.4], [0.5, 0.1], [0.2, 0.3]]))
    assert table.to_numpy().tolist() == [
        ["a", 0, "p", "x", 0.6],
        ["a", 0, "p", "y", 0.7],
        ["a", 1, "q", "x", 0.9],
        ["b", 1, "s", "y", 0.3],
    ]
    assert passage_table(documents, np.zeros((4, 2))).shape == (0, 5)


@pytest.fixture
def model(monkeypatch, tmp_path):
    fake_encoder.install(monkeypatch, tmp_path)
    make_reviews(tmp_path)
    documents = cm.read_documents(tmp_path / "reviews.csv")
    steps = cm.TextPassages(), cm.TagAligner(allow_none=True)
    return make_pipeline(*steps).fit(documents, documents.label_frame)


def test_predicted_and_given_tags_are_located(model):
    texts = ["We sat near the back. The bus was two hours late. The ticket was far too expensive."]
    found = cm.find_passages(model, pd.Series(texts, ["new"]))
    assert found.iloc[:, [0, 1, 3]].to_numpy().tolist() == [["new", 1, "delay"], ["new", 2, "price"]]
    Y = pd.DataFrame({"price": [1], "staff": [0], "delay": [0]}, ["told"])
    found = cm.find_passages(model, texts, Y, threshold=1)
    assert found.iloc[:, [0, 1, 3]].to_numpy().tolist() == [["told", 2, "price"]]


def test_mistakes(model):
    for wrong, message in (
        (model[-1], "starts with TextPassages"),
        (make_pipeline(model[0], cm.CMIML()), "CMIML"),
    ):
        with pytest.raises(ValueError, match=message):
            cm.find_passages(wrong, ["Fine."])
    with pytest.raises(ValueError, match="threshold must be"):
        cm.find_passages(model, ["Fine."], threshold=50)
