import pytest
from hypothesis import given
from hypothesis import strategies as st

from floorline import UsageError
from floorline.project.config import load_project, parse_project
from support.projects import CONFIG, FLOORS, SUITE, call, expect, router

BASE = '[suites.s]\ncases = "c.csv"\ngrader = "exact"\n'


def parsed(text, tmp_path):
    return parse_project(text, tmp_path / CONFIG)


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        (BASE + "max_unjuged = 2", 4, 'Did you mean "max_unjudged"?'),
        (BASE + 'fields = { expcted = "x" }', 4, 'Did you mean "expected"?'),
        (BASE + 'target = { python = "a:b", writs = "x" }', 4, "unknown key"),
        (BASE + 'target = { pyhton = "a:b" }', 4, 'Did you mean "python"?'),
        (BASE + 'target = { python = "a:b", command = "c" }', 4, "several kinds"),
        (BASE + 'target = "a:b"', 4, "expected a table"),
        (BASE + 'on_missing = "fial"', 4, 'Did you mean "fail"?'),
        (BASE + 'lane = "lvie"', 4, 'Did you mean "live"?'),
        (BASE + 'lane = "LIVE"', 4, 'Did you mean "live"?'),
        (BASE + "trials\u00a0= 2", 4, "invisible character, U+00A0"),
        (BASE + 'timeout = "60"', 4, "expected a number"),
        (BASE + "timeout = nan", 4, "timeout"),
        (BASE + "max_unjudged = -1", 4, "max_unjudged"),
        (BASE + "concurrency = 0", 4, "concurrency"),
        (BASE + "[suites.s.arms.a]\ntrails = 3", 5, 'Did you mean "trials"?'),
        (BASE + "[suites.s.arms.a]\ntrials = 0", 5, "suites.s.arms.a.trials"),
        (BASE + 'target = { suite = "t" }', 4, 'no suite "t"'),
        (BASE + 'target = { suite = "s" }', 4, "each other's outputs"),
        (BASE + 'lane = "live"\ntarget = { command = "x" }', 1, "must list the files"),
        (BASE + "corpus = { docs = {} }", 4, "a path, env or git"),
        (BASE + 'corpus = { docs = { env = "A=B" } }', 4, "corpus"),
        (BASE + 'depends_on = ["a\\u0000"]', 4, "contains the character"),
        (BASE + BASE.replace(".s]", ".S]"), 4, "differ by more than case"),
        (BASE.replace(".s]", '."../s"]'), 1, "cannot be a name"),
        ('[suites.s]\ncases = "c.csv"', 1, "grader's name is missing"),
        ('[suites.s]\ngrader = "exact"', 1, 'missing the key "cases"'),
        ("[suite.s]", 1, 'Did you mean "suites"?'),
        ('requires = ">=99"\nfuture_key = 1', 1, "needs floorline >=99"),
        ('requires = "soon"', 1, "not a version range"),
        ('dir = "a"\ndir = "b"', 2, "not valid TOML"),
    ],
)
def test_a_mistake_is_named_with_its_line(text, line, words, tmp_path):
    with pytest.raises(UsageError) as caught:
        parsed(text + "\n", tmp_path)
    assert words in f"{caught.value} {caught.value.details} {caught.value.remedy}"
    assert (caught.value.file, caught.value.line) == (CONFIG, line)


def test_an_arm_overrides_keys_and_merges_tables(tmp_path):
    suites = parsed(
        """
        [suites.s]
        cases = "c.csv"
        target = { command = "run {k}", writes = "out.csv" }
        grader = "label"
        args = { k = 1, depth = 2 }
        [suites.s.arms.a]
        [suites.s.arms.b]
        args = { k = 5 }
        target = { writes = "b.csv" }
        grader = { labels = ["x"] }
        [suites.s.arms.c]
        target = { python = "m:f" }
        [suites.t]
        cases = "c.csv"
        target = { suite = "s" }
        grader = "exact"
        arms = { b = {} }
        """,
        tmp_path,
    ).suites
    assert list(suites) == ["s/a", "s/b", "s/c", "t/b"]
    assert suites["s/b"].args == {"k": 5, "depth": 2}
    assert (suites["s/b"].target.command, suites["s/b"].target.writes) == ("run {k}", "b.csv")
    assert (suites["s/b"].grader.name, suites["s/b"].grader.options) == ("label", {"labels": ["x"]})
    assert suites["s/c"].target.kind == "python"
    assert suites["t/b"].target.suite == "s/b"


@pytest.mark.parametrize(
    ("text", "lane", "concurrency"),
    [
        (BASE + 'target = { python = "a:b" }', "offline", 1),
        (BASE + 'target = { model = "openai:m" }', "live", 8),
        (BASE.replace("exact", "judge"), "live", 8),
    ],
)
def test_the_lane_and_concurrency_follow_from_the_suite(text, lane, concurrency, tmp_path):
    suite = parsed(text, tmp_path).suites["s"]
    assert (suite.lane, suite.concurrency) == (lane, concurrency)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_settings_load_as_editors_save_them(box, encoding):
    router(box, floors='accuracy = { floor = 0.9, reason = "café" }')
    for name in (CONFIG, FLOORS):
        box.write(name, ("# é\n" + box.read(name)).replace("\n", "\r\n").encode(encoding))
    box.commit()
    expect(call(box, "gate", base="HEAD"), 0)


def test_the_config_is_found_by_walking_up_or_by_name(box):
    router(box)
    box.write("ci/other.toml", 'dir = "../quality"\n' + SUITE.replace('"evals', '"../evals'))
    box.write("ci/app.py", box.read("app.py"))
    box.write("quality/floors.toml", "[suites.tickets.overall]\naccuracy = 0.99")
    box.cli("run", cwd="evals").expect(0)
    assert box.json("gate", "--config", "ci/other.toml").expect(1).codes[0] == "below-floor"
    with pytest.raises(UsageError, match="does not exist"):
        load_project(box / "nope.toml")


@given(st.integers(0, len(SUITE)), st.integers(0, 9), st.sampled_from([*'"[]{}=.\n1', "true", ""]))
def test_a_damaged_config_loads_or_is_refused(tmp_path, at, cut, put):
    try:
        suites = parsed(SUITE[:at] + put + SUITE[at + cut :], tmp_path).suites
    except UsageError as error:
        assert error.remedy
    else:
        assert all(suite.cases and suite.grader.name for suite in suites.values())
