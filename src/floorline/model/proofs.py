"""What `prove` showed of one suite."""

from msgspec import Struct


class Probe(Struct):
    """One attempt to fool or to trip the gate, and whether the gate did the right thing."""

    name: str
    holds: bool
    outcome: str


class Proof(Struct):
    probes: list[Probe]
