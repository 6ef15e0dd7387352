"""A model that rewrites a file from the failures and the history of what was tried."""

import dataclasses
import re
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

import msgspec

from floorline.digests import digest
from floorline.errors import DataError, UsageError
from floorline.graders.support.values import as_text
from floorline.model.cases import Case, Record, Spend
from floorline.model.settings import Misfit, convert, refuse_unknown
from floorline.model.targets import ModelSpec, TargetSpec
from floorline.runs.budget import Budget, Caller
from floorline.runs.job import Call, Job
from floorline.runs.providers.chat import Chat
from floorline.tools.optimize.budget import SearchBudget
from floorline.tools.optimize.edits import File, Files
from floorline.tools.optimize.proposers.base import Refused, Task
from floorline.tools.optimize.scope import Scope
from floorline.tools.optimize.steps import Asked

PAYER = "(proposer)"
KEEP_PLACEHOLDERS = "Keep its format, and every placeholder such as {{ input }}, as they are."
_CONNECTION = ("base_url", "api_key_env", "headers", "api")
_OPTIONS = (*_CONNECTION, "params", "price")
_FENCED = re.compile(r"^(`{3,})[^`\n]*\n(.*)^\1", re.DOTALL | re.MULTILINE)


def model_spec(model: str, options: Mapping[str, Any], target: TargetSpec) -> ModelSpec:
    """A model of the target's provider is reached as the target is, unless `base_url` is given."""
    settings: dict[str, Any] = {}
    is_kin = isinstance(target, ModelSpec) and model.startswith(f"{target.provider}:")
    if is_kin and "base_url" not in options:
        own = msgspec.to_builtins(target)
        shared = (*_CONNECTION, "price") if own["model"] == model else _CONNECTION
        settings = {key: own[key] for key in shared if key in own}
    try:
        refuse_unknown(options, _OPTIONS)
        return convert({**settings, **options, "model": model}, ModelSpec)
    except Misfit as misfit:
        raise UsageError("bad-setting", f"--model: {misfit}", remedy=misfit.remedy) from None


@dataclass
class Asker:
    """Calls to the proposer's model, within the search's budget and kept in its step log."""

    spec: ModelSpec
    job: Job
    budget: SearchBudget
    before: Callable[[], None]
    _asked: Counter[str] = field(default_factory=Counter)

    def __call__(self, prompt: str) -> str:
        steps, question = self.budget.steps, digest([self.budget.round, prompt])
        self._asked[question] += 1
        key = f"{question}-{self._asked[question]}"
        if key not in steps.replies:
            self._ask(key, prompt)
        reply = steps.replies[key]
        if reply.error is not None or reply.output is None:
            raise Refused("proposer-failed", f"the model gave no answer: {reply.error}")
        return as_text(reply.output)

    def _ask(self, key: str, prompt: str) -> None:
        budget = self.budget
        budget.require({PAYER: 1})
        self.before()
        suite = budget.limited(self.job.suite)
        call = Call(Case(key), 0)
        with closing(Chat(self.spec, dataclasses.replace(self.job, suite=suite))) as chat:

            def attempt(_: Call) -> Record:
                return chat.ask([{"role": "user", "content": prompt}])

            try:
                reply = Caller("target", attempt, Budget(suite), suite.retries).persist(call)
            except DataError as error:  # what was tried is paid for, and the question stays open
                budget.steps.add(Asked(budget.round, PAYER, call.spend or Spend(), "", Record()))
                raise budget.refusal() if error.code == "budget-spent" else error from None
        budget.steps.add(Asked(budget.round, PAYER, call.spend or Spend(), key, reply))
        if budget.max_cost is not None and reply.error is None and reply.cost is None:
            raise DataError(
                "unknown-price",
                "there is a limit on cost, and the proposer's model came back with no price",
                remedy="""Give it, per million tokens: --model-option 'price={"input": 3, """
                """"output": 15}'.""",
            )


@dataclass(frozen=True)
class ModelProposer:
    """One file a round, each in turn."""

    ask: Callable[[str], str]
    scope: Scope

    def __call__(self, task: Task) -> Files:
        texts, feedback = texts_of(task.files), task.feedback
        name = list(texts)[(feedback.round - 1) % len(texts)]
        reply = self.ask(
            f"{feedback.goal()}\n\n{feedback.evidence()}\n"
            f"## The file to improve: {self.scope.shown(name)}\n\n"
            f"<file>\n{texts[name].rstrip()}\n</file>\n\n"
            f"Write a better version of this file. {KEEP_PLACEHOLDERS} Reply with the whole new "
            "file between <file> and </file>."
        )
        return rewritten(task.files, {name: file_in(reply, texts[name])})


def texts_of(files: Files) -> dict[str, str]:
    """The files that a model can rewrite."""
    texts = {}
    for name, file in sorted(files.items()):
        text = file.content.decode(errors="replace") if file else "\0"
        if "\0" not in text and "\ufffd" not in text:
            texts[name] = text.removeprefix("\ufeff").replace("\r\n", "\n")
    if not texts:
        raise UsageError(
            "bad-edit",
            "--edit names no UTF-8 text file for the model to rewrite",
            remedy="Name the prompt, or use --proposer.",
        )
    return texts


def rewritten(files: Files, texts: Mapping[str, str]) -> Files:
    """Each file keeps its mode, its byte-order mark, its kind of line end and its ending."""
    changes = {}
    for name, text in texts.items():
        old = files[name]
        assert old is not None
        was = old.content.decode()
        body = text.replace("\r\n", "\n").rstrip().replace("\n", "\r\n" if "\r\n" in was else "\n")
        mark = "\ufeff" if was.startswith("\ufeff") else ""
        whole = mark + body + was[len(was.rstrip()) :]
        changes[name] = File(whole.encode(errors="replace"), old.executable)
    return changes


def file_in(reply: str, old: str) -> str:
    """The reply's first tagged block, else its fenced one, else all of it.

    Only a file that had the closing tag in it before may have it now.
    """
    _, opened, rest = reply.partition("<file>")
    body, closed, _ = rest.rpartition("</file>") if "</file>" in old else rest.partition("</file>")
    if opened and closed:
        return body.lstrip("\r\n")
    fenced = _FENCED.search(reply)
    return fenced[2] if fenced else reply.strip()
