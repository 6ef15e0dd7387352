"""Conversations: scripted turns, a simulated user and a tool loop, over any target that chats.

A conversation is a series of single calls. Each passes the budget, is retried by itself and goes
into the journal, so `--resume` replays the finished ones and carries on from the next.
"""

import contextlib
import dataclasses
import json
import math
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from typing import Any, Literal

import msgspec

from floorline.errors import counted
from floorline.formats.reasoning import without_reasoning
from floorline.formats.transcripts import messages as api_messages
from floorline.formats.transcripts.steps import (
    Step,
    Steps,
    as_text,
    call_in,
    clipped,
    items,
    mapping,
    parsed,
    plain_keys,
    text_of,
)
from floorline.model.cases import Case, Record
from floorline.model.extra import Extra, extra_of
from floorline.model.findings import Finding
from floorline.model.suites import Suite
from floorline.model.targets import ModelSpec, ToolsSpec
from floorline.project.conversations import (
    Message,
    Script,
    ToolResult,
    attachment_in,
    is_messages,
    script_of,
)
from floorline.runs.attachments import content_of, with_attachments
from floorline.runs.budget import Budget, Caller, target_callee
from floorline.runs.http import RenderError
from floorline.runs.job import Call, Job
from floorline.runs.targets.base import History, Lost, Target, attempt_one, build_target

STOP = "###STOP###"
LONGEST_RESULT = 20_000
"""The characters of a tool's result that the record keeps. The target gets all of it."""

_PLAY_THE_USER = f"""\
You are playing a person who is chatting with an assistant. Write only that person's next message.

What you want from this conversation:
{{goal}}
{{persona}}
Keep to one short message at a time, in your own words. Give details only when they are needed or \
asked for, and never invent one that is not written above. Do not do the assistant's work.
When you have what you wanted, or it is clear that you will not get it, write only {STOP}"""
_GREETING = "Hello. How can I help?"
_CALL_KEYS = ("tool_calls", "calls", "tools_called", "function_call")


def most_calls(case: Case, suite: Suite) -> int:
    """The calls of one trial before any retry: exact, or a bound if it `is_open_ended`."""
    script = script_of(case, suite)
    if script is None:
        return 1
    scripted = len(script.turns) + (script.opening is not None or not script.goal)
    simulated = max(suite.user.max_turns - scripted, 0) if suite.user and script.goal else 0
    steps = 1 if script.results is None else suite.target.most_steps
    return (scripted + simulated) * steps + simulated


def is_open_ended(case: Case, suite: Suite) -> bool:
    script = script_of(case, suite)
    return script is not None and (bool(script.goal) or script.results is not None)


def cut_short(suite: Suite, calls: Sequence[Call]) -> list[Finding]:
    """A note on the conversations whose user had not finished."""
    if suite.user is None:
        return []
    made = (call for call in calls if call.record and not call.given)
    cut = [c.case.id for c in made if c.record and extra_of(c.record).get("ended") == "max_turns"]
    if not cut:
        return []
    note = Finding.note(
        "max-turns-reached",
        f"{suite.name}: {counted(len(cut), 'conversation')} reached max_turns = "
        f"{suite.user.max_turns} before the user had finished, and will be graded up to that turn",
        "Read one in the report. If the user needs more turns, raise `max_turns`.",
        suite=suite.name,
    )
    return [msgspec.structs.replace(note, cases=list(dict.fromkeys(cut)))]


class Conversations:
    """Runs the conversations of one run. Building it raises DataError if a key is missing.

    `keep` is given each finished step of a call, for the journal.
    """

    def __init__(
        self, job: Job, budget: Budget, target: Target, keep: Callable[[Call, Record], None]
    ) -> None:
        self.job = job
        self.keep = keep
        self._budget = budget
        self._target = target
        with ExitStack() as stack:
            if job.suite.user:
                from floorline.runs.providers.chat import Chat

                self._user = stack.enter_context(closing(Chat(job.suite.user.endpoint(), job)))
            if function := job.suite.target.tool_function:
                spec, width = ToolsSpec(python=function), target.width()
                suite = msgspec.structs.replace(job.suite, target=spec, args={}, concurrency=width)
                # The target's job is the one whose reads are observed.
                tools = build_target(dataclasses.replace(target.job, suite=suite))
                self._tools = stack.enter_context(closing(tools))
            self._open = stack.pop_all()

    def hold(self, call: Call, script: Script) -> Record:
        return _Conversation(self, call, script).record()

    def ask_target(self, call: Call, given: Any) -> Record:
        case = msgspec.structs.replace(call.case, input=given)
        caller = Caller(
            target_callee(self.job),
            lambda _: attempt_one(self._target, case),
            self._budget,
            self.job.suite.retries,
        )
        return caller.persist(call)

    def ask_user(self, call: Call, messages: list[Message]) -> Record:
        retries = self.job.suite.retries
        caller = Caller("user", lambda _: self._user.ask(messages), self._budget, retries)
        said = caller.persist(call)
        said = msgspec.structs.replace(said, output=without_reasoning(said.output))
        is_silent = not as_text(said.output).strip() or extra_of(said).get("refusal")
        return Record(error="it refused, or said nothing") if is_silent and not said.error else said

    def ask_tools(self, call: Call, request: dict[str, Any]) -> Record:
        """The function simulates the tools, so its calls do not count towards the budget."""
        while True:
            with contextlib.suppress(Lost):
                return attempt_one(self._tools, Case(call.case.id, request))

    def close(self) -> None:
        self._open.close()


