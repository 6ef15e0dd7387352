"""How many cases can break, against trying every subset and against the gate itself."""

from itertools import combinations

from hypothesis import given
from hypothesis import strategies as st

import floorline
from floorline.metrics.common import common_metric
from floorline.model.grades import Grade
from floorline.tools.prove.limits import can_break
from support.proofs import breach, proven, suite

QUARTERS = st.integers(0, 4).map(lambda n: n / 4)


@given(st.lists(st.tuples(QUARTERS, QUARTERS), min_size=1, max_size=6), st.integers(0, 8))
def test_for_a_mean_it_is_the_most_that_any_choice_of_cases_allows(pairs, eighths):
    good, bad = [max(pair) for pair in pairs], [min(pair) for pair in pairs]
    floor, places = eighths / 8, range(len(pairs))

    def all_hold(size):
        return all(
            sum(bad[at] if at in broken else good[at] for at in places) >= floor * len(pairs)
            for broken in combinations(places, size)
        )

    safe = [size for size in range(len(pairs) + 1) if all_hold(size)]
    expected = max(safe) if safe and max(safe) < len(pairs) else None
    before, after = ([Grade.scored(score).tally for score in scores] for scores in (good, bad))
    assert can_break(common_metric("score"), floor, [before], after) == expected


def test_the_gate_holds_with_that_many_broken_and_trips_with_one_more(box):
    golds = ["a"] * 40 + ["b"] * 10
    suite(box, golds, "macro_f1 = 0.85", keys='target = { outputs = "out.jsonl" }')
    most = breach(proven(box), "macro_f1").can_break

    def exit_code(broken):
        said = ["a"] * (40 + broken) + ["b"] * (10 - broken)
        box.write("out.jsonl", [{"id": f"c{n:03}", "output": s} for n, s in enumerate(said)])
        return floorline.gate(config=box.root).exit_code

    assert (exit_code(most), exit_code(most + 1)) == (0, 1)
