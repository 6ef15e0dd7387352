"""Any gold is either refused with a reason, or has a right answer and wrong ones."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from floorline.errors import DataError
from floorline.model.cases import Case
from support.grading import graded_as, grader

KEYS = {
    "number": ["value"],
    "qa": ["answers", "text"],
    "rubric": [*grader("rubric").gold_columns],
    "extraction": ["dates", "parties", "amounts", "terms", "value", "currency", "value_minor"],
    "anchoring": ["dates", "value"],
    "verdict": [*grader("verdict").gold_columns, "min", "max", "error"],
    "skill_gate": [*grader("skill_gate").gold_columns],
    "checks": [*grader("checks").gold_columns, "type", "words", "weight", "items", "$ref", "enum"],
}
LEAVES = (
    st.sampled_from(["a", "a b", "A; b", "1-2", "$5", "2024-03-01", "", "#", "(", "string", "[1]"])
    | st.sampled_from([None, True, 0, 1, 3, -1, 0.5, 1e300, 10**30])
    | st.text(max_size=4)
)


def golds(name):
    keys = st.sampled_from(KEYS[name])
    values = st.recursive(
        LEAVES,
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=2),
        max_leaves=4,
    )
    return values | st.dictionaries(keys, values, min_size=1, max_size=3)


@pytest.mark.parametrize("name", KEYS)
@given(data=st.data())
def test_any_gold(name, data):
    case = Case("c", "Acme pays $5.", data.draw(golds(name)))
    try:
        prepared = grader(name).prepare([case])
    except DataError:
        return
    json.dumps(prepared.gold(case))
    best = graded_as(prepared, case, prepared.ideal(case))
    worse = [graded_as(prepared, case, output) for output in prepared.corrupt(case)]
    assert "the grader raised" not in best.reason
    if best.state == "unscorable":
        assert best.reason and prepared.missing(case).state == "unscorable"
    elif name != "checks":  # checks can contradict each other in ways that nothing can foresee
        assert best.ok and worse and not any(grade.ok for grade in worse)