class _Failed(Exception):
    """The conversation cannot go on. With no `reason`, the target gave no output."""

    def __init__(self, reason: str | None) -> None:
        self.reason = reason


class _Conversation:
    """One trial of one case. `_later` are the messages after the opening."""

    def __init__(self, host: Conversations, call: Call, script: Script) -> None:
        self._host, self._call, self._script = host, call, script
        self._suite = host.job.suite
        self._opening = script.opening
        self._later: list[Message] = []
        self._steps: list[Step] = []
        self._replies: list[Record] = []
        self._output: Any = None
        self._position = 0
        self._unused = list(script.results or ())

    def record(self) -> Record:
        """Its cost, tokens and latency are the target's alone, summed over its calls."""
        try:
            extra: Extra = {"ended": self._talk()}
            last = Record(output=self._output)
        except _Failed as failure:
            extra, last = {}, Record(error=failure.reason)
        replies = self._replies
        for step in self._steps:
            step.result = step.result and clipped(step.result, LONGEST_RESULT)
        extra |= {"transcript": "conversation", "steps": msgspec.to_builtins(self._steps)}
        if not self._shows_calls():
            extra["shows_calls"] = False
        tokens = _sum([reply.tokens for reply in replies])
        return msgspec.structs.replace(
            last,
            latency=_sum([reply.latency for reply in replies]),
            cost=_sum([reply.cost for reply in replies]),
            tokens=None if tokens is None else round(tokens),
            extra={**_merged_extra(replies), **extra},
        )

    def _shows_calls(self) -> bool:
        """An application that gives only its answer may have called tools that nobody saw."""
        if isinstance(self._suite.target, ModelSpec) or self._script.results is not None:
            return True
        return any(_lists_calls(parsed(reply.output)) for reply in self._replies)

    def _talk(self) -> Literal["script", "user", "max_turns"]:
        script, user = self._script, self._suite.user
        turns = 0
        if script.opening is not None or not script.goal:
            self._open(script.opening)
            turns += 1
        for content in script.turns:
            self._say(content)
            turns += 1
        if user is None or not script.goal:
            return "script"
        for _ in range(turns, user.max_turns):
            said = self._simulated()
            if STOP in said:
                if not self._replies:
                    raise _Failed("the simulated user left before saying anything")
                return "user"
            self._say(said)
        return "max_turns"

    def _open(self, given: Any) -> None:
        self._opening = given
        if is_messages(given):  # what the case says took place is not the target's doing
            for message in given:
                if message["role"] in ("user", "assistant"):
                    self._note(message["role"], message.get("content"))
        else:
            self._note("user", given)
        self._turn()

    def _say(self, content: Any) -> None:
        if not self._replies:
            return self._open(content)
        self._later.append({"role": "user", "content": content_of(content)})
        self._note("user", content)
        return self._turn()

    def _note(self, role: str, content: Any) -> None:
        if text := _words(content):
            self._steps.append(Step("prompt" if role == "user" else "message", text=text))

    def _step(self, make: Callable[[], Record]) -> Record:
        """The next step: from the journal if it is there, or else made now."""
        call = self._call
        self._position += 1
        if self._position <= len(call.steps):
            return call.steps[self._position - 1]
        record = make()
        if record.error is not None or record.output is None:
            return record
        self._host.keep(call, record)
        return call.steps[-1]

    def _turn(self) -> None:
        """Ask the target, and answer its tool calls until it makes no more."""
        most = self._suite.target.most_steps
        for step in range(1, most + 1):
            reply = self._step(lambda: self._host.ask_target(self._call, self._history()))
            self._replies.append(reply)
            if reply.error is not None or reply.output is None:
                where = f"call {len(self._replies)} of the conversation: "
                is_first = len(self._replies) == 1
                raise _Failed(reply.error if is_first or not reply.error else where + reply.error)
            waiting = self._add_reply(reply)
            if not waiting or self._script.results is None:
                return
            for id, call in waiting if step < most else ():
                call.result = as_text(self._result(call))
                message = {"role": "tool", "tool_call_id": id, "content": call.result}
                self._later.append(message)
        raise _Failed(f"the target was still calling tools after max_steps = {most} in one turn")

    def _history(self) -> Any:
        if not self._suite.target.takes_messages:
            self._require_results()
            return History(self._opening, list(self._later))
        try:
            messages = [*opening_messages(self._opening), *self._later]
            return with_attachments(messages, self._host.job.project.root, self._suite.encoding)
        except RenderError as error:
            raise _Failed(str(error)) from None

    def _require_results(self) -> None:
        """A provider refuses a conversation that goes on past an unanswered call."""
        for step in self._steps:
            if step.kind == "call" and step.result is None:
                raise _no_result(step)

    def _add_reply(self, reply: Record) -> list[tuple[str, Step]]:
        """Add the reply to the conversation. Returns the calls that wait for a result, by id.

        What may be a call and was not read as one becomes an `unread` step, as in any transcript.
        """
        heard, start = Steps(), len(self._steps)
        self._output = reply.output
        waiting = self._add_model_reply(reply, heard)
        heard.steps += (step for step in self._steps[start:] if step.kind == "call")
        self._steps += (step for step in heard.finished() if step.kind == "unread")
        return waiting

    def _add_model_reply(self, reply: Record, heard: Steps) -> list[tuple[str, Step]]:
        output: Any = reply.output
        if echo := extra_of(reply).get("echo"):
            made = items(output["tool_calls"]) if echo["ids"] else []
            self._later.append({"role": "assistant", "echo": echo["items"]})
            said = output["content"] if made else output
            self._note("assistant", said)
            heard.say(text_of(said))
            return self._calls(echo["ids"], made)
        output = _reported(output)
        if new := _messages_in(output):
            for key, value in mapping(output).items():
                if value is not new:
                    heard.pass_over(key, value)
            if len(mapping(output)) <= 1:  # nothing but messages, so graders get the last answer
                self._output = new
            self._add_messages(new)
            return []
        text, made = _answer_in(output), _calls_in(output)
        heard.say(text)
        heard.pass_over("the reply", output)
        ids = [
            str(own["id"])
            if isinstance(own, dict) and own.get("id")
            else f"call_{len(self._steps) + n}"
            for n, own in enumerate(made, 1)
        ]
        if made and ("answer" in output or self._script.results is None):  # it ran them itself
            self._calls(ids, made)
            made = []
        self._note("assistant", text)
        waiting = self._calls(ids, made) if made else []
        message: Message = {"role": "assistant", "content": text}
        if waiting:
            message["tool_calls"] = [_tool_call(id, call) for id, call in waiting]
        self._later.append(message)
        return waiting

    def _add_messages(self, messages: list[Message]) -> None:
        """The new messages of an application that runs its own tools, or all of them restated."""
        users = [n for n, message in enumerate(messages) if _is_from_user(message)]
        new = messages[users[-1] + 1 :] if users else messages
        if not new:
            raise _Failed("the target gave back the conversation with no new message")
        transcript = api_messages.read([{"messages": new}])
        if transcript.error:
            raise _Failed(transcript.error)
        self._later += (
            new if is_messages(new) else [{"role": "assistant", "content": transcript.answer}]
        )
        self._steps += transcript.steps
        if isinstance(self._output, list):
            self._output = transcript.answer

    def _calls(self, ids: list[str], made: list[Any]) -> list[tuple[str, Step]]:
        calls = []
        for own in made:
            call = Step("call", own) if isinstance(own, str) else call_in(own)
            if call is None:
                raise _Failed(f"a tool call has no name: {clipped(as_text(own), 200)}")
            if isinstance(own, dict) and "result" in own:
                call.result = as_text(own["result"])
            calls.append(call)
        self._steps += calls
        return list(zip(ids, calls, strict=True))

    def _result(self, call: Step) -> Any:
        """The case's first unused result that fits, else its last, else the function's."""
        unused = [result for result in self._unused if _fits(result, call)]
        if unused:
            self._unused.remove(unused[0])
            return unused[0].result
        for result in reversed(self._script.results or ()):
            if _fits(result, call):
                return result.result
        if not self._suite.target.tool_function:
            raise _no_result(call)
        earlier = [
            {"name": step.name, "arguments": step.arguments, "result": step.result}
            for step in self._steps
            if step.kind == "call" and step.result is not None
        ]
        request = {"name": call.name, "arguments": call.arguments}
        request |= {"input": self._call.case.input, "earlier": earlier}
        answer = self._step(lambda: self._host.ask_tools(self._call, request))
        if answer.error is not None:
            raise _Failed(f"`tool_results` failed on {call.name}: {answer.error}")
        if answer.output is None:
            raise _no_result(call)
        return answer.output

    def _simulated(self) -> str:
        """The user's model sees what a person would, with the roles exchanged: no tool calls."""
        script = self._script
        persona = f"\nWho you are:\n{as_text(script.persona)}\n" if script.persona else ""
        brief = _PLAY_THE_USER.format(goal=as_text(script.goal), persona=persona)
        messages = [{"role": "system", "content": brief}, {"role": "user", "content": _GREETING}]
        for step in self._steps:
            role = {"prompt": "assistant", "message": "user"}.get(step.kind)
            text = as_text(without_reasoning(step.text)) if role == "user" else step.text
            if text and role == messages[-1]["role"]:
                messages[-1]["content"] += f"\n\n{text}"
            elif text and role:
                messages.append({"role": role, "content": text})
        if messages[-1]["role"] == "assistant":
            messages.append({"role": "user", "content": "(The assistant said nothing.)"})
        said = self._step(lambda: self._host.ask_user(self._call, messages))
        if said.error is not None:
            raise _Failed(f"the simulated user failed: {said.error}")
        return as_text(said.output).strip()


