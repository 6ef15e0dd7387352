"""The gold that the manual shows for a grader works."""

import json
import re

import pytest

from floorline.graders.registry import BUILT_IN, built_in
from floorline.model.cases import Case
from support.generated import sections
from support.grading import graded_as, grader, minilm_folder

SHOWN = {
    name: section
    for name, (page, section) in sections().items()
    if name in BUILT_IN and page.stem in ("answers", "extraction")
}


def test_the_tiers_are_those_that_the_glossary_gives():
    tiers = {name: built_in(name).tier for name in BUILT_IN if built_in(name).tier != "unit"}
    assert tiers == {"integration": "integration", "choreography": "acceptance"}


@pytest.mark.parametrize("name", SHOWN)
def test_a_section_has_gold_that_works(name):
    if name == "similarity":
        minilm_folder()
    case = Case(**json.loads(re.search("```json\n(.*?)```", SHOWN[name], re.DOTALL)[1]))
    prepared = grader(name).prepare([case])
    assert graded_as(prepared, case, prepared.ideal(case)).ok
