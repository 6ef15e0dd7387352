"""What floorline adds to 1,000 calls of 50 ms at concurrency 50.

`floorline.run` (config, cases, worker, journal, grading, report) is timed against a plain thread
pool that makes the same calls. Exits 1 if it takes more than 1.3 times as long.
"""

import argparse
import asyncio
import contextlib
import http.client
import json
import multiprocessing
import re
import socket
import statistics
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import floorline

CALLS, SECONDS, CONCURRENCY, BAR = 1000, 0.05, 50, 1.3
INPUTS = [f"input {number}" for number in range(CALLS)]
APP = f"import time\n\ndef answer(text):\n    time.sleep({SECONDS})\n    return text\n"


async def echo(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with contextlib.suppress(asyncio.IncompleteReadError, ConnectionError):
        while head := await reader.readuntil(b"\r\n\r\n"):
            body = await reader.readexactly(
                int(re.findall(rb"(?i)content-length: *(\d+)", head)[0])
            )
            await asyncio.sleep(SECONDS)
            writer.write(
                b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\n"
                b"content-length: %d\r\n\r\n%b" % (len(body), body)
            )
    writer.close()


def serve(listener: socket.socket) -> None:
    async def for_ever() -> None:
        await (await asyncio.start_server(echo, sock=listener, backlog=512)).serve_forever()

    asyncio.run(for_ever())


@contextlib.contextmanager
def server() -> Iterator[int]:
    """The port of a slow echo server in a process of its own."""
    with socket.create_server(("127.0.0.1", 0), backlog=512) as listener:
        process = multiprocessing.Process(target=serve, args=(listener,), daemon=True)
        process.start()
        try:
            yield listener.getsockname()[1]
        finally:
            process.terminate()
            process.join()


def pooled(call: Callable[[str], str]) -> None:
    with ThreadPoolExecutor(CONCURRENCY) as pool:
        assert list(pool.map(call, INPUTS)) == INPUTS


def sleep(text: str) -> str:
    time.sleep(SECONDS)
    return text


def bare_client(port: int) -> None:
    """The standard library's client, with one kept connection a thread."""
    mine = threading.local()

    def post(text: str) -> str:
        if not hasattr(mine, "connection"):
            mine.connection = http.client.HTTPConnection("127.0.0.1", port)
        mine.connection.request("POST", "/", json.dumps({"input": text}))
        return json.load(mine.connection.getresponse())["input"]

    pooled(post)


def project(folder: Path, target: str) -> Path:
    rows = ({"id": number, "input": text, "expected": text} for number, text in enumerate(INPUTS))
    (folder / "cases.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    (folder / "app.py").write_text(APP)
    config = folder / "floorline.toml"
    config.write_text(
        f'[suites.echo]\ncases = "cases.jsonl"\ngrader = "exact"\n'
        f"concurrency = {CONCURRENCY}\ntarget = {{ {target} }}\n"
    )
    return config


def through_floorline(config: Path) -> None:
    suite = floorline.run(config=config).suites["echo"]
    assert suite.health.scored == CALLS
    assert suite.metrics["overall"]["accuracy"].value == 1


def medians(ways: list[Callable[[], None]], rounds: int) -> list[float]:
    """The ways take turns, so that a busy moment costs each alike. The first round warms up."""
    seconds: list[list[float]] = [[] for _ in ways]
    for _ in range(rounds + 1):
        for way, taken in zip(ways, seconds, strict=True):
            began = time.perf_counter()
            way()
            taken.append(time.perf_counter() - began)
    return [statistics.median(taken[1:]) for taken in seconds]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    rounds, ratios = parser.parse_args().rounds, []
    print("| target | plain threads | floorline | ratio |\n|---|---|---|---|")
    with server() as port, tempfile.TemporaryDirectory() as folder:
        posting = f'http = "http://127.0.0.1:{port}/", answer = "input"'
        for name, target, plain in (
            ("python", 'python = "app:answer"', partial(pooled, sleep)),
            ("http", posting, partial(bare_client, port)),
        ):
            ours = partial(through_floorline, project(Path(folder), target))
            base, taken = medians([plain, ours], rounds)
            ratios.append(taken / base)
            print(f"| `{name}` | {base:.2f} s | {taken:.2f} s | {taken / base:.2f} |")
    return int(max(ratios) > BAR)


if __name__ == "__main__":
    sys.exit(main())
