"""Each probe fails a bad gate, and none fails a good one."""

import pytest

import floorline
from floorline.errors import UsageError
from support.proofs import breach, finding, probe, proven, snapshot, suite, verdict

ABC = list("abc" * 4)
SCORES = [None] * 5
JUDGE = '{ name = "judge", model = "openai:j", criteria = ["It is right."]%s }'
RANKED = [["a"], ["b", "c", "d"], ["e"], {"f": 0}]
FORBIDS = {"lacks": "refund"}
GOOD = {
    "ranking metrics whose best is below 1": (
        RANKED,
        '"precision@10" = 0.1\n"recall@1" = 0.5\nmrr = 0.7',
        '"ranking"',
    ),
    "bad gold within the allowance": (
        [*ABC, None],
        "accuracy = 0.9",
        '"label"',
        "max_unjudged = 2",
    ),
    "missing rows scored as wrong": (ABC, "accuracy = 0.5", '"label"', 'on_missing = "fail"'),
    "trials": (ABC, '"pass@2" = 0.9\n"pass^3" = 0.5', '"exact"', "trials = 3"),
    "trials in a file": (ABC, '"pass@4" = 0.9', '"exact"', 'target = { outputs = "o.csv" }'),
    "usage": (
        ABC,
        "accuracy = 0.9\ncost = { ceiling = 0.01 }\nlatency_p95 = { ceiling = 900 }\n"
        "tokens = { floor = 5, ceiling = 800 }",
    ),
    "a ceiling on quality": (ABC, "accuracy = { floor = 0.6, ceiling = 0.99 }"),
    "the precision of a late label": (list("abcdefgh"), '"precision[h]" = 0.5\nkappa = 0.5'),
    "scores from 1 to 5": (SCORES, 'score = 3.5\n"score[tone]" = 4', '"value"'),
    "negative scores": (SCORES, "score = -2.5", '{ name = "value", threshold = -1 }'),
    "a score that is better when low": (SCORES, "score = { ceiling = 12 }", '"value"'),
    "extract": (["1", "2", "3"], "score = 0.9", "{ name = 'number', extract = 'Answer: (.+)' }"),
    "some cases only forbid": (
        [FORBIDS, FORBIDS, {"contains": "Oslo"}],
        "pass_rate = 0.9",
        '"checks"',
    ),
    "the same checks for all": (SCORES, "score = 0.9", '{ name = "checks", contains = "Dear" }'),
    "unanswerable questions": ([[], ["x"], ["y"]], "exact_match = 0.6", '"qa"'),
    "a live judge": (ABC, "pass_rate = 0.5", JUDGE % ""),
    "a judge's validation": (["pass", "fail"] * 3, "kappa = 0.6", JUDGE % ", agreement = true"),
    "a live target": (
        ABC,
        "accuracy = 0.9",
        '"label"',
        'target = { http = "http://127.0.0.1:9" }\nlane = "live"\ndepends_on = ["cases.jsonl"]',
    ),
    "missing rows under a ceiling": (
        SCORES,
        "score = { ceiling = 0.1 }",
        '"value"',
        'on_missing = "fail"',
    ),
    "one case": (["a"], "accuracy = 1", '"exact"'),
}
LAZY, STUCK = "lazy-system-passes", "limit-cannot-fail"
BAD = {
    "a floor out of reach": (
        (RANKED, '"precision@10" = 0.5', '"ranking"'),
        1,
        {"floor-unreachable"},
    ),
    "a ceiling at the top": ((ABC, "accuracy = { floor = 0.9, ceiling = 1 }"), 1, {STUCK}),
    "a usage floor of 0": ((ABC, "accuracy = 0.9\ntokens = 0"), 1, {STUCK}),
    "a score floor of 0": ((SCORES, "score = 0", '"value"'), 1, {STUCK}),
    "only a cost ceiling": ((ABC, "cost = { ceiling = 1 }"), 1, {LAZY}),
    "one label": ((["a"] * 5, "accuracy = 1"), 1, {LAZY}),
    "nothing but bans": (([FORBIDS] * 3, "pass_rate = 1", '"checks"'), 1, {LAZY}),
    "mostly unanswerable": (([[]] * 9 + [["x"]], "token_f1 = 0.8", '"qa"'), 1, {LAZY}),
    "the input is the gold": (([f"question {n}" for n in range(5)], "accuracy = 1"), 1, {LAZY}),
    "a judge that need only say pass": (
        (["pass"] * 9 + ["fail"], "accuracy = 0.8", JUDGE % ", agreement = true"),
        1,
        {LAZY},
    ),
    "any gap is allowed": (
        (ABC, "accuracy = 0.9", '"label"', 'max_unjudged = "100%"'),
        1,
        {"gap-accepted"},
    ),
    "an empty run meets the floor": (
        (ABC, "accuracy = 0", '"label"', 'on_missing = "fail"'),
        1,
        {"gap-accepted", STUCK, LAZY},
    ),
    "checks that contradict": (
        ([{"contains": "refund", "lacks": "fund"}, {"contains": "a"}], "score = 0.6", '"checks"'),
        1,
        {"ideal-rejected"},
    ),
    "nothing relevant": (
        ([{"a": 0}, {"b": 0}], "mrr = 0", '"ranking"'),
        1,
        {"grader-cannot-fail", STUCK, LAZY},
    ),
    "no floors": ((ABC, ""), 3, {"no-floors"}),
    "bad gold": (([*ABC, None], "accuracy = 0.9"), 3, {"unhealthy-run"}),
    "too few trials": ((ABC, '"pass@3" = 0.9'), 3, {"undefined-metric"}),
    "an unknown metric": ((ABC, "acuracy = 0.9"), 3, {"unmatched-floor"}),
    "an unknown suite": (
        (ABC, "accuracy = 1\n[suites.t.overall]\nscore = 1"),
        3,
        {"unmatched-floor"},
    ),
    "not gated": ((ABC, "accuracy = 0.9", '"label"', "gate = false"), 3, {"nothing-to-check"}),
}


