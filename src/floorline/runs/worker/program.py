"""The script that hosts a Python target. It runs in the project's interpreter, which may be as
old as 3.8 and need not have floorline, so it needs the standard library only.

Requests and replies are lines of JSON. The first request holds the settings; each later one is a
list of `[number, input]`. A reply is `[number, record]`, and number 0 says how the import went.
With `batch` an input is a list, and the record's output is a list of records. Where the target gave
no list, it is the name of what it gave.
"""

from __future__ import annotations

import importlib.machinery
import json
import os
import sys
import threading
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from asyncio import AbstractEventLoop
    from collections.abc import Callable, Iterator
    from typing import Any

    from floorline.runs.worker.floorline_reads import is_installed, watch
    from floorline.runs.worker.floorline_values import as_record, encode, gathered, listed
else:
    sys.path.insert(0, os.path.dirname(__file__))  # noqa: PTH120 (pathlib is slow to import)
    from floorline_reads import is_installed, watch
    from floorline_values import as_record, encode, gathered, listed


def describe(error: BaseException, root: str) -> str:
    """The exception, and the last line of the project's own code that it passed through."""
    if isinstance(error, SystemExit):
        said = f"the target called sys.exit({error.code!r})"
    else:
        said = f"{type(error).__name__}: {error}" if str(error) else type(error).__name__
    if len(said) > 2000:
        said = said[:2000].rpartition(" ")[0] + " ..."
    place, step = "", error.__traceback__
    while step is not None:
        file = step.tb_frame.f_code.co_filename
        if file.startswith(root + os.sep) and file != __file__ and not is_installed(file):
            place = f" ({file[len(root) + 1 :].replace(os.sep, '/')}:{step.tb_lineno})"
        step = step.tb_next
    return said + place


def recorded(result: Any) -> dict[str, Any]:
    try:
        return as_record(result)
    except (TypeError, ValueError, AttributeError) as error:
        return {"error": f"what the target returned cannot be recorded: {error}"}


def distrust_bytecode() -> None:
    """Cached bytecode looks up to date after an edit of the same second and size."""
    loader: Any = importlib.machinery.SourceFileLoader
    cached = loader.get_code

    def get_code(self: Any, name: str) -> Any:
        if is_installed(self.path):
            return cached(self, name)
        return self.source_to_code(self.get_data(self.path), self.path)

    loader.get_code = get_code


def load(settings: dict[str, Any]) -> Any:
    sys.path[:] = settings["paths"] + [path for path in sys.path if path != settings["home"]]
    distrust_bytecode()
    watch()
    name, file = settings["module"], settings["file"]
    if file is None:
        found = importlib.import_module(name)
    else:
        from importlib.util import module_from_spec, spec_from_file_location

        spec: Any = spec_from_file_location(name, file)
        found = module_from_spec(spec)
        sys.modules.setdefault(name, found)
        spec.loader.exec_module(found)
    for attribute in settings["function"].split("."):
        found = getattr(found, attribute)
    if not callable(found):
        raise TypeError(f"{settings['function']} is {type(found).__name__}, not a function")
    return answering_tools(found) if settings.get("tools") else found


def answering_tools(function: Any) -> Any:
    """`tool_results` gets a call's name and arguments, and `input` or `earlier` if it asks."""
    import inspect

    asked = {"input", "earlier"} & set(list(inspect.signature(function).parameters)[2:])
    return lambda call: function(call["name"], call["arguments"], **{k: call[k] for k in asked})


def batch_decoder() -> Callable[[bytes], Any]:
    """Reading rows of numbers can take longer than the model does, and so can collecting them."""
    import gc

    gc.freeze()
    gc.set_threshold(100_000)
    try:
        from msgspec.json import decode
    except Exception:
        return json.loads
    return decode


