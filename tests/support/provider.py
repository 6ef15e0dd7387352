"""A loopback server that speaks OpenAI's and Anthropic's APIs, for the real SDKs to call.

with Provider(lambda call: call.text.upper()) as server:
    server.url      # base_url for openai: models; anthropic: and http targets use server.root
    server.calls    # every Call so far

The function returns the reply's text, or a `Raw` for anything else.
"""

import json
import re
import sys
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = "sk-test-4f9a1c7e2b8d4e6f/0a+3"
KEYS = {"OPENAI_API_KEY": KEY, "ANTHROPIC_API_KEY": KEY}
USAGE = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}


@dataclass
class Call:
    path: str
    headers: dict
    body: object

    @property
    def text(self):
        """The last message."""
        return (self.body.get("messages") or self.body["input"])[-1]["content"]

    def fenced(self, name):
        """A piece of a judge's material: `input`, `reference` or `answer`."""
        found = re.search(rf"<{name}-(\w+)>\n(.*)\n</{name}-\1>", self.text, re.DOTALL)
        return found and found[2]


@dataclass
class Raw:
    """`body` is bytes, or a value to send as JSON. With `drip`, each byte takes that long.

    With `until`, an event, the headers keep coming until it is set.
    """

    body: object = b""
    status: int = 200
    headers: dict = field(default_factory=dict)
    drip: float = 0.0
    hang_up: bool = False
    until: threading.Event | None = None


def failure(status, headers=None, **error):
    return Raw({"error": {"message": "it failed", **error}}, status, headers or {})


def completion(content, finish="stop", usage=USAGE, **message):
    message = {"role": "assistant", "content": content, **message}
    choice = {"index": 0, "finish_reason": finish, "message": message}
    return Raw({"id": "c", "model": "served-1", "choices": [choice], "usage": usage})


def response(*output, **fields):
    usage = {"input_tokens": 100, "output_tokens": 10}
    body = {"model": "served-1", "status": "completed", "output": output, "usage": usage}
    return Raw(body | fields)


def message(*content, stop="end_turn", **usage):
    usage = {"input_tokens": 100, "output_tokens": 10, **usage}
    body = {"type": "message", "model": "served-1", "content": content, "usage": usage}
    return Raw(body | {"stop_reason": stop})


def verdicts(*values):
    """What a judge replies."""
    entries = [{"statement": n, "reason": "so", "verdict": v} for n, v in enumerate(values, 1)]
    return json.dumps({"verdicts": entries})


def _as_raw(path, text):
    if path.endswith(("/messages", "/invoke", ":rawPredict")):
        return message({"type": "text", "text": text})
    if path.endswith("/responses"):
        return response({"type": "message", "content": [{"type": "output_text", "text": text}]})
    return completion(text) if path.endswith("/completions") else Raw(json.dumps(text).encode())


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        if "form-urlencoded" not in self.headers.get("content-type", ""):
            body = json.loads(body)
        call = Call(self.path, {name.lower(): v for name, v in self.headers.items()}, body)
        self.server.calls.append(call)
        reply = self.server.reply(call)
        try:
            self._send(reply if isinstance(reply, Raw) else _as_raw(self.path, reply))
        except ConnectionError:
            self.close_connection = True

    def _send(self, reply):
        content = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
        self.send_response(reply.status)
        if reply.until:
            self.flush_headers()
            self.wfile.write(b"x-padding: ")
            while not reply.until.wait(0.05):
                self.wfile.write(b".")
            self.wfile.write(b"\r\n")
        length = len(content) + reply.hang_up
        headers = {"content-type": "application/json", "content-length": length} | reply.headers
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()
        for piece in [bytes([byte]) for byte in content] if reply.drip else [content]:
            self.wfile.write(piece)
            time.sleep(reply.drip)
        self.close_connection = reply.hang_up

    def log_message(self, *_):
        pass


class Provider(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, reply=lambda call: call.text):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.reply = reply
        self.calls = []
        self.root = f"http://127.0.0.1:{self.server_port}"
        self.url = f"{self.root}/v1"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, address):
        """A client that gives up is part of several tests; anything else is shown."""
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, address)
