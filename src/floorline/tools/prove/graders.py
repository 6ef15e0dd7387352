"""The probes that are run for each grader, whether a suite has one or several."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import msgspec

from floorline.gates.judgement import Judgement
from floorline.graders.fielded import Fielded
from floorline.model.cases import Case, Record
from floorline.model.extra import extra_of, with_extra
from floorline.project.suites import LoadedSuite
from floorline.tools.prove.answers import CaseAnswers, answer_to, answers_by_case
from floorline.tools.prove.grading import right_answers_pass, wrong_answers_lose
from floorline.tools.prove.lazy_systems import is_simulated, lazy_answers, lazy_result, lazy_systems
from floorline.tools.prove.results import ProbeResult, untried
from floorline.tools.prove.simulation import SimulatedGate

Sheets = Mapping[str, CaseAnswers]
"""One grader's answers, by case id."""


@dataclass(frozen=True)
class OneGrader:
    gate: SimulatedGate

    @cached_property
    def sheets(self) -> list[CaseAnswers]:
        return answers_by_case(self.gate)

    def right_answers_pass(self, judgement: Judgement) -> ProbeResult:
        return right_answers_pass(self.gate, self.sheets, judgement)

    def wrong_answers_lose(self) -> Iterator[ProbeResult]:
        yield wrong_answers_lose(self.gate, self.sheets)

    def lazy_systems(self) -> Iterator[ProbeResult]:
        return lazy_systems(self.gate, self.sheets)

    def in_workspace(self) -> Iterator[tuple[SimulatedGate, Sequence[CaseAnswers]]]:
        if self.gate.loaded.grader.observes == "workspace":
            yield self.gate, self.sheets


@dataclass(frozen=True)
class GateOfOne(SimulatedGate):
    """The suite as one of its graders sees it."""

    part: Fielded

    @cached_property
    def loaded(self) -> LoadedSuite:
        real, prefix = self.real, f"{self.part.key}."
        limits = {
            (slice, name.removeprefix(prefix)): limit
            for (slice, name), limit in real.limits.items()
            if name.startswith(prefix)
        }
        cases = self.part.cases_of(real.cases)
        return replace(real, grader=self.part.inner, cases=cases, limits=limits)

    def as_seen(self, case: Case, record: Record) -> Record:
        return self.part.seen(case, record)


@dataclass(frozen=True)
class Graders:
    """Each is tried alone. For the gate, an output has one answer for each, under its name."""

    gate: SimulatedGate
    parts: Mapping[str, Fielded]

    @cached_property
    def gates(self) -> dict[str, GateOfOne]:
        loader, suite = self.gate.loader, self.gate.suite
        return {name: GateOfOne(loader, suite, part) for name, part in self.parts.items()}

    @cached_property
    def own(self) -> dict[str, Sheets]:
        return {
            name: {sheet.case.id: sheet for sheet in answers_by_case(gate)}
            for name, gate in self.gates.items()
        }

    @cached_property
    def sheets(self) -> list[CaseAnswers]:
        """A wrong answer is wrong for one grader alone, or for all at once."""
        sheets = []
        for case in self.gate.loaded.cases:
            own = self._of_case(case)
            wrongs = {name: [answer.record for answer in s.wrong] for name, s in own.items()}
            changes = [{name: record} for name, records in wrongs.items() for record in records]
            changes.append({name: records[0] for name, records in wrongs.items() if records})
            right, *tried = (
                answer_to(self.gate, case, self._joined(case, change)) for change in [{}, *changes]
            )
            sheets.append(CaseAnswers(case, right, tried))
        return sheets

    def _of_case(self, case: Case) -> dict[str, CaseAnswers]:
        return {name: own[case.id] for name, own in self.own.items() if case.id in own}

    def _joined(self, case: Case, changes: Mapping[str, Record]) -> Record:
        """The right answer for each grader, except these."""
        records = {name: sheet.right.record for name, sheet in self._of_case(case).items()}
        records |= {name: record for name, record in changes.items() if name in records}
        output = {name: record.output for name, record in records.items()}
        observed = {name: extra_of(record) for name, record in records.items() if record.extra}
        return with_extra(Record(output), {"graders": observed})

    def right_answers_pass(self, judgement: Judgement) -> ProbeResult:
        """Reports only the first grader that rejects its own right answers."""
        alone = [
            _named(name, right_answers_pass(self.gates[name], [*own.values()], Judgement([])))
            for name, own in self.own.items()
        ]
        if rejected := [result for result in alone if not result.probe.holds]:
            return rejected[0]
        sheets = [replace(sheet, tried=()) for sheet in self.sheets]
        whole = right_answers_pass(self.gate, sheets, judgement)
        remarks = (finding for result in (*alone, whole) for finding in result.findings)
        return ProbeResult(whole.probe, list(remarks))

    def wrong_answers_lose(self) -> Iterator[ProbeResult]:
        for name, own in self.own.items():
            yield _named(name, wrong_answers_lose(self.gates[name], [*own.values()]))

    def lazy_systems(self) -> Iterator[ProbeResult]:
        """A lazy system is lazy for every grader that can be simulated, and right for the rest."""
        others = [name for name, gate in self.gates.items() if not is_simulated(gate)]
        by_probe: dict[tuple[str, str], dict[str, dict[str, Record]]] = {}
        for name, gate in self.gates.items():
            for probe, does, records in lazy_answers(gate, [*self.own[name].values()]):
                ids = (case.id for case in gate.loaded.cases)
                by_probe.setdefault((probe, does), {})[name] = dict(zip(ids, records, strict=True))
        unknown = f"what {', '.join(others)} reads comes from a real run"
        if not by_probe:
            yield untried("lazy systems", unknown)
        for (probe, does), lazy in by_probe.items():
            answers = [
                self._joined(case, {n: own[case.id] for n, own in lazy.items() if case.id in own})
                for case in self.gate.loaded.cases
            ]
            result = lazy_result(self.gate, probe, does, self.gate.judge(answers))
            yield untried(probe, unknown) if others and result.probe.holds is False else result

    def in_workspace(self) -> Iterator[tuple[SimulatedGate, Sequence[CaseAnswers]]]:
        for name, gate in self.gates.items():
            if gate.loaded.grader.observes == "workspace":
                yield gate, [*self.own[name].values()]


def _named(grader: str, result: ProbeResult) -> ProbeResult:
    probe = msgspec.structs.replace(result.probe, name=f"{result.probe.name} ({grader})")
    findings = [
        msgspec.structs.replace(f, message=f.message.replace(": ", f", grader {grader}: ", 1))
        for f in result.findings
    ]
    return ProbeResult(probe, findings)
