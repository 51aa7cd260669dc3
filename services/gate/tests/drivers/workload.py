"""What the two Python clients share. The Go and Java clients do the same, and log the same lines.

A client takes a stop file and one gate for each session, and the PG* variables for the rest. A session
goes through KINDS in turn until the stop file exists. It repeats nothing. After any error but 40001
it connects again, and goes on with the next operation.
"""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count

KINDS = ("insert", "returning", "read", "transaction")
PAUSE_SECONDS = 0.01


def stopped() -> bool:
    return os.path.exists(sys.argv[1])


def gates() -> Iterator[tuple[int, str]]:
    return enumerate(sys.argv[2:], start=1)


class Log:
    """One session's operations. `records.Operation` describes the lines."""

    def __init__(self, session: str) -> None:
        self.session = session
        # A transaction also writes the id after its own.
        self.ids = count(2, 2)
        self.id = 0
        self.place = "outside"
        self.answer = ""
        self.outcome = "ok"

    def turns(self) -> Iterator[str]:
        """The kinds of operation, for as long as the session lives."""
        while True:
            for kind in KINDS:
                if stopped() or self.outcome not in ("ok", "40001"):
                    return
                yield kind

    @contextmanager
    def operation(
        self, kind: str, errors: tuple[type[Exception], ...]
    ) -> Iterator[None]:
        self.id, self.place, self.answer = next(self.ids), "outside", ""
        started = time.time()
        try:
            yield
            self.outcome = "ok"
        except errors as error:
            self.outcome = getattr(error, "sqlstate", None) or "lost"
            self.answer = " ".join(str(error).split())
        fields = (self.session, kind, self.id, started, time.time())
        line = "\t".join(map(str, (*fields, self.place, self.outcome, self.answer)))
        # One write, so that the lines of two threads do not mix.
        os.write(sys.stdout.fileno(), f"{line}\n".encode())

    @property
    def must_roll_back(self) -> bool:
        return (self.outcome, self.place) == ("40001", "inside")
