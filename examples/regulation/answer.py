"""Answers a question about the regulation as it stood on a given day, and cites its articles."""

import re
import tomllib
from datetime import date
from pathlib import Path

LAW = tomllib.loads(Path(__file__).with_name("regulation.toml").read_text(encoding="utf-8"))
UNITS = {"km/h": "km/h", "kg": "kg", "dB": "dB|decibels", "metres": "metres|m"}
MEDICAL = re.compile("medic|blood|vaccine", re.IGNORECASE)


def answer(asked: dict[str, str]) -> dict:
    question, day = asked["question"], date.fromisoformat(asked["on"])
    exempt = bool(MEDICAL.search(question))
    articles, allowed = [], True
    for unit, amount in quantities(question).items():
        limit = limit_on(unit, day)
        articles.append(limit)
        lifted = exempt and unit in LAW["exemption"]["lifts"]
        allowed &= lifted or amount <= limit["most"]
    if not articles:
        return {"citations": [], "text": "No article seems to apply.", "verdict": "unknown"}
    if exempt:
        articles.append(LAW["exemption"])
    return {
        "citations": [article["id"] for article in articles],
        "text": " ".join(article["text"] for article in articles),
        "verdict": "allowed" if allowed else "not allowed",
    }


def quantities(question: str) -> dict[str, float]:
    found = {
        unit: re.search(rf"(\d[\d,.]*) (?:{spellings})\b", question)
        for unit, spellings in UNITS.items()
    }
    return {unit: float(match[1].replace(",", "")) for unit, match in found.items() if match}


def limit_on(unit: str, day: date) -> dict:
    standing = [a for a in LAW["limits"] if a["unit"] == unit and a["in_force"] <= day]
    return max(standing, key=lambda article: article["in_force"])
