import os
import tempfile
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cmiml_numba as cm
from cmiml_numba.data.names import folded_name
from tests.photos.keywords.samples import ODD_TAGS, files, lists_in, photo, read, sidecar, write, xmp


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n"])
def test_only_the_changed_keywords_differ_in_a_sidecar(line_end):
    original = photo("a.jpg").read_bytes()
    sidecar("a.XMP", xmp(flat=["cat", "other"]).replace(b"\n", line_end)).chmod(0o640)
    assert write("a.jpg", Cat=[0], dog=[1]) == ["a.XMP"]
    expected = xmp(flat=["other", "dog"]).replace(b"\n", line_end)
    assert files() == {Path("a.jpg"): original, Path("a.XMP"): expected}
    assert Path("a.XMP").stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize(
    "data",
    [
        xmp(),
        xmp("<dc:subject/>"),
        xmp("<dc:subject><rdf:Bag/></dc:subject>"),
        xmp("<dc:subject>cat</dc:subject>"),
        xmp("<dc:subject><rdf:Bag><!-- note --><rdf:li>cat</rdf:li><rdf:li/></rdf:Bag></dc:subject>"),
        xmp("<dc:subject>cat</dc:subject>", flat=["cat"]),
        xmp(attributes="dc:subject = 'cat'"),
        xmp(digikam=["cat"]),
        xmp(flat=["cat"]).replace(b"rdf:", b"r:").replace(b":rdf", b":r"),
        xmp().replace(b"rdf:", b"r:").replace(b":rdf", b":r"),
        b"\xef\xbb\xbf<?xml version='1.0' encoding='UTF-8'?>" + xmp(flat=["cat"]),
        b'<RDF xmlns="http://www.w3.org/1999/02/22-rdf-syntax-ns#"/>',
    ],
    ids=range(12),
)
def test_any_layout_is_changed_and_keeps_the_rest(data):
    photo("a.jpg")
    sidecar("a.xmp", data)
    write("a.jpg", cat=[0], dog=[1])
    assert read() == {"a.jpg": {"dog"}}
    for kept in (b"<!-- a comment -->", b"<!-- note -->", b'xmp:Rating="4"', b"a&#xA;b", b"<?xpacket end"):
        assert (kept in data) == (kept in Path("a.xmp").read_bytes())


def test_a_new_sidecar_takes_over_what_it_hides():
    photo("a.jpg", flat=["cat", "rare"], lr=["place|rare", "cat"])
    write("a.jpg", cat=[0], dog=[1])
    assert lists_in("a.jpg.xmp") == {"subject": ["rare", "dog"], "hierarchicalSubject": ["place|rare", "dog"]}


def test_the_last_tag_does_not_come_back():
    photo("a.jpg", flat=["cat"])
    photo("b.jpg", flat=["cat"])
    assert write("a.jpg b.jpg", cat=[0, 1]) == ["a.jpg.xmp"]
    with pytest.warns(UserWarning, match="having no tag"):
        assert read() == {"a.jpg": set(), "b.jpg": {"cat"}}


def test_adding_removes_nothing_and_an_unchanged_photo_gets_no_write():
    photo("a.jpg", flat=["cat"])
    photo("b.jpg", flat=["Dog"])
    photo("c.jpg")
    for written in (["a.jpg.xmp"], []):
        assert write("a.jpg b.jpg c.jpg", "add", cat=[0, 0, 0], dog=[1, 1, 0]) == written
    assert lists_in("a.jpg.xmp")["subject"] == ["cat", "dog"]


def test_every_hierarchy_follows_the_change():
    photo("a.jpg")
    photo("b.jpg", lr=["place|sea"])
    slashed = ["animal/cat", "sky"]
    sidecar("a.xmp", flat=["cat", "sky"], lr=["animal|cat", "sky"], digikam=slashed, microsoft=slashed)
    write("a.jpg b.jpg", cat=[0, 0], animal=[1, 0], sea=[1, 1])
    assert lists_in("a.xmp") == {
        "subject": ["sky", "place", "sea"],
        "hierarchicalSubject": ["sky", "place|sea", "animal"],
        "TagsList": ["sky", "place/sea", "animal"],
        "LastKeywordXMP": ["sky", "place/sea", "animal"],
    }


def test_a_branch_goes_when_all_its_levels_do_and_darktable_s_notes_stay():
    photo("a.jpg")
    sidecar("a.xmp", flat=["animal", "cat", "jpg"], lr=["animal|cat", "darktable|format|jpg"])
    write("a.jpg", animal=[0], cat=[0], dog=[1])
    assert lists_in("a.xmp") == {
        "subject": ["jpg", "dog"],
        "hierarchicalSubject": ["darktable|format|jpg", "dog"],
    }


def test_a_parent_comes_and_stays_with_its_child():
    photo("a.jpg", flat=["sky"])
    photo("b.jpg", lr=["animal|cat"])
    for written in (["a.jpg.xmp"], []):
        with pytest.warns(UserWarning, match="parents.*animal on a.jpg.*animal on b.jpg"):
            assert write("a.jpg b.jpg", animal=[0, 0], cat=[1, 1]) == written
    assert lists_in("a.jpg.xmp")["hierarchicalSubject"] == ["sky", "animal|cat"]