def opening_messages(given: Any) -> list[Message]:
    return list(given) if is_messages(given) else [{"role": "user", "content": content_of(given)}]


def _words(content: Any) -> str:
    """The text of a message, with the name of each file in it."""
    sent = content_of(content)
    if isinstance(sent, str):
        return sent
    shown = (text_of([part]) or f"[{attachment_in(part) or part['type']}]" for part in sent)
    return "\n".join(shown)


def _is_from_user(message: Message) -> bool:
    """Anthropic's tool results have the user's role too."""
    kinds = [mapping(part).get("type") for part in items(message.get("content"))]
    return api_messages.role_of(message) == "user" and "tool_result" not in kinds


def _reported(output: Any) -> Any:
    """A `command` prints its object, so that comes as JSON in a text."""
    inside = parsed(output)
    return inside if isinstance(inside, dict | list) and _lists_calls(inside) else output


def _messages_in(output: Any) -> list[Message]:
    """With roles, or as a framework such as LangGraph saves them."""
    found = items(output.get("messages") if isinstance(output, dict) else output)
    has_roles = all(isinstance(each, dict) and api_messages.role_of(each) for each in found)
    return found if has_roles or is_messages(found) else []


def _answer_in(output: Any) -> str:
    """What the user is shown of an application's output."""
    if isinstance(output, dict):
        for key in ("answer", "content"):
            if key in output:
                return text_of(output[key]) or as_text(output[key])
        if "tool_calls" in plain_keys(output):
            return ""
    return as_text(output)


