"""Pulls dates, parties and amounts out of a contract clause, each with the words it came from."""

import re

MONTH = "(?:January|February|March|April|May|June|July|August|September|October|November|December)"
NUMBER = r"\d+(?:[.,]\d+)*(?: million)?"
CODE = "(?:USD|EUR|GBP|JPY|CHF)"
PATTERNS = {
    "dates": rf"\b\d{{4}}-\d\d-\d\d\b|\b\d\d? {MONTH} \d{{4}}|{MONTH} \d\d?, \d{{4}}",
    "parties": r"(?:[A-Z][a-z]+ )+(?:Ltd|LLC|Inc|Corp|GmbH|AG)\b",
    "amounts": rf"(?:[$£€]|{CODE} ){NUMBER}|{NUMBER} {CODE}",
}


def extract(clause: str) -> dict[str, list[dict]]:
    return {
        family: [
            {"value": match[0], "quote": match[0], "span": list(match.span())}
            for match in re.finditer(pattern, clause)
        ]
        for family, pattern in PATTERNS.items()
    }
