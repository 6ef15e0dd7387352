"""Routes a support ticket to a team, by naive Bayes over word stems."""

import math
import re
from collections import Counter

EXAMPLES = {
    "billing": [
        "I was charged twice, please refund the payment",
        "the invoice shows the wrong price and tax",
        "my card was declined when the subscription renewed",
        "send a receipt for the annual plan and apply the discount",
    ],
    "account": [
        "I forgot my password and cannot log in",
        "the verification code never arrives so I am locked out",
        "change the username and email address on my profile",
        "delete my account and remove a member's access",
    ],
    "bug": [
        "the app crashes with an error when I open it",
        "the page freezes and the screen goes blank",
        "the export button is broken since the update",
        "sync is slow and uploads fail or keep loading",
    ],
}
COMMON = {"a", "and", "for", "i", "is", "it", "my", "on", "or", "please", "so", "the", "when"}


def stems(text: str) -> list[str]:
    words = re.findall(r"[a-z]+", text.lower())
    return [word[:5] for word in words if word not in COMMON]


COUNTS = {team: Counter(stems(" ".join(texts))) for team, texts in EXAMPLES.items()}
KNOWN = set().union(*COUNTS.values())


def route(ticket: str) -> str:
    seen = [stem for stem in stems(ticket) if stem in KNOWN]

    def likelihood(team: str) -> float:
        total = COUNTS[team].total() + len(KNOWN) / 4
        return sum(math.log((COUNTS[team][stem] + 0.25) / total) for stem in seen)

    return max(COUNTS, key=likelihood)
