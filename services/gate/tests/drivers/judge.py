"""Prints the counts of the run in a folder, and what is wrong with it. Exits with 1 if anything is."""

import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

from records import DRIVERS, Run, read
from rules import classify, violations

COLUMNS = {
    "ok": "Successes",
    "aborted": "`40001` in a transaction",
    "unknown": "`08007`",
    "gate lost": "Gate lost",
    "forbidden": "Other errors",
}
SHOWN_OF_A_KIND = 10


def table(run: Run) -> Iterator[str]:
    counts: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for operation in run.operations:
        if fault := run.fault_at(operation.ended):
            counts[fault.phase, operation.driver][classify(run, operation)] += 1
    yield "| " + " | ".join(["Phase", "Takeovers", "Driver", *COLUMNS.values()]) + " |"
    yield "|---" * (3 + len(COLUMNS)) + "|"
    for phase in dict.fromkeys(fault.phase for fault in run.faults):
        takeovers = sum(f.takeovers for f in run.faults if f.phase == phase)
        for driver in DRIVERS:
            cells = [f"{counts[phase, driver][column]:,}" for column in COLUMNS]
            yield "| " + " | ".join([phase, str(takeovers), driver, *cells]) + " |"


def main(folder: Path) -> int:
    run = read(folder)
    print(*table(run), sep="\n", end="\n\n")
    kinds: Counter[str] = Counter()
    for violation in violations(run):
        kind = violation.partition(":")[0]
        kinds[kind] += 1
        if kinds[kind] <= SHOWN_OF_A_KIND:
            print(violation)
    found = ", ".join(f"{kind} ({count})" for kind, count in kinds.items())
    print(f"{len(run.rows):,} rows. Violations: {found or 'none'}.")
    return 1 if kinds else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
