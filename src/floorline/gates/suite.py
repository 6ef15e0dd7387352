"""Gating suites: where each one's runs come from, and what they are judged against."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from floorline.errors import suggest
from floorline.files import shown
from floorline.gates import freshness
from floorline.gates.change import judge_change, past_of
from floorline.gates.evidence import Terms
from floorline.gates.judgement import Judgement, judge
from floorline.gates.quarantine import as_waiver, flaky_notes, quarantine_notes
from floorline.gates.ratchet import Review
from floorline.gates.recording import exposed
from floorline.gates.report import announce_look, attend
from floorline.gates.rules import RULES, can_fail, confirmed_recording
from floorline.gates.validation import validation_doubts
from floorline.model.baselines import Baseline
from floorline.model.cases import Run
from floorline.model.findings import Finding
from floorline.model.floors import in_use
from floorline.model.suites import Suite
from floorline.project.baselines import fix_command
from floorline.project.ci import in_ci
from floorline.project.floors_file import floors_path, quarantines_in_force
from floorline.project.suites import LoadedProject, LoadedSuite
from floorline.runs import plan
from floorline.runs.executor import Executor
from floorline.runs.offered import Offered


@dataclass(frozen=True)
class Gate:
    """Judges each suite once, also one that is needed only to validate another's grader."""

    suites: LoadedProject
    executor: Executor
    offered: Offered
    review: Review
    fail_fast: bool = False
    _judged: dict[str, Judgement] = field(default_factory=dict)

    def over(self, suites: Sequence[Suite]) -> dict[str, Judgement]:
        """With `fail_fast`, only up to the first that is red."""
        found = {}
        for suite in suites:
            found[suite.name] = judgement = self.judgement(suite)
            is_red = suite.gate and any(f.verdict == "regression" for f in judgement.findings)
            if self.fail_fast and is_red:
                break
        return found

    def judgement(self, suite: Suite) -> Judgement:
        if suite.name not in self._judged:
            doubts = validation_doubts(self.suites.project, suite, self.judgement)
            self._judged[suite.name] = attend(
                self.suites, suite, lambda loaded: self._judge(loaded, doubts)
            )
        return self._judged[suite.name]

    def _judge(self, loaded: LoadedSuite, doubts: Sequence[Finding]) -> Judgement:
        suite, floors, given = loaded.suite, self.suites.floors, self.offered.runs(loaded)
        recorded = None if given or self.executor.options.live else loaded.payer
        files = freshness.standing(loaded, recorded, is_offered=bool(given))
        quarantines, base = quarantines_in_force(floors, suite), self.review.earlier
        entries = [*floors.quarantines, *(base.floors.quarantines if base else ())]
        terms = Terms(
            limits=loaded.limits if suite.gate else {},
            calibrated=freshness.calibration(loaded, files.baseline),
            base=self.review.base_floors(suite.name) if suite.gate else None,
            earlier=None if recorded else files.regraded,
            sliced_like=[
                *(files.baseline.runs[:1] if files.baseline else ()),
                *self.review.sliced_like(suite.name),
            ],
            obstacles=files.obstacles(floors.waivers),
            doubts=doubts,
            min_kappa=suite.min_kappa,
            quarantined=loaded.quarantined,
            set_aside={q.case for q in entries if q.suite in (suite.name, suite.family)},
            is_replay=recorded is not None,
            fail_fast=self.fail_fast,
        )
        past = past_of(loaded, terms, files.baseline, self.review, floors.waivers)
        terms = replace(terms, past=past)
        notes = [
            *([] if suite.against_base and past.commit else _unfloored(loaded)),
            *_measured_elsewhere(loaded, terms),
            *_from_cache(suite, given),
            *_inherited(loaded),
            *exposed(loaded, files.baseline),
        ]
        rules = [*RULES, can_fail]

        def judged(planned: plan.RunPlan) -> Judgement:
            return judge_change(planned, self.executor, terms, rules, self.review)

        if recorded and files.replayed:
            if files.replayed.sidecar.format > 1:  # 0.1.0 did not ask for it, and it costs money
                rules.append(confirmed_recording)
            runs = freshness.still_standing(recorded, files.replayed, terms.calibrated)
            # An offline judge of a live suite's outputs is asked now, since that costs nothing.
            is_free = suite.lane == "offline" and not terms.obstacles
            judgement = judged(plan.replayed(loaded, runs, observe=is_free))
        elif given:
            judgement = judged(plan.offered(loaded, given))
        elif terms.obstacles and loaded.payer:
            judgement = Judgement([*doubts, *terms.obstacles])
        else:
            notes += announce_look(loaded, "gate")
            judgement = judged(_fresh(loaded))
        drops = [change for finding in judgement.findings for change in finding.waivable]
        waivers = [*in_use(floors.waivers, files.changes), *in_use(past.waivers, drops)]
        waivers += [as_waiver(each, suite.name) for each in quarantines]
        if judgement.evidence:
            notes += quarantine_notes(floors, judgement.evidence) + flaky_notes(judgement.evidence)
        return replace(judgement.plus(notes), waivers=waivers)


