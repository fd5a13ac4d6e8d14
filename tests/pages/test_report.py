import matplotlib
import numpy as np
import pandas as pd
from PIL import Image

from benchmarks.own_parts import concept_plot
from cmiml_numba.evaluation.summaries import result_plot
from cmiml_numba.pages.page import Picture, Section, write_report
from cmiml_numba.pages.sections import suspect_sections
from cmiml_numba.pages.tables import write_result
from cmiml_numba.photos.drawing.outlines import TINT, draw_labels, label_colours


def test_a_picture_tints_each_label_where_it_lies():
    image = draw_labels(np.zeros((100, 300, 3), dtype=np.uint8), np.array([[1, -1, 0]]), ["right", "left"])
    pixels = np.asarray(image)[20, [50, 150, 250]]
    assert np.abs(pixels - [TINT * label_colours(2)[1], (0, 0, 0), TINT * label_colours(2)[0]]).max() < 2


def test_users_text_stays_text(tmp_path):
    table = pd.DataFrame({"method": ["<script>", "=1+1", r"$\frac$"], "@score": [-1.0, 2, 3]})
    picture = Picture.of("<script>", Image.new("RGB", (4, 4)))
    section = Section("<script>", ["<script>"], table, result_plot(table, "@score", (), None), [[picture]])
    write_report("<script>", [section], tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "<script>" not in page
    assert "<td>&lt;script&gt;</td>" in page
    write_result(table, tmp_path / "table.csv")
    assert (tmp_path / "table.csv").read_text().splitlines()[:3] == [
        "method,'@score",
        "<script>,-1.0",
        "'=1+1,2.0",
    ]


def test_a_user_s_plot_settings_change_nothing():
    expected = concept_plot(np.eye(2), ["a_b", "50%"])
    with matplotlib.rc_context({"text.usetex": True, "savefig.bbox": "tight", "text.color": "white"}):
        assert concept_plot(np.eye(2), ["a_b", "50%"]) == expected
        assert matplotlib.rcParams["text.usetex"]


def test_only_what_is_likelier_wrong_than_right_is_listed():
    audit = pd.DataFrame(
        {
            "bag_id": list("abcd"),
            "label": "cat",
            "given": [True, True, False, False],
            "suspicion": [0.9, 0.1, 0.8, 0.01],
        }
    )
    assert [part.table["bag"].tolist() for part in suspect_sections(audit, "bag")] == [["a"], ["c"]]
    [clean] = suspect_sections(audit.iloc[[1, 3]], "bags")
    assert clean.table is None and "Nothing looks wrong" in clean.notes[0]
