"""The limits of the one GitHub client."""

import contextlib
import socket
import threading

import pytest

from floorline.github.client import Client, GitHubError, NoAnswer
from support.pages import serving


@pytest.mark.parametrize("start", [b"HTTP/1.1 200 OK\r\nX-Slow: ", b"HTTP/1.1 200 OK\r\n\r\n"])
def test_a_reply_that_trickles_meets_the_deadline(start):
    done = threading.Event()

    def trickle(server):
        with server.accept()[0] as connection, contextlib.suppress(OSError):
            connection.sendall(start)
            while not done.wait(0.01):
                connection.sendall(b"1")

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=trickle, args=(server,), daemon=True).start()
        api = f"http://127.0.0.1:{server.getsockname()[1]}"
        try:
            with Client(api, "", seconds=0.5) as client, pytest.raises(NoAnswer, match="Timeout"):
                client.request("GET", "/user")
        finally:
            done.set()


def test_pages_that_never_end_are_refused():
    with serving({"/a": (200, [], {"Link": '<{url}/a>; rel="next"'})}) as server:
        with Client(server.url, "") as client, pytest.raises(GitHubError, match="too many pages"):
            list(client.pages("/a"))
        assert len(server.requests) == 50


def test_a_read_follows_a_renamed_repository():
    replies = {"/old": (301, {}, {"Location": "{url}/new"}), "/new": {"name": "new"}}
    with serving(replies) as server, Client(server.url, "") as client:
        assert client.request("GET", "/old").value == {"name": "new"}
