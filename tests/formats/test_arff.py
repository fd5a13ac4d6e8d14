import numpy as np
import pytest

from cmiml_numba.formats.files import read_dataset, write_dataset
from tests.formats.strategies import assert_same, small_dataset

RELATIONAL = """@relation r
@attribute id string
@attribute bag relational
@attribute u numeric
@attribute v real
@end bag
@attribute sky {0,1}
@attribute sea {0,1}
@data
007,"1,2\\n3,4",1,0
é,"5,6",0,1
"""
FLAT = "@relation {}\n@attribute a {{0,1}}\n@attribute x numeric\n@attribute b {{1,0}}\n@data\n{}\n"


@pytest.fixture
def read(tmp_path):
    def write_and_read(text, **options):
        (tmp_path / "data.arff").write_bytes(text.encode())
        return read_dataset(tmp_path / "data.arff", **options)

    return write_and_read


def write_xml(path, *names):
    nested = "".join(f'<label name="{name}">' for name in names) + "</label>" * len(names)
    path.write_text(f'<labels xmlns="http://mulan.sourceforge.net/labels">{nested}</labels>')
    return path


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("\n", "\r\n"),
        ("\n", "\r"),
        ("\n", " % it's a comment\n\n  % another\n\t"),
        ("@relation", "\ufeff@RELATION"),
        ("@attribute ", "@Attribute\t"),
        (" {0,1}", "{ '0', '1' }"),
        ('"', "'"),
        (",", " , "),
        (",", "\t"),
        ("007", "'007'"),
        ("3,4", "'3',4e0\\n"),
        ("\\n", "\\r\\n"),
        ("3,4", "{0 3, 1 4}"),
        ('é,"5,6",0,1', '{0 é, 1 "5,6", 3 1}'),
        ('",1,0', '",TRUE,no'),
    ],
)
def test_spellings(read, old, new):
    data = read(RELATIONAL.replace(old, new))
    assert [bag.tolist() for bag in data.bags] == [[[1, 2], [3, 4]], [[5, 6]]]
    assert data.labels.tolist() == [[1, 0], [0, 1]]
    assert (data.bag_ids, data.feature_names, data.label_names) == (["007", "é"], ["u", "v"], ["sky", "sea"])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("3,4", "3,?", "line 10, instance 2: 'v' is missing"),
        ("3,4", ",4", "line 10, instance 2: 'u' is empty"),
        ("3,4", "3,nan", "line 10, instance 2: 'v' is 'nan'"),
        ("3,4", "3,1_0", "line 10, instance 2: 'v' is '1_0'"),
        ("3,4", "3,4,5", "line 10, instance 2: there are 3 values"),
        ('"5,6"', "?", "line 11: the bag has no instances"),
        ('"5,6"', '"5,6', "line 11: a quote is never closed"),
        ("é", "007", "line 11: the bag id '007' is repeated from line 10"),
        (",0,1\n", ",2,1\n", r"line 11: 'sky' is '2'"),
        (",0,1\n", ",0,1,{a}\n", "line 11: .* misplaced"),
        ("v real", "v string", "line 5: features must be numbers"),
        ("sea", "sky", "line 8: .* declared twice"),
        ("@end bag\n", "", "line 8: .* no @end"),
        ("@attribute bag", "@attribute age real\n@attribute bag", "line 3: 'age' is neither"),
    ],
)
def test_faults_name_file_line_and_cause(read, old, new, message):
    with pytest.raises(ValueError, match=f"data.arff, {message}"):
        read(RELATIONAL.replace(old, new))


def test_label_problems_do_not_stop_an_unlabelled_read(read, tmp_path):
    data = read(RELATIONAL.replace(",0,1\n", ",?,?\n"), labels=tmp_path / "absent.xml", labelled=False)
    assert (data.bag_ids, data.label_names) == (["007", "é"], [])
    write_xml(tmp_path / "data.xml", "a", "b")
    assert read(FLAT.format("r", "?,2.5,?"), labelled=False).bags.instances.tolist() == [[2.5]]