def _calls_in(output: Any) -> list[Any]:
    """One call may come with no list, and a list as JSON in a text."""
    given = (parsed(plain_keys(output).get(key)) for key in _CALL_KEYS)
    made = next((each for each in given if isinstance(each, dict | list | str) and each), None)
    return [] if made is None else items(made) or [made]


def _lists_calls(output: Any) -> bool:
    return bool(plain_keys(output).keys() & set(_CALL_KEYS) or _messages_in(output))


def _tool_call(id: str, call: Step) -> dict[str, Any]:
    arguments = (
        call.arguments if isinstance(call.arguments, str) else json.dumps(call.arguments or {})
    )
    return {"id": id, "type": "function", "function": {"name": call.name, "arguments": arguments}}


def _fits(result: ToolResult, call: Step) -> bool:
    given = call.arguments if isinstance(call.arguments, dict) else {}
    wanted = result.arguments.items()
    return result.name == call.name and all(k in given and given[k] == v for k, v in wanted)


def _no_result(call: Step) -> _Failed:
    arguments = clipped(as_text(call.arguments), 200)
    return _Failed(f"`tool_results` has nothing for the call {call.name}({arguments})")


def _sum(amounts: Sequence[float | None]) -> float | None:
    """Unknown if any part is."""
    known = [amount for amount in amounts if amount is not None]
    return math.fsum(known) if known and len(known) == len(amounts) else None


def _merged_extra(replies: list[Record]) -> dict[str, Any]:
    """The last reply's notes, with the usage of all and the longest wait for a first token."""
    extra = dict(replies[-1].extra or {}) if replies else {}
    extra.pop("echo", None)
    usages = [extra_of(reply).get("usage") for reply in replies]
    if usages and all(isinstance(usage, dict) for usage in usages):
        counts = [pair for usage in usages for pair in (usage or {}).items()]
        if all(type(count) is int for _, count in counts):
            extra["usage"] = {kind: sum(n for k, n in counts if k == kind) for kind, _ in counts}
    waits = [extra_of(reply).get("first_token") for reply in replies]
    if waits and all(isinstance(wait, float) for wait in waits):
        extra["first_token"] = max(filter(None, waits), default=0.0)
    return extra
