import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cmiml_numba as cm

SPARSE = "i1,B1,1,1:4,3:-2\ni2,B1,1,2:1.5,4:7\ni3,B2,0,3:3\ni4,B2,0,1:9,2:8,3:7,4:6\n"
BLOCKS = ">X1\n0.10\t0.2\t\n0.4\t0.5\t\n>X2\n0.7\t0.8\t\n>X3\n1.0\t0\t\n0.5\t0.75\t\n0.375\t0.625\t\n"
LABELS = ">X3\n1\t1\t\n>X1\n1\t-1\t\n>X2\n-1\t1\t\n"


@pytest.fixture
def read(tmp_path):
    def write_and_read(text, labels=None, **options):
        (tmp_path / "a.data").write_bytes(text.encode())
        if labels:
            (tmp_path / "b.txt").write_bytes(labels.encode())
        return cm.read_dataset(tmp_path / "a.data", labels and tmp_path / "b.txt", **options)

    return write_and_read


@pytest.mark.parametrize("options", [{}, {"header": False, "bag_column": 1, "label_columns": [2]}])
@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("\n", "\n"),
        ("\n", ",,\r\n\r\n"),
        (",", ";"),
        (",", " "),
        (",", ", "),
        (r",(\d:)", r" \1"),
        ("^", "\ufeff"),
    ],
)
def test_sparse_rows(read, old, new, options):
    data = read(re.sub(old, new, SPARSE), **options)
    assert [bag.tolist() for bag in data.bags] == [
        [[4, 0, -2, 0], [0, 1.5, 0, 7]],
        [[0, 0, 3, 0], [9, 8, 7, 6]],
    ]
    assert (data.bag_ids, data.labels.tolist()) == (["B1", "B2"], [[1], [0]])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("2:8", "0:8", "line 4: the index 0 is too small"),
        ("2:8", "1:8", "line 4: the index 1 is repeated"),
        ("2:8", "8", "line 4: '8' is not an index and a finite number"),
        ("2:8", "2:nan", "line 4: '2:nan' is not"),
        ("2:8", "999999999:8", "would unpack to 3,999,999,996"),
        ("i4,B2,0", "i4,B2,1", "line 4: the rows of bag 'B2' disagree"),
        ("i1,B1,1", "i1,B1,#N/A", "line 1: .*'#N/A'"),
        ("i3,B2,0,3:3", "i3", "line 3: a sparse row starts with"),
    ],
)
def test_bad_sparse_rows(read, old, new, message):
    with pytest.raises(ValueError, match=f"a.data.*{message}"):
        read(SPARSE.replace(old, new))


def test_titles_above_sparse_rows_are_named_and_skipped(read):
    with pytest.warns(UserWarning, match=r"skipped \(2\): 'sep=', 'Drugs of the year 2024'"):
        assert read("sep=,\nDrugs of the year 2024\n\n" + SPARSE).bags.sizes.tolist() == [2, 2]


def test_a_table_with_colons_is_still_a_table(read):
    assert read("bag,1:10,1:20,1:30\np,5,6,7\n").feature_names == ["1:10", "1:20", "1:30"]
    assert read("1.5,2,3,1:100\n", header=False, bag_column=3, labelled=False).bag_ids == ["1:100"]


@pytest.mark.parametrize(
    ("old", "new"),
    [("\n", "\n"), ("\n", "\r\n\r\n"), ("\t", "  "), ("\t", ","), (r"(X\d)", r"\1\t\t"), (r"\.", ",")],
)
def test_blocks(read, old, new):
    data = read(re.sub(old, new, BLOCKS), re.sub(old, new, LABELS))
    assert (data.bag_ids, data.bags.sizes.tolist()) == (["X1", "X2", "X3"], [2, 1, 3])
    assert data.bags[0].tolist() == [[0.1, 0.2], [0.4, 0.5]]
    assert data.labels.tolist() == [[1, 0], [0, 1], [1, 1]]


def test_blocks_with_a_table_of_labels(read):
    data = read(BLOCKS, "id,tags\nX2,b\nX1,a\nX3,a|b\n")
    assert (data.label_names, data.labels.tolist()) == (["a", "b"], [[1, 0], [0, 1], [1, 1]])


@pytest.mark.parametrize(
    ("blocks", "labels", "message"),
    [
        (BLOCKS.replace("X2", "X1"), LABELS, "a.data, line 4: the bag id 'X1' is repeated from line 1"),
        (BLOCKS + ">X4", LABELS, "line 10: the block 'X4' has no rows"),
        (BLOCKS + "1", LABELS, "line 10: 1 values, but line 2 has 2"),
        (BLOCKS.replace("0.8", "MKV"), LABELS, "line 5: .*'MKV'"),
        (BLOCKS, LABELS.replace("X2", "X4"), "b.txt has no labels for the bags 'X2'"),
        (LABELS, BLOCKS, "labels file .*b.txt: 'X1' has 2 rows"),
    ],
)
def test_bad_blocks(read, blocks, labels, message):
    with pytest.raises(ValueError, match=message):
        read(blocks, labels)


def test_any_bags_come_back(read):
    rows = st.lists(st.sampled_from([0.0]) | st.floats(-1e100, 1e100), min_size=3, max_size=3)

    @given(st.lists(st.lists(rows, min_size=1, max_size=3), min_size=1, max_size=4), st.sampled_from(",\t "))
    def check(bags, sign):
        bags[-1][-1][-1] = 1.0
        blocks = "".join(
            f">p{k}\n" + "".join(sign.join(map(repr, row)) + "\n" for row in bag)
            for k, bag in enumerate(bags)
        )
        lines = [
            (place, sign.join(["i", f"p{k}", "1", *(f"{j}:{v!r}" for j, v in enumerate(row, 1) if v)]))
            for k, bag in enumerate(bags)
            for place, row in enumerate(bag)
        ]
        interleaved = "\n".join(line for _, line in sorted(lines, key=lambda line: line[0]))
        for text in (blocks, interleaved):
            assert [bag.tolist() for bag in read(text).bags] == bags

    check()


@pytest.mark.filterwarnings("ignore:.*lines above the first row")
def test_damaged_text_is_read_or_named(read):
    @given(
        st.sampled_from([SPARSE, BLOCKS]),
        st.integers(5, 70),
        st.integers(0, 9),
        st.text('>:,;"\t\n 019e-.\0', max_size=4),
    )
    def check(text, start, n_cut, added):
        try:
            assert np.isfinite(
                read(text[:start] + added + text[start + n_cut :], labelled=False).bags.instances
            ).all()
        except ValueError as error:
            assert "a.data" in str(error)

    check()
