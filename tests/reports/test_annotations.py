from floorline.model.findings import Finding
from floorline.reports.annotations import annotations
from support.reports import assert_safe_in_a_log, hostile


def test_message_and_properties_are_encoded_as_the_runner_reads_them():
    finding = Finding.worse("bad", "50%", "Fix.", file="a,b:c.csv", line=3, details=["one"])
    assert annotations([finding, Finding.note("fyi", "quiet")], "services/x") == [
        "::error title=floorline%3A bad,file=services/x/a%2Cb%3Ac.csv,line=3::50%25%0Aone%0AFix."
    ]


def test_the_tenth_of_a_level_counts_the_rest():
    lines = annotations([Finding.worse("a", "m", "r")] * 25 + [Finding.warning("b", "m", "r")] * 10)
    assert [line.split()[0] for line in lines] == ["::error"] * 10 + ["::warning"] * 10
    assert "16 more errors" in lines[9]
    assert "more" not in lines[19]


def test_a_long_message_is_cut_to_what_github_keeps():
    (line,) = annotations([Finding.worse("a", "m", "r", details=["x" * 9000])])
    assert len(line.split("::")[2].replace("%0A", "\n")) == 4096


def test_hostile_text_starts_no_command_of_its_own():
    (line,) = annotations(hostile().findings)
    assert_safe_in_a_log(line.split("::", 2)[2].replace("%0A", "\n"))
    assert_safe_in_a_log(line[2:])
    assert "\n" not in line
