"""A suite's grader against people's labels: how well they agree, and what people would say."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from floorline.digests import digest
from floorline.errors import counted, listed
from floorline.gates.graded import Graded
from floorline.gates.overruling import parts_of
from floorline.metrics.keys import pair_key
from floorline.metrics.labels import over_labels
from floorline.model.cases import Case
from floorline.model.findings import MOST_CASES, Finding
from floorline.model.floors import TOLERANCE
from floorline.model.grades import Grade
from floorline.model.report import Agreement, Disagreement, Estimate
from floorline.model.text import figure, limit_figure
from floorline.project.concealed import stored_grade
from floorline.project.labels import Label, output_key
from floorline.project.suites import LoadedSuite
from floorline.stats.ppi import corrected_rate

FEWEST = 20
"""The fewest labels needed for an estimate, or to validate a grader."""


class Said(NamedTuple):
    """The grader's own verdict on an output, and on each criterion."""

    passed: bool
    met: dict[str, bool]

    @classmethod
    def of(cls, grade: Grade) -> "Said | None":
        met = {name: score >= 1 - TOLERANCE for name, score in parts_of(grade).items()}
        return cls(grade.ok, met) if grade.state == "scored" else None


def draw_order(case: Case) -> str:
    """The random sample takes cases in this order, which is the same on every machine."""
    return digest(["draw", case.id])


def grader_digest(loaded: LoadedSuite) -> str:
    return digest(loaded.grader_fingerprint)


def agreement(loaded: LoadedSuite, graded: Graded) -> Agreement | None:
    """None for a suite with no label. Overruling is left out: it is the grader that is measured."""
    labels = loaded.labels.verdicts
    if not labels:
        return None
    current = dict(_verdicts(loaded, graded, {label.case for label in labels.values()}))
    grader, pairs = grader_digest(loaded), []
    for label in sorted(labels.values(), key=lambda label: (label.case, label.key)):
        if said := current.get(label.key):
            pairs.append((label, said))
        elif label.grader == grader and label.verdict is not None:
            pairs.append((label, Said(label.verdict, label.met)))
    names = dict.fromkeys(
        name for label, said in pairs for name in label.criteria if name in said.met
    )
    return Agreement(
        labels=len(pairs),
        bad=sum(not label.good for label, _ in pairs),
        caught=sum(not label.good and not said.passed for label, said in pairs),
        kappa=_kappa((label.good, said.passed) for label, said in pairs),
        criteria={name: _kappa(_on_criterion(pairs, name)) for name in names},
        outdated=len(labels) - len(pairs),
        disagreements=[
            Disagreement(label.case, label.good, label.note, label.author, label.overrules)
            for label, said in pairs
            if label.good != said.passed
        ],
        estimate=_estimate(loaded, graded, current),
    )


def _verdicts(
    loaded: LoadedSuite, graded: Graded, ids: Collection[str]
) -> Iterator[tuple[str, Said]]:
    """If the grader gave one output different verdicts, the first one is used."""
    for case in (case for case in graded.cases if case.id in ids):
        records = [record for run in graded.runs for record in run.records.get(case.id, ())]
        for record in reversed(records):
            key = output_key(case, record)
            if key in loaded.labels.verdicts and (
                said := Said.of(stored_grade(loaded, case, record))
            ):
                yield key, said


def _on_criterion(pairs: Sequence[tuple[Label, Said]], name: str) -> Iterator[tuple[bool, bool]]:
    for label, said in pairs:
        if name in label.criteria and name in said.met:
            yield label.criteria[name], said.met[name]


def _kappa(pairs: Iterable[tuple[bool, bool]]) -> float | None:
    metric = over_labels("kappa", ())
    assert metric is not None
    return metric.value(Counter(pair_key(str(good), str(passed)) for good, passed in pairs))


