"""A JavaScript or TypeScript function, in a real Node process."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from floorline.errors import DataError
from floorline.model.cases import Case
from floorline.model.targets import NodeSpec
from floorline.runs.runner import Runner
from support.jobs import assert_ended, errors, job_of, outputs, records, run_of

pytestmark = pytest.mark.skipif(not shutil.which("node"), reason="Node.js is not installed")
APP = NodeSpec(node="app.mjs:answer")


def run_js(box, source, inputs, target=APP, **settings):
    box.write(target.file, source)
    return run_of(box, inputs, target, **settings)


def test_one_worker_answers_every_case_and_gets_the_args(box):
    source = "let n = 0; export const answer = async (given, { mark }) => [++n, given, mark];"
    inputs = ["größe\u2028😀", {"a": [1, None]}, "x" * 200_000]
    run = run_js(box, source, inputs, args={"mark": "!"})
    assert outputs(run) == [[n, given, "!"] for n, given in enumerate(inputs, 1)]
    assert all(record.latency >= 0 for record in records(run))


@pytest.mark.parametrize(
    ("name", "source"),
    [
        ("a.mjs:default", "export default (x) => x + 1;"),
        ("a.cjs:answer", "module.exports = Object.assign({}, { answer: (x) => x + 1 });"),
        ("a.cjs:default", "exports.__esModule = true; exports.default = (x) => x + 1;"),
        ("a b#.mjs:bot.ask", "export const bot = { by: 1, ask(x) { return x + this.by; } };"),
    ],
)
def test_exports_of_every_kind_are_found(box, name, source):
    assert outputs(run_js(box, source, [1], NodeSpec(node=name))) == [2]


VALUES = {
    "undefined": None,
    "[NaN, 10n, 2n ** 70n, new Date(0)]": ["NaN", 10, str(2**70), "1970-01-01T00:00:00.000Z"],
    "new Map([[1, new Set(['a'])]])": {"1": ["a"]},
    "new Float32Array([0.5])": [0.5],
    "new (class { a = 1; b = undefined })()": {"a": 1},
    "(async function* () { yield 'a'; yield 'b'; })()": ["a", "b"],
    "'half \\ud83d'": "half \ufffd",
}
UNRECORDABLE = ["() => 1", "{ later: Promise.resolve(1) }", "new Response('x')", "new Error('x')"]
UNRECORDABLE += ["((a) => (a.push(a), a))([])", "'x'.repeat(17 << 20)"]


def test_values_become_json_or_an_error(box):
    run = run_js(box, "export const answer = (x) => eval(`(${x})`);", [*VALUES, *UNRECORDABLE])
    assert outputs(run) == [*VALUES.values(), *[None] * len(UNRECORDABLE)]
    assert list(map(bool, errors(run))) == [False] * len(VALUES) + [True] * len(UNRECORDABLE)


def test_usage_is_reported_in_an_envelope_and_held_to_the_budget(box):
    source = (
        "export const answer = (output) => ({ floorline_record: { output, cost: 1, tokens: 7 } });"
    )
    run = run_js(box, source, ["a", "b", "c"], max_cost=2)
    assert [(r.output, r.cost, r.tokens) for r in records(run)[:2]] == [("a", 1, 7), ("b", 1, 7)]
    assert [finding.code for finding in run.findings] == ["budget-spent"]


MISBEHAVES = """
import { spawn } from "node:child_process";
import fs from "node:fs";

