import json
import random
import socket
import threading
from types import SimpleNamespace

import pytest

import floorline
from floorline.runs import http
from floorline.tools.publish import figures
from support.pages import serving

METRICS = {
    "format": 1,
    "generator": "floorline publish",
    "suites": {
        "tickets": {
            "runs": 5,
            "fingerprint": {},
            "metrics": {
                "overall": {
                    "accuracy": {"value": 0.90244, "n": 1200, "low": 0.88, "floor": 0.871},
                    "kappa": {"value": -0.125, "n": 1200},
                    "tokens": {"value": 1234.4, "n": 1200},
                    "f1[a:b]": {"value": None, "n": 0},
                },
                "channel=café": {"accuracy": {"value": 0.5, "n": 8}},
            },
        }
    },
}


def mark(figure, key="tickets:accuracy"):
    return f"<!-- floorline {key} -->{figure}<!-- /floorline -->"


RIGHT, WRONG = mark("90.2%"), mark("95.0%")


@pytest.fixture
def check(box, monkeypatch):
    box.write("evals/metrics.json", json.dumps(METRICS))
    monkeypatch.chdir(box.root)

    def run(text, name="README.md", **options):
        box.write(name, text if isinstance(text, bytes) else text.encode())
        return floorline.claims(name, **options)

    return run


@pytest.mark.parametrize(
    ("key", "right", "wrong"),
    [
        ("accuracy", "0.902", "0.903"),
        ("accuracy", "0.9024", "0.9020"),
        ("accuracy", ".90", ".91"),
        ("accuracy", "0,902", "0,901"),
        ("accuracy", "90%", "91%"),
        ("accuracy", "90.2%", "0.9%"),
        ("accuracy", "0.9", "90.2"),
        ("accuracy", "90,2 %", "90,3 %"),
        ("accuracy", "90,2\u202f%", "9,0\u202f%"),
        ("accuracy", "90.2&#160;%", "90.1&#160;%"),
        ("accuracy", " **90.24** percent\n", " **90.25** percent\n"),
        ("accuracy", '<h1 class="n2">90.2</h1>%', '<h1 class="n2">80.2</h1>%'),
        ("accuracy", "`0.902`", "`0.802`"),
        ("overall:accuracy:floor", "87.1%", "87.0%"),
        ("accuracy:n", "1,200", "1,100"),
        ("accuracy:n", "1 200", "12 000"),
        ("tokens", "1.234,4", "1.234,5"),
        ("kappa", "−0.13", "−0.11"),
        ("channel=café:accuracy", "50%", "90%"),
    ],
)
def test_a_figure_is_checked_and_corrected_in_its_own_form(box, check, key, right, wrong):
    assert check(f"Is {mark(right, f'tickets:{key}')}.").verdict == "pass"
    text = f"# Title\n\nIs {mark(wrong, f'tickets:{key}')}."
    found = check(text).findings[0]
    assert (found.code, found.verdict, found.file, found.line) == (
        "false-claim",
        "regression",
        "README.md",
        3,
    )
    assert check(text, write=True).wrote == ["README.md"]
    assert box.read("README.md") == text.replace(wrong, right)


def test_both_roundings_of_a_tie_are_true(check):
    assert check(mark("-0.12", "tickets:kappa") + mark("-0.13", "tickets:kappa")).exit_code == 0
    assert check(mark("0.13", "tickets:kappa")).exit_code == 1


def test_the_percent_sign_may_follow_the_marker(check):
    assert check(mark("90.2") + " %").exit_code == 0


def test_write_fills_an_empty_marker(box, check):
    check(mark("") + mark("") + "%" + mark("", "tickets:accuracy:n"), write=True)
    assert box.read("README.md") == mark("0.902") + mark("90.2") + "%" + mark(
        "1200", "tickets:accuracy:n"
    )


