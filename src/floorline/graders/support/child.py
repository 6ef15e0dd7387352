"""Runs one query or one program, within limits. It is no sandbox.

This file's text is sent to another Python, which may be in a container, so it imports only the
standard library. It writes a line for each stage that it finishes, and nothing else.
"""

import contextlib
import faulthandler
import hashlib
import json
import os
import sys
import types
from collections.abc import Callable
from typing import Any

Say = Callable[[str, object], None]


def main(job: "dict[str, Any]") -> None:
    """A watchdog thread ends the process when time is up, whatever the code is doing."""
    lines = os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    leave, dumps = os._exit, json.dumps

    def say(stage: str, result: object) -> None:
        lines.write(dumps([job["mark"], stage, result]) + "\n")
        lines.flush()

    faulthandler.dump_traceback_later(job["seconds"], exit=True)
    if sys.platform == "linux":
        import resource

        hard = resource.getrlimit(resource.RLIMIT_AS)[1]
        most = job["bytes"] if hard < 0 else min(hard, job["bytes"])
        resource.setrlimit(resource.RLIMIT_AS, (most, most))
    (queries if "database" in job else program)(job, say)
    leave(0)


def queries(job: "dict[str, Any]", say: Say) -> None:
    import sqlite3

    reading = (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, 31, 33)  # a function, a recursive query
    database = sqlite3.connect(job["database"] + "?mode=ro&immutable=1", uri=True)
    database.text_factory = lambda data: data.decode(errors="surrogateescape")
    virtual = "SELECT name FROM sqlite_master WHERE sql LIKE 'CREATE VIRTUAL %'"
    for (name,) in [*database.execute(virtual), ("json_each",), ("json_tree",)]:
        with contextlib.suppress(sqlite3.Error):  # its first use counts as writing the schema
            database.execute('SELECT 1 FROM "{}" LIMIT 0'.format(name.replace('"', '""')))
    database.execute(f"PRAGMA hard_heap_limit = {job['bytes']}")
    database.execute("PRAGMA temp_store = MEMORY")
    database.set_authorizer(lambda action, *_: 0 if action in reading else sqlite3.SQLITE_DENY)
    say("started", None)
    for stage in ("gold", "output"):
        faulthandler.dump_traceback_later(job["seconds"], exit=True)
        try:
            say(stage, _rows(database.execute(job[stage])))
        except (sqlite3.Error, sqlite3.Warning, ValueError, MemoryError, OverflowError) as error:
            say(stage, {"error": _described(error)})


def _rows(cursor: Any) -> "dict[str, object]":
    """Digests of the rows in their order and in any, so that no result is held in memory."""
    if cursor.description is None:
        raise ValueError("it is not a query")
    ordered, unordered, count = hashlib.sha256(), 0, 0
    for row in cursor:
        text = ascii([_cell(value) for value in row]).encode()
        ordered.update(text)
        unordered += int.from_bytes(hashlib.sha256(text).digest(), "big")
        count += 1
    return {
        "rows": count,
        "columns": len(cursor.description),
        "in_order": ordered.hexdigest()[:16],
        "any_order": f"{unordered % 2**64:016x}",
    }


def _cell(value: object) -> object:
    """3.0 is 3, and sums that were added up in another order are equal."""
    if not isinstance(value, float):
        return value
    rounded = value if value.is_integer() else float(f"{value:.10g}")
    return int(rounded) if rounded.is_integer() else rounded


def program(job: "dict[str, Any]", say: Say) -> None:
    """The output is run as a module that is imported, and the tests as its main program."""
    import unittest

    module = sys.modules["solution"] = sys.modules["__main__"] = types.ModuleType("solution")
    names = vars(module)
    vars(unittest)["main"] = lambda *_, **__: None  # it would exit; its tests are run below
    say("started", None)
    try:
        exec(compile(job["output"], "output", "exec"), names)
        names["__name__"] = "__main__"
        exec(compile(job["gold"], "tests", "exec"), names)
        for test in [*(names[name] for name in job["tests"]), *filter(_is_suite, names.values())]:
            _run_test(test)
    except BaseException as error:
        say("output", {"error": _described(error) + _failed_line(error, job["gold"])})
    else:
        say("output", {})


def _is_suite(value: object) -> bool:
    """Whether it is a class of the tests' own, and more than a base for others."""
    import unittest

    return (
        isinstance(value, type)
        and value.__module__ == "__main__"
        and (issubclass(value, unittest.TestCase) or not type.__subclasses__(value))
    )


def _run_test(test: Any) -> None:
    import asyncio
    import traceback
    import unittest

    class Result(unittest.TestResult):
        def addSkip(self, test: Any, reason: str) -> None:
            frames = traceback.extract_tb(sys.exc_info()[2])
            if any(frame.filename == "output" for frame in frames):
                self.failures.append((test, "the program skipped its test"))

    if not isinstance(test, type):
        if asyncio.iscoroutine(result := test()):
            asyncio.run(result)
    elif issubclass(test, unittest.TestCase):
        result = Result()
        unittest.defaultTestLoader.loadTestsFromTestCase(test).run(result)
        for _, trace in result.failures + result.errors:
            raise AssertionError(trace.strip().splitlines()[-1])
    else:
        for name in dir(test):
            if name.startswith("test") and callable(getattr(test, name)):
                own = test()
                if set_up := getattr(own, "setup_method", None):
                    set_up(*[getattr(own, name)][: set_up.__code__.co_argcount - 1])
                _run_test(getattr(own, name))


def _described(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".rstrip(": ")[:300]


def _failed_line(error: BaseException, tests: str) -> str:
    trace, line = error.__traceback__, ""
    while trace is not None:
        if trace.tb_frame.f_code.co_filename == "tests":
            line = ", at " + tests.split("\n")[trace.tb_lineno - 1].strip()[:200]
        trace = trace.tb_next
    return line
