"""The target that sends each input to a model."""

from typing import Any

import msgspec

from floorline.errors import DataError
from floorline.formats.text import read_text
from floorline.model.cases import Case, Record
from floorline.model.targets import ModelSpec, names_file
from floorline.runs.attachments import content_of, with_attachments
from floorline.runs.conversation import opening_messages
from floorline.runs.http import RenderError
from floorline.runs.job import Job
from floorline.runs.providers.chat import Chat, Messages
from floorline.runs.targets.base import History, Target
from floorline.runs.templates import Template


class ModelTarget(Target):
    def __init__(self, job: Job) -> None:
        super().__init__(job)
        spec = job.suite.target
        assert isinstance(spec, ModelSpec)
        self._prompt = self._template(spec.prompt, "prompt", is_file=True)
        self._system = self._template(spec.system, "system", is_file=names_file(spec.system))
        self._require_input(spec)
        tools = self._json(spec.tools, list[dict[str, Any]])
        schema = self._json(spec.schema, dict[str, Any])
        self._chat = Chat(msgspec.structs.replace(spec, tools=tools, schema=schema), job)

    def answer(self, case: Case) -> Record:
        goes_on = isinstance(case.input, History)
        opening, later = case.input if goes_on else (case.input, [])
        try:
            messages = [*self._messages(opening), *later]
            messages = with_attachments(messages, self.job.project.root, self.job.suite.encoding)
        except RenderError as error:
            return Record(error=str(error), cost=0.0, tokens=0)
        return self._chat.ask(messages, echo=goes_on)

    def close(self) -> None:
        self._chat.close()

    def _messages(self, given: Any) -> Messages:
        system = [{"role": "system", "content": self._system.text(given)}] if self._system else []
        if self._prompt:
            content = content_of(given, self._prompt.text(given))
            return [*system, {"role": "user", "content": content}]
        return [*system, *opening_messages(given)]

    def _template(self, setting: str | None, key: str, *, is_file: bool) -> Template | None:
        if setting is None:
            return None
        if is_file:
            return Template(self._read(setting), self.job.suite.args, key, setting)
        return Template(setting, self.job.suite.args, key)

    def _require_input(self, spec: ModelSpec) -> None:
        """Otherwise every case would pay for the same question."""
        templates = [template for template in (self._prompt, self._system) if template]
        if self._prompt and not any("input" in template.names for template in templates):
            raise DataError(
                "bad-template",
                "the prompt never uses the case's input",
                file=spec.prompt,
                remedy="Write {{ input }}, with double braces, where the input belongs.",
            )

    def _json(self, setting: Any, shape: Any) -> Any:
        if not isinstance(setting, str):
            return setting
        try:
            return msgspec.json.decode(self._read(setting), type=shape)
        except (ValueError, RecursionError) as error:
            raise DataError(
                "bad-template",
                f"cannot be read as JSON: {error}",
                file=setting,
                remedy="`tools` needs a list of objects, and `schema` one object.",
            ) from None

    def _read(self, name: str) -> str:
        root = self.job.project.root
        return read_text(root / name, root, self.job.suite.encoding)
