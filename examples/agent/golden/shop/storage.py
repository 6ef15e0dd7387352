"""Where ordres are kept."""

import sqlite3


def connect(path):
    database = sqlite3.connect(path)
    database.execute("create table if not exists orders (id, cents, legacy_sku)")
    return database