@pytest.mark.parametrize(
    ("text", "code"),
    [
        (mark("90.2%", "tickets:acuracy"), "unknown-claim"),
        (mark("0", "tickets:f1[a:b]"), "unknown-claim"),
        (mark("0.9", "tickets:kappa:floor"), "unknown-claim"),
        (mark("high"), "broken-marker"),
        (mark(""), "broken-marker"),
        (mark("90.2% of 1200"), "broken-marker"),
        (mark("0.9.2"), "broken-marker"),
        (mark("90.2%", ""), "broken-marker"),
        ("<!-- floorline tickets:accuracy -->90.2%", "broken-marker"),
        ("90.2%<!-- /floorline -->", "broken-marker"),
        ("<!-- floorline tickets:accuracy ->90.2%<!-- /floorline -->", "broken-marker"),
        ("<!-- floorline tickets:accuracy -->90.2%<!-- floorline -->", "broken-marker"),
        ("<!-- floorline tickets:accuracy -->1" + RIGHT, "broken-marker"),
    ],
)
@pytest.mark.parametrize("write", [False, True])
def test_what_cannot_be_checked_is_not_a_pass(box, check, text, code, write):
    report = check(f"{RIGHT}\n\n{text}", write=write and text != mark(""))
    assert (report.exit_code, report.findings[0].code, report.findings[0].line) == (3, code, 3)
    assert box.read("README.md") == f"{RIGHT}\n\n{text}"


def test_a_check_of_nothing(box, check):
    assert (
        check("90.2% <!-- floorline-report --> <!-- floorline.toml -->").findings[0].code
        == "no-claims"
    )
    assert check(f"```\n{RIGHT}\n```").exit_code == 3
    box.write("other.md", RIGHT)
    assert floorline.claims(["README.md", "other.md"]).exit_code == 0
    assert floorline.claims(["README.md", "other.md"], strict=True).exit_code == 3
    assert floorline.claims(["gone.md", "other.md", "evals"]).exit_code == 3


@pytest.mark.parametrize(
    ("name", "example", "prose"),
    [
        ("a.md", "```html\nX\n```", "```\ncode\n```\nX"),
        ("a.md", "````\n```\nX\n```\n````", "``` code ``` X"),
        ("a.md", "> - ~~~\n>   X\n>   ~~~", "> - X"),
        ("a.md", "Say:\n\n    X", "- Say:\n\n    X"),
        ("a.md", "Write `X`, or ``a ` X``.", "A ` tick.\n\nIs X, and ` another."),
        ("a.md", "| a |\n|---|\n| `X` |", "| a |\n|---|\n| ` |\n| X ` |"),
        ("a.md", "| a | b |\n|---|---|\n| ` | `X` |", "| a | b |\n|---|---|\n| ` | X ` |"),
        ("a.md", "[^1]: Say:\n\n        X", "[^1]: Say:\n\n    X"),
        ("a.md", "<pre>\n\nX\n</pre>", "Use `<pre>` and X and `</pre>`."),
        ("a.md", "!!! note\n\n    ```\n    X\n    ```", "!!! note\n\n    Is X."),
        ("a.html", "<PRE class='a'><code>X</code></PRE>", "<div>\n\n    X `\n`</div>"),
        ("a.html", "<script>'X'</script>", "<!-- <pre> -->X<pre></pre>"),
        ("a.rst", "Say::\n\n   X", "Say::\n\n   code\n\nX"),
        ("a.rst", ".. code-block:: html\n   :linenos:\n\n   X", ".. raw:: html\n\n   X"),
        ("a.rst", "Write ``X``.", ".. note::\n\n   X"),
    ],
)
def test_a_marker_in_code_is_an_example(check, name, example, prose):
    assert check(f"{example.replace('X', WRONG)}\n\n{RIGHT}\n", name).exit_code == 0
    assert check(f"{prose.replace('X', WRONG)}\n\n{RIGHT}\n", name).exit_code == 1