export async function answer(how) {
  await new Promise((done) => setTimeout(done, 20));
  if (how === "throws") null.field;
  if (how === "exits") process.exit(0);
  if (how === "strays") await new Promise(() => Promise.reject(new Error("stray")));
  if (how === "spins") {
    fs.appendFileSync("pids", `${process.pid}\\n${spawn("sleep", ["300"]).pid}\\n`);
    for (;;);
  }
  if (how === "waits") await new Promise(() => {});
  return how;
}
"""


@pytest.mark.parametrize(
    ("concurrency", "faults"),
    [(1, ["throws", "exits", "strays", "spins", "waits"]), (4, ["exits"])],
)
def test_a_fault_costs_only_its_own_case(box, concurrency, faults):
    inputs = [given for fault in faults for given in ("ok", fault, "ok")]
    run = run_js(box, MISBEHAVES, inputs, timeout=1.5, concurrency=concurrency)
    assert outputs(run) == [given if given == "ok" else None for given in inputs]
    said = dict(zip(inputs, errors(run), strict=True))
    assert "exit" in said["exits"]
    if concurrency == 1:
        assert said["throws"].startswith("TypeError")
        assert said["throws"].endswith("(app.mjs:6)")
        assert said["spins"] == said["waits"] == "the target timed out after 1.5 s"
        assert_ended(box / "pids")


def test_concurrent_cases_overlap_in_one_worker(box):
    source = """
        const waiting = [];
        export const answer = () => new Promise((done) => {
          if (waiting.push(done) === 4) waiting.forEach((each) => each(process.pid));
        });
    """
    pids = outputs(run_js(box, source, range(4), concurrency=4, timeout=20))
    assert pids == [pids[0]] * 4 != [None] * 4


def test_what_it_or_its_child_prints_or_reads_is_not_the_protocol(box):
    source = """
        import { execSync } from "node:child_process";
        import fs from "node:fs";
        setInterval(() => {}, 1000);
        export function answer(given) {
          console.log('[1,{"output":"printed"}]');
          execSync("cat; echo child", { stdio: "inherit" });
          fs.writeSync(1, "no line end");
          return given;
        }
    """
    printed = []
    run = run_js(box, source, ["a", "b"], options={"log": printed.append})
    assert outputs(run) == ["a", "b"]
    assert printed[:2] == ['[1,{"output":"printed"}]', "child"]


def test_printing_without_end_is_stopped(box):
    source = "export function answer() { for (;;) console.log('x'.repeat(1e6)); }"
    assert "printed more than the limit" in errors(run_js(box, source, ["a"]))[0]


@pytest.mark.parametrize(
    ("source", "why"),
    [
        ("export const other = 1;", "The file exports: other"),
        ("export const = ;", "SyntaxError"),
        ("import 'absent';", "Cannot find package 'absent'"),
    ],
)
def test_a_file_that_cannot_be_loaded_stops_the_run(box, source, why):
    [finding] = run_js(box, source, ["a"]).findings
    assert (finding.code, why in finding.message) == ("target-import", True)


def test_without_node_the_run_says_so(box, monkeypatch):
    monkeypatch.setenv("PATH", str(box.root))
    with pytest.raises(DataError) as refusal:
        run_js(box, "", ["a"])
    assert refusal.value.code == "no-interpreter"


def test_it_holds_a_conversation(box):
    box.write("app.mjs", "export const answer = (all) => all.map((m) => m.content).join('+');")
    with Runner(job_of(box, [], NodeSpec(node=APP.node, chat=True))) as runner:
        run = runner.run([Case("a", "x", fields={"turns": ["y"]})])
    assert outputs(run) == ["x+x+y"]


def files_read(run):
    return {part.removeprefix("(read ").removesuffix(")") for part in run.read}


def test_the_files_that_it_loads_and_opens_are_observed(box):
    for name in ("lib.mjs", "late.mjs", "old.cjs", "sync.txt", "async.txt", "unused.txt"):
        box.write(name, "")
    box.write("data.json", "{}"), box.write("node_modules/dep/index.js", "")
    source = """
        import "./lib.mjs";
        import "dep";
        import { readFileSync, writeFileSync } from "node:fs";
        import { readFile } from "node:fs/promises";
        import { createRequire } from "node:module";
        export async function answer() {
          await import("./late.mjs");
          ["./old.cjs", "./data.json"].map((name) => createRequire(import.meta.url)(name));
          writeFileSync("made.txt", readFileSync("sync.txt"));
          await readFile(new URL("async.txt", import.meta.url));
          return readFileSync("made.txt");
        }
    """
    run = run_js(box, source, ["a"])
    loaded = {"app.mjs", "lib.mjs", "late.mjs", "old.cjs", "data.json"}
    assert (outputs(run), files_read(run)) == ([""], {*loaded, "sync.txt", "async.txt"})


def strips_types():
    asked = ["node", "-p", "Boolean(process.features.typescript)"]
    return json.loads(subprocess.run(asked, capture_output=True, check=True).stdout)


def test_typescript_without_tsx_runs_where_node_strips_types_and_else_says_what_to_do(box):
    box.write("package.json", '{"type": "module"}')
    box.write("lib.ts", "export const twice = (n: number): number => 2 * n;")
    source = "export { twice as answer } from './lib.ts';"
    run = run_js(box, source, [2], NodeSpec(node="app.ts:answer"))
    if strips_types():
        assert (outputs(run), "lib.ts" in files_read(run)) == ([4], True)
    else:
        assert "tsx is not installed" in run.findings[0].message


@pytest.mark.parametrize("kind", ["module", "commonjs"])
def test_typescript_runs_through_the_projects_tsx_with_its_tsconfig(box, kind):
    if not (program := shutil.which("tsx")):
        pytest.skip("tsx is not installed")
    box.write("web/package.json", json.dumps({"type": kind}))
    (box / "web/node_modules").mkdir()
    (box / "web/node_modules/tsx").symlink_to(Path(program).resolve().parents[1])
    box.write("web/tsconfig.json", '{"compilerOptions": {"paths": {"@/*": ["./src/*"]}}}')
    box.write("web/src/by.ts", "export enum By { Two = 2 }")
    source = """
        import { By } from "@/by";
        export function answer(n: number): number {
          if (!n) throw new RangeError("zero");
          return n * By.Two;
        }
    """
    run = run_js(box, source, [2, 0], NodeSpec(node="web/src/app.ts:answer"))
    assert (outputs(run), errors(run)[1]) == ([4, None], "RangeError: zero (web/src/app.ts:3)")
    assert {"web/src/by.ts", "web/tsconfig.json"} <= files_read(run)