@pytest.mark.parametrize("name", GOOD)
def test_a_good_gate_is_proven(box, name):
    report = proven(suite(box, *GOOD[name]), strict=True)
    report.raise_for_verdict()
    assert report.proofs["s"].limits and all(limit.trips for limit in report.proofs["s"].limits)


@pytest.mark.parametrize("name", BAD)
def test_a_bad_gate_is_not(box, name):
    settings, code, errors = BAD[name]
    assert verdict(proven(suite(box, *settings))) == (code, errors)


def test_a_slice_of_one_label_is_fair_but_its_precision_cannot_fail(box):
    floors = 'accuracy = 0.9\n[suites.s."team=a"]\naccuracy = 1'
    suite(box, ABC, floors, rows=lambda n: {"team": ABC[n]})
    assert verdict(proven(box)) == (0, set())
    box.edit("evals/floors.toml", "accuracy = 1", '"precision[a]" = 1')
    stuck = finding(proven(box), STUCK)
    assert stuck.slice == "team=a" and "undefined" in stuck.details[0]


def test_a_slice_that_only_the_outputs_name(box):
    floors = 'accuracy = 0.9\n[suites.s."route=x"]\naccuracy = 0.5'
    suite(box, ABC, floors, keys='target = { outputs = "o.jsonl" }')
    rows = [{"id": f"c{n:03}", "output": "a", "route": "xy"[n % 2]} for n in range(12)]
    box.write("o.jsonl", rows)
    assert breach(proven(box), "accuracy", "route=x").can_break == 3


def test_a_suite_of_bans_may_lean_on_one_that_grades_the_same_outputs(box):
    bans = (
        '[suites.bans]\ncases = "cases.jsonl"\ntarget = { suite = "s" }\n'
        'grader = { name = "checks", lacks = "refund" }'
    )
    keys = f'target = {{ python = "app:answer" }}\n{bans}'
    suite(box, ABC, "accuracy = 0.9\n[suites.bans.overall]\npass_rate = 1", keys=keys)
    assert "fails in s: accuracy" in probe(proven(box, "bans"), "empty answer", "bans").outcome
    box.edit("floorline.toml", 'grader = "label"', 'grader = "label"\ngate = false')
    assert verdict(proven(box, "bans")) == (1, {LAZY})


def test_deferred_cases_prove_nothing(box):
    suite(box, ["a"] * 5 + ["b"] * 5, "accuracy = 0.9", rows=lambda n: {"since": f"1.{n // 5}"})
    assert verdict(proven(box)) == (0, set())
    assert verdict(proven(box, release="1.0")) == (1, {LAZY})


def test_a_held_out_suite_is_proven_when_named_and_that_is_no_look(box):
    suite(box, ABC, "accuracy = 0.9", keys="held_out = true")
    before = snapshot(box.root)
    assert verdict(proven(box)) == (3, {"nothing-to-check"})
    assert verdict(proven(box, "s")) == (0, set()) and snapshot(box.root) == before


def test_measured_floors_are_tried_on_the_calibrated_cases_or_with_no_baseline(box):
    box.write("app.py", "def answer(text):\n    return 'ab'[int(text.split()[1]) % 2]\n")
    golds = [*"ab" * 9, "b", "a"]
    floorline.calibrate(config=suite(box, golds, "").root, runs=2).raise_for_verdict()
    suite(box, golds + ["a"] * 200, "")
    found = breach(report := proven(box), "accuracy")
    assert (report.exit_code, found.cases, found.can_break, found.can_break_now) == (0, 20, 2, 0)
    (box / "evals/baselines/s.provenance.json").unlink()
    assert breach(proven(box), "accuracy").cases == 220


def test_a_gate_that_needs_no_sidecar_would_be_caught(box, monkeypatch):
    suite(box, ABC, "accuracy = 0.9")
    assert probe(proven(box), "sidecar removed").holds
    monkeypatch.setattr("floorline.gates.freshness.has_baseline", lambda *_: False)
    assert verdict(proven(box)) == (1, {"gap-accepted"})


def test_bad_flags(box):
    suite(box, ABC, "accuracy = 0.9")
    with pytest.raises(UsageError, match="needs --patch"):
        proven(box, breaks="overall")
    assert verdict(proven(box, tiers=["integration"])) == (3, {"nothing-to-check"})


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("test -f done.txt", (0, set())),
        ("test -f README", (1, {"golden-passes"})),
        ("no-such-program", (3, {"golden-untested"})),
        ("{python} -IS -m pytest", (3, {"golden-untested"})),
        ("{python} -IS -m unwritten", (0, set())),
    ],
)
def test_the_untouched_golden_repo_must_fail_its_tests(box, command, expected):
    box.write("golden/README", "A repo.")
    keys = 'target = { agent = "no-agent", workspace = "golden" }\ndepends_on = ["golden"]'
    golds = [{"test_commands": ["false"]}, {"test_commands": ["true", command]}]
    assert verdict(proven(suite(box, golds, "pass_rate = 1", '"integration"', keys))) == expected
