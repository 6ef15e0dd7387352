"""The templates of a target, which are blind to the gold."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from floorline.errors import DataError, listed
from floorline.formats.sandbox import BadTemplate, Sandboxed
from floorline.model.targets import ARGUMENT
from floorline.runs.http import RenderError

T = TypeVar("T")


class Template:
    """A template of `input` and the suite's `args`. Building a faulty one raises DataError.

    `key` is the setting that it comes from, and `file` the file, if it has one to itself.
    """

    def __init__(
        self, source: str, args: Mapping[str, Any], key: str, file: str | None = None
    ) -> None:
        self._args = args
        self._key = key
        self._file = file
        source = ARGUMENT.sub(lambda m: f"{{{{ {m[1]} }}}}" if m[1] in args else m[0], source)
        try:
            self._template = Sandboxed(source)
        except BadTemplate as error:
            raise self._bad(str(error), error.line) from None
        self.names = self._template.names
        if unknown := sorted(self.names - {"input", *args}):
            line = self._template.line_of(unknown[0])
            raise self._bad(f"uses {listed(unknown)}, which it is not given", line)

    def text(self, given: Any) -> str:
        return self._render(self._template.text, given)

    def value(self, given: Any) -> Any:
        """The value itself if the template is one `{{ expression }}`; otherwise its text."""
        return self._render(self._template.value, given)

    def _render(self, render: Callable[[Mapping[str, Any]], T], given: Any) -> T:
        try:
            return render({**self._args, "input": given})
        except ValueError as error:
            raise RenderError(
                f"the {self._key} template does not fit this input: {error}"
            ) from None

    def _bad(self, problem: str, line: int | None = None) -> DataError:
        given = listed(["input", *self._args], 20)
        return DataError(
            "bad-template",
            f"the {self._key} template {problem}",
            file=self._file,
            line=line if self._file else None,
            remedy=f"A template sees {given}: write {{{{ input }}}} or {{{{ input.FIELD }}}}. "
            "Put literal braces between {% raw %} and {% endraw %}.",
        )
