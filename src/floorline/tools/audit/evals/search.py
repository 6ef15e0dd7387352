"""Recognising a call, and finding the evals in a checkout, whether CI runs them or not."""

import posixpath
import re
from collections.abc import Iterator

from floorline.model.tool_results import Evidence
from floorline.tools.audit.evals import floorline, scripts, tests
from floorline.tools.audit.evals import sources as known
from floorline.tools.audit.evals.harness import Floors, Harness, Role, is_plug_in
from floorline.tools.audit.evals.sources import SUFFIXES, names_an_eval, source_of
from floorline.tools.audit.expressions import PATHS, Unknown
from floorline.tools.audit.repo import Repo, joined
from floorline.tools.audit.shell.builtins import option
from floorline.tools.audit.trace import Call, doubts_of

_HOSTED = "openai|anthropic|google|vertex|bedrock|azure|mistral|groq|openrouter|together|cohere"
_PROMPTFOO_PAID = re.compile(
    rf"^[^#\n]*?\b((?:{_HOSTED}):[\w.:/-]+|llm-rubric|model-graded-\w+|factuality)", re.MULTILINE
)
_PROMPTFOO_CONFIGS = [f"promptfooconfig.{suffix}" for suffix in ("yaml", "yml", "json", "js")]
_NO_LIMIT = "exits 0 whatever the score"


def recognise_tool(call: Call, repo: Repo) -> Harness | None:
    match [call.action or call.program, *call.argv[1:]]:
        case ["promptfoo", "eval", *_]:
            return _promptfoo(call, repo, option(call.argv, "-c", "--config"))
        case ["promptfoo/promptfoo-action", _]:
            return _promptfoo_action(call, repo)
        case ["inspect", "eval" | "eval-set", *_] | ["python", "-m", "inspect_ai", "eval", *_]:
            models = [*option(call.argv, "--model"), call.env.get("INSPECT_EVAL_MODEL", "")]
            key = f"{models[0]} is a paid model" if re.match(f"(?:{_HOSTED})/", models[0]) else ""
            return Harness(Role.EVAL, Floors.NONE, f"Inspect {_NO_LIMIT}", key)
        case ["lm_eval" | "lm-eval", *_] | ["python", "-m", "lm_eval", *_]:
            return Harness(Role.EVAL, Floors.NONE, f"lm-evaluation-harness {_NO_LIMIT}")
        case ["braintrust", "eval", *_]:
            return Harness(
                Role.EVAL, note="Braintrust's reporter decides", key="it logs to Braintrust"
            )
        case [_, name] if call.action and names_an_eval(call.action.partition("/")[2]):
            doubts = doubts_of(Unknown(), call.place, f"whatever {name} does")
            return Harness(Role.EVAL, note=f"{name} is not in the checkout", doubts=doubts)
    return None


def _promptfoo(call: Call, repo: Repo, configs: list[str]) -> Harness:
    harness = Harness(Role.EVAL, Floors.DECLARED, "promptfoo's assertions were typed by a person")
    for name in ("PROMPTFOO_FAILED_TEST_EXIT_CODE", "PROMPTFOO_PASS_RATE_THRESHOLD"):
        if call.env.get(name) == "0":
            harness.floors, harness.note = Floors.NONE, f"with {name}=0, promptfoo {_NO_LIMIT}"
    for file in (joined(call.cwd, name) for name in configs or _PROMPTFOO_CONFIGS):
        if paid := _PROMPTFOO_PAID.search(repo.parsed(file, str) or ""):
            harness.key = f"{file} uses {paid[1]}"
    return harness


def _promptfoo_action(call: Call, repo: Repo) -> Harness:
    harness = _promptfoo(call, repo, [call.env["config"]] if "config" in call.env else [])
    if "prompts" in call.env and call.env.get("force-run") != "true":
        harness.doubts = doubts_of(Unknown.of(PATHS), call.place, f"prompts: {call.env['prompts']}")
    return harness


_CONFIG = re.compile(r"floorline\.toml|promptfooconfig.*\.(?:ya?ml|json|js|ts)")
_HINT = re.compile(
    "|".join(
        word.replace("_", ".?") if len(word) > 3 else f"{word}(?<![a-z]{word})"  # not "answer"
        for word in sorted(known.METRICS | known.FRAMEWORKS | known.GOLD)
    )
)


def harnesses_of(call: Call, repo: Repo) -> list[Harness]:
    for recognise in (floorline.recognise, tests.recognise):
        if (found := recognise(call, repo)) is not None:
            return found
    harness = recognise_tool(call, repo) or (not call.action and scripts.recognise(call, repo))
    return [harness] if harness else []


def evals_in(repo: Repo) -> Iterator[Evidence]:
    """Configs first, then gold sets, then code: the cheapest and surest come first."""
    for file in repo.files:
        if _CONFIG.fullmatch(posixpath.basename(file)):
            yield Evidence(file, 1, "configures an eval")
    for file in filter(known.GOLD_FILE.search, repo.files):
        yield Evidence(file, 1, "is a gold set")
    for file in repo.files:
        if file.endswith(SUFFIXES) and _is_eval(repo, file) and not is_plug_in(repo, file):
            yield Evidence(file, 1, "is part of an eval")


def _is_eval(repo: Repo, file: str) -> bool:
    """Here a name alone is not enough: an `eval.py` is often an interpreter."""
    words = known.words_of(file)
    if words & known.EVAL and (scripts.is_entry_point(file) or words & known.GRADERS):
        return True
    source = source_of(repo, file) if repo.parsed(file, _has_hint) else None
    if source is None:
        return False
    if tests.TEST_FILE.search(file):
        return tests.role_of(repo, file, source) is Role.EVAL
    is_likely = source.data_files or known.names_an_eval(file) or scripts.uses_framework(source)
    return bool(is_likely) and scripts.role_of(file, source, [], source.data_files) is Role.EVAL


def _has_hint(text: str) -> bool:
    return bool(_HINT.search(text.lower()))
