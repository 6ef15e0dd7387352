"""Writes the manual's tables and sample reports from the code itself: `make docs`.

A page marks the place of each with `<!-- generated:NAME -->` and `<!-- /generated -->`.
"""

import contextlib
import dataclasses
import json
import re
import shutil
import tempfile
from collections import defaultdict

import click
import msgspec

import floorline
from floorline.cli.main import COMMANDS, cli
from floorline.cli.output import render
from floorline.graders.base import Grader
from floorline.graders.building import SUPPLIED
from floorline.graders.registry import BUILT_IN, built_in
from floorline.metrics.common import NAMES
from floorline.model.codes import CODES
from floorline.model.suites import Project, SuiteSettings
from floorline.model.targets import TARGETS
from floorline.project.config import TOP_KEYS
from floorline.project.schema import KEY_HELP
from floorline.project.suite_tables import SUITE_KEYS
from support.manual import GUIDE, PAGES, blocks, text
from support.sandbox import REPO, Sandbox
from support.ways_unjudged import NO_SCORE, NOTHING, OTHERS, STALE
from support.ways_weakened import HIDDEN, WEAKER

PLACE = re.compile(r"(?s)(<!-- generated:([\w-]+) -->\n).*?(<!-- /generated -->)")
WAYS = {
    "A case has no score": NO_SCORE,
    "There is nothing to judge": NOTHING,
    "A live suite's baseline is stale": STALE,
    "The runs are not this system's, or the base is unknown": OTHERS,
    "The gate is weakened": WEAKER,
    "A regression is hidden in the mean": HIDDEN,
}
SHARED_BY = 3
"""A flag that this many commands have is described once."""
GRADERS = list(BUILT_IN)  # now, since a test that takes one out puts it back last


def table(header, rows):
    def line(cells):
        return " ".join(["|", *(f"{cell} |".lstrip() for cell in cells)]) + "\n"

    escaped = ([str(cell).replace("|", "\\|") for cell in row] for row in rows)
    return line(header) + "|---" * len(header) + "|\n" + "".join(map(line, escaped))


def listed(names):
    return ", ".join(f"`{name}`" for name in names)


def plain(value):
    """A default as TOML spells it, or nothing if it is empty."""
    is_plain = isinstance(value, str | int | float) or (value and isinstance(value, tuple))
    return json.dumps(value, separators=(",", ":")).removesuffix(".0") if is_plain else ""


def with_defaults(fields):
    return listed(f"{name}={plain(value)}".removesuffix("=") for name, value in fields)


def keys(names, struct):
    defaults = {field.name: plain(field.default) for field in msgspec.structs.fields(struct)}
    rows = ((f"`{name}`", defaults.get(name, ""), KEY_HELP[name]) for name in names)
    return table(["key", "default", "meaning"], rows)


def targets():
    def others(spec):
        fields = msgspec.structs.fields(spec)
        return [(field.encode_name, field.default) for field in fields if field.name != spec.kind]

    rows = ((f"`{kind}`", spec.lane, with_defaults(others(spec))) for kind, spec in TARGETS.items())
    return table(["target", "default lane", "other keys, with defaults"], rows)


def command(word):
    return cli.get_command(click.Context(cli), word)


def flags_of(word):
    """Each flag as (how it is written, its help)."""
    context = click.Context(command(word))
    records = (param.get_help_record(context) for param in command(word).params)
    return [
        (spelt, re.sub(r" +\[[^\[\]]*x[<>]=?[^\[\]]*\]$", "", help).replace("  [", " ["))
        for spelt, help in filter(None, records)
        if spelt.startswith("-")
    ]


def shared_flags():
    users = defaultdict(list)
    for word in COMMANDS:
        for flag in flags_of(word):
            users[flag].append(word)
    return [flag for flag, words in users.items() if len(words) >= SHARED_BY]


def flag_table(flags):
    return table(["flag", "meaning"], ((f"`{spelt}`", help) for spelt, help in flags))


