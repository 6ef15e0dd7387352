"""The manual names every key, command, flag, grader, metric and finding code, and nothing gone."""

import ast
import dataclasses
import re
import shlex
import tomllib

import click
import pytest

import floorline
from floorline.cli.main import COMMANDS, cli
from floorline.graders.base import Grader
from floorline.graders.building import SUPPLIED
from floorline.graders.registry import BUILT_IN, built_in
from floorline.metrics.common import NAMES
from floorline.model.floors import Limit
from floorline.model.suites import Corpus, Fields
from floorline.project.config import TOP_KEYS, parse_project
from floorline.project.floors_file import parse_floors
from floorline.project.suite_tables import SUITE_KEYS, TARGETS
from support.manual import PAGES, READMES, blocks, name, text, tokens
from support.sandbox import REPO

MANUAL = "\n".join(map(text, PAGES))
SOURCES = [text(path) for path in (REPO / "src").rglob("*.py")]


def missing(words, where=MANUAL):
    spans = " ".join(re.findall(r"`([^`\n]+)`", where))
    return [w for w in words if not re.search(rf"(?<![\w-]){re.escape(w)}(?![\w-])", spans)]


def page(path):
    return text(REPO / "docs" / path)


def command(word):
    return cli.get_command(click.Context(cli), word)


def flags(word):
    return {flag for p in command(word).params for flag in p.opts if flag.startswith("--")}


def test_every_key():
    keys = [*TOP_KEYS, *SUITE_KEYS, *Fields.__struct_fields__, *Corpus.__struct_fields__]
    assert missing(keys, page("configuration.md")) == []
    assert missing(Limit.__struct_fields__, page("floors.md")) == []
    assert missing(key for spec in TARGETS.values() for key in spec.__struct_encode_fields__) == []


def test_every_command_flag_and_public_name():
    assert missing(COMMANDS, page("commands.md")) == []
    assert missing(flag for word in COMMANDS for flag in flags(word)) == []
    assert missing(set(floorline.__all__) - {"__version__"}, page("commands.md")) == []


@pytest.mark.parametrize("grader", BUILT_IN)
def test_every_grader_with_its_options_and_metrics(grader):
    link = re.search(rf"\[`{grader}`\]\(([^#)]+)", page("graders.md"))[1]
    kind = built_in(grader)
    options = {field.name for field in dataclasses.fields(kind) if field.init} - {
        *(field.name for field in dataclasses.fields(Grader)),
        *SUPPLIED,
    }
    assert missing(options, page(link)) == []
    stems = {re.split(r"[\[@^]", metric)[0] for metric in (*kind.metric_names, *NAMES)}
    assert missing(stems, page("metrics.md")) == []


def raised_codes():
    makers = re.compile(r"UsageError|DataError|Halt|Doubt|Finding\.\w+")
    for node in (node for source in SOURCES for node in ast.walk(ast.parse(source))):
        if isinstance(node, ast.Call) and node.args and makers.fullmatch(ast.unparse(node.func)):
            parts = (
                part.value for part in ast.walk(node.args[0]) if isinstance(part, ast.Constant)
            )
            yield from (part for part in parts if re.fullmatch(r"[a-z]+(-[a-z]+)+", str(part)))


def test_every_finding_code_has_a_row_and_every_row_a_code():
    tables = "\n".join(text(path).partition("\n## Findings\n")[2] for path in PAGES)
    cells = " ".join(re.findall(r"(?m)^\| (`.+?) \|", tables))
    documented = set(re.findall(r"`([a-z0-9-]+)`", cells))
    assert set(raised_codes()) - documented == set()
    assert [code for code in documented if not any(code in source for source in SOURCES)] == []


@pytest.mark.parametrize("path", [*PAGES, *READMES], ids=name)
def test_each_command_shown_has_those_flags(path):
    shown = [content for _, info, content in blocks(path) if info in ("sh", "yaml", "console")]
    shown += re.findall(r"`(floorline [^`]+)`", text(path))
    lines = "\n".join(shown).replace("\\\n", " ")
    for word, rest in re.findall(r"(?m)(?:^|run: |- |\$ )floorline ([a-z]+)( .*|$)", lines):
        assert word in COMMANDS, f"floorline {word}"
        own = re.split(r" -- | \|+ | && ", rest)[0]
        used = {part.partition("=")[0] for part in shlex.split(own, True) if part.startswith("--")}
        assert used <= flags(word) | {"--help"}, f"floorline {word}{rest}"


@pytest.mark.parametrize("path", PAGES, ids=name)
def test_each_config_shown_loads(path, tmp_path):
    for content in (content for _, info, content in blocks(path) if info.startswith("toml")):
        document = tomllib.loads(content)
        suites = document.get("suites", {}).values()
        if suites and all("cases" in suite for suite in suites):
            assert parse_project(content, tmp_path / "floorline.toml").suites
        elif "waivers" in document or any("overall" in suite for suite in suites):
            assert parse_floors(content, "floors.toml")


def anchors(path):
    headings = re.findall(r"(?m)^#+ (.*)", text(path))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("path", [*PAGES, *READMES], ids=name)
def test_each_link_leads_somewhere(path):
    inline = (child for token in tokens(path) for child in token.children or ())
    links = (child.attrGet("href") or child.attrGet("src") for child in inline)
    for link in (link for link in links if link and "://" not in link):
        file, _, anchor = link.partition("#")
        there = path.parent / file if file else path
        assert there.exists(), link
        assert not anchor or anchor in anchors(there), link


def test_the_readme_lists_every_page():
    readme = text(PAGES[0])
    assert [p.name for p in (REPO / "docs").glob("*.md") if f"docs/{p.name}" not in readme] == []
