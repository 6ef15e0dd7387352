"""Other eval tools, and actions or workflows that cannot be read."""

import re

from floorline.auditing.harnesses.harness import Floors, Harness, Role
from floorline.auditing.harnesses.vocabulary import names_an_eval
from floorline.auditing.repo import Repo, joined
from floorline.auditing.shell.wrappers import option
from floorline.auditing.trace import Call, doubts_of
from floorline.auditing.unknowns import PATHS, Unknown

_HOSTED = "openai|anthropic|google|vertex|bedrock|azure|mistral|groq|openrouter|together|cohere"
_PROMPTFOO_PAID = re.compile(
    rf"^[^#\n]*?\b((?:{_HOSTED}):[\w.:/-]+|llm-rubric|model-graded-\w+|factuality)", re.MULTILINE
)
_PROMPTFOO_CONFIGS = [f"promptfooconfig.{suffix}" for suffix in ("yaml", "yml", "json", "js")]
_NO_LIMIT = "exits 0 whatever the score"


def recognise(call: Call, repo: Repo) -> Harness | None:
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
