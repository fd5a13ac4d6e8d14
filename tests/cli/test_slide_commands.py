import pickle
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import cmiml_numba as cm
from cmiml_numba.cli.main import main
from cmiml_numba.slides.feature_file import FeatureFile
from cmiml_numba.slides.folder import is_slides

HOT = 7  # the patch that has the tumour, on every other slide


@pytest.fixture
def slides(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "slides").mkdir()
    rng = np.random.default_rng(0)
    for slide in range(16):
        features = rng.normal(size=(20, 4)).astype(np.float32)
        features[HOT] += 8 * (slide % 2)
        np.save(f"slides/s{slide:02}.npy", features)
    np.save("slides/s01_coords.npy", 256 * np.indices((5, 4)).reshape(2, -1).T)
    (tmp_path / "tags.csv").write_text("id,tumor\n" + "".join(f"s{k:02},{k % 2}\n" for k in range(16)))
    return tmp_path / "slides"


def run(command):
    return main(command.split())


def hottest(folder):
    table = pd.read_csv(f"{folder}/scores/s01.csv")
    return table.loc[table["score_tumor"].idxmax(), ["instance", "x", "y"]].tolist()


def test_info_reads_no_features(slides, monkeypatch, capsys):
    monkeypatch.delattr(FeatureFile, "features")
    assert run("info slides --tags tags.csv") == 0
    assert "16 slides, 320 patches" in capsys.readouterr().out


def test_predict_writes_the_rest_and_names_every_bad_file(slides, capsys):
    assert run("fit slides --tags tags.csv --method TagFinder --model m.cmiml --jobs 1") == 0
    expected = cm.load_model("m.cmiml").decision_function(cm.read_dataset(slides).bags.loaded())
    (slides / "cut.h5").write_bytes(b"\x89HDF")
    np.save(slides / "nan.npy", np.full((2, 4), np.nan))
    Image.new("RGB", (8, 8)).save(slides / "thumbnail.png")
    assert run("predict m.cmiml slides --out p.csv --maps maps") == 1
    errors = capsys.readouterr().err
    assert "2 of 18 slides" in errors and "cut.h5" in errors and "nan.npy" in errors
    np.testing.assert_allclose(pd.read_csv("p.csv")[["score_tumor"]], expected, rtol=1e-4)
    assert hottest("maps") == [HOT, 256, 768]
    assert run("predict m.cmiml slides/s01.npy --out p.csv") == 0
    assert pd.read_csv("p.csv")[["bag_id", "tags"]].to_numpy().tolist() == [["s01", "tumor"]]


def test_predict_fails_if_no_file_can_be_scored(slides, capsys):
    data = cm.read_dataset(slides, "tags.csv")
    cm.save_model(cm.baselines.LabelFrequency().fit(data.bags, data.labels), "m.cmiml")
    (slides / "cut.h5").write_bytes(b"\x89HDF")
    assert run("predict m.cmiml slides/cut.h5 --out p.csv") == 2
    assert "none of the 1 slides" in capsys.readouterr().err and not (slides.parent / "p.csv").exists()


@pytest.mark.parametrize("names", [None, list("abcd")])
def test_predict_warns_if_only_the_model_s_features_have_names(slides, capsys, names):
    data = cm.read_dataset(slides, "tags.csv")
    cm.save_model(cm.baselines.LabelFrequency().fit(data.bags, data.labels), "m.cmiml", feature_names=names)
    assert run("predict m.cmiml slides --out p.csv") == 0
    assert ("matched by position" in capsys.readouterr().err) == bool(names)


def test_an_uncertain_label_counts_as_the_flag_says(slides, capsys):
    table = slides.parent / "tags.csv"
    table.write_text(table.read_text().replace("s03,1", "s03,-1"))
    for choice, n_tumors in (("absent", "7"), ("present", "8")):
        assert run(f"info slides --tags tags.csv --uncertain {choice}") == 0
        assert capsys.readouterr().out.split()[-2:] == ["tumor", n_tumors]
    assert run("info slides --tags tags.csv --uncertain refuse") == 2
    assert "line 5: column 'tumor' has '-1'" in capsys.readouterr().err


def test_align_draws_the_maps(slides, capsys):
    assert run("align slides --tags tags.csv --method TagFinder --out out --jobs 1") == 0
    assert hottest("out") == [HOT, 256, 768]
    assert [path.name for path in slides.parent.glob("out/heat_maps/tumor/*")] == ["s01.png"]
    assert run("align slides --tags tags.csv --out slides/out") != 0
    assert "lies inside" in capsys.readouterr().err


def test_a_folder_with_photos_stays_a_folder_of_photos(slides, capsys):
    assert is_slides(slides)
    Image.new("RGB", (8, 8)).save(slides / "a.png")
    (slides.parent / "photos.csv").write_text("photo,tags\na.png,sky\n")
    assert run("info slides --tags photos.csv") == 0
    shown = capsys.readouterr()
    assert "1 photos" in shown.out and "not its 16 feature files" in shown.err


@pytest.mark.parametrize("model", [cm.CMIML(), cm.baselines.MIMLkNN(), cm.baselines.MIMLSVM()], ids=repr)
def test_a_fitted_model_needs_no_files(slides, model):
    data = cm.read_dataset(slides, "tags.csv")
    new = data.bags.loaded()
    stored = pickle.dumps(model.fit(data.bags, data.labels))
    shutil.rmtree(slides)
    expected = model.fit(new, data.labels).decision_function(new)
    np.testing.assert_array_equal(pickle.loads(stored).decision_function(new), expected)


def test_an_audit_may_lie_among_the_feature_files_since_it_draws_no_pictures(slides):
    assert run("audit slides --tags tags.csv --method TagFinder --out slides/review --jobs 1") == 0
    assert len(pd.read_csv("slides/review/audit.csv")) == 16
    assert is_slides(slides)
