"""JUnit XML: each test is a case, and its properties are fields."""

import re
from dataclasses import dataclass, field
from typing import NoReturn
from xml.parsers import expat

from floorline.formats import table
from floorline.formats.results.rows import Result, table_of
from floorline.formats.table import Request, Table

_PARAMETER = re.compile(r"[^\[]*\[(.+)\]", re.DOTALL)
_NUMBERED = re.compile(r"test \d+: ")


@dataclass
class _Test:
    line: int
    suite: str
    attributes: dict[str, str]
    properties: dict[str, list[str]] = field(default_factory=dict)
    outcomes: dict[str, str] = field(default_factory=dict)


class _Collector:
    """Gathers tests from the parser's events, which alone know their lines."""

    def __init__(self, request: Request) -> None:
        self.request = request
        self.tests: list[_Test] = []
        self.open: list[tuple[str, dict[str, str]]] = []
        self.test: _Test | None = None
        self.tool = ""
        self.parser = expat.ParserCreate("utf-8")
        self.parser.buffer_text = True
        self.parser.StartElementHandler = self._start
        self.parser.EndElementHandler = self._end
        self.parser.CharacterDataHandler = self._text
        self.parser.EntityDeclHandler = self._refuse_entity

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        line = self.parser.CurrentLineNumber
        if not self.open:
            self.tool = attributes.get("name", "")
            if tag not in ("testsuites", "testsuite"):
                what = f"is XML that starts with <{tag}>, not JUnit's <testsuites>"
                raise self.request.malformed(what, "Export it as CSV or JSON Lines.", line)
        if len(self.open) >= table.DEPTH:
            raise table.too_deep(self.request.file, line)
        if tag == "testcase":
            self.test = _Test(line, self.open[-1][1].get("name", ""), attributes)
            self.tests.append(self.test)
        elif self.test and tag == "property":
            values = self.test.properties.setdefault(attributes.get("name", ""), [])
            values.append(attributes.get("value", ""))
        elif self.test and tag in ("failure", "error", "skipped"):
            self.test.outcomes.setdefault(tag, attributes.get("message", ""))
        self.open.append((tag, attributes))

    def _end(self, tag: str) -> None:
        self.open.pop()
        if tag == "testcase":
            self.test = None

    def _text(self, text: str) -> None:
        tag = self.open[-1][0]
        if self.test and self.test.outcomes.get(tag) == "":
            self.test.outcomes[tag] = text.strip()

    def _refuse_entity(self, *_: object) -> NoReturn:
        what = "declares XML entities, and none are allowed"
        raise table.exceeded(what, self.request.file, self.parser.CurrentLineNumber)


def read_junit(content: bytes, request: Request) -> Table:
    collector = _Collector(request)
    document = content.lstrip()
    skipped = content.count(b"\n", 0, len(content) - len(document))
    try:
        collector.parser.Parse(document, True)
    except expat.ExpatError as error:
        what = f"is not valid XML: {expat.ErrorString(error.code)}"
        raise request.malformed(what, "Write the report again.", error.lineno + skipped) from None
    tests = _without_teardowns(collector.tests)
    is_promptfoo = collector.tool == "promptfoo"
    qualified = not is_promptfoo or len({test.suite for test in tests}) > 1
    results = [_result(test, is_promptfoo, qualified) for test in tests]
    names = ["metadata.id", "name", "parameter"]
    return table_of("JUnit", request.file, results, lambda i: tests[i].line + skipped, names)


def _without_teardowns(tests: list[_Test]) -> list[_Test]:
    """pytest writes a test twice when it fails and its teardown then fails too."""
    kept: list[_Test] = []
    for test in tests:
        is_teardown = test.outcomes.get("error", "").startswith("failed on teardown")
        if is_teardown and kept and kept[-1].attributes.get("name") == test.attributes.get("name"):
            kept[-1].outcomes |= test.outcomes
        else:
            kept.append(test)
    return kept


def _result(test: _Test, is_promptfoo: bool, qualified: bool) -> Result:
    """A skipped test was not judged. A property named `score` stands for the 1 or 0."""
    name, group = test.attributes.get("name", ""), test.attributes.get("classname") or test.suite
    if is_promptfoo and (number := _NUMBERED.match(name)):
        name = name[number.end() :]
    parameter = _PARAMETER.fullmatch(name)
    properties = {key: v[0] if len(v) == 1 else v for key, v in test.properties.items()}
    passed = "failure" not in test.outcomes
    return Result(
        id=f"{group}::{name}" if group and name and qualified else name,
        score=None if passed and test.outcomes else properties.get("score", float(passed)),
        passed=passed,
        reason=test.outcomes.get("failure"),
        error=test.outcomes.get("error"),
        latency=test.attributes.get("time"),
        metadata={
            "suite": test.suite,
            "classname": group,
            "name": name,
            "parameter": parameter[1] if parameter else name,
            **properties,
        },
    )
