"""Adding up what calls used."""

import math
from collections.abc import Iterable

from floorline.model.cases import Spend


def total(spends: Iterable[Spend]) -> Spend:
    """The sum. Its cost is unknown if that of any part with a call in it is."""
    parts = list(spends)
    costs = [part.cost for part in parts if part.calls]
    known = [cost for cost in costs if cost is not None]
    return Spend(
        calls=sum(part.calls for part in parts),
        retries=sum(part.retries for part in parts),
        replayed=sum(part.replayed for part in parts),
        refusals=sum(part.refusals for part in parts),
        tokens=sum(part.tokens for part in parts),
        cost=round(math.fsum(known), 12) if known and len(known) == len(costs) else None,
    )
