"""What may be stored or printed: no key, and no word on where the project is checked out."""

import dataclasses
import re

import msgspec

from floorline.errors import DataError
from floorline.model.cases import Record
from floorline.model.findings import Finding
from floorline.running.job import Job
from floorline.running.live.secrets import Redactor


class Scrubber:
    """`job` is the job it was given, with a log that hides keys."""

    def __init__(self, job: Job) -> None:
        self._redactor = redactor = Redactor(job)
        self._hides = bool(redactor)
        roots = [r for r in (job.project.root.resolve(), job.project.root) if r.parent != r]
        spellings = (form for root in roots for form in (str(root), repr(str(root))[1:-1]))
        self._roots = list(dict.fromkeys(spellings))
        log = job.options.log
        hidden = (lambda line: log(redactor.text(line))) if log else None
        self.job = dataclasses.replace(job, options=dataclasses.replace(job.options, log=hidden))

    def text(self, message: str) -> str:
        for root in self._roots:
            if root in message:
                whole = rf"(?<![\w/.-]){re.escape(root)}"
                message = re.sub(whole + r"[/\\]+", "", message)
                message = re.sub(whole + r"(?![\w.-])", ".", message)
        return self._redactor.text(message)

    def record(self, record: Record) -> Record:
        if record.error is not None:
            record = msgspec.structs.replace(record, error=self.text(record.error))
        return self._redactor.record(record) if self._hides else record

    def finding(self, finding: Finding) -> Finding:
        details = [self.text(line) for line in finding.details]
        return msgspec.structs.replace(finding, message=self.text(finding.message), details=details)

    def error(self, error: DataError) -> None:
        error.args = (self.text(str(error)),)
        error.details = tuple(map(self.text, error.details))
