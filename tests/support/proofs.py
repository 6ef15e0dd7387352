"""Small suites to prove, and short ways to read a proof."""

import floorline


def suite(box, golds, floors, grader='"label"', keys="", rows=None):
    """The suite `s`, whose target does not exist. `floors` is TOML, starting in `overall`."""
    cases = [
        {"id": f"c{n:03}", "input": f"question {n}", "expected": gold} | (rows(n) if rows else {})
        for n, gold in enumerate(golds)
    ]
    box.write("cases.jsonl", cases)
    target = "" if "target" in keys else 'target = { python = "app:answer" }'
    config = f'[suites.s]\ncases = "cases.jsonl"\n{target}\ngrader = {grader}\n{keys}\n'
    box.write("floorline.toml", config)
    if floors:
        box.write("evals/floors.toml", f"format = 1\n[suites.s.overall]\n{floors}\n")
    return box


def proven(box, *suites, **options):
    return floorline.prove(*suites, config=box.root, **options)


def verdict(report):
    """The exit code, and the codes of the errors."""
    return report.exit_code, {f.code for f in report.findings if f.level == "error"}


def finding(report, code):
    return next(f for f in report.findings if f.code == code)


def probe(report, name, suite="s"):
    return next(p for p in report.proofs[suite].probes if p.name == name)


def breach(report, metric, slice="overall"):
    return next(b for b in report.proofs["s"].limits if (b.slice, b.metric) == (slice, metric))


def snapshot(folder):
    """Every file's content and time of change, .git included."""
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in files}
