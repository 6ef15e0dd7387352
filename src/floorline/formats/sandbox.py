"""Users' Jinja templates: sandboxed, and strict about names."""

import json
import re
from collections.abc import Mapping
from typing import Any

import jinja2
from jinja2 import meta, nodes
from jinja2.sandbox import ImmutableSandboxedEnvironment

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


class BadTemplate(Exception):
    def __init__(self, problem: str, line: int | None = None) -> None:
        super().__init__(problem)
        self.line = line


class Sandboxed:
    """Building a faulty template raises BadTemplate, and filling one that does not fit ValueError.

    `names` are those that it must be given. It `is_whole` if it is one `{{ expression }}`.
    """

    def __init__(self, source: str) -> None:
        try:
            self._tree = tree = _SANDBOX.parse(source)
            self.names = meta.find_undeclared_variables(tree)
            others = (nodes.Include, nodes.Import, nodes.FromImport, nodes.Extends)
            for node in tree.find_all(others):
                raise BadTemplate("refers to another template, which is not supported", node.lineno)
            self._template = _SANDBOX.from_string(tree)
            whole = _WHOLE.fullmatch(source)
            self._value = whole and _SANDBOX.from_string(f"{{{{ ({whole[1]}) | tojson }}}}")
        except jinja2.TemplateSyntaxError as error:
            raise BadTemplate(f"is not valid Jinja: {error.message}", error.lineno) from None
        except (RecursionError, SyntaxError, ValueError):
            raise BadTemplate("is too large or too deeply nested") from None
        self.is_whole = bool(whole)

    def line_of(self, name: str) -> int:
        return next(node.lineno for node in self._tree.find_all(nodes.Name) if node.name == name)

    def text(self, values: Mapping[str, Any]) -> str:
        return _render(self._template, values)

    def value(self, values: Mapping[str, Any]) -> Any:
        """The value itself if the template is whole; otherwise its text."""
        return json.loads(_render(self._value, values)) if self._value else self.text(values)


def _render(template: jinja2.Template, values: Mapping[str, Any]) -> str:
    try:
        return template.render(values)
    except Exception as error:  # a template can raise whatever Python's operators do
        raise ValueError(str(error)) from None