class Host:
    """Takes stdin and stdout for the protocol, and leaves the target nothing and stderr."""

    def __init__(self) -> None:
        self.requests = os.fdopen(os.dup(0), "rb")
        self.replies = os.dup(1)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        for stream in (sys.stdout, sys.stderr):
            stream.reconfigure(encoding="utf-8", errors="replace", line_buffering=True)  # type: ignore[union-attr]
        self.settings = json.loads(self.requests.readline())
        self.args = self.settings["args"]  # as text: each call gets a copy of its own
        self.lock = threading.Lock()
        self.loop: AbstractEventLoop | None = None
        if hasattr(os, "register_at_fork"):  # a forked child must not hide the worker's death
            os.register_at_fork(after_in_child=lambda: os.dup2(0, self.replies))

    def serve(self) -> None:
        try:
            self.function = load(self.settings)
        except BaseException as error:
            return self.reply(0, encode({"error": describe(error, self.settings["root"])}))
        self.reply(0, "{}")
        if self.settings["threads"] > 1:
            from concurrent.futures import ThreadPoolExecutor

            pool = ThreadPoolExecutor(self.settings["threads"])
            for number, given in self.calls():
                pool.submit(self.answer, number, given)
        else:
            for number, given in self.calls():
                self.answer(number, given)
        return None

    def calls(self) -> Iterator[Any]:
        decode = batch_decoder() if self.settings.get("batch") else json.loads
        for line in self.requests:
            yield from decode(line)

    def answer(self, number: int, given: Any, now: Callable[[], float] = time.perf_counter) -> None:
        began = now()
        try:
            result = self.function(given, **json.loads(self.args) if self.args else {})
            body = self.worded(result)
        except BaseException as error:
            body = encode({"error": describe(error, self.settings["root"])})[1:-1]
        self.reply(number, f'{{{body},"latency":{now() - began:.6f}}}')

    def worded(self, result: Any) -> str:
        """The members of the record for what the target returned."""
        is_batch = self.settings.get("batch")
        if type(result) is str and not is_batch:
            return '"output":' + encode(result)
        if hasattr(type(result), "__await__") or hasattr(type(result), "__anext__"):
            result = self.awaited(result)
        if hasattr(type(result), "__next__"):
            result = gathered(result)
        if not is_batch:
            return encode(recorded(result))[1:-1]
        items = listed(result)
        if items is None:
            return '"output":' + encode(type(result).__name__)
        return '"output":' + encode(list(map(self.recorded_item, items)))

    def recorded_item(self, item: Any) -> dict[str, Any]:
        """An exception in a batch's list is the failure of that case alone."""
        if type(item) in (str, int):
            return {"output": item}
        if isinstance(item, BaseException):
            return {"error": describe(item, self.settings["root"])}
        return recorded(item)

    def awaited(self, pending: Any) -> Any:
        """Every case shares one event loop, so a client made by the first serves the rest."""
        import asyncio

        shared = self.settings["threads"] > 1
        with self.lock:
            if self.loop is None:
                self.loop = asyncio.new_event_loop()
                if shared:
                    threading.Thread(target=self.loop.run_forever, daemon=True).start()
        if shared:
            result, error = asyncio.run_coroutine_threadsafe(_settled(pending), self.loop).result()
        else:
            result, error = self.loop.run_until_complete(_settled(pending))
        if error is not None:
            raise error
        return result

    def reply(self, number: int, record: str) -> None:
        line = f"[{number},{record}]\n".encode("utf-8", "replace")
        if len(line) > self.settings["limit"]:
            said = f"the output is over the limit of {self.settings['limit'] >> 20} MiB"
            return self.reply(number, encode({"error": said}))
        with self.lock:
            try:
                while line:
                    line = line[os.write(self.replies, line) :]
            except OSError:  # floorline is gone, or this is a fork that the target made
                os._exit(1)
        return None


async def _settled(pending: Any) -> tuple[Any, BaseException | None]:
    """SystemExit in a task would stop the loop under every other case."""
    try:
        if hasattr(pending, "__anext__"):
            return [item async for item in pending], None
        return await pending, None
    except BaseException as error:
        return None, error


if __name__ == "__main__":
    Host().serve()
