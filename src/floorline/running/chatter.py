"""What a process prints beside its answer: passed on line by line, within limits."""

from floorline.running.job import Log

SHOWN_BYTES, SHOWN_LINES = 2 << 20, 20_000
MOST_BYTES, MOST_LINES = 64 << 20, 1_000_000
_LONGEST_LINE = 1 << 16
_TAIL = 1 << 14


class Chatter:
    """Shows the first of the text, keeps the last of it, and notices when it will not end."""

    def __init__(self, log: Log | None) -> None:
        self._log = log
        self._partial = b""
        self.tail = b""
        self.reset()

    def reset(self) -> None:
        """Start counting afresh, for the next case."""
        self._bytes = self._lines = 0

    def take(self, chunk: bytes) -> bool:
        """False once the process has printed more than any case may."""
        was_shown = self._is_shown()
        self._bytes += len(chunk)
        self._lines += chunk.count(b"\n")
        self.tail += chunk
        if len(self.tail) > _TAIL:  # cut between words, so that no part of a key is left
            self.tail = b"".join(self.tail[-_TAIL:].split(None, 1)[1:])
        if self._log and was_shown:
            self._show(self._log, chunk)
            if not self._is_shown():
                self._partial = b""
                self._log("floorline: the rest of what this case prints is left out")
        return self._bytes <= MOST_BYTES and self._lines <= MOST_LINES

    def flush(self) -> None:
        """Show a last line that has no line end."""
        if self._log and self._partial:
            self._show(self._log, b"\n")

    def _is_shown(self) -> bool:
        return self._bytes <= SHOWN_BYTES and self._lines <= SHOWN_LINES

    def _show(self, log: Log, chunk: bytes) -> None:
        """Only whole lines go out, so that a key is never split where redaction would miss it."""
        *lines, self._partial = (self._partial + chunk).split(b"\n")
        for line in lines:
            if len(line) > _LONGEST_LINE:
                line = line[:_LONGEST_LINE].rpartition(b" ")[0] + b" ..."
            log(line.rstrip(b"\r").decode(errors="replace"))
