"""Users' Jinja templates: sandboxed, strict about names, and blind to the gold."""

import json
import re
from collections.abc import Mapping
from typing import Any

import jinja2
from jinja2 import meta, nodes
from jinja2.sandbox import ImmutableSandboxedEnvironment

from floorline.errors import DataError, listed
from floorline.model.targets import ARGUMENT
from floorline.runs.http import RenderError

_WHOLE = re.compile(r"\{\{-?((?:(?!\}\}|\{\{).)+?)-?\}\}", re.DOTALL)


class _Sandbox(ImmutableSandboxedEnvironment):
    def getattr(self, obj: Any, attribute: str) -> Any:
        """`input.items` is the input's field, and only failing that the method of a dict."""
        if isinstance(obj, dict) and attribute in obj:
            return obj[attribute]
        return super().getattr(obj, attribute)


def _to_json(value: object, indent: int | None = None) -> str:
    """Unlike Jinja's own, it escapes nothing for HTML. `str` of a missing field raises."""
    return json.dumps(value, ensure_ascii=False, indent=indent, default=str)


def _printed(value: object) -> object:
    """Objects, lists, nulls and truth values appear as JSON, not as Python would print them."""
    return _to_json(value) if value is None or isinstance(value, dict | list | bool) else value


_SANDBOX = _Sandbox(undefined=jinja2.StrictUndefined, finalize=_printed)
_SANDBOX.filters["tojson"] = _to_json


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
            tree = _SANDBOX.parse(source)
            self.names = meta.find_undeclared_variables(tree)
            self._check(tree)
            self._template = _SANDBOX.from_string(tree)
            whole = _WHOLE.fullmatch(source)
            self._value = whole and _SANDBOX.from_string(f"{{{{ ({whole[1]}) | tojson }}}}")
        except jinja2.TemplateSyntaxError as error:
            raise self._bad(f"is not valid Jinja: {error.message}", error.lineno) from None
        except (RecursionError, SyntaxError, ValueError):
            raise self._bad("is too large or too deeply nested") from None

    def text(self, given: Any) -> str:
        return self._render(self._template, given)

    def value(self, given: Any) -> Any:
        """The value itself if the template is one `{{ expression }}`; otherwise its text."""
        return json.loads(self._render(self._value, given)) if self._value else self.text(given)

    def _render(self, template: jinja2.Template, given: Any) -> str:
        try:
            return template.render({**self._args, "input": given})
        except Exception as error:  # a template can raise whatever Python's operators do
            raise RenderError(
                f"the {self._key} template does not fit this input: {error}"
            ) from None

    def _check(self, tree: nodes.Template) -> None:
        if unknown := sorted(self.names - {"input", *self._args}):
            line = next(n.lineno for n in tree.find_all(nodes.Name) if n.name == unknown[0])
            raise self._bad(f"uses {listed(unknown)}, which it is not given", line)
        for node in tree.find_all((nodes.Include, nodes.Import, nodes.FromImport, nodes.Extends)):
            raise self._bad("refers to another template, which is not supported", node.lineno)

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
