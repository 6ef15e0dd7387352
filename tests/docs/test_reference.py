"""The manual's tables are current, its prose names what they list, and its examples load."""

import ast
import dataclasses
import re
import shlex
import tomllib

import pytest

import floorline
from floorline.cli.main import COMMANDS
from floorline.graders.base import Grader
from floorline.graders.registry import BUILT_IN
from floorline.model.codes import CODES
from floorline.model.findings import Finding
from floorline.model.floors import Limit
from floorline.model.report import CaseResult, Measurement, Report, SuiteReport
from floorline.model.suites import Corpus, Fields
from floorline.model.targets import TARGETS
from floorline.project.config import parse_project
from floorline.project.floors_file import parse_floors
from support.generated import PLACE, TABLES, command, options, regenerated, sections
from support.manual import PAGES, READMES, blocks, name, text, tokens
from support.sandbox import REPO


def prose(*pages):
    """What was written by hand."""
    return "\n".join(PLACE.sub("", text(REPO / "docs/reference" / page)) for page in pages)


def missing(words, where):
    code = " ".join(re.findall(r"(?s)```.*?```|`[^`]+`", where))
    return [w for w in words if not re.search(rf"(?<![\w-]){re.escape(w)}(?![\w-])", code)]


def flags(word):
    params = command(word).params
    return {flag for p in params for flag in (*p.opts, *p.secondary_opts) if flag.startswith("--")}


@pytest.mark.parametrize("path", [page for page in PAGES if PLACE.search(text(page))], ids=name)
def test_what_is_generated_is_current(path):
    assert text(path) == regenerated(text(path)), "Run `make docs`."


def test_each_table_has_one_place():
    places = [place[2] for path in PAGES for place in PLACE.finditer(text(path))]
    assert sorted(places) == sorted(TABLES)


def test_a_stale_table_is_noticed():
    page = text(REPO / "docs/reference/findings.md")
    stale = page.replace("`below-floor` |", "`under-floor` |")
    assert stale != regenerated(stale) == regenerated(page)


def test_every_inner_key_is_explained():
    assert missing(Fields.__struct_fields__, prose("files.md")) == []
    assert missing(Corpus.__struct_fields__, prose("configuration.md")) == []
    assert missing(Limit.__struct_fields__, prose("floors.md")) == []
    keys = (key for spec in TARGETS.values() for key in spec.__struct_encode_fields__)
    assert missing(keys, prose("targets.md", "live.md", "agents.md")) == []
    assert missing((f.name for f in dataclasses.fields(Grader)), prose("graders.md")) == []


@pytest.mark.parametrize("part", [Report, SuiteReport, Measurement, CaseResult, Finding])
def test_every_key_of_the_json_report_is_explained(part):
    assert missing(part.__struct_encode_fields__, prose("reports.md")) == []


def test_every_flag_and_public_name():
    page = text(REPO / "docs/reference/commands.md")
    assert missing((flag for word in COMMANDS for flag in flags(word)), page) == []
    assert missing(set(floorline.__all__) - {"__version__"}, prose("library.md")) == []


@pytest.mark.parametrize("grader", BUILT_IN)
def test_every_option_of_a_grader_is_explained(grader):
    _, section = sections()[grader]
    assert missing((option.name for option in options(grader)), section) == []


def raised_codes():
    """Each literal that the source passes or assigns as a `code`."""
    sources = (text(path) for path in (REPO / "src").rglob("*.py"))
    nodes = [node for source in sources for node in ast.walk(ast.parse(source))]
    places = {"UsageError": 0, "DataError": 0, "Halt": 0}
    for node in nodes:
        if isinstance(node, ast.FunctionDef):
            names = [arg.arg for arg in node.args.args if arg.arg not in ("self", "cls")]
        elif isinstance(node, ast.ClassDef):
            names = [ast.unparse(f.target) for f in node.body if isinstance(f, ast.AnnAssign)]
        else:
            continue
        if "code" in names:
            places[node.name] = names.index("code")
    for node in nodes:
        for literal in (part for value in given_as_code(node, places) for part in ast.walk(value)):
            if isinstance(literal, ast.Constant) and isinstance(literal.value, str):
                yield from re.findall(r"^[a-z]+(?:-[a-z]+)*$", literal.value)
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield from re.findall(r"^error\[([a-z-]+)\]", node.value)


def given_as_code(node, places):
    if isinstance(node, ast.Call):
        called = node.func.body if isinstance(node.func, ast.IfExp) else node.func
        at = places.get(getattr(called, "attr", None) or getattr(called, "id", None))
        return [] if at is None else node.args[at : at + 1]
    if isinstance(node, ast.keyword) and (node.arg or "").endswith("code"):
        return [node.value]
    if isinstance(node, ast.Assign) and re.search(r"\bcode\b", ast.unparse(node.targets[0])):
        return [node.value]
    return []


def test_the_declared_finding_codes_are_those_that_are_raised():
    declared = [code for codes in CODES.values() for code in codes]
    assert len(declared) == len(set(declared))
    raised = set(raised_codes()) - {"code", "html"}  # an HTTP error's key, and a report's format
    assert raised == set(declared), "Update src/floorline/model/codes.py."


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
    listed = (page for page in PAGES[1:] if page.parent.name != "graders")
    assert [name(page) for page in listed if name(page) not in text(PAGES[0])] == []


def test_each_page_that_the_code_names_exists():
    files = [*REPO.glob("src/**/*.py"), *REPO.glob("src/**/*.j2"), *REPO.glob("benchmarks/*.py")]
    named = {page for path in files for page in re.findall(r"docs/[\w/-]+\.md", text(path))}
    examples = {"docs/table.md", "docs/adr/0007-money.md"}
    assert {page for page in named - examples if not (REPO / page).exists()} == set()
