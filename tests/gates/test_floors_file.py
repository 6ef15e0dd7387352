import pytest

from floorline import UsageError
from floorline.model.floors import Limit, Waiver
from floorline.project.config import load_project
from floorline.project.floors_file import load_floors, parse_floors, with_limits, with_waivers
from support.projects import FLOORS, router

NEW = Limit(floor=0.5, measured=0.6, basis="noise", runs=5, confirm=3)
HEAD = "[suites.s.overall]\n"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (HEAD + "accuracy = nan", "finite"),
        (HEAD + "accuracy = -inf", "finite"),
        (HEAD + 'accuracy = "0.9"', "expected a number"),
        (HEAD + "accuracy = true", "expected a number"),
        (HEAD + "accuracy = 0,9", "not valid TOML"),
        (HEAD + 'accuracy = { reason = "x" }', "needs a finite floor or ceiling"),
        (HEAD + "accuracy = { flor = 0.9 }", 'Did you mean "floor"?'),
        (HEAD + "accuracy = { floor = 0.9, ceiling = 0.1 }", "below the ceiling"),
        (HEAD + 'accuracy = { floor = 0.9, basis = "noisy" }', 'Did you mean "noise"?'),
        (HEAD + "accuracy = { floor = 0.9, runs = 0 }", "at least 1"),
        ("[suites.s]\naccuracy = 0.9", "must be inside a slice"),
        ("[suites.s]\naccuracy = { floor = 0.9 }", "must be inside a slice"),
        ("format = 3\nnovelty = 1", "format 3"),
        ('[[waivers]]\nsuite = "s"', "missing the key"),
    ],
)
def test_a_malformed_file_is_a_usage_error(text, words):
    with pytest.raises(UsageError) as caught:
        parse_floors(text + "\n", FLOORS)
    assert words in f"{caught.value} {caught.value.remedy}"
    assert caught.value.line


@pytest.mark.parametrize(
    "text",
    [
        "# top\nformat = 1\n\n[suites.tickets.overall]  # head\n# above\n"
        "accuracy = { floor = 0.1, basis = 'noise' }  # beside\nkappa = 0.2 # mine\n",
        "# top\n[suites.tickets.overall]  # head\nkappa = 0.2 # mine\n\n[suites.other.overall]\n"
        "score = 1\n# above\n[suites.tickets.overall.accuracy]\nfloor = 0.1  # beside\n",
        "# top\n[suites.tickets]  # head\n# above\noverall.accuracy = 0.1  # beside\n"
        "overall.kappa = 0.2 # mine\n",
        "# top\n[suites]  # head\n# above\n"
        "tickets = { overall = { accuracy = 0.1, kappa = 0.2 } }  # beside # mine\n",
    ],
)
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_rewriting_keeps_comments_however_the_file_is_laid_out(box, text, ending):
    router(box).write(FLOORS, text.replace("\n", ending).encode())
    project = load_project(box.root)
    before = load_floors(project).suites
    wanted = before["tickets"] | {("overall", "accuracy"): NEW, ("tag=a.b", "f1[x y]"): NEW}
    written = with_limits(project, {"tickets": wanted, "s/arm": {("overall", "pass@2"): NEW}})
    after = parse_floors(written.decode(), FLOORS).suites
    assert after == before | {"tickets": wanted, "s/arm": {("overall", "pass@2"): NEW}}
    assert all(
        f"# {word}".encode() in written for word in ("top", "head", "above", "beside", "mine")
    )
    assert written.count(b"\n") == written.count(ending.encode())


def test_a_reason_is_stored_as_text(box):
    project = load_project(router(box, floors="accuracy = 0.9").root)
    reason = 'a "quote" \\ \x1b[31m\n[suites.tickets.overall]\naccuracy = 0'
    waiver = Waiver(suite="tickets", what="w", old="1", new="0", reason=reason)
    floors = parse_floors(with_waivers(project, [waiver]).decode(), FLOORS)
    assert floors.waivers == [waiver]
    assert floors.suites == load_floors(project).suites
