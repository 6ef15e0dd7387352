"""A proposer for `floorline optimize`: learns keywords from the tickets that were misrouted.

It takes each word that several failures of one team share, and no other team's failures have.
After an edit that broke a floor, it asks for more evidence.
"""

import json
import os
import re
from collections import Counter, defaultdict
from pathlib import Path

from router import FALLBACK

COMMON = """
    after and are but can does for from get got has have how need not our out please says since
    that the this was what when where which why will with you
"""

feedback = json.loads(Path(os.environ["FLOORLINE_FEEDBACK"]).read_text(encoding="utf-8"))
fewest = 2 + sum(attempt["fate"] == "broke-floor" for attempt in feedback["history"])

teams_of = defaultdict(Counter)
for failure in feedback["failures"]:
    for word in set(re.findall(r"[a-z][a-z-]{2,}", failure["input"].lower())) - set(COMMON.split()):
        teams_of[word][failure["expected"]] += 1

rules = Path("rules.txt")
text = rules.read_text(encoding="utf-8")
for word, teams in sorted(teams_of.items()):
    (team, failures), *others = teams.most_common()
    if failures >= fewest and not others and team != FALLBACK:
        text = re.sub(rf"(?m)^{team}:.*", rf"\g<0>, {word}", text)
rules.write_text(text, encoding="utf-8")
