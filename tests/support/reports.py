"""Reports that hold one of everything, for the tests of each format."""

from floorline.model.cases import Spend
from floorline.model.findings import Finding
from floorline.model.floors import Waiver
from floorline.model.report import (
    CaseResult,
    Cell,
    Grid,
    Health,
    Measurement,
    Report,
    SuiteReport,
    Tiers,
)

HOSTILE = (
    "</script><img src=x onerror=alert(1)> a|b `tick` ``` @everyone #12 **bold** [x](http://h.test)"
    "\n::error::boom\n  ::stop-commands::x ##[group]g \x1b[31mred\x1b[0m nul\x00 \ufffe ]]> $a$ \\"
)


def suite(cases=(), metrics=None, **fields):
    defaults = {
        "verdict": "regression",
        "source": "fresh",
        "runs": 3,
        "tier": "unit",
        "lane": "offline",
        "health": Health(cases=200, scored=200),
    }
    return SuiteReport(cases=list(cases), metrics=metrics or {}, **defaults | fields)


def measured(value, floor=0.871, **fields):
    defaults = {"n": 200, "baseline": 0.902, "baseline_runs": [0.89, 0.902, 0.914]}
    limit = {"floor": floor, "basis": "noise", "holds": value >= floor} if floor else {}
    return Measurement(value, low=value - 0.05, high=value + 0.04, **defaults | limit | fields)


def case(id, output="shipping", **fields):
    defaults = {"state": "scored", "passed": output == "billing", "expected": "billing"}
    return CaseResult(id, input=f"question {id}", output=output, **defaults | fields)


def below_floor(suite="tickets", slice="overall", metric="accuracy"):
    return Finding.worse(
        "below-floor",
        f"{suite}: {metric} is 0.840, below the floor of 0.871",
        "Start with the cases that now fail.",
        suite=suite,
        slice=slice,
        metric=metric,
        details=["168 of 200 right; the floor needs 175."],
        cases=["t-1"],
    )


def red():
    steps = [
        {"kind": "prompt", "text": "Refund order 7"},
        {"kind": "call", "name": "lookup_order", "arguments": {"order": 7}, "result": "paid"},
        {"kind": "message", "text": "Done."},
    ]
    tickets = suite(
        [
            case("t-1", change="broken", before="billing", reason="wanted billing", score=0.0),
            case("t-2", "account", slices=["channel=email"], extra={"steps": steps}),
            case("t-3", "billing", change="fixed", before="account", slices=["channel=email"]),
            case("t-4", "billing"),
        ],
        {
            "overall": {"accuracy": measured(0.84), "macro_f1": measured(0.91)},
            "channel=email": {"accuracy": measured(0.7, None, n=40)},
        },
        confusion={
            "billing": {"billing": 90, "shipping": 30},
            "shipping": {"shipping": 78, "?": 2},
        },
        rerun="floorline run tickets --case",
    )
    agent = suite(
        [case("s-1", None, state="errored", reason="timed out after 60 s")],
        {"overall": {"pass_rate": measured(0.9, holds=None)}},
        verdict="cannot_judge",
        source="baseline",
        health=Health(cases=10, scored=9, errored=1),
        spend=Spend(calls=10, tokens=1200, cost=0.25),
    )
    report = Report.of(
        "gate",
        [
            below_floor(),
            Finding.unjudged("unhealthy-run", "agent/a: 1 errored", "Fix it.", suite="agent/a"),
            Finding.warning("new-cases", "2 cases are new", "Calibrate.", suite="tickets"),
        ],
        {"tickets": tickets, "agent/a": agent},
    )
    report.tiers = Tiers(["unit"], ["integration"])
    report.skipped = {"secret": "held out"}
    report.wrote = ["evals/floors.toml"]
    report.waivers = [
        Waiver(suite="tickets", what="floor of kappa", old="0.9", new="0.8", reason="new labels")
    ]
    cells = {"a": Cell(3, 3), "b": Cell(0, 3, expect_fail=True)}
    report.grids = [Grid("agent", ["a", "b"], {"s-1": cells, "s-2": {"a": Cell(1, 3)}})]
    return report


def hostile(text=HOSTILE):
    """`text` in every place that a user's words can reach."""
    result = CaseResult(
        id=text,
        state="scored",
        passed=False,
        input={text: text},
        expected=text,
        output=text,
        reason=text,
        slices=[text],
        details=[text],
        extra={text: text, "steps": [{"kind": "call", "name": text, "result": text}]},
        change="broken",
        before=text,
    )
    about = {"suite": text, "slice": text, "metric": text, "details": [text], "cases": [text]}
    only = suite([result], {text: {text: measured(0.5)}}, confusion={text: {text: 1}}, rerun=text)
    finding = Finding.worse("below-floor", text, text, file=text, **about)
    report = Report.of("gate", [finding], {text: only}, summary=text)
    report.skipped = {f"{text}2": text}
    report.wrote = [text]
    report.waivers = [Waiver(suite=text, what=text, old=text, new=text, reason=text)]
    report.grids = [Grid(text, [text], {text: {text: Cell(0, 1)}})]
    return report


def assert_safe_in_a_log(text):
    assert "##[" not in text
    assert not [line for line in text.splitlines() if line.lstrip().startswith("::")]
    assert not set(text) & set("\x00\x1b\r\ufffe")