def gate_plan(loaded: LoadedSuite, offered: Offered, *, live: bool) -> plan.RunPlan:
    """The runs that a gate starts with and that may cost something, for a dry run to count."""
    if given := offered.runs(loaded):
        return plan.offered(loaded, given)
    return _fresh(loaded) if live or not loaded.payer else plan.replayed(loaded, ())


def _fresh(loaded: LoadedSuite) -> plan.RunPlan:
    """A slow integration suite may be served from the cache while its files stay the same."""
    suite = loaded.suite
    is_watched = loaded.grader.tier == "integration" and bool(suite.depends_on)
    return plan.fresh(loaded, cache=is_watched and suite.target.kind not in ("model", "suite"))


def published(loaded: LoadedSuite) -> tuple[Judgement, Baseline]:
    """The suite's own baseline, regraded and checked against its limits.

    No waiver excuses staleness.
    """
    files = freshness.standing(loaded, loaded)
    assert files.baseline is not None
    terms = Terms(
        limits=loaded.limits,
        calibrated=freshness.calibration(loaded, files.baseline),
        obstacles=files.obstacles(),
        is_replay=True,
        min_kappa=loaded.suite.min_kappa,
    )
    runs = freshness.still_standing(loaded, files.baseline, terms.calibrated)
    return judge(loaded, runs, terms), files.baseline


def _inherited(loaded: LoadedSuite) -> list[Finding]:
    project, suite = loaded.project, loaded.suite
    if suite.name not in project.heirs:
        return []
    note = Finding.note(
        "kept-for-arm",
        f"{suite.name}: it uses the floors and baseline committed for {suite.family} before that "
        f"suite had arms",
        "No action is needed. It gets its own files when it is next recorded or calibrated.",
    )
    return [note]


def _from_cache(suite: Suite, given: Sequence[Run]) -> list[Finding]:
    if not any(run.source == "cache" for run in given):
        return []
    warning = Finding.warning(
        "replayed-run",
        f"{suite.name}: a saved run was replayed from the cache, so it cannot show drift",
        "Save it again with `floorline run --no-cache --save`.",
    )
    return [warning]


def _unfloored(loaded: LoadedSuite) -> list[Finding]:
    project, suite = loaded.project, loaded.suite
    if loaded.limits or not suite.gate:
        return []
    return [
        Finding.unjudged(
            "no-floors",
            f"{suite.name}: cannot be judged, it has no floor",
            ("Name a base with --base. Or measure" if suite.against_base else "Measure")
            + f" floors with `{fix_command('calibrate', project, suite)}`, or declare one in "
            f"{shown(floors_path(project), project.root)}.",
        )
    ]


def unmatched_floors(suites: LoadedProject) -> list[Finding]:
    project = suites.project
    file = shown(floors_path(project), project.root)
    arms = {suite.family: suite.name for suite in reversed(project.suites.values())}
    return [
        Finding.unjudged(
            "unmatched-floor",
            f'{file} has limits for "{name}", which is not a suite',
            "It has arms now. Put them under the arm that is the old target, as in "
            f'[suites."{arms[name]}".overall].'
            if name in arms
            else f"Correct the name, or remove them. {suggest(name, project.suites)}",
            file=file,
        )
        for name, limits in suites.floors.suites.items()
        if limits and name not in project.suites
    ]


def _measured_elsewhere(loaded: LoadedSuite, terms: Terms) -> list[Finding]:
    if terms.calibrated is None or terms.calibrated.ci or not in_ci():
        return []
    return [
        Finding.note(
            "calibrated-elsewhere",
            f"{loaded.suite.name}: its floors were measured outside CI, and this gate runs in CI",
            "If results differ between machines, save runs in CI with `floorline run --save` and "
            "pass them to `floorline calibrate --from`.",
        )
    ]
