"""Where CI installs floorline from. It is on no index, so never by its bare name."""

import json
import re
from importlib import metadata
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import url2pathname

from floorline.errors import UsageError

_URL = re.compile(r"[a-z+]+://")
_PASSWORD = re.compile(r"(?<=://)(?!git@|\$\{\w+\})[^/@]*@")
_REMEDY = "Give --source a path or a git URL, such as git+https://HOST/OWNER/floorline@TAG."


def source_of(given: str | None, top: Path) -> str:
    """A URL with no credentials in it, or a path: relative to `top` if it is inside."""
    source = given or installed_from(_direct_url())
    if "${{" in source or not source.isprintable():
        raise UsageError("bad-source", f"{source!r} cannot go in a CI file", remedy=_REMEDY)
    source = re.sub(r"^floorline\s*@\s*", "", source)
    source = re.sub(r"^(git@[^:/]+):", r"git+ssh://\1/", source)
    if _is_url(source):
        is_file = urlsplit(source).path.endswith((".whl", ".tar.gz", ".zip"))
        prefix = "" if is_file or "+" in source.partition(":")[0] else "git+"
        return prefix + _PASSWORD.sub("", source)
    path = Path(source).expanduser().resolve()
    if given and not (path.exists() or re.search(r"[/\\]", source)):
        raise UsageError("bad-source", f'"{source}" is not a path or a URL', remedy=_REMEDY)
    return f"./{path.relative_to(top).as_posix()}" if path.is_relative_to(top) else path.as_posix()


def _is_url(source: str) -> bool:
    return _URL.match(source) is not None


def is_on_this_machine(source: str) -> bool:
    """A path outside the repository, which a CI runner is unlikely to have."""
    return "file://" in source if _is_url(source) else not source.startswith("./")


def _direct_url() -> dict[str, Any]:
    try:
        record = metadata.distribution("floorline").read_text("direct_url.json")
    except metadata.PackageNotFoundError:
        record = None
    return json.loads(record) if record else {}


def installed_from(record: dict[str, Any]) -> str:
    """The source that an installer's `direct_url.json` records, at the very commit."""
    url: str = record.get("url", "")
    if not url:
        raise UsageError("no-source", "cannot tell where floorline came from", remedy=_REMEDY)
    if vcs := record.get("vcs_info"):
        inner = f"#subdirectory={record['subdirectory']}" if "subdirectory" in record else ""
        return f"{vcs['vcs']}+{url}@{vcs['commit_id']}{inner}"
    return url2pathname(urlsplit(url).path) if url.startswith("file:") else url


def requirement(source: str, extras: list[str]) -> str:
    """What follows `pip install`."""
    wanted = f"[{','.join(extras)}]" if extras else ""
    return f"floorline{wanted} @ {source}" if _is_url(source) else source + wanted
