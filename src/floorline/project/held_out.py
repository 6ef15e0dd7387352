"""Scenarios of unprompted behaviour: checking prompts for leaks, and counting held-out runs."""

import datetime
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec

from floorline.errors import DataError, counted, listed
from floorline.files import append_lines, is_there, scratch, shown, writing
from floorline.graders.support import patterns
from floorline.graders.support.values import fold, texts_in
from floorline.model.cases import Case, GoldSet
from floorline.model.findings import Finding
from floorline.model.suites import Project, Suite
from floorline.model.targets import ModelSpec, listed_in
from floorline.project import git
from floorline.project.ci import in_ci
from floorline.project.paths import HELD_OUT_LEDGER

FORMAT = 1


class Use(msgspec.Struct, omit_defaults=True):
    """One line of the ledger."""

    format: int
    suite: str = ""
    command: str = ""
    date: str = ""
    commit: str | None = None


def check_prompts(
    project: Project, suite: Suite, cases: Sequence[Case], gold: GoldSet | None = None
) -> None:
    """Refuse prompts that name what is to be discovered, and held-out cases in other suites."""
    guarded = cases if suite.never_mention else [c for c in cases if "never_mention" in c.fields]
    for file, own in (
        (gold.by_file(guarded) if gold else [(suite.gold_name, guarded)]) if guarded else ()
    ):
        _refuse_mentions(project, suite, own, file)
    if suite.held_out:
        _refuse_shared_cases(project, suite, cases, gold)


def _refuse_mentions(project: Project, suite: Suite, cases: Sequence[Case], file: str) -> None:
    template = _template(project, suite)
    leaks = [(case, leak) for case in cases if (leak := _mention(suite, case, template, file))]
    if leaks:
        raise DataError(
            "prompt-gives-it-away",
            f"{len(leaks)} of the prompts name{'s' * (len(leaks) == 1)} something that the "
            "agent should find by itself",
            file=file,
            details=[f"{case.id}: {leak}" for case, leak in leaks[:10]],
            remedy="Reword each prompt so that it does not mention it.",
        )


def _template(project: Project, suite: Suite) -> list[str]:
    """A model's prompt file is part of every prompt."""
    from floorline.formats.text import read_text

    if isinstance(suite.target, ModelSpec) and suite.target.prompt:
        return [read_text(project.root / suite.target.prompt, project.root, suite.encoding)]
    return []


def _mention(suite: Suite, case: Case, template: list[str], file: str) -> str | None:
    texts = [*_told(case), *template]
    texts += [fold(text) for text in texts]
    for pattern in (*suite.never_mention, *map(str, listed_in(case, "never_mention"))):
        try:
            patterns.compiled(pattern)
            found = next(filter(None, (patterns.search(f"(?i){pattern}", t) for t in texts)), None)
        except (ValueError, TimeoutError) as error:
            raise DataError(
                "bad-never-mention",
                f'case "{case.id}" cannot be checked: {error}',
                file=file,
                remedy="Correct the pattern. A backslash escapes the character after it.",
            ) from error
        if found:
            return f"{found[0][:80]!r} matches the never_mention pattern {pattern!r}"
    return None


def _told(case: Case) -> list[str]:
    """Every piece of text that the target gets, in the input and the follow-up turns."""
    return texts_in([case.input, listed_in(case, "turns")])


def _refuse_shared_cases(
    project: Project, suite: Suite, cases: Sequence[Case], gold: GoldSet | None
) -> None:
    from floorline.project.columns import Layout
    from floorline.project.gold import load_gold
    from floorline.project.gold_files import paths_to_read

    held: dict[str, list[Case]] = {}
    for case in cases:
        held.setdefault(_scenario(case), []).append(case)
    held.pop("", None)
    for other in project.suites.values():
        if other.held_out and project.source_of(other).family == project.source_of(suite).family:
            continue  # its arms, and other graders of the same outputs
        layout = Layout(
            project.root, other.fields, other.exclude, needs_gold=False, encoding=other.encoding
        )
        theirs = load_gold(paths_to_read(project, other), layout)
        shared = [
            (case.id, twin.id)
            for twin in theirs.cases
            for case in held.get(_scenario(twin), ())
            if not _in_different_repos(case, twin)
        ]
        if shared:
            twins = listed(f'{case} (there "{twin}")' for case, twin in shared)
            raise DataError(
                "held-out-overlap",
                f'the suite "{other.name}" also has {counted(len(shared), "held-out case")}',
                file=gold.file_of(shared[0][0]) if gold else suite.gold_name,
                details=[f"In {theirs.file_of(shared[0][1])} too: {twins}"],
                remedy="A case that was tuned against is not held out. Replace it with a new one.",
            )


def _scenario(case: Case) -> str:
    return "\n".join(sorted(map(fold, _told(case))))


def _in_different_repos(one: Case, other: Case) -> bool:
    first, second = one.fields.get("workspace"), other.fields.get("workspace")
    return bool(first and second and first != second)


def count_use(project: Project, suite: Suite, command: str, saved: Path | None) -> Finding:
    """Log one more use of a held-out suite, and report how many there have been."""
    committed = project.evals / HELD_OUT_LEDGER
    ledger = _ledger_in_ci(project, saved) if in_ci() else committed
    earlier = [use for path in {committed, ledger} for use in _uses(path, project.root)]
    today = datetime.datetime.now(datetime.UTC).date().isoformat()
    use = Use(FORMAT, suite.name, command, today, git.ask(project.root, "rev-parse", "HEAD"))
    with writing(ledger, project.root):
        append_lines(ledger, msgspec.json.encode(use) + b"\n")
    times = 1 + sum(use.suite == suite.name for use in earlier)
    home, here = shown(committed, project.root), shown(ledger, project.root)
    return Finding.note(
        "held-out-used",
        f"{suite.name}: this held-out suite has now been used {counted(times, 'time')}",
        f"Commit {home}." if ledger == committed else f"Add the lines of {here} to {home}.",
        suite=suite.name,
        details=[
            "Each use makes it less independent. Once you have tuned against it, write new cases."
        ],
    )


def _ledger_in_ci(project: Project, saved: Path | None) -> Path:
    """Somewhere that leaves the checkout's own files alone."""
    if saved is None:
        with writing(project.root / ".floorline", project.root):
            return scratch(project.root) / HELD_OUT_LEDGER
    beside = (saved if saved.is_dir() else saved.parent).absolute() / HELD_OUT_LEDGER
    taken = beside.resolve() in ((project.evals / HELD_OUT_LEDGER).resolve(), saved.resolve())
    if taken or git.ask(project.root, "ls-files", "--", str(beside)):
        return beside.with_name(f"{saved.stem}.{HELD_OUT_LEDGER}")
    return beside


def _uses(path: Path, root: Path) -> Iterator[Use]:
    from floorline.formats.text import read_text

    has_lines = is_there(path, root) and path.stat().st_size
    lines = read_text(path, root).split("\n") if has_lines else []
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            use = msgspec.json.decode(line, type=Use)
        except (msgspec.MsgspecError, RecursionError):
            use = Use(0)
        if use.format != FORMAT or not use.suite:
            newer = use.format > FORMAT
            raise DataError(
                "bad-held-out-ledger",
                f"has format {use.format}, and this floorline reads format {FORMAT}"
                if newer
                else "is not a valid entry in floorline's log of held-out runs",
                file=shown(path, root),
                line=number,
                remedy="Upgrade floorline."
                if newer
                else "After a merge conflict keep the lines of both sides. If the file is your "
                "own, give it another name.",
            )
        yield use
