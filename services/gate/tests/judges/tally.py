"""Prints the counts, and fails if the gate fails a test that passes directly and has no excuse."""

import sys
from pathlib import Path

ROUTES = ("direct", "gate", "pgbouncer")


def passed(results: Path, route: str, suite: str) -> set[str] | None:
    path = results / route / f"{suite}.passed"
    return set(path.read_text().splitlines()) if path.exists() else None


def tally(results: Path, excuses: dict[str, str]) -> tuple[list[str], bool]:
    """The lines to print, and whether the gate has passed."""
    table = ["| Suite | Directly | Gate | PgBouncer |", "|---|---|---|---|"]
    notes: list[str] = []
    suites = sorted(path.stem for path in results.glob("direct/*.passed"))
    holds = bool(suites)
    for suite in suites:
        direct, gate, pgbouncer = (passed(results, route, suite) for route in ROUTES)
        due = direct or set()
        counts = ["-" if got is None else len(got & due) for got in (gate, pgbouncer)]
        table.append(f"| {suite} | {len(due)} | {counts[0]} | {counts[1]} |")
        holds &= bool(due)
        for test in sorted(due - (gate or set())):
            excuse = excuses.get(f"{suite} {test}")
            notes.append(f"- {suite} `{test}`: {excuse or 'FAILED'}")
            holds &= excuse is not None
    return [*table, "", *notes], holds


def read_excuses() -> dict[str, str]:
    lines = Path(__file__).with_name("excuses.txt").read_text().splitlines()
    pairs = (line.partition(": ") for line in lines if not line.startswith("#"))
    return {test: reason for test, _, reason in pairs}


if __name__ == "__main__":
    text, has_passed = tally(Path(sys.argv[1]), read_excuses())
    print("\n".join(text))
    sys.exit(not has_passed)
