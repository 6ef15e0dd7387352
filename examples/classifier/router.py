"""Routes a support ticket to a team by the keywords in rules.txt."""

import functools
import re
from pathlib import Path

FALLBACK = "general"


@functools.cache
def rules() -> dict[str, list[str]]:
    teams: dict[str, list[str]] = {}
    for line in Path(__file__).with_name("rules.txt").read_text(encoding="utf-8").splitlines():
        team, colon, keywords = line.partition("#")[0].lower().partition(":")
        if colon:
            teams.setdefault(team.strip(), []).extend(
                filter(None, map(str.strip, keywords.split(",")))
            )
    return teams


def route(ticket: str) -> str:
    text = ticket.lower()
    matches = {FALLBACK: 0}
    for team, keywords in rules().items():
        matches[team] = sum(bool(re.search(rf"\b{re.escape(word)}", text)) for word in keywords)
    return max(matches, key=matches.__getitem__)
