"""A judge's criteria: reading them from options and files, and filling them from a case."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from floorline.graders.support.values import as_list, as_text, is_blank
from floorline.model.targets import names_file

if TYPE_CHECKING:
    from floorline.formats.sandbox import Sandboxed

Criteria = str | list[str] | dict[str, str]


class Statement(NamedTuple):
    """`wanted` is the verdict that a good answer gets. Those from one list share a `name`."""

    name: str
    text: str
    wanted: bool


def statements_of(
    criteria: Criteria, forbidden: Criteria, read: Callable[[str], str]
) -> list[Statement]:
    """Raises ValueError."""
    found: list[Statement] = []
    for given, wanted in ((criteria, True), (forbidden, False)):
        for name, text in _named(given, first=len(found) + 1).items():
            words = read(text) if names_file(text) else text.strip()
            found.append(Statement(name, words, wanted))
    if not all(item.text for item in found):
        raise ValueError("of `criteria` and `forbidden`, none may be empty")
    if len({item.name for item in found}) < len(found):
        raise ValueError("`criteria` and `forbidden` use the same name")
    return found


def files_in(*groups: Criteria) -> list[str]:
    return [text for given in groups for text in _named(given).values() if names_file(text)]


def _named(given: Criteria, first: int = 1) -> dict[str, str]:
    if isinstance(given, dict):
        return given
    texts = [given] if isinstance(given, str) else given
    return {str(number): text for number, text in enumerate(texts, first)}


def template_of(text: str) -> "Sandboxed | None":
    """None for a text that is no template, such as one that only quotes braces."""
    if "{{" not in text:
        return None
    from floorline.formats.sandbox import BadTemplate, Sandboxed

    try:
        template = Sandboxed(text)
    except BadTemplate:
        return None
    return template if template.names else None


def filled(
    statements: Sequence[Statement], templates: Mapping[str, "Sandboxed"], values: Mapping[str, Any]
) -> list[Statement]:
    """The statements for one case, with `templates` by statement name. Raises ValueError.

    A statement that is one `{{ column }}` becomes as many as the column lists, or none.
    """
    found: list[Statement] = []
    for item in statements:
        template = templates.get(item.name)
        texts = [item.text] if template is None else _texts(item.name, template, values)
        found += (item._replace(text=text) for text in texts)
    return found


def _texts(name: str, template: "Sandboxed", values: Mapping[str, Any]) -> list[str]:
    if blank := lacking(template, [key for key, value in values.items() if not is_blank(value)]):
        raise ValueError(f'the case has no "{blank[0]}", which the criterion {name} is filled from')
    try:
        value = template.value(values)
    except ValueError as error:
        raise ValueError(f"the criterion {name} does not fit this case: {error}") from None
    texts = [as_text(each).strip() for each in as_list(value)] if template.is_whole else [value]
    return [text for text in texts if text]


def lacking(template: "Sandboxed", columns: Collection[str]) -> list[str]:
    return sorted(template.names.difference(columns))
