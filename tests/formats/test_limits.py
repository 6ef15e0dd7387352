"""Input past a limit is refused within a cap on memory and time; damaged input never crashes."""

import gzip
import io
import json
import random
import subprocess
import sys
import zipfile

import msgspec
import pytest

from floorline.errors import DataError
from floorline.graders.base import apply
from floorline.graders.value import Value
from support.loading import as_json, cases_in, parquet, run_in, workbook

MIB = 1 << 20
CAPPED = """
import json, resource, sys
from pathlib import Path
resource.setrlimit(resource.RLIMIT_DATA, (600 << 20, 600 << 20))
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
from floorline.errors import DataError
from floorline.project.gold import load_cases
from floorline.project.columns import Layout
said = {}
for path in Path().iterdir():
    try:
        load_cases(path, Layout(Path()))
    except DataError as error:
        said[path.name] = f"{error.code} {error}"
print(json.dumps(said))
"""


def zipped(members):
    with zipfile.ZipFile(saved := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return saved.getvalue()


def unzipped(content):
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def test_each_limit_is_refused_under_a_cap(box):
    pytest.importorskip("resource")
    laughs = "a0: &a0 [x]\n" + "".join(
        f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(30)
    )
    chain = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(200))
    entities = '<!DOCTYPE t [<!ENTITY a "aa"><!ENTITY b "&a;&a;">]><testsuite>&b;</testsuite>'
    book = unzipped(workbook(S=[["id", "expected"], [1, "a"]]))
    sheet = "xl/worksheets/sheet1.xml"
    far = book[sheet].replace(b'"2"', b'"900000"').replace(b"B1", b"XFD1")
    long = gzip.compress(b"x" * MIB) * 33
    files = {
        "bomb.jsonl.gz": (gzip.compress(b"\n" * 16 * MIB) * 128, "unpacks to more than"),
        "bomb.xlsx": (zipped({"xl/workbook.xml": b" " * 65 * MIB}), "unpacks to more than"),
        "lines.txt.gz": (gzip.compress(b"\n" * MIB) * 10, "10,000,000 rows"),
        "line.jsonl.gz": (long, "longer than 32 MiB"),
        "line.txt.gz": (long, "longer than 32 MiB"),
        "cell.csv.gz": (gzip.compress(b"id,expected\n1,") + long, "longer than 32 MiB"),
        "wide.csv": (b"id," * 20_000 + b"\n1\n", "16,384 columns"),
        "deep.json": (b"[" * 1_000_000, "nested more than 100"),
        "deep.jsonl": (b'{"expected": ' + b"[" * 100 + b"]" * 100 + b"}", "nested more than 100"),
        "deep.yaml": (b"- " * 100_000, "nested more than 100"),
        "deep.xml": (b"<testsuite>" * 100_000, "nested more than 100"),
        "digits.json": (b"[" + b"9" * 100_000 + b"]", "digits"),
        "laughs.yaml": (laughs.encode(), "aliases"),
        "chain.yaml": (chain.encode(), "nested more than 100"),
        "entities.xml": (entities.encode(), "XML entities"),
        "entities.xlsx": (zipped(book | {sheet: entities}), "XML entities"),
        "far.xlsx": (zipped(book | {sheet: far}), "cells"),
        "huge.csv": (b"", "over 1,024 MiB"),
    }
    for name, (content, _) in files.items():
        box.write(name, content)
    with (box / "huge.csv").open("wb") as sparse:
        sparse.truncate(2048 * MIB)
    done = subprocess.run([sys.executable, "-c", CAPPED], cwd=box.root, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    said = json.loads(done.stdout)
    for name, (_, words) in files.items():
        assert said[name].startswith(f"over-limit {name}") and words in said[name], said[name]


def test_parquet_that_swells_is_refused(box):
    content = parquet([{"expected": "x" * 100_000}] * 700, compression="zstd")
    with pytest.raises(DataError, match="unpacks to more than"):
        cases_in(box, "a.parquet", content)


def test_parquet_with_a_column_twice_is_refused(box):
    import pyarrow.parquet

    table = pyarrow.table([["a"], ["b"]], names=["expected", "expected"])
    pyarrow.parquet.write_table(table, saved := io.BytesIO())
    with pytest.raises(DataError, match='has the column "expected" twice'):
        cases_in(box, "a.parquet", saved.getvalue())


def test_what_is_just_within_the_limits_is_read(box):
    nested = '{"id": 1, "expected": ' + "[" * 99 + "]" * 99 + "}"
    assert len(cases_in(box, "a.jsonl", nested).cases) == 1
    assert len(cases_in(box, "a.csv", f"id,expected\n1,{'x' * MIB}").cases[0].expected) == MIB


ROWS = [
    {"id": n, "trial": 1, "input": {"q": "é"}, "expected": ["a"], "output": 0.5, "error": None}
    for n in range(3)
]
SAMPLES = {
    "a.csv": 'Title\nid,input,expected,output,cost\n1,"a,""b""\nc",é,x,1\n2,d,e,,2\n',
    "a.tsv": 'id\texpected\toutput\n1\t"a" b\tx\n2\tc\ty\n',
    "a.txt": "one\n\nthree\n",
    "a.jsonl": "".join(json.dumps(row) + "\n" for row in ROWS),
    "a.json": as_json({"meta": {"a": 1}, "cases": ROWS}),
    "b.json": '{"1": "a", "2": {"output": [1]}, "3": null}',
    "a.yaml": '%YAML 1.2\n---\nb: &b {expected: "\\u00e9"}\n'
    "rows:\n- id: 1\n  <<: *b\n  input: |\n    x\n",
    "a.qrels": "1 0 a 1\n1 0 b 0\n2 0 c 2\n",
    "a.run": "1 Q0 a 1 0.5 x\n2 Q0 b 1 1e3 x\n",
    "a.xml": '<testsuites><testsuite name="s"><testcase name="t[1]" time="1"><properties>'
    '<property name="a" value="b"/></properties><failure>no</failure></testcase></testsuite>'
    "</testsuites>",
    "a.csv.gz": gzip.compress(b"id,expected,output\n1,a,b\n", mtime=0),
    "a.xlsx": lambda: workbook(S=[["id", "expected", "output"], [1, "a", 2.5]]),
    "a.parquet": lambda: parquet(ROWS),
}
SPLICES = [
    *(bytes([byte]) for byte in b"\"',;:\t\n\r\0\xff{}[]<>&*!|-#\\"),
    *(
        b"null",
        b"NaN",
        b"1e999",
        b"\\ud800",
        b'"id"',
        b"id",
        b"\xff\xfe",
        b"\xef\xbb\xbf",
        b"9" * 30,
    ),
]
ODD_VALUES = [None, "", "x", -1, 1e308, float("nan"), True, [], [None], [[]], {}, {"a": {}}]


def damaged(content, chance):
    for _ in range(chance.randint(1, 3)):
        at = chance.randrange(len(content) + 1)
        end = at + chance.choice([0, 0, 1, 1, 5, 40, len(content)])
        splice = chance.choice([b"", content[max(0, at - 20) : at], *chance.sample(SPLICES, 4)])
        content = content[:at] + splice + content[end:]
    return content


def reshaped(value, chance):
    if chance.random() < 0.02:
        return chance.choice(ODD_VALUES)
    if isinstance(value, dict):
        return {key: reshaped(v, chance) for key, v in value.items() if chance.random() > 0.01}
    return [reshaped(item, chance) for item in value] if isinstance(value, list) else value


def outcomes(box, name, variants):
    """Each variant is read as cases and as outputs; whatever loads can be graded and saved."""
    known = cases_in(box, "known.csv", "id,input,expected\n1,a,b\n2,c,d\ngeo-1,e,f\n")
    seen = set()
    for content in variants:
        for as_cases in (True, False):
            try:
                gold = cases_in(box, name, content, needs_gold=False) if as_cases else known
                run = gold.inline if as_cases else run_in(box, known, name, content)
            except DataError as error:
                seen.add(error.code)
                str(error).encode()
                continue
            seen.add("read")
            msgspec.json.encode([msgspec.structs.replace(gold, as_read=None), run])
            for trials in run.records.values() if run else ():
                assert "raised" not in apply(Value(), gold.cases[0], trials[0]).reason[:20]
    return seen


@pytest.mark.parametrize("name", SAMPLES)
def test_damaged_input_is_read_or_refused(box, name):
    sample = SAMPLES[name]() if callable(SAMPLES[name]) else SAMPLES[name]
    sample = sample.encode() if isinstance(sample, str) else sample
    chance = random.Random(name)
    seen = outcomes(box, name, [sample, *(damaged(sample, chance) for _ in range(150))])
    assert "read" in seen and len(seen) > 1


def test_a_workbook_with_a_damaged_part_is_read_or_refused(box):
    parts, chance = unzipped(SAMPLES["a.xlsx"]()), random.Random(1)
    names = chance.choices(sorted(parts), k=30)
    books = [zipped(parts | {name: damaged(parts[name], chance)}) for name in names]
    assert {"read", "unreadable-file"} <= outcomes(box, "a.xlsx", books)


@pytest.mark.parametrize(
    "name",
    [
        "promptfoo/results.json",
        "inspect-ai/log.json",
        "deepeval/test_run.json",
        "pydantic-evals/report.json",
    ],
)
def test_a_result_file_of_another_shape_is_read_or_refused(box, data, name):
    document, chance = json.loads((data / "peer-results" / name).read_bytes()), random.Random(name)
    variants = (json.dumps(reshaped(document, chance)) for _ in range(25))
    assert "read" in outcomes(box, "a.json", variants)


@pytest.mark.parametrize("name", ["inspect-ai/log.eval", "promptfoo/results.csv"])
def test_a_damaged_result_file_is_read_or_refused(box, data, name):
    sample, chance = (data / "peer-results" / name).read_bytes(), random.Random(name)
    variants = [sample, *(damaged(sample, chance) for _ in range(60))]
    seen = outcomes(box, name.partition("/")[2], variants)
    assert "read" in seen and len(seen) > 1
