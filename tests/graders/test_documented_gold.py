"""The manual's pages on graders stay true."""

import dataclasses
import json
import re

import pytest

from floorline.graders.base import Grader
from floorline.graders.building import SUPPLIED
from floorline.graders.registry import BUILT_IN, built_in
from floorline.model.cases import Case
from support.grading import graded_as, grader, minilm_folder
from support.sandbox import REPO

INDEX = (REPO / "docs/graders.md").read_text(encoding="utf-8")
SECTIONS = {
    section.partition("\n")[0]: section
    for page in ("answers", "checks", "extraction", "reviews")
    for section in (REPO / f"docs/graders/{page}.md").read_text(encoding="utf-8").split("\n## ")
}


@pytest.mark.parametrize("name", BUILT_IN)
def test_the_index_leads_to_each_grader(name):
    row = re.search(rf"\[`{name}`\]\(([^#)]+)#?(\w*)\).* (\w+) \|$", INDEX, re.MULTILINE)
    page, anchor, tier = row.groups()
    assert tier == built_in(name).tier
    text = (REPO / "docs" / page).read_text(encoding="utf-8")
    assert not anchor or re.search(rf"^#+ `?{anchor}`?$", text, re.MULTILINE)


@pytest.mark.parametrize("name", [name for name in BUILT_IN if name in SECTIONS])
def test_a_section_has_every_option_and_gold_that_works(name):
    shared = [field.name for field in dataclasses.fields(Grader)]
    assert all(f"`{option}" in INDEX for option in shared)
    options = {field.name for field in dataclasses.fields(built_in(name))} - {*shared, *SUPPLIED}
    assert [option for option in options if f"`{option}`" not in SECTIONS[name]] == []
    if name == "similarity":
        minilm_folder()
    case = Case(**json.loads(re.search("```json\n(.*?)```", SECTIONS[name], re.DOTALL)[1]))
    prepared = grader(name).prepare([case])
    assert graded_as(prepared, case, prepared.ideal(case)).ok
