"""The `encoding` key and flag, from the files to the report and to what a model is sent."""

import pytest

import floorline
from floorline.errors import UsageError
from floorline.project.config import load_project
from floorline.project.suites import load_suite
from support.provider import KEYS, Provider, verdicts

CRITERION = "Ответ вежлив"
SUITE = '[suites.s]\ncases = "cases.csv"\n'
JUDGED = 'grader = { name = "judge", model = "openai:j", criteria = "criteria.txt" }\n'
PROMPTED = 'target = { model = "openai:m", prompt = "prompt.txt" }\n'


def yes_and_no(column):
    return f"id,{column}\n" + "".join(f"{n},{'是否'[n % 2]}\n" for n in range(200))


def assumed(report):
    return [finding for finding in report.findings if finding.code == "assumed-encoding"]


@pytest.fixture(autouse=True)
def here(box, monkeypatch):
    monkeypatch.chdir(box.root)


@pytest.fixture
def gbk(box):
    box.write("cases.csv", yes_and_no("expected").encode("gbk"))
    box.write("utf8.csv", yes_and_no("output"))
    box.write("gbk.csv", yes_and_no("output").encode("gbk"))


@pytest.fixture
def server(monkeypatch):
    with Provider(lambda call: verdicts(True)) as provider:
        for name, value in (KEYS | {"OPENAI_BASE_URL": provider.url}).items():
            monkeypatch.setenv(name, value)
        yield provider


def test_a_failure_on_gbk_gold_says_what_was_assumed(gbk):
    report = floorline.score("cases.csv", "utf8.csv", floors={"accuracy": 1})
    (note,) = assumed(report)
    assert (report.exit_code, note.level, note.file, note.line) == (1, "note", "cases.csv", 2)
    codec = "mac-roman" if "Mac Roman" in note.message else "cp1252"
    assert f'"{"是".encode("gbk").decode(codec)}"' in note.message
    assert "encoding = " in note.remedy


@pytest.mark.parametrize("outputs", ["utf8.csv", "gbk.csv"])
def test_encoding_reads_gbk_right(gbk, outputs):
    report = floorline.score("cases.csv", outputs, floors={"accuracy": 1}, encoding="gbk")
    assert (report.exit_code, assumed(report)) == (0, [])


def test_the_note_is_given_for_each_file_and_does_not_fail_strict(gbk):
    report = floorline.score("cases.csv", "gbk.csv", strict=True)
    assert report.exit_code == 0
    assert sorted(note.file for note in assumed(report)) == ["cases.csv", "gbk.csv"]


def test_the_flag_of_score_and_compare(box, gbk):
    scored = box.json("score", "cases.csv", "utf8.csv", "--encoding", "gbk").expect(0)
    assert scored.metric("default", "accuracy")["value"] == 1
    box.json("compare", "utf8.csv", "gbk.csv", "--cases", "cases.csv", "--encoding", "gbk").expect(
        0
    )
    notes = assumed(floorline.compare("utf8.csv", "gbk.csv", cases="cases.csv"))
    assert {note.file for note in notes} == {"cases.csv", "gbk.csv"}


def test_bytes_that_do_not_fit_cannot_be_judged(gbk):
    report = floorline.score("cases.csv", "utf8.csv", encoding="utf-8")
    (finding,) = report.findings
    assert (report.exit_code, finding.code, finding.line) == (3, "unreadable-file", 2)


def test_an_unknown_encoding_is_refused_on_its_line(box):
    config = box.write("floorline.toml", f'{SUITE}encoding = "gkb"\ngrader = "exact"\n')
    with pytest.raises(UsageError) as raised:
        load_project(config)
    assert (raised.value.code, raised.value.line) == ("bad-setting", 3)


def test_a_config_that_is_not_unicode_gets_a_note(box):
    box.write("cases.csv", "id,expected,output\na,x,x\n")
    config = box.write("floorline.toml", f'# café\n{SUITE}grader = "exact"\n'.encode("cp1252"))
    project = load_project(config)
    (note,) = load_suite(project, project.suites["s"]).warnings
    assert (note.code, note.file, note.line) == ("assumed-encoding", "floorline.toml", 1)


def test_criteria_and_prompts_in_windows_1251(box, server):
    box.write("cases.csv", "id,input\na,hello\n")
    box.write("criteria.txt", CRITERION.encode("cp1251"))
    box.write("prompt.txt", "Вопрос: {{ input }}".encode("cp1251"))
    config = SUITE + PROMPTED + JUDGED

    box.write("floorline.toml", config)
    notes = assumed(floorline.gate(live=True))
    assert sorted(note.file for note in notes) == ["criteria.txt", "prompt.txt"]

    server.calls.clear()
    box.write("floorline.toml", f'{config}encoding = "windows-1251"\n')
    assert assumed(floorline.gate(live=True)) == []
    asked, judged = server.calls
    assert asked.text == "Вопрос: hello"
    assert CRITERION in str(judged.body)


@pytest.mark.parametrize(("saved_as", "is_changed"), [("cp1251", True), ("utf-8", False)])
def test_the_ratchet_sees_an_encoding_that_changes_the_criteria(box, server, saved_as, is_changed):
    box.write("cases.csv", "id,input,output\na,hello,hi\n")
    box.write("criteria.txt", CRITERION.encode(saved_as))
    box.write("floorline.toml", f'{SUITE}{JUDGED}encoding = "cp1251"\n')
    box.write("evals/floors.toml", "format = 1\n[suites.s.overall]\npass_rate = 0.5\n")
    box.commit()
    box.edit("floorline.toml", "cp1251", "koi8-r")
    report = floorline.gate(live=True, base="HEAD")
    assert report.exit_code == (1 if is_changed else 0), report.findings
