"""The real server, in a real browser."""

import httpx
import pytest

from floorline.model.text import visible
from support.browser import chromium
from support.labelling import LABELS, desk_of, is_good, judged, lines, serving
from support.projects import call, expect
from support.reports import HOSTILE


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture
def tab(browser):
    """Opens an address. The test fails if a page throws, alerts or asks another host."""
    context, faults = browser.new_context(), []

    def opened(address):
        page, home = context.new_page(), address.partition("?")[0]
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda sent: sent.url.startswith(home) or faults.append(sent.url))
        page.goto(address)
        return press(page)

    yield opened
    context.close()
    assert faults == []


def press(page, *keys):
    page.wait_for_selector("body[aria-busy=false]")
    for key in keys:
        page.keyboard.press(key)
        page.wait_for_selector("body[aria-busy=false]")
    return page


def shown(page):
    return page.locator("#item code").inner_text(), page.locator(".output pre").text_content()


def test_twenty_labels_by_keyboard_survive_an_undo_a_kill_and_a_restart(project, tab):
    given = {}
    with serving(project) as address:
        page = tab(address)
        while len(given) < 21:
            case, output = shown(page)
            given[case] = is_good(output)
            press(page, "g" if given[case] else "b")
        assert shown(press(page, "u")) == (case, output)
        del given[case]
    assert "not saved" in press(page, "g").get_by_role("alert").inner_text()
    assert {v.case: v.good for v in desk_of(project).labels().verdicts.values()} == given
    with serving(project) as address:
        page = tab(address)
        assert (page.locator("#count").inner_text(), shown(page)[0]) == ("20 of 40 labelled", case)
        earlier = shown(press(page, "ArrowLeft"))
        page.reload()
        assert shown(press(page)) == earlier
        page.get_by_role("link", name="Report").click()
        assert "from 20 drawn at random" in page.locator(".agreement").inner_text()
        page.locator(".case > summary").first.click()
        page.get_by_role("link", name="Label it").click()
        assert shown(press(page))[0] == "q00"


def test_criteria_a_note_overruling_and_two_tabs(project, tab):
    with serving(project) as address:
        page, other = (tab(f"{address}#case=q01") for _ in range(2))
        assert page.locator("#said").is_hidden()
        press(page, "2", "b")
        assert page.locator("#said .pill").all_inner_texts() == ["bad", "pass"]
        press(page, "o", "Enter")
        assert "needs a note" in page.get_by_role("alert").inner_text()
        page.keyboard.type("but it dodges")
        press(page, "Enter", "g")
        press(other, "ArrowLeft", "n", *"rude", "Enter", "b")
        assert shown(other)[0] == "q03"
        other.set_viewport_size({"width": 360, "height": 700})
        assert other.evaluate("document.documentElement.scrollWidth") == 360
    said = {
        v.case: (v.good, v.note, v.overrules) for v in desk_of(project).labels().verdicts.values()
    }
    assert said == {
        "q01": (False, "but it dodges", True),
        "q02": (True, "", False),
        "q00": (False, "rude", False),
    }
    assert lines(project)[0]["criteria"] == {"polite": True, "right": False}
    expect(call(project, "gate"), 1, "0.725")


def test_10000_cases_are_labelled_on_a_dark_phone_and_an_answer_reads_as_text(box, tab):
    rows = [
        {"id": f"t{n}", "expected": "a", "output": {"answer": f"Answer {n}.", "source": "faq"}}
        for n in range(10_000)
    ]
    box.write("gold.jsonl", rows)
    box.write("floorline.toml", '[suites.s]\ncases = "gold.jsonl"\ngrader = "exact"')
    with serving(box) as address:
        page = tab(f"{address}#case=t9998")
        page.set_viewport_size({"width": 360, "height": 700})
        page.emulate_media(color_scheme="dark")
        assert shown(press(page, "g")) == ("t9999", "Answer 9999.")
        assert page.locator("#item pre").last.inner_text() == "faq"
        assert page.locator("#count").inner_text() == "1 of 10,000 labelled"
        assert page.locator("*").count() < 200
        assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_hostile_outputs_stay_text(box, tab):
    with serving(judged(box, [HOSTILE])) as address:
        page = tab(address)
        assert shown(page)[1].split("\n") == [visible(line) for line in HOSTILE.split("\n")]
        assert (page.locator("img").count(), page.locator("script").count()) == (0, 2)


def test_the_server_wants_its_token_host_and_origin_and_hides_the_verdict(project):
    with serving(project) as address, httpx.Client(trust_env=False) as client:
        home, _, token = address.partition("/?token=")
        key = desk_of(project).first["q00"].key

        def post(body, token=token, **headers):
            return client.post(f"{home}/label", params={"token": token}, json=body, headers=headers)

        label = {"key": key, "good": True}
        refused = [
            *(client.get(home + path) for path in ("/", "/report", "/queue", "/item", "/figures")),
            post(label, token="é"),
            post(label, host=f"other.test:{httpx.URL(home).port}"),
            post(label, origin="http://other.test"),
            post(label, origin="null"),
        ]
        assert {reply.status_code for reply in refused} == {403}
        bad = [[], {"key": key}, label | {"key": "x"}, label | {"criteria": {"x": True}}]
        bad += [label | {"note": "x" * size} for size in (2001, 1 << 20)]
        assert {post(body).status_code for body in bad} == {400}
        assert not (project / LABELS).exists()
        item = client.get(f"{home}/item", params={"token": token, "key": key})
        assert (item.json()["verdict"], "not met" in item.text, "reply" in item.text) == (
            None,
            False,
            False,
        )
        assert post(label, origin=home).json()["verdict"]["passed"] is False
        taken = project.cli("review", "--no-open", "--port", httpx.URL(home).port).expect(2)
        assert "port-taken" in taken.err


def test_from_a_trace_to_a_labelled_calibrated_gated_case(box, data, tab):
    box.write(
        "floorline.toml",
        """
        [suites.helm]
        cases = "evals/helm.csv"
        target = { python = "app:answer" }
        grader = "exact"
        """,
    )
    box.write("evals/helm.csv", "id,input,expected\nhello,Say hello,hello\n")
    answers = '{"Say hello": "hello", "list all Helm releases": "two"}'
    box.write("app.py", f'open("ran", "a").close()\nanswer = {answers}.get\n')
    box.cli("cases", "add", "helm", data / "agent-transcripts/otel-jaeger/helm.json").expect(0)
    with serving(box, "helm") as address:
        page = tab(address)
        assert page.locator(".steps p").first.inner_text() == "list all Helm releases"
        assert "helm_list_releases" in page.locator(".call summary").inner_text()
        assert page.get_by_label("Gold").input_value().startswith("There are two Helm releases")
        press(page, "e", "Control+a", *"two", "Enter")
        assert page.locator("#item h2").inner_text() == "This queue is done"
    assert not (box / "ran").exists()
    expect(call(box, "calibrate", runs=2), 0)
    base = box.commit()
    assert expect(call(box, "gate", base=base), 0).suites["helm"].health.scored == 2
    box.edit("app.py", '"two"', '"none"')
    assert expect(call(box, "gate", base=base), 1).findings[0].cases[0].startswith("log-")
