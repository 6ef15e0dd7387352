"""Amounts."""


def share(cents, percent):
    return (cents * percent + 50) // 100
