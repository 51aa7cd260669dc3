"""The workload with psycopg 3, one thread a session."""

import time
from concurrent.futures import ThreadPoolExecutor

import psycopg
from workload import PAUSE_SECONDS, Log, gates, stopped

ERRORS = (psycopg.Error,)
INSERT = "INSERT INTO writes (id) VALUES (%s)"
RETURNING = INSERT + " RETURNING token"
READ = "SELECT current_setting('drill.session') WHERE %s::bigint > 0"


def perform(connection: psycopg.Connection, kind: str, log: Log) -> object:
    def value(query: str, number: int) -> object:
        row = connection.execute(query, [number], prepare=True).fetchone()
        return row and row[0]

    if kind == "insert":
        return connection.execute(INSERT, [log.id], prepare=False).rowcount
    if kind != "transaction":
        return value(READ if kind == "read" else RETURNING, log.id)
    # connection.transaction() would swallow a failure of its ROLLBACK.
    connection.execute("BEGIN", prepare=False)
    log.place = "inside"
    token = value(RETURNING, log.id)
    time.sleep(PAUSE_SECONDS)
    connection.execute(INSERT, [log.id + 1], prepare=False)
    log.place = "commit"
    connection.commit()
    return token


def session(number: int, gate: str) -> None:
    log = Log(f"psycopg-{number}")
    while not stopped():
        with log.operation("connect", ERRORS):
            connection = psycopg.connect(host=gate, autocommit=True)
            connection.execute(f"SET drill.session = '{log.session}'")
        if log.outcome != "ok":
            time.sleep(1)
            continue
        for kind in log.turns():
            with log.operation(kind, ERRORS):
                log.answer = str(perform(connection, kind, log))
            if log.must_roll_back:
                with log.operation("rollback", ERRORS):
                    connection.rollback()
            time.sleep(PAUSE_SECONDS)
        connection.close()
    with log.operation("stop", ERRORS):
        pass


if __name__ == "__main__":
    with ThreadPoolExecutor(len(list(gates()))) as threads:
        for running in [threads.submit(session, *gate) for gate in gates()]:
            running.result()