def test_restructuredtext_has_a_marker_of_its_own(box, check):
    text = "Is |acc|.\n\n.. floorline tickets:accuracy\n.. |acc| replace:: 95.0%\n"
    assert check(text, "a.rst").findings[0].line == 3
    check(text, "a.rst", write=True)
    assert box.read("a.rst") == text.replace("95.0", "90.2")
    assert (
        check(".. floorline tickets:accuracy\n\n95%", "a.rst").findings[0].code == "broken-marker"
    )


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252"])
def test_write_changes_no_other_byte(box, check, encoding):
    claim = mark("{}\u00a0%", "tickets:channel=café:accuracy")
    text = f"Qualité \r\n\r`{WRONG}`\n\x0c{claim}\t"
    assert check(text.format("7,5").encode(encoding)).findings[0].line == 4
    (box / "README.md").chmod(0o600)
    assert floorline.claims("README.md", write=True).exit_code == 0
    assert (box / "README.md").read_bytes() == text.format("50,0").encode(encoding)
    assert (box / "README.md").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("content", "code"),
    [
        (json.dumps(METRICS | {"format": 2, "suites": []}), "newer-format"),
        (json.dumps(METRICS).replace("0.90244", "NaN"), "bad-metrics"),
        (json.dumps(METRICS).replace("0.90244", "1e999"), "bad-metrics"),
        ('{"accuracy": 0.902}', "bad-metrics"),
        ("<html>", "bad-metrics"),
    ],
)
def test_a_metrics_file_that_cannot_be_used(box, check, content, code):
    report = check(RIGHT, metrics=box.write("other.json", content))
    assert (report.exit_code, report.findings[0].code) == (3, code)
    assert "other.json" in report.findings[0].message


def test_another_repos_figures_by_url(box):
    box.write("README.md", WRONG)
    with serving({"/old": (302, b"", {"Location": "/m.json"}), "/m.json": METRICS}) as server:
        wrong = box.cli("claims", "README.md", "--metrics", f"{server.url}/old").expect(1)
        gone = floorline.claims(box / "README.md", metrics=f"{server.url}/gone?token=hush")
    assert "README.md:1: tickets:accuracy is quoted as 95.0%" in wrong.out
    assert (gone.exit_code, gone.findings[0].code) == (3, "metrics-unreachable")
    assert "hush" not in gone.to_json()
    assert floorline.claims(box / "README.md", metrics=server.url).exit_code == 3


def test_a_download_past_the_size_or_the_time_limit(check, monkeypatch):
    with serving({"/m.json": METRICS}) as server:
        url = f"{server.url}/m.json"
        monkeypatch.setattr(figures, "MOST_BYTES", 200)
        assert check(RIGHT, metrics=url).findings[0].message.startswith(f"{url} is larger than")
        monkeypatch.setattr(figures, "MOST_BYTES", 10_000)
        monkeypatch.setattr(http, "time", SimpleNamespace(monotonic=iter([-99, 0]).__next__))
        assert check(RIGHT, metrics=url).findings[0].message.endswith("no complete reply in 30 s")


def test_a_download_whose_headers_never_end_is_given_up(check, monkeypatch):
    """Each byte comes within the client's own time-out, so only the deadline can stop it."""
    given_up = threading.Event()

    def trickle():
        with listener.accept()[0] as connection:
            connection.sendall(b"HTTP/1.1 200 OK\r\nx-slow: ")
            while not given_up.wait(0.05):
                connection.sendall(b"a")

    monkeypatch.setattr(figures, "_SECONDS", 0.5)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=trickle, daemon=True).start()
        report = check(RIGHT, metrics=f"http://127.0.0.1:{listener.getsockname()[1]}/m.json")
        given_up.set()
    assert report.findings[0].message.endswith("no complete reply in 0.5 s")


def test_a_file_past_the_limit(box, check):
    with (box / "huge.md").open("wb") as file:
        file.truncate(65 << 20)
    assert floorline.claims("huge.md").findings[0].code == "too-large"


def test_damaged_documents_give_a_report(check):
    chance = random.Random(8)
    pieces = [
        RIGHT,
        WRONG,
        "<!--",
        "-->",
        "floorline",
        "`",
        "```\n",
        "\r",
        "\n    ",
        "<pre>",
        "<![",
        "::\n",
        "\0",
        "٣",
        "9" * 40,
        "&#",
        "|",
    ]
    for _ in range(300):
        content = bytearray("".join(chance.choices(pieces, k=12)).encode())
        content[chance.randrange(len(content))] = chance.randrange(256)
        name = chance.choice(["a.md", "a.html", "a.rst"])
        assert (
            json.loads(check(bytes(content), name, write=True).to_json())["verdict"] != "regression"
        )
