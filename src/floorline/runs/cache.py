"""Records to replay, in SQLite, under a digest of everything that shaped them.

The file may come from a CI cache, so it holds only JSON, and each row is checked when it is read.
A second table has the files that were read for a suite's records. When one of those changes, the
suite starts a new generation of keys.
"""

import contextlib
import hashlib
import os
import sqlite3
import threading
from collections.abc import Sequence

import msgspec

from floorline.files import SCRATCH, scratch
from floorline.model.cases import Record, Spend
from floorline.project.fingerprints import changed_reads
from floorline.project.redaction import redaction_of
from floorline.runs.job import Call, Job, inputs_of
from floorline.runs.reads import Reads
from floorline.runs.secrets import endpoints, environment_of, shaping

FORMAT = 1
FILE = "cache.sqlite"
_TABLE = f"records_v{FORMAT}"
_READS = f"reads_v{FORMAT}"
_GENERATION = "(generation)"
_BUSY = ("SQLITE_BUSY", "SQLITE_LOCKED", "SQLITE_FULL", "SQLITE_READONLY", "SQLITE_IOERR")


class Cache:
    """Safe to share between threads and processes. A damaged file is replaced."""

    def __init__(self, job: Job, calls: Sequence[Call], reads: Reads) -> None:
        self._job = job
        self._redaction = redaction_of(job.project, [job.suite])
        self._reads, self._told = reads, 0
        self._telling = threading.Lock()
        self._inputs = inputs_of(calls, job)
        env = environment_of(job)
        self._servers = [value for spec in endpoints(job.suite) for value in shaping(spec, env)]
        self._path = job.project.root / SCRATCH / FILE
        self._lock = threading.Lock()
        self._database: sqlite3.Connection | None = None
        self._usable = True
        self._scope = f"{job.suite.name} {job.fingerprint}"
        self._read = self._still_read() if self._path.exists() else {}
        self._generation = [self._read.pop(_GENERATION)] if _GENERATION in self._read else []

    def restore(self, calls: Sequence[Call]) -> list[Call]:
        """Fill in the calls that have an entry, and return those."""
        found = []
        for call in calls if self._path.exists() else ():
            kept = (self._get(self._key(call, each)) for each in self._job.fingerprints)
            record = next(filter(None, kept), None)
            if record is not None and call.accepts(record, self._job.grader):
                call.record, call.spend = record, Spend(replayed=1)
                found.append(call)
        if found:
            self._reads.adopt(self._read)
        return found

    def add(self, calls: Sequence[Call]) -> None:
        with self._telling:
            for part, value in self._reads.since(self._told):
                self._note(part, value)
                self._told += 1
        for call in calls:
            if call.record and call.record.error is None and call.record.output is not None:
                if self._redaction.finds(call.record):
                    continue
                key, content = (
                    self._key(call, self._job.fingerprint),
                    msgspec.json.encode(call.record),
                )
                row = key, content, _seal(key, content)
                self._execute(f"INSERT OR REPLACE INTO {_TABLE} VALUES (?, ?, ?)", row)

    def close(self) -> None:
        with self._lock:
            self._usable = False
            self._disconnect()

    def _still_read(self) -> dict[str, str]:
        """What was read for this generation's records, or else the start of a new generation."""
        query = f"SELECT CAST(part AS BLOB), CAST(digest AS BLOB) FROM {_READS} WHERE scope = ?"
        rows = self._execute(query, (self._scope,))
        read = {_text(part): _text(value) for part, value in rows if part and value}
        if not changed_reads(self._job.project.root, read):
            return read
        generation = os.urandom(8).hex()
        self._note(_GENERATION, generation)
        others = f"DELETE FROM {_READS} WHERE scope = ? AND part != ?"
        self._execute(others, (self._scope, _GENERATION))
        return {_GENERATION: generation}

    def _note(self, part: str, value: str | None) -> None:
        row = self._scope, part, value
        self._execute(f"INSERT OR REPLACE INTO {_READS} VALUES (?, ?, ?)", row)

    def _key(self, call: Call, fingerprint: str) -> str:
        job, id = self._job, call.case.id
        parts = [job.suite.name, fingerprint, id, self._inputs[id], call.trial, *self._servers]
        return hashlib.sha256(msgspec.json.encode(parts + self._generation)).hexdigest()

    def _get(self, key: str) -> Record | None:
        query = f"SELECT CAST(record AS BLOB), CAST(seal AS BLOB) FROM {_TABLE} WHERE key = ?"
        for content, seal in self._execute(query, (key,)):
            if content and seal == _seal(key, content):
                with contextlib.suppress(ValueError, msgspec.DecodeError, RecursionError):
                    return msgspec.json.decode(content, type=Record)
        return None

    def _execute(self, query: str, values: tuple[object, ...]) -> list[tuple[bytes, bytes]]:
        with self._lock:
            for last_try in (False, True) if self._usable else ():
                try:
                    return self._connect().execute(query, values).fetchall()
                except (sqlite3.Error, OSError, UnicodeError) as error:
                    self._disconnect()
                    if last_try or not self._discard(error):
                        self._usable = False
                        self._say(f"is not used: {getattr(error, 'strerror', error)}")
                        break
        return []

    def _connect(self) -> sqlite3.Connection:
        if self._database is None:
            scratch(self._job.project.root)
            self._database = sqlite3.connect(
                self._path, timeout=30, isolation_level=None, check_same_thread=False
            )
            self._database.executescript(
                "PRAGMA trusted_schema = OFF; PRAGMA synchronous = OFF;"
                f"CREATE TABLE IF NOT EXISTS {_TABLE} (key TEXT PRIMARY KEY, record, seal);"
                f"CREATE TABLE IF NOT EXISTS {_READS} (scope, part, digest, UNIQUE (scope, part))"
            )
        return self._database

    def _disconnect(self) -> None:
        if self._database is not None:
            self._database.close()
            self._database = None

    def _discard(self, error: Exception) -> bool:
        """Remove the file, unless the trouble lies with the disk or another process."""
        if isinstance(error, OSError) or getattr(error, "sqlite_errorname", "").startswith(_BUSY):
            return False
        try:
            for suffix in ("-journal", "-wal", "-shm", ""):
                self._path.with_name(FILE + suffix).unlink(missing_ok=True)
        except OSError:
            return False
        self._say("was damaged, and is being rebuilt")
        return True

    def _say(self, what: str) -> None:
        if log := self._job.options.log:
            log(f"floorline: {SCRATCH}/{FILE} {what}")


def _text(content: bytes) -> str:
    return content.decode(errors="replace")


def _seal(key: str, content: bytes) -> bytes:
    """SQLite does not notice a flipped bit inside a value."""
    return hashlib.sha256(key.encode() + content).digest()[:8]
