"""Rehearsals: the real gate, on a copy of the repo with a fault patched in, must go red."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import msgspec
from msgspec import Struct

from floorline.errors import DataError, suggest
from floorline.model.findings import Finding
from floorline.model.floors import OVERALL
from floorline.model.suites import Suite
from floorline.pipeline.loading import Loaded
from floorline.pipeline.supply import Supply
from floorline.proving.patches import Patch
from floorline.proving.results import Result, errors, failed, gist, held, missed, untried
from floorline.proving.stage import Stage, staged
from floorline.running import processes
from floorline.running.endings import interruptible
from floorline.running.live.permission import require_live

_REPORT = "report.json"


class _Report(Struct):
    findings: list[Finding]


@dataclass(frozen=True)
class Rehearsals:
    """Each run of the gate gets a copy of its own, so that none sees what another built."""

    supply: Supply
    _unpatched: dict[str, list[Finding]] = field(default_factory=dict)

    def why_not(self, suite: Suite) -> str | None:
        """What keeps a suite's target from being run for a rehearsal."""
        if any(link.held_out for link in self.supply.chain(suite)):
            return "it is held out, and a rehearsal would be an uncounted look"
        if self.supply.payer(suite) and not self.supply.options.live:
            return "it is live, and --live was not given"
        return None

    def configured(self, suite: Suite) -> Iterator[Result]:
        """The suite's own `rehearsals`."""
        root = self.supply.project.root
        for rehearsal in suite.rehearsals:
            patch = Patch.read(root / rehearsal.patch, root)
            if why := self.why_not(suite):
                message = f"{suite.name}: {patch.name} was not rehearsed: {why}"
                remedy = (
                    "Add --live for a live suite. Move a held-out suite's rehearsal to another."
                )
                warning = Finding.warning("not-rehearsed", message, remedy)
                yield untried(f"rehearsal {patch.name}", why, warning)
            else:
                yield self.rehearse(suite, patch, rehearsal.breaks)

    def rehearse(self, suite: Suite, patch: Patch, breaks: str | None) -> Result:
        """With no slice in `breaks`, any limit will do. Raises DataError if it cannot be held."""
        name = f"rehearsal {patch.name}"
        limited = {slice for slice, _ in self.supply.loaded(suite).limits}
        if breaks is not None and breaks not in limited:
            said = f"{breaks} has no limit, so it cannot go red"
            return _missed(suite, patch, said, suggest(breaks, limited))
        for link in self.supply.chain(suite):
            require_live(self.supply.job(link))
        with interruptible(), staged(self.supply.project, self._chain(suite)) as stage:
            patch.apply(stage)
            self._require_green(suite)
            findings = self._gate(stage, suite, f"with {patch.name}")
        red = missed(findings)
        if caught := [finding for finding in red if breaks in (None, finding.slice)]:
            return held(name, f"red: {gist(caught[0])}")
        return _uncaught(suite, patch, breaks, findings)

    def _chain(self, suite: Suite) -> list[Loaded]:
        return [self.supply.loaded(link) for link in self.supply.chain(suite)]

    def _require_green(self, suite: Suite) -> None:
        if suite.name not in self._unpatched:
            with staged(self.supply.project, self._chain(suite)) as stage:
                self._unpatched[suite.name] = errors(self._gate(stage, suite, "unpatched"))
        if objections := self._unpatched[suite.name]:
            raise DataError(
                "not-green",
                "the gate is not green on a copy without the patch, so red would prove nothing",
                details=[gist(objections[0]), *objections[0].details[:3]],
                remedy="Get `floorline gate` to pass first. If it does, the target reads a file "
                "that git ignores: name it under `corpus` or `depends_on`, or build it in `setup`.",
            )

    def _gate(self, stage: Stage, suite: Suite, label: str) -> list[Finding]:
        options, out = self.supply.options, stage.holder / _REPORT
        command = [sys.executable, "-P", "-m", "floorline", "gate", "--no-cache", f"--out={out}"]
        command += [f"--config={stage.at(stage.project.config)}", *["--live"] * options.live]
        command += [f"--release={options.release}"] if options.release else []
        if options.log:
            options.log(f"{suite.name}: running the gate on a copy, {label}")
        env = stage.environment(self._chain(suite))
        done = processes.run([*command, "--", suite.name], cwd=stage.root, env=env, log=options.log)
        try:
            text = stage.unrooted(out.read_text(encoding="utf-8"))
            return msgspec.json.decode(text, type=_Report).findings
        except (OSError, msgspec.DecodeError):
            said = stage.unrooted(f"the gate {done.failure(()) or ''}")
            return [Finding.unjudged("no-report", said, "Run the gate with the patch applied.")]


def _uncaught(suite: Suite, patch: Patch, breaks: str | None, findings: list[Finding]) -> Result:
    where = "the gate" if breaks is None else "the overall slice" if breaks == OVERALL else breaks
    objections = errors(findings)
    if red := missed(findings):
        said = f"{where} stays green, though another slice goes red"
        return _missed(suite, patch, said, "Name the slice that the fault belongs to.", red)
    if objections:
        said = "the gate gives no verdict, and a crash is not a detection"
        remedy = "Write a patch under which the target runs, and answers wrongly."
        return _missed(suite, patch, said, remedy, objections)
    remedy = "This fault would be merged. Add cases that it gets wrong, or tighten the floor."
    return _missed(suite, patch, f"{where} stays green", remedy)


def _missed(
    suite: Suite, patch: Patch, said: str, remedy: str, seen: Sequence[Finding] = ()
) -> Result:
    finding = Finding.worse(
        "rehearsal-missed",
        f"{suite.name}: with {patch.name}, {said}",
        remedy,
        details=[line for f in seen[:1] for line in (gist(f), *f.details[:3])],
    )
    return failed(f"rehearsal {patch.name}", said, finding)
