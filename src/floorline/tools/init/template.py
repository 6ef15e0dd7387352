"""Filling in `templates/`. The delimiters are not Jinja's own, which GitHub's `${{ }}` uses."""

import json
import re
import shlex
from importlib.resources import files

from floorline.model.settings import dotted

_PLAIN_YAML = re.compile(r"[A-Za-z][\w./=$@'\" +-]*[\w'\"./]", re.ASCII)
_NOT_TEXT = ("true", "false", "null", "yes", "no", "on", "off")


def filled(template: str, **values: object) -> str:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(_source),
        variable_start_string="<<",
        variable_end_string=">>",
        block_start_string="<%",
        block_end_string="%>",
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(toml=_toml, yaml=_yaml, shell=shlex.quote)
    return environment.get_template(template).render(values)


def _source(name: str) -> str:
    return files("floorline.tools.init").joinpath("templates", name).read_text(encoding="utf-8")


def _toml(value: object) -> str:
    import tomlkit

    if not isinstance(value, dict):
        return tomlkit.item(value).as_string()
    pairs = (f"{dotted([key])} = {_toml(inner)}" for key, inner in value.items())
    return f"{{ {', '.join(pairs)} }}"


def _yaml(text: str) -> str:
    is_plain = _PLAIN_YAML.fullmatch(text) and text.lower() not in _NOT_TEXT
    return text if is_plain else json.dumps(text, ensure_ascii=False)
