"""Scenario by arm, for suites that have arms."""

from msgspec import Struct


class Cell(Struct):
    """One case in one arm: how many of its scored trials passed."""

    passed: int
    trials: int
    expect_fail: bool = False


class Grid(Struct):
    """`rows` goes from case id to arm."""

    suite: str
    arms: list[str]
    rows: dict[str, dict[str, Cell]]
