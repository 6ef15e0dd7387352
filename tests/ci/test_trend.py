import json

import floorline
from floorline.api.trend import trend
from floorline.project.config import load_project
from support.router import calibrated_router

CONFIG = '[suites.a]\ncases = "a.csv"\ngrader = "exact"\n'


def figures(box, folder=".", suite="a"):
    points = trend(load_project(box / folder)).get(suite, {}).get("accuracy", [])
    return [(point.subject, point.value, point.floor) for point in points]


def store(box, value=None, floor=None):
    if value:
        sidecar = json.dumps({"metrics": {"accuracy": value}})
        box.write("é x/evals/baselines/a.provenance.json", sidecar)
    if floor:
        box.write("é x/evals/floors.toml", f"[suites.a.overall]\naccuracy = {floor}\n")


def test_each_commit_that_moved_a_figure_is_a_point(box):
    box.write("é x/floorline.toml", CONFIG)
    assert figures(box, "é x") == []
    box.git("init", "-q", "-b", "main")
    assert figures(box, "é x") == []
    store(box, 0.8, 0.7)
    box.commit("Calibrate")
    store(box, floor="0.7 # the same")
    box.commit("Comment")
    store(box, 0.85)
    box.commit("Record")
    store(box, floor="[broken")
    box.commit("Damage")
    box.git("switch", "-qc", "topic")
    store(box, 0.5, 0.4)
    box.commit("Try")
    store(box, 0.9, 0.88)
    box.commit("Tune")
    box.git("switch", "-q", "main")
    box.git("merge", "-q", "--no-ff", "-m", "Merge", "topic")
    assert figures(box, "é x") == [
        ("Calibrate", 0.8, 0.7),
        ("Record", 0.85, 0.7),
        ("Damage", 0.85, None),
        ("Merge", 0.9, 0.88),
    ]


def test_it_reads_what_calibrate_writes_and_the_html_report_draws_it(box):
    calibrated_router(box)
    commit = box.commit("Calibrate")
    floor = floorline.gate(config=box.root).suites["tickets"].metrics["overall"]["accuracy"].floor
    assert figures(box, suite="tickets") == [("Calibrate", 1.0, floor)]
    assert f"{commit[:7]} Calibrate: 1.000" in box.cli("report", "--format", "html").expect(0).out