def _estimate(loaded: LoadedSuite, graded: Graded, current: dict[str, Said]) -> Estimate | None:
    """From each case's first output.

    The labels that count are those before the first gap in the order of the draw, so neither
    skipping an output nor choosing one can bias the sample.
    """
    labels, records = loaded.labels.verdicts, graded.runs[0].records
    ids = {label.case for label in labels.values()}
    outputs: list[tuple[str, bool | None, bool]] = []
    for case, grade in zip(graded.cases, graded.grades[0], strict=True):
        first = grade.trials[0] if grade.trials else grade
        if (
            first.state == "scored"
            and (found := records.get(case.id))
            and found[0].output is not None
        ):
            key = output_key(case, found[0]) if case.id in ids else ""
            good, passed = (
                (labels[key].good, current[key].passed) if key in current else (None, first.ok)
            )
            outputs.append((draw_order(case), good, passed))
    gap = min((order for order, good, _ in outputs if good is None), default=None)
    drawn = [(bool(good), passed) for order, good, passed in outputs if gap is None or order < gap]
    if len(drawn) < FEWEST:
        return None
    others = [passed for order, _, passed in outputs if gap is not None and order >= gap]
    value, low, high, to_halve = corrected_rate(drawn, others)
    judged = sum(passed for _, _, passed in outputs) / len(outputs)
    return Estimate(judged, value, low, high, len(drawn), to_halve)


def sentences(found: Agreement) -> list[str]:
    """The figures in words, the main ones first."""
    lines = [
        f"against {counted(found.labels, 'label')} the grader has a kappa of "
        f"{figure(found.kappa)}, and catches {found.caught} of {counted(found.bad, 'bad output')}"
    ]
    if estimate := found.estimate:
        more = (
            f"{estimate.to_halve:,} more labels would halve that interval."
            if estimate.to_halve
            else "Halving that interval needs more cases."
        )
        lines.append(
            f"It passes {figure(estimate.judged)}. People would pass {figure(estimate.value)} "
            f"({figure(estimate.low)} to {figure(estimate.high)}), based on "
            f"{estimate.labels:,} labels drawn at random. {more}"
        )
    else:
        lines.append(
            f"An estimate of what people would pass needs the first {FEWEST} outputs of the "
            "random sample labelled."
        )
    if len(found.criteria) > 1:
        each = (f"{name} {figure(value)}" for name, value in found.criteria.items())
        lines.append(f"Kappa by criterion: {listed(each, 10)}")
    if cases := [each.case for each in found.disagreements]:
        overruling = sum(each.overrules for each in found.disagreements)
        counts = counted(len(cases), "disagreement") + (
            f", {overruling} overruling" if overruling else ""
        )
        lines.append(f"{counts}: {listed(cases)}")
    if found.outdated:
        lines.append(
            f"Left out: {counted(found.outdated, 'label')} on outputs this grader has not seen."
        )
    return lines


def agreement_note(suite: str, found: Agreement) -> Finding:
    first, *details = sentences(found)
    cases = list(dict.fromkeys(each.case for each in found.disagreements))[:MOST_CASES]
    return Finding.note("labels", f"{suite}: {first}", suite=suite, details=details, cases=cases)


def unvalidated(loaded: LoadedSuite, graded: Graded, least: float) -> list[Finding]:
    """An error unless the labels show a kappa of at least `least`, the suite's `min_kappa`."""
    if not least:
        return []
    name, found = loaded.suite.name, agreement(loaded, graded) or Agreement(0, 0, 0, None)
    remedy = f"Label more outputs, good ones and bad ones: floorline review {name}"
    if found.labels < FEWEST:
        problem = (
            f"there are {found.labels} labels on outputs that it graded, and {FEWEST} are needed"
        )
    elif found.kappa is None or found.bad in (0, found.labels):
        problem = f"all {found.labels} labels have the same verdict"
    elif found.kappa < least - TOLERANCE:
        problem = (
            f"its kappa against {found.labels} labels is {figure(found.kappa, least)}, "
            f"and min_kappa is {limit_figure(least)}"
        )
        remedy = (
            f"Read the disagreements, and fix the criteria or the model: floorline review {name}"
        )
    else:
        return []
    message = f"{name}: cannot be judged, its grader is not validated: {problem}"
    return [Finding.unjudged("judge-not-validated", message, remedy, suite=name)]