def test_omitted_nominal_is_its_first_value(read, tmp_path):
    data = read(FLAT.format("r", "{1 2.5}\n{}\n1,3,0"), labels=write_xml(tmp_path / "x.xml", "b", "a"))
    assert data.bags.instances.tolist() == [[2.5], [0], [3]]
    assert (data.label_names, data.labels.tolist()) == (["a", "b"], [[0, 1], [0, 1], [1, 0]])


@pytest.mark.parametrize(("count", "labels", "features"), [(1, ["a"], ["x", "b"]), (-1, ["b"], ["a", "x"])])
def test_meka_count(read, count, labels, features):
    data = read(FLAT.format(f"'r: -C {count} -split 5'", "1,2,0"))
    assert (data.label_names, data.feature_names) == (labels, features)


def test_finding_the_xml(read, tmp_path):
    text = FLAT.format("r", "1,2,0")
    write_xml(tmp_path / "unrelated.xml", "a", "z")
    (tmp_path / "broken.xml").write_text("<")
    with pytest.raises(ValueError, match="'a' could be a label or a feature.*labels="):
        read(text)
    write_xml(tmp_path / "one.xml", "a")
    assert read(text).label_names == ["a"]
    write_xml(tmp_path / "two.xml", "b")
    with pytest.raises(ValueError, match="one.xml, two.xml all fit"):
        read(text)
    write_xml(tmp_path / "data.xml", "a", "b")
    assert read(text).label_names == ["a", "b"]
    with pytest.raises(ValueError, match="unrelated.xml lists the label 'z'"):
        read(text, labels=tmp_path / "unrelated.xml")


def test_written_file_ignores_a_stale_xml(tmp_path):
    write_xml(tmp_path / "data.xml", "sky")
    write_dataset(small_dataset(), tmp_path / "data.arff")
    assert_same(read_dataset(tmp_path / "data.arff"), small_dataset())


def test_encoding(tmp_path):
    (tmp_path / "a.arff").write_text(RELATIONAL, encoding="cp1252")
    with pytest.raises(ValueError, match="line 11: .*encoding="):
        read_dataset(tmp_path / "a.arff")
    assert read_dataset(tmp_path / "a.arff", encoding="cp1252").bag_ids == ["007", "é"]


def test_line_of_a_megabyte(read):
    data = read(RELATIONAL.replace("5,6", "\\n".join(["0.125,0.25"] * 100_000)))
    assert data.bags[1].sum(axis=0).tolist() == [12_500, 25_000]


def test_real_files(real_data):
    toy = read_dataset(real_data / "formats/toy.arff")
    assert toy.bags[1].tolist() == [[11.25, -98, 10], [31, 40.5, 7.85]]
    flat = read_dataset(real_data / "formats/sparseDataSet-test.arff")
    assert flat.bags.shape == (61, 499)
    row = np.concatenate([flat.bags[0][0], flat.labels[0]])
    assert np.flatnonzero(row).tolist() == [53, 101, 166, 190, 218, 267, 344, 410, 503]
    whole = read_dataset(real_data / "birds/miml_birds.arff")
    for name, n_bags in [("80train", 205), ("20test", 52)]:
        part = read_dataset(real_data / f"birds/miml_birds_random_{name}.arff")
        same = whole.subset([whole.bag_ids.index(bag_id) for bag_id in part.bag_ids])
        assert len(part) == n_bags
        np.testing.assert_array_equal(part.labels, same.labels)
        np.testing.assert_allclose(part.bags.instances, same.bags.instances, atol=1e-6)


FILTER = "weka.filters.unsupervised.instance.RemoveWithValues -S 0.0 -C 1"


@pytest.mark.parametrize("relation", [f"r-{FILTER}", f"r: -{FILTER}", f"r: -C -1 -{FILTER}", "r -C 1"])
def test_a_filter_s_options_are_not_meka_s(read, tmp_path, relation):
    write_xml(tmp_path / "data.xml", "b")
    data = read(FLAT.format(f"'{relation}'", "1,2,0"))
    assert (data.label_names, data.feature_names) == (["b"], ["a", "x"])