def commands():
    shared, sections = shared_flags(), []
    for word in COMMANDS:
        _, *arguments = command(word).collect_usage_pieces(click.Context(command(word)))
        summary = " ".join(command(word).help.split("\n\n")[0].split())
        section = f"## {word}\n\n`{' '.join(['floorline', word, *arguments])}`: {summary}\n"
        if own := [flag for flag in flags_of(word) if flag not in shared]:
            section += f"\n{flag_table(own)}"
        if also := [flag[0].split()[0] for flag in flags_of(word) if flag in shared]:
            section += f"\nShared: {listed(also)}.\n"
        sections.append(section)
    return "\n".join(sections)


def options(grader):
    shared = {*(field.name for field in dataclasses.fields(Grader)), *SUPPLIED}
    return [f for f in dataclasses.fields(built_in(grader)) if f.init and f.name not in shared]


def sections():
    """From a grader to its page and the text under its heading there."""
    return {
        section.partition("\n")[0]: (page, section)
        for page in sorted((REPO / "docs/reference/graders").glob("*.md"))
        for section in text(page).split("\n## ")
    }


def graders():
    pages = {name: page.name for name, (page, _) in sections().items()}
    rows = (
        (
            f"[`{name}`](graders/{pages[name]}#{name})",
            " ".join(built_in(name).__doc__.split("\n\n")[0].split()),
            with_defaults((field.name, field.default) for field in options(name)),
        )
        for name in GRADERS
    )
    return table(["grader", "how it grades", "options, with defaults"], rows)


def metrics():
    rows = [("every grader", "", listed(NAMES))]
    for name in GRADERS:
        kind = built_in(name)
        more = [metric for metric in kind.metric_names if metric not in kind.default_metrics]
        rows.append((f"`{name}`", listed(kind.default_metrics), listed(more)))
    graders_of = defaultdict(list)
    for grader, *cells in rows:
        graders_of[tuple(cells)].append(grader)
    joined = ((", ".join(names), *cells) for cells, names in graders_of.items() if any(cells))
    return table(["grader", "reported by default", "also available"], joined)


def findings():
    return "\n".join(
        f"## {subject}\n\n"
        + table(["code", "meaning"], ((f"`{code}`", meaning) for code, meaning in codes.items()))
        for subject, codes in CODES.items()
    )


def ways():
    rows = (
        (
            title,
            len(tested),
            " or ".join(sorted({str(way.exit) for way in tested})),
            listed(dict.fromkeys(way.code for way in tested)),
        )
        for title, tested in WAYS.items()
    )
    return table(["what happens", "ways tested", "exit", "findings"], rows)


@contextlib.contextmanager
def scratch():
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        yield Sandbox(folder)


def comment():
    """The verdict and the first table of a pull request that breaks examples/rag."""
    with scratch() as box:
        leftovers = shutil.ignore_patterns(".floorline", "__pycache__")
        shutil.copytree(REPO / "examples/rag", box.root, ignore=leftovers, dirs_exist_ok=True)
        box.commit()
        box.edit("rag.py", 'word.removesuffix("s")', "word")
        parts = render(floorline.gate("rag", base="main"), "markdown").split("\n\n")
    shown = "\n\n".join([*parts[:2], next(part for part in parts if part.startswith("|"))])
    return "".join(f"> {line}".rstrip() + "\n" for line in shown.splitlines())


def red_report():
    """What the guide's reader sees after breaking the router of chapter 1."""
    with scratch() as box:
        for _, info, content in blocks(GUIDE[0]):
            if title := re.search('title="(.+)"', info):
                box.write(title[1], content)
        floorline.init(cases="tickets.csv", target="router:route", grader="label", ci="none")
        floorline.calibrate()
        box.commit()
        box.edit("router.py", ', "freez"', "")
        return f"```text\n{render(floorline.gate(base='main'), 'text').strip()}\n```\n"


TABLES = {
    "comment": comment,
    "red-report": red_report,
    "top-keys": lambda: keys(TOP_KEYS, Project),
    "suite-keys": lambda: keys(SUITE_KEYS, SuiteSettings),
    "targets": targets,
    "shared-flags": lambda: flag_table(shared_flags()),
    "commands": commands,
    "graders": graders,
    "metrics": metrics,
    "findings": findings,
    "ways": ways,
}


def regenerated(content):
    return PLACE.sub(lambda place: f"{place[1]}\n{TABLES[place[2]]()}\n{place[3]}", content)


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(regenerated(text(page)), encoding="utf-8", newline="\n")
