"""Gating a suite against its base: finding the earlier results, and running the base commit."""

import contextlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from floorline.errors import DataError, FloorlineError, counted
from floorline.gates.asks import Rule
from floorline.gates.evidence import Terms
from floorline.gates.fail_fast import red_early
from floorline.gates.graded import Graded, grade
from floorline.gates.judgement import Judgement, judge, more_of
from floorline.gates.past import Past, is_rerecorded, recording_at
from floorline.gates.ratchet import Review
from floorline.model.baselines import Baseline
from floorline.model.cases import Case, Run
from floorline.model.floors import Waiver
from floorline.project import git
from floorline.project.base import likely_base
from floorline.project.earlier import earlier
from floorline.project.fingerprints import file_of
from floorline.project.suites import LoadedSuite
from floorline.runs.executor import Executor
from floorline.runs.plan import RunPlan

if TYPE_CHECKING:
    from floorline.runs.commits import CommitExecutor


def past_of(
    loaded: LoadedSuite,
    terms: Terms,
    baseline: Baseline | None,
    review: Review,
    waivers: Sequence[Waiver],
) -> Past:
    """The base's recording comes first, since this change may have replaced the suite's own."""
    recorded, then = (loaded.payer or loaded) if terms.is_replay else loaded, review.earlier
    past = Past(recorded=terms.earlier, calibrated=baseline.calibrated if baseline else None)
    if review.commit is None and terms.is_replay:
        with contextlib.suppress(FloorlineError):  # outside a pull request it is only a guess
            commit = likely_base(loaded.project.root)
            then = earlier(loaded.project, commit) if commit else None
    stands_in = terms.is_replay or (loaded.suite.against_base and loaded.payer is not None)
    if then and ((stands_in and review.commit) or is_rerecorded(then, loaded, recorded.suite.name)):
        past = recording_at(then, loaded, recorded) or past
    return replace(
        past,
        commit=review.commit,
        is_new=then is None or loaded.suite.name not in then.project.suites,
        ids=review.old_ids(loaded.suite.name) if loaded.suite.against_base else None,
        waivers=review.unspent(waivers),
    )


def judge_change(
    plan: RunPlan, executor: Executor, terms: Terms, rules: Sequence[Rule], review: Review
) -> Judgement:
    """An offline base runs first, so that the last `setup` is the change's own."""
    loaded, past, base = plan.loaded, terms.past, None
    assert past is not None
    is_judged = loaded.suite.gate and not terms.obstacles and not terms.doubts
    with contextlib.ExitStack() as stack:
        if loaded.suite.against_base and past.commit and is_judged and not terms.is_replay:
            from floorline.runs.commits import CommitExecutor

            then = review.earlier.project if review.earlier else None
            old = stack.enter_context(CommitExecutor(executor, loaded, past.commit, then))
            base = BaseRuns(loaded, old)
            past = _with_base(past, base)
        terms = replace(terms, past=past, earlier=past.before)
        more = more_of(plan, executor)
        is_whole = loaded.chain[-1].suite.target.answers_all or any(r.cache for r in plan.runs)
        in_parts = terms.fail_fast and not is_whole
        if in_parts and more and (early := red_early(loaded, terms, more, base)):
            return early
        return judge(loaded, [executor.run(run) for run in plan.runs], terms, more, rules, base)


@dataclass
class BaseRuns:
    """Makes the base's runs. Raises DataError once it has no score for half of what was asked."""

    loaded: LoadedSuite
    executor: "CommitExecutor"
    asked: int = 0
    lost: int = 0

    def __call__(self, number: int, cases: Sequence[Case] | None) -> Run:
        return self.graded(number, cases).runs[0]

    def graded(self, number: int, cases: Sequence[Case] | None) -> Graded:
        loaded = self.loaded if cases is None else replace(self.loaded, cases=cases)
        graded = grade(loaded, self.executor.draw(number, cases))
        lost = [each for each in graded.grades[0] if each.tally is None]
        self.asked, self.lost = self.asked + len(loaded.cases), self.lost + len(lost)
        if lost and 2 * self.lost >= self.asked:
            raise DataError(
                "unhealthy-run",
                f"it has no score for {self.lost:,} of {counted(self.asked, 'case')}",
                details=[lost[0].reason.partition("\n")[0][:300]],
                remedy="It runs in a copy of its commit, with today's environment. Have `setup` "
                "build whatever is not in git.",
            )
        return graded


def _with_base(past: Past, base: BaseRuns) -> Past:
    """A live base costs money, so it waits until a rule has cases in doubt."""
    can_repeat = base.executor.loaded.can_repeat
    try:
        run = None if base.loaded.payer else base.graded(0, None)
    except DataError as error:
        return replace(past, failure=error)
    read = filter(None, map(file_of, run.runs[0].read)) if run else ()
    shared = sorted(git.ignored(base.loaded.project.root, _less_inputs(base.loaded, read)))
    return replace(past, base_run=run, can_call_base=can_repeat, shared=shared)


def _less_inputs(loaded: LoadedSuite, files: Iterable[str]) -> list[str]:
    """Both sides are meant to have the same keys and the same corpus."""
    root, corpora = loaded.project.root, loaded.chain[-1].corpora.values()
    return [
        file
        for file in files
        if not (root / file).name.startswith(".env")
        and not any((root / file).resolve().is_relative_to(place.resolve()) for place in corpora)
    ]
