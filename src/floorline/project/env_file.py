"""The variables of the file that `env_file` names. No message here quotes a value."""

import io
import os

from floorline.errors import DataError
from floorline.files import shown
from floorline.formats.text import read_text
from floorline.model.suites import Project


def env_file_values(project: Project) -> dict[str, str]:
    """Nothing if the file is absent, as it is in CI. Raises DataError if it cannot be read."""
    path = project.env_file
    if path is None or not path.exists():
        return {}
    from dotenv import dotenv_values
    from dotenv.parser import parse_stream

    text = read_text(path, project.root)
    for entry in parse_stream(io.StringIO(text)):
        written = entry.original.string
        if entry.error or "\0" in written or "=" in (entry.key or ""):
            raise DataError(
                "bad-env-file",
                "this line does not set a variable",
                file=shown(path, project.root),
                line=entry.original.line + written[: -len(written.lstrip())].count("\n"),
                remedy="Write NAME=value, and close any quote that the value opens.",
            )
    values = dotenv_values(stream=io.StringIO(text))
    return {name: value for name, value in values.items() if value}


def variables(project: Project) -> dict[str, str]:
    """The environment, with the file's value for each variable that is unset or empty."""
    lacking = {k: v for k, v in env_file_values(project).items() if not os.environ.get(k)}
    return {**os.environ, **lacking}
