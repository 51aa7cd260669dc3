"""What a run leaves in its folder: files of lines, with tabs between the fields."""

from dataclasses import dataclass
from pathlib import Path

DRIVERS = ("psycopg", "asyncpg", "jdbc", "pq")


@dataclass(frozen=True)
class Operation:
    """A line of DRIVER.log."""

    session: str
    # One of workload.KINDS, or connect, rollback or stop.
    kind: str
    id: int
    started: float
    ended: float
    # How far it came: outside a transaction, inside one, or to its commit.
    place: str
    # "ok", a SQLSTATE, or "lost" if the driver gave none.
    outcome: str
    # The count of rows, the token or the setting; or the error's message.
    answer: str

    @property
    def driver(self) -> str:
        return self.session.partition("-")[0]

    @property
    def writes(self) -> list[tuple[str, int]]:
        rows = {"insert": 1, "returning": 1, "transaction": 2}.get(self.kind, 0)
        return [(self.session, self.id + row) for row in range(rows)]


@dataclass(frozen=True)
class Row:
    """A line of `rows`: the table, once the clients have stopped."""

    session: str
    id: int
    token: str


@dataclass(frozen=True)
class Fault:
    """A line of `faults`. Its time lasts until the next one begins."""

    phase: str
    began: float
    # When its last takeover was seen to be over.
    served: float
    takeovers: int
    # The number of the session whose gate was cut off together with the primary, or 0.
    cut_off: int


@dataclass(frozen=True)
class Run:
    sessions: list[str]
    operations: list[Operation]
    rows: list[Row]
    faults: list[Fault]
    several_gates: bool

    def fault_at(self, time: float) -> Fault | None:
        return next((f for f in reversed(self.faults) if f.began <= time), None)


def lines(path: Path) -> list[list[str]]:
    return [line.split("\t") for line in path.read_text().splitlines()]


def read(folder: Path) -> Run:
    """The file `gates` has each session's gate."""
    gates = (folder / "gates").read_text().split()
    return Run(
        sessions=[f"{d}-{n + 1}" for d in DRIVERS for n in range(len(gates))],
        operations=[
            Operation(session, kind, int(number), float(started), float(ended), *rest)
            for driver in DRIVERS
            for session, kind, number, started, ended, *rest in lines(
                folder / f"{driver}.log"
            )
        ],
        rows=[Row(s, int(number), t) for s, number, t in lines(folder / "rows")],
        faults=[
            Fault(phase, float(began), float(served), int(takeovers), int(cut_off))
            for phase, began, served, takeovers, cut_off in lines(folder / "faults")
        ],
        several_gates=len(set(gates)) > 1,
    )
