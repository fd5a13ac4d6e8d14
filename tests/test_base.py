import pandas as pd
import pytest

from cmiml_numba.baselines import LabelFrequency
from tests.odd_inputs import BAGS, LABELS


def test_labels_go_by_position_only_where_one_side_has_no_names():
    model = LabelFrequency().fit(BAGS, pd.DataFrame(LABELS, columns=list("abc")))
    other = pd.DataFrame(LABELS, columns=list("baz"))
    with pytest.raises(ValueError, match=r"differ.*'c', 'z'"):
        model.score(BAGS, other)
    expected = model.score(BAGS, LABELS)
    assert model.score(BAGS, pd.DataFrame(LABELS)) == expected
    assert LabelFrequency().fit(BAGS, LABELS).score(BAGS, other) == expected
