"""The time."""

import datetime


def now():
    return datetime.datetime.now(datetime.UTC)