def test_a_tag_of_several_branches_is_added_to_none():
    photo("a.jpg", lr=["animal|crane"])
    photo("b.jpg", lr=["machine|crane"])
    photo("c.jpg")
    write("a.jpg b.jpg c.jpg", crane=[1, 1, 1])
    assert lists_in("c.jpg.xmp") == {"subject": ["crane"], "hierarchicalSubject": ["crane"]}


def test_both_sidecars_get_the_change():
    photo("a.jpg")
    sidecar("a.xmp", flat=["cat", "first"])
    sidecar("a.jpg.xmp", flat=["cat", "second"])
    assert write("a.jpg", cat=[0]) == ["a.jpg.xmp", "a.xmp"]
    assert (lists_in("a.xmp"), lists_in("a.jpg.xmp")) == ({"subject": ["first"]}, {"subject": ["second"]})


def test_a_shared_sidecar_is_left_alone():
    photo("a.jpg")
    photo("a.png")
    sidecar("a.xmp", flat=["cat", "sky"])
    assert write("a.jpg", cat=[0]) == ["a.jpg.xmp"]
    assert read() == {"a.jpg": {"sky"}, "a.png": {"cat", "sky"}}


def test_the_name_of_a_new_sidecar():
    paths = [photo(name) for name in ("a.jpg", "b.jpg", "c.jpg", "c.png", "new/d.jpg", "new/e.jpg")]
    sidecar("a.xmp")
    assert write("b.jpg c.jpg new/d.jpg", cat=[1, 1, 1]) == ["b.xmp", "c.jpg.xmp", "new/d.jpg.xmp"]
    assert cm.write_keywords(paths[5:], [[1]], label_names=["cat"], naming="stem") == [Path("new/e.xmp")]


def test_odd_tags_survive_beside_hierarchies():
    photo("a.jpg")
    sidecar("a.xmp", lr=["x|y"], digikam=["x/y"])
    cm.write_keywords(["a.jpg"], pd.DataFrame(1, [0], ODD_TAGS))
    assert read() == {"a.jpg": {"x", "y", *ODD_TAGS}}


@given(
    st.lists(
        st.text(st.characters(exclude_categories=["C"]), max_size=8).filter(str.strip),
        min_size=1,
        max_size=4,
        unique_by=folded_name,
    )
)
def test_any_printable_tags_survive(tags):
    with tempfile.TemporaryDirectory() as folder:
        cm.write_keywords([photo(Path(folder, "a.jpg"))], [[1] * len(tags)], label_names=tags)
        assert sorted(cm.read_photos(folder, keywords=True).label_names) == sorted(tags)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"label_names": ["bell\a", "b"]}, "XML cannot hold the character U.0007"),
        ({"label_names": ["\ud800", "b"]}, "U.D800"),
        ({"label_names": ["a\nb", "b"]}, "line break"),
        ({"label_names": [" ", "b"]}, "blank"),
        ({"label_names": ["x" * 1001, "b"]}, "longer than 1,000"),
        ({"label_names": ["Cat", "cat"]}, "read back as one"),
        ({"label_names": ["cat"]}, "1 label_names, but Y has 2"),
        ({"label_names": None}, "need names"),
        ({"Y": pd.DataFrame(1, ["b.jpg", "a.jpg"], ["x", "y"])}, "another order"),
        ({"Y": pd.DataFrame(1, ["a.jpg", "c.jpg"], ["x", "y"])}, "'c.jpg' would tag 'b.jpg'"),
        ({"Y": [[0.7, 1], [1, 1]]}, "unknown label coding"),
        ({"paths": ["a.jpg", "./a.jpg"]}, "given twice"),
        ({"paths": ["a.jpg", "gone.jpg"]}, "no photo gone.jpg"),
        ({"paths": ["a.jpg", "b.xmp"]}, "is a sidecar"),
        ({"paths": "a.jpg"}, "a list of photos"),
        ({"mode": "replace"}, "mode"),
    ],
)
def test_bad_arguments_write_nothing(change, cause):
    arguments = {"paths": [photo("a.jpg"), photo("b.jpg")], "Y": [[1, 1]] * 2, "label_names": ["x", "y"]}
    sidecar("b.xmp")
    before = files()
    with pytest.raises((ValueError, FileNotFoundError), match=cause):
        cm.write_keywords(**arguments | change)
    assert files() == before


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"<broken", "damaged"),
        (xmp(flat=["cat"]).decode().encode("utf-16"), "save it as UTF-8"),
        (b"<?xml version='1.0' encoding='ISO-8859-1'?>" + xmp(flat=["cat"]), "save it as UTF-8"),
        (xmp(), "read-only"),
    ],
    ids=range(4),
)
def test_one_bad_sidecar_stops_every_write(data, cause, monkeypatch):
    photo("a.jpg")
    photo("b.jpg")
    sidecar("b.xmp", data)
    # The tests may run as root, who can write anything.
    monkeypatch.setattr(os, "access", lambda path, mode: Path(path).name != "b.xmp")
    before = files()
    with pytest.raises((ValueError, PermissionError), match=f"b.xmp.*{cause}"):
        write("a.jpg b.jpg", été=[1, 1])
    assert files() == before


def test_two_links_to_one_sidecar_cannot_differ():
    photo("a.jpg")
    photo("b.jpg")
    Path("b.xmp").symlink_to(sidecar("a.xmp"))
    with pytest.raises(ValueError, match="are one file"):
        write("a.jpg b.jpg", cat=[1, 0], dog=[0, 1])
