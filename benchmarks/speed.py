"""floorline beside pydantic-evals and a plain script, as whole processes.

Prints the speed rows of docs/reference/figures.md, and exits 1 if a bar is missed. Name parts to
run only those.
"""

import json
import os
import platform
import random
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

from benchmarks.measuring import seconds, side_by_side

FLOORLINE = Path(sys.executable).with_name("floorline")
PEERS = Path(__file__).with_name("peers")
SUITE = '[suites.s]\ncases = "cases.jsonl"\ntarget = { python = "app:answer" }\ngrader = "exact"\n'
NOISY = """\
import pathlib, random

SEED = pathlib.Path("seed")
SEED.write_text(SEED.read_text() + "+" if SEED.exists() else "+")
random.seed(SEED.read_text())

def answer(text):
    return text if random.random() < 0.9 else "wrong"
"""
LOOP = "import json\nfor line in open('cases.jsonl'): json.loads(line)"


def project(folder, rows, app="def answer(text):\n    return text\n", settings=""):
    folder.mkdir()
    with (folder / "cases.jsonl").open("w") as file:
        file.writelines(json.dumps(row) + "\n" for row in rows)
    (folder / "app.py").write_text(app)
    (folder / "floorline.toml").write_text(SUITE + settings)
    return folder


def echoes(count):
    for n in range(count):
        yield {"id": f"c{n}", "input": f"text {n}", "expected": f"text {n}", "group": f"g{n % 10}"}


def row(cells, holds):
    print("| " + " | ".join(map(str, [*cells, "met" if holds else "MISSED"])) + " |", flush=True)
    return holds


def header(*names):
    print("\n| " + " | ".join([*names, ""]) + " |\n" + "|---" * (len(names) + 1) + "|")


def peers(scratch):
    header("job", "floorline", "pydantic-evals", "plain script", "faster by", "bar")
    commands = [[FLOORLINE, "--help"], [sys.executable, "-c", "import pydantic_evals"]]
    ours, theirs = side_by_side([(command, scratch) for command in commands], 15)
    ratio = theirs.seconds / ours.seconds
    yield row(["`--help`, against the import", ours, theirs, "", f"{ratio:.1f}x", "8x"], ratio >= 8)
    for count, bar, share in ((100, 4, 1), (10_000, 15, 1 / 3)):
        folder = project(scratch / f"echo{count}", echoes(count))
        commands = [[FLOORLINE, "run", "--out", "ours.json"]]
        commands += [
            [sys.executable, PEERS / name] for name in ("with_pydantic_evals.py", "plain.py")
        ]
        ours, theirs, plain = side_by_side([(command, folder) for command in commands], 9)
        ratio = theirs.seconds / ours.seconds
        holds = ratio >= bar and ours.mebibytes <= theirs.mebibytes * share
        asked = f"{bar}x" + ", a third of the memory" * (share < 1)
        yield row([f"{count:,} cases", ours, theirs, plain, f"{ratio:.1f}x", asked], holds)


def recorded(distinct, shuffled):
    draw = random.Random(0)
    for n in range(1_000_000):
        gold = f"answer {n}" if distinct else f"label {draw.randrange(20)}"
        yield {
            "id": f"{draw.getrandbits(64):016x}" if shuffled else f"c{n}",
            "input": f"question number {n}",
            "expected": gold,
            "output": gold if draw.random() < 0.9 else f"label {draw.randrange(20)}",
            "group": f"g{draw.randrange(10)}",
        }


def million(scratch):
    header("`score`, 1,000,000 rows", "floorline", "`json.loads` loop", "ratio", "bar")
    kinds = {
        "20 labels, counted ids": (False, False),
        "distinct answers, counted ids": (True, False),
        "distinct answers, random ids": (True, True),
    }
    for name, kind in kinds.items():
        folder = project(scratch / name, recorded(*kind))
        score = [FLOORLINE, "score", "cases.jsonl", "--slice", "group", "--out", "ours.json"]
        ours, plain = side_by_side([(score, folder), ([sys.executable, "-c", LOOP], folder)], 3)
        ratio = ours.seconds / plain.seconds
        holds = ratio <= 4 and ours.mebibytes < 1024
        yield row([name, ours, plain, f"{ratio:.1f}x", "4x, under 1 GiB"], holds)


def growth(scratch):
    header("command", "10,000 cases", "100,000 cases", "time", "memory", "bar")
    settings = 'slices = ["group"]\nfalse_alarm = 1e-6\n'
    folders = [project(scratch / f"noisy{n}", echoes(n), NOISY, settings) for n in (10**4, 10**5)]
    for folder in folders:
        seconds([FLOORLINE, "run", "--save", "run.json"], folder)
    jobs = ["calibrate", "compare baseline run.json --suite s", "gate"]
    jobs += [f"report --format {name}" for name in ("text", "json", "markdown", "junit", "html")]
    for job in jobs:
        command = [FLOORLINE, *job.split()]
        small, large = side_by_side([(command, folder) for folder in folders], 3)
        ratios = large.seconds / small.seconds, large.mebibytes / small.mebibytes
        cells = [
            f"`{job.partition(' baseline')[0]}`",
            small,
            large,
            *(f"{r:.1f}x" for r in ratios),
            "12x",
        ]
        yield row(cells, max(ratios) <= 12)


def baseline(scratch):
    header("100,000 steady cases", "`gate`", "`run`", "figure", "bar")
    folder = project(scratch / "steady", echoes(100_000))
    seconds([FLOORLINE, "calibrate"], folder)
    size = sum(path.stat().st_size for path in (folder / "evals/baselines").iterdir()) / 100_000
    yield row(["baseline and sidecar", "", "", f"{size:.0f} bytes a case", "100"], size <= 100)
    gate, run = side_by_side([([FLOORLINE, job], folder) for job in ("gate", "run")], 5)
    ratio = gate.seconds / run.seconds
    holds = ratio <= 1.6 and gate.mebibytes <= 250
    yield row(["time and memory", gate, run, f"{ratio:.2f}x", "1.6x, 250 MiB"], holds)


def node(scratch):
    header("1,000 cases", "`node`", "`python`", "ratio", "bar")
    for concurrency in (1, 8):
        settings = f"concurrency = {concurrency}\n"
        kinds = (scratch / f"{kind}{concurrency}" for kind in ("node", "python"))
        folders = [project(folder, echoes(1000), settings=settings) for folder in kinds]
        (folders[0] / "app.mjs").write_text("export const answer = (text) => text;\n")
        suite = SUITE.replace('python = "app:', 'node = "app.mjs:')
        (folders[0] / "floorline.toml").write_text(suite + settings)
        ours, python = side_by_side([([FLOORLINE, "run"], folder) for folder in folders], 9)
        ratio = ours.seconds / python.seconds
        yield row([f"concurrency {concurrency}", ours, python, f"{ratio:.1f}x", "2x"], ratio <= 2)


def main():
    parts = {part.__name__: part for part in (peers, million, growth, baseline, node)}
    print(
        f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}", end=""
    )
    print(f", pydantic-evals {version('pydantic-evals')}")
    with tempfile.TemporaryDirectory() as scratch:
        met = [holds for name in sys.argv[1:] or parts for holds in parts[name](Path(scratch))]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
