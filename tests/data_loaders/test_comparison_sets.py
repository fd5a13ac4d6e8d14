import shlex
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

import data_loaders
from cmiml_numba.cli.parser import build_parser
from data_loaders import DataUnavailableError, abstract_paintings, corel5k_blobs
from data_loaders.sources import Source


@pytest.fixture(autouse=True)
def no_downloads(monkeypatch):
    monkeypatch.setattr(Source, "download", lambda source, path: pytest.fail(f"{path} was downloaded"))


@pytest.fixture
def no_checksums(monkeypatch):
    monkeypatch.setattr(Source, "check", lambda source, path: None)


def write(folder, files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (folder / name).write_text(text)


def present(home):
    return set(data_loaders.listing(home).query("present")["name"])


def test_the_listing_finds_files_without_reading_them(tmp_path):
    table = data_loaders.listing(tmp_path)
    assert list(table) == ["name", "summary", "terms", "present"]
    assert list(table["name"]) == list(data_loaders.DATASETS)
    assert present(tmp_path) == {"digits", "digits-sparse"}
    write(tmp_path / "reuters", {"miml-text-data.mat": ""})
    write(tmp_path / "birds", {"miml_birds.arff": ""})
    write(tmp_path / "msrc/unpacked/GroundTruth", {})
    assert present(tmp_path) == {"digits", "digits-sparse", "reuters", "msrc", "msrc350", "msrc-photos"}


def test_corel5k_joins_its_parts_and_keeps_their_shared_words(tmp_path, no_checksums):
    files = {
        "words": "sky\nsea\ncat\nsun\n",
        "blobs": "1 2\n3 4\n5 6\n",
        "blob_counts": "2\n1\n",
        "document_words": "1 2 -99 \n4 -99 -99 \n",
        "test_1_blobs": "7 8\n",
        "test_1_blob_counts": "1\n",
        "test_1_document_words": "4 3 1 0 \n",
    }
    write(tmp_path / "corel5k", files)
    data = data_loaders.load("corel5k-blobs", tmp_path)
    assert [bag.tolist() for bag in data.bags] == [[[1, 2], [3, 4]], [[5, 6]], [[7, 8]]]
    assert (list(data.label_names), data.labels.tolist()) == (["sky", "sun"], [[1, 0], [0, 1], [1, 1]])
    assert list(data.bag_ids) == ["train_1", "train_2", "test_1"]
    assert list(data_loaders.load("corel5k-test", tmp_path).label_names) == ["sky", "cat", "sun"]


def test_corel5k_s_training_features_are_checked_as_git_would(tmp_path):
    write(tmp_path / "corel5k", {"blobs": "hello\n"})
    source = corel5k_blobs.TRAINING[0]
    assert replace(source, sha256="ce013625030ba8dba906f756967f9e9ca394464a").fetch(tmp_path).name == "blobs"
    with pytest.raises(DataUnavailableError, match="checksum differs"):
        source.fetch(tmp_path)


def test_paintings_take_the_emotions_with_over_half_the_leading_votes(tmp_path, no_checksums):
    folder = tmp_path / abstract_paintings.PAINTINGS
    with pytest.raises(DataUnavailableError, match=r"testImages_abstract\.zip in .*DATASET"):
        data_loaders.load("abstract-paintings", tmp_path)
    write(folder, {"../ABSTRACT_groundTruth.csv": "filename,Awe,Fear,Sad\rb.jpg,6,3,4\ra.jpg,0,1,0"})
    for name, colour in [("a.jpg", "red"), ("b.jpg", "blue")]:
        Image.new("RGB", (30, 20), colour).save(folder / name)
    data = data_loaders.load("abstract-paintings", tmp_path, features="histograms")
    assert (list(data.label_names), data.labels.tolist()) == (["Awe", "Fear", "Sad"], [[1, 0, 1], [0, 1, 0]])
    assert [photo.name for photo in data.origin.photos] == list(data.bag_ids) == ["b.jpg", "a.jpg"]
    assert_array_equal(data.origin.regions.transform(data.origin.photos).instances, data.bags.instances)


@pytest.mark.parametrize("name", ["iaps", "msra-mm"])
def test_an_unavailable_set_gives_a_command_that_parses(name, tmp_path):
    with pytest.raises(DataUnavailableError, match=f"{name.upper()} cannot be downloaded") as caught:
        data_loaders.load(name, tmp_path)
    command = shlex.split(str(caught.value).partition("run: cmiml ")[2])
    assert str(build_parser().parse_args(command).out) == str(Path("results", name))


@pytest.mark.parametrize(
    ("name", "instances", "labels"),
    [("reuters", (7119, 243), (2000, 7)), ("corel5k-test", (4686, 36), (500, 263))],
)
def test_the_real_sets_have_their_known_shapes(name, instances, labels, real_data):
    data = data_loaders.load(name, real_data)
    assert (data.bags.instances.shape, data.labels.shape) == (instances, labels)
    assert data.labels.any(axis=1).all()
    assert name in present(real_data)


def test_the_real_votes_give_every_painting_a_label(real_data):
    votes = pd.read_csv(abstract_paintings.VOTES.fetch(real_data), index_col=0)
    labels = abstract_paintings.labels_from_votes(votes.to_numpy())
    assert (labels.shape, labels.sum(), np.all(labels.any(axis=1))) == ((280, 8), 584, True)
    assert all((real_data / abstract_paintings.PAINTINGS / name).is_file() for name in votes.index)
