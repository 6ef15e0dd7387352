"""The connection under an http target, against a server that sends exactly these bytes."""

import os
import shutil
import socket
import ssl
import subprocess
import sys
import threading

import httpx
import pytest

from floorline.runs.targets.http import Clients

OK = b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nok"


class Server:
    """Answers one request a connection, then closes it without saying so."""

    def __init__(self):
        self.socket = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self.socket.getsockname()[1]}"
        self.requests, self.tls = [], None

    def answer(self, reply):
        def serve():
            connection, _ = self.socket.accept()
            try:
                connection = self.tls.wrap_socket(connection, True) if self.tls else connection
            except OSError:
                return
            with connection:
                request = b""
                while not request.endswith(b"{}"):
                    request += connection.recv(4096)
                self.requests.append(request.lower())
                connection.sendall(reply)

        thread = threading.Thread(target=serve, daemon=True)
        thread.start()
        return thread


@pytest.fixture
def raw(monkeypatch):
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    server = Server()
    with server.socket:
        yield server


def post(raw, url, *replies):
    clients, bodies = Clients(httpx.URL(url), httpx.Headers(), 5), []
    try:
        for reply in replies:
            serving = raw.answer(reply)
            with clients.post(b"{}") as response:
                bodies.append(response.read())
            serving.join()
    finally:
        clients.close()
    return bodies


def test_a_connection_that_the_server_closed_is_opened_again(raw):
    chunked = b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n1\r\no\r\n1\r\nk\r\n0\r\n\r\n"
    unsized = b"HTTP/1.0 200 OK\r\n\r\nok"
    assert post(raw, f"http://{raw.address}/é?a=1", OK, chunked, unsized, OK) == [b"ok"] * 4
    assert raw.requests[0].startswith(b"post /%c3%a9?a=1 ")


@pytest.mark.parametrize(
    "reply",
    [b"", b"nonsense\r\n", OK[:-1], b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n2\r\no"],
)
def test_a_reply_that_is_cut_off_is_no_answer(raw, reply):
    with pytest.raises(httpx.TransportError):
        post(raw, f"http://{raw.address}/", reply)


def test_a_proxy_and_a_password_in_the_url_are_honoured(raw, monkeypatch):
    assert post(raw, f"http://me:pw@{raw.address}/", OK) == [b"ok"]
    assert b"authorization: basic " in raw.requests[0]
    monkeypatch.setenv("HTTP_PROXY", f"http://{raw.address}")
    assert post(raw, f"http://{raw.address}/ask", OK) == [b"ok"]
    assert raw.requests[1].startswith(f"post http://{raw.address}/ask ".encode())


def test_a_proxy_for_another_scheme_is_not_looked_at(raw, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", f"unknown://{raw.address}")
    assert post(raw, f"http://{raw.address}/", OK) == [b"ok"]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_process_does_not_wait_for_its_parents_threads():
    program = """
import contextlib, os, time, httpx
from floorline.runs.http import fetch

def ask():
    return fetch(contextlib.nullcontext(httpx.Response(200, content=b"ok")), 5, 10)[1]

ask()
time.sleep(0.1)
if os.fork():
    os.wait()
else:
    print(ask().decode())
"""
    assert subprocess.run([sys.executable, "-c", program], capture_output=True).stdout == b"ok\n"


def test_a_certificate_is_checked(raw, tmp_path, monkeypatch):
    if not shutil.which("openssl"):
        pytest.skip("openssl is not installed")
    make = "openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=test"
    named = ["-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([*make.split(), *named], cwd=tmp_path, check=True, capture_output=True)
    raw.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    raw.tls.load_cert_chain(tmp_path / "cert.pem", tmp_path / "key.pem")
    with pytest.raises(httpx.ConnectError, match="CERTIFICATE_VERIFY_FAILED"):
        post(raw, f"https://{raw.address}/", OK)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert.pem"))
    assert post(raw, f"https://{raw.address}/", OK) == [b"ok"]
