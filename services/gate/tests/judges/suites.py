"""Runs suites by one route. /results/ROUTE gets each one's log, and the tests that passed."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

HOSTS = {"direct": "store-1", "gate": "gate", "pgbouncer": "127.0.0.1"}
DJANGO_TESTS = [
    "postgres_tests",
    "backends.postgresql",
    "transactions",
    "transaction_hooks",
    "select_for_update",
    "migrations",
]
PG_REGRESS = "/usr/lib/postgresql/17/lib/pgxs/src/test/regress/pg_regress"


def run(command: list[str], folder: str, result: Path, seconds: int) -> bool:
    with result.with_suffix(".log").open("a") as log:
        ended = subprocess.run(
            ["timeout", "--kill-after=5", str(seconds), *command],
            cwd=folder,
            stdout=log,
            stderr=log,
            env={**os.environ, "PASSED": str(result)},
            check=False,
        )
    return ended.returncode == 0


def regress(result: Path) -> None:
    folder = "/judged/regress"
    shutil.copytree("/suites/regress", folder)
    os.umask(0)
    options = ["--bindir=", f"--dlpath={folder}", "--schedule=parallel_schedule"]
    run([PG_REGRESS, *options, f"--inputdir={folder}"], folder, result, 900)
    log = result.with_suffix(".log").read_text()
    passed = re.findall(r"^ok \d+ +[-+] (\S+)", log, re.MULTILINE)
    result.write_text("".join(f"{name}\n" for name in passed))
    for diffs in Path(folder).glob("regression.diffs"):
        shutil.copy(diffs, result.parent)


def libpq_pipeline(result: Path) -> None:
    folder = "/suites/libpq_pipeline"
    names = subprocess.check_output([f"{folder}/run", "tests"], text=True).split()
    passed = [n for n in names if run(["./run", "-r", "700", n], folder, result, 60)]
    result.write_text("".join(f"{name}\n" for name in passed))


def asyncpg(result: Path) -> None:
    run(["python3", "-m", "recorder"], "/suites/for-asyncpg", result, 900)


def django(result: Path) -> None:
    options = ["--settings=django_settings", "--parallel=1", "--noinput"]
    command = ["python3", "runtests.py", *options, *DJANGO_TESTS]
    run(command, "/suites/for-django", result, 1200)


SUITES: dict[str, Callable[[Path], None]] = {
    suite.__name__: suite for suite in (libpq_pipeline, asyncpg, django, regress)
}


def main(route: str, *names: str) -> None:
    os.environ["PGHOST"] = HOSTS[route]
    if route == "pgbouncer":
        Path("/tmp/users").write_text(f'"postgres" "{os.environ["PGPASSWORD"]}"\n')
        subprocess.run(["pgbouncer", "-q", "-d", "/judges/pgbouncer.ini"], check=True)
    folder = Path("/results", route)
    folder.mkdir(exist_ok=True)
    for name in names or SUITES:
        result = folder / f"{name}.passed"
        result.write_text("")
        result.with_suffix(".log").write_text("")
        SUITES[name](result)
        print(f"{route}, {name}: {len(result.read_text().splitlines())} passed")


if __name__ == "__main__":
    main(*sys.argv[1:])
