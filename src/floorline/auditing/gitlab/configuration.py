"""A GitLab configuration with its local includes, `extends` and `!reference` worked in."""

import fnmatch
from typing import Any

from floorline.auditing.documents import Reference, Table
from floorline.auditing.repo import joined, unreadable
from floorline.auditing.trace import MOST_DEPTH, Reader

FILE = ".gitlab-ci.yml"
_SETTINGS = {"default", "include", "stages", "variables", "workflow", "image", "services", "cache"}
_INHERITED = ("before_script", "after_script")


def load(reader: Reader, holder: Table, depth: int = 0) -> Table:
    """The files that `holder` includes, merged, with `holder` over them."""
    if depth > MOST_DEPTH:
        raise unreadable(holder.place.file, holder.at("include").line, "its includes never end")
    whole = Table(holder.place)
    for entry in holder.each("include"):
        name = entry.text("local") if isinstance(entry, Table) else str(entry)
        if not name or "://" in name or (isinstance(entry, Table) and "rules" in entry):
            reader.unfollowed[entry.place] = "the include is not local, or has rules"
            continue
        path = joined("", name.lstrip("/"))
        for file in fnmatch.filter(reader.repo.files, path) if "*" in path else [path]:
            reader.spend(entry.place, 100)
            whole = _merged(whole, load(reader, reader.document(file), depth + 1))
    return _merged(whole, holder)


def jobs_of(reader: Reader, config: Table) -> dict[str, Table]:
    jobs = {}
    for name in config:
        if name.startswith(".") or name in _SETTINGS or not isinstance(config[name], Table):
            continue
        job = _extended(reader, config, name, 0)
        if job.table("inherit").text("default") != "false":
            for source in (config.table("default"), config):
                for key in _INHERITED:
                    if key in source and key not in job:
                        job.put(key, resolved(reader, source[key], config), source.at(key))
        jobs[name] = job
    return jobs


def _extended(reader: Reader, config: Table, name: str, depth: int) -> Table:
    own, place = config.table(name), config.at(name)
    if depth > MOST_DEPTH:
        raise unreadable(place.file, place.line, f"{name} extends or refers to itself")
    job = Table(place)
    for parent in own.texts("extends"):
        if parent not in config:
            reader.unfollowed[parent.place] = f"{parent} is not defined in the checkout"
        job = _merged(job, _extended(reader, config, parent, depth + 1))
    job = _merged(job, resolved(reader, own, config, depth))
    job.place = place
    return job


def resolved(reader: Reader, value: Any, config: Table, depth: int = 0) -> Any:
    reader.spend(config.place)
    if isinstance(value, Reference):
        value, keys = (
            _extended(reader, config, str(value[0] if value else ""), depth + 1),
            value[1:],
        )
        for key in keys:
            value = value.get(str(key)) if isinstance(value, Table) else None
        return value
    if isinstance(value, list):
        return [resolved(reader, item, config, depth) for item in value]
    if isinstance(value, Table):
        table = Table(value.place)
        for key, inner in value.items():
            table.put(key, resolved(reader, inner, config, depth), value.at(key))
        return table
    return value


def _merged(under: Table, over: Table) -> Table:
    """Mappings merge key by key; anything else is replaced."""
    table = Table(over.place)
    for source in (under, over):
        for key, value in source.items():
            is_deep = isinstance(value, Table) and isinstance(table.get(key), Table)
            table.put(key, _merged(table[key], value) if is_deep else value, source.at(key))
    return table