@pytest.mark.parametrize("relation", ["r -C -1", f"r: -C -1-{FILTER}", f"r-{FILTER}: -C -1"])
def test_meka_s_count_is_found_beside_a_filter_and_without_a_colon(read, relation):
    assert read(FLAT.format(f"'{relation}'", "1,2,0")).label_names == ["b"]


def propositional(relation="r", bag="bag {1,2}", rows="1,5,1\n1,6,1\n2,7,0"):
    attributes = f"@attribute {bag}\n@attribute x real\n@attribute class {{0,1}}"
    return f"@relation '{relation}'\n{attributes}\n@data\n{rows}"


@pytest.mark.parametrize(
    "text",
    [
        propositional(),
        propositional("r: -C -1"),
        propositional("r: -C -1", "bag numeric"),
        propositional("r: -C -1", "id string"),
        propositional(rows="1,5,1\n2,7,0\n1,6,1"),
        propositional("r-weka.filters.unsupervised.attribute.MultiInstanceToPropositional-A1", "drug {1,2}"),
    ],
)
def test_weka_s_propositional_form(read, text):
    data = read(text)
    assert [bag.tolist() for bag in data.bags] == [[[5], [6]], [[7]]]
    assert (data.bag_ids, data.labels.tolist(), data.label_names) == (["1", "2"], [[1], [0]], ["class"])
    assert read(text, labelled=False).bags.instances.tolist() == [[5], [6], [7]]


def test_named_molecules_are_bags(read):
    assert read(propositional(bag="molecule_name {a,b}", rows="b,5,1\nb,6,1\na,7,0")).bag_ids == ["b", "a"]


def test_a_bag_s_rows_must_agree(read):
    with pytest.raises(
        ValueError, match="line 7: .* from line 6, but the rows disagree on the label 'class'"
    ):
        read(propositional(rows="1,5,1\n1,6,0"))


@pytest.mark.parametrize(
    ("bag", "rows"), [("bag {0,1}", "1,5,1\n0,6,1\n1,7,0"), ("drug {1,2}", "1,5,1\n1,6,1\n2,7,0")]
)
def test_a_feature_that_may_be_the_bag_id_is_named(read, bag, rows):
    with pytest.warns(UserWarning, match="is taken for a feature.* call it bag_id"):
        assert read(propositional("r: -C -1", bag, rows)).bags.shape == (3, 2)


@pytest.mark.parametrize(
    ("old", "new"),
    [(",0,1\n", ",0,1,{2}\n"), ('é,"5,6",0,1', '{0 é,1 "5,6",3 1}, {0.5}'), ("3,4", "3,4,{2}")],
)
def test_weights_are_ignored_with_a_warning(read, old, new):
    with pytest.warns(UserWarning, match=r"line 1.*weights of rows are ignored \(1 are not 1\)"):
        data = read(RELATIONAL.replace(old, new))
    assert_same(
        data, read(RELATIONAL.replace("sky {0,1}", "sky {0,1} {0.5}").replace(",1,0\n", ",1,0,{1}\n"))
    )


def test_a_no_break_space_may_be_in_a_name(read):
    data = read(
        RELATIONAL.replace("sky", "blue\xa0sky").replace("007", "no.\xa07").replace(" u ", "\xa0u\xa0")
    )
    assert (data.label_names[0], data.bag_ids[0], data.feature_names) == (
        "blue\xa0sky",
        "no.\xa07",
        ["u", "v"],
    )


@pytest.mark.parametrize(("no", "yes"), ["ny", "ft", "FT"])
def test_labels_of_one_letter(read, no, yes):
    text = RELATIONAL.replace("0,1", f"{no},{yes}").replace(",1,0", f",{yes},{no}")
    assert read(text).labels.tolist() == [[1, 0], [0, 1]]
