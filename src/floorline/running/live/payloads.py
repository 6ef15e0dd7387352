"""The JSON that an HTTP target sends, and the path to the answer in what comes back."""

import json
import re
from collections.abc import Callable, Mapping
from typing import Any

from floorline.errors import DataError
from floorline.graders.values import steps

Builder = Callable[[Any], Any]

_STRING_OR_EXPRESSION = re.compile(r'"(?:[^"\\]|\\.)*"|\{\{(.+?)(?:\|\s*tojson\s*)?\}\}', re.DOTALL)


def body_builder(body: Any, args: Mapping[str, Any]) -> Builder:
    """Templates fill the values of a parsed document, so no input can break or add to its JSON."""
    if body is None:
        return lambda given: {**args, "input": given}
    return _builder(_document(body) if isinstance(body, str) else body, args)


def _document(text: str) -> Any:
    """A body written as JSON text, in which `{{ expression }}` may stand for a value."""

    def quoted(match: re.Match[str]) -> str:
        return match[0] if match[1] is None else json.dumps(f"{{{{{match[1]}}}}}")

    try:
        return json.loads(_STRING_OR_EXPRESSION.sub(quoted, text))
    except (ValueError, RecursionError) as error:
        raise DataError(
            "bad-template",
            f"the body template is not JSON: {getattr(error, 'msg', 'it is too deeply nested')}",
            remedy='Write it as a table: body = { question = "{{ input }}" }.',
        ) from None


def _builder(node: Any, args: Mapping[str, Any]) -> Builder:
    if isinstance(node, dict):
        fields = {key: _builder(item, args) for key, item in node.items()}
        return lambda given: {key: build(given) for key, build in fields.items()}
    if isinstance(node, list):
        items = [_builder(item, args) for item in node]
        return lambda given: [build(given) for build in items]
    if not isinstance(node, str) or "{" not in node:
        return lambda given: node
    if node.replace(" ", "") == "{{input}}" and node == node.strip():
        return lambda given: given  # the usual body, which need not wait for Jinja to load
    from floorline.running.live.templates import Template

    return Template(node, args, "body").value


def answer_at(document: Any, path: str) -> Any:
    """The value at `choices[0].text` or `hits.*.id`. Raises LookupError if it is not there."""
    if isinstance(document, dict) and path in document:
        return document[path]
    return _follow(document, steps(path.removeprefix("$").replace("[]", ".*")))


def _follow(value: Any, path: list[str]) -> Any:
    if not path:
        return value
    step, rest = path[0], path[1:]
    if isinstance(value, dict):
        return _follow(value[step], rest)
    if isinstance(value, list) and step == "*":
        return [_follow(item, rest) for item in value]
    if isinstance(value, list) and step.removeprefix("-").isdecimal():
        return _follow(value[int(step)], rest)
    raise LookupError(step)
