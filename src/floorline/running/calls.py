"""One trial of one case on its way through a run."""

from msgspec import Struct

from floorline.graders.base import Grader
from floorline.model.cases import Case, Record, Spend


class Call(Struct, gc=False):
    """`record` is None until the target has answered. `spend` is all that the trial has used.

    `given` marks a record that the caller supplied, of which only the judge's part is made here.
    """

    case: Case
    trial: int
    record: Record | None = None
    spend: Spend | None = None
    given: bool = False

    def accepts(self, earlier: Record, grader: Grader) -> bool:
        """Whether a record from an earlier command can stand for this call.

        A judge can be asked again about an old output, but an agent's tests cannot be run again.
        """
        if earlier.error is not None or earlier.output is None:
            return False
        if grader.name != "judge" and not grader.is_current(self.case, earlier):
            return False
        return self.record is None or (self.given and self.record.output == earlier.output)


def spend_of(record: Record) -> Spend:
    """What the one call that made this record used."""
    refused = bool(record.extra and record.extra.get("refusal"))
    cost = record.cost if record.cost is not None and record.cost >= 0 else None
    return Spend(calls=1, refusals=int(refused), tokens=record.tokens or 0, cost=cost)
