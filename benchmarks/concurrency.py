"""What floorline adds to 1,000 calls of 50 ms at concurrency 50.

`floorline.run` (config, cases, worker, journal, grading, report) is timed against a plain thread
pool that makes the same calls. Exits 1 if it takes more than 1.3 times as long.
"""

import argparse
import asyncio
import contextlib
import json
import multiprocessing
import re
import socket
import ssl
import statistics
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

import httpx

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
    """httpx with one client a thread, which is quicker than one that they share."""
    mine, unused_tls = threading.local(), ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)

    def post(text: str) -> str:
        if not hasattr(mine, "client"):
            mine.client = clients.enter_context(httpx.Client(verify=unused_tls, trust_env=False))
        return mine.client.post(f"http://127.0.0.1:{port}/", json={"input": text}).json()["input"]

    with contextlib.ExitStack() as clients:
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


class Timing(NamedTuple):
    """Seconds on the clock, and of this process's CPU."""

    wall: float
    cpu: float


def timed(way: Callable[[], None]) -> Timing:
    wall, cpu = time.perf_counter(), time.process_time()
    way()
    return Timing(time.perf_counter() - wall, time.process_time() - cpu)


def medians(ways: list[Callable[[], None]], rounds: int) -> list[Timing]:
    """The ways take turns, so that a busy moment costs each alike. The first round warms up."""
    _, *timings = ([timed(way) for way in ways] for _ in range(rounds + 1))
    return [
        Timing(*map(statistics.median, zip(*of_one_way, strict=True)))
        for of_one_way in zip(*timings, strict=True)
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--only", choices=["python", "http"])
    options, ratios = parser.parse_args(), []
    print("| target | plain threads | floorline | ratio | CPU a call, plain | floorline |")
    print("|---|---|---|---|---|---|")
    with server() as port, tempfile.TemporaryDirectory() as folder:
        posting = f'http = "http://127.0.0.1:{port}/", answer = "input"'
        for name, target, plain in (
            ("python", 'python = "app:answer"', partial(pooled, sleep)),
            ("http", posting, partial(bare_client, port)),
        ):
            if options.only not in (None, name):
                continue
            ours = partial(through_floorline, project(Path(folder), target))
            base, taken = medians([plain, ours], options.rounds)
            ratios.append(taken.wall / base.wall)
            print(
                f"| `{name}` | {base.wall:.2f} s | {taken.wall:.2f} s | {ratios[-1]:.2f} "
                f"| {base.cpu / CALLS * 1000:.2f} ms | {taken.cpu / CALLS * 1000:.2f} ms |"
            )
    return int(max(ratios) > BAR)


if __name__ == "__main__":
    sys.exit(main())
