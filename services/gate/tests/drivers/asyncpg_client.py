"""The workload with asyncpg, one task a session."""

import asyncio

import asyncpg
from asyncpg.prepared_stmt import PreparedStatement
from workload import PAUSE_SECONDS, Log, gates, stopped

ERRORS = (asyncpg.PostgresError, asyncpg.InterfaceError, OSError)
INSERT = "INSERT INTO writes (id) VALUES ($1)"
RETURNING = INSERT + " RETURNING token"
READ = "SELECT current_setting('drill.session') WHERE $1::bigint > 0"


async def perform(
    connection: asyncpg.Connection,
    prepared: dict[str, PreparedStatement],
    kind: str,
    log: Log,
) -> object:
    if kind == "insert":
        tag = await connection.execute(INSERT, log.id)
        return tag.removeprefix("INSERT 0 ")
    if kind != "transaction":
        return await prepared[kind].fetchval(log.id)
    await connection.execute("BEGIN")
    log.place = "inside"
    token = await prepared["returning"].fetchval(log.id)
    await asyncio.sleep(PAUSE_SECONDS)
    await connection.execute(INSERT, log.id + 1)
    log.place = "commit"
    await connection.execute("COMMIT")
    return token


async def session(number: int, gate: str) -> None:
    log = Log(f"asyncpg-{number}")
    while not stopped():
        with log.operation("connect", ERRORS):
            connection = await asyncpg.connect(host=gate)
            await connection.execute(f"SET drill.session = '{log.session}'")
            prepared = {
                "returning": await connection.prepare(RETURNING),
                "read": await connection.prepare(READ),
            }
        if log.outcome != "ok":
            await asyncio.sleep(1)
            continue
        for kind in log.turns():
            with log.operation(kind, ERRORS):
                log.answer = str(await perform(connection, prepared, kind, log))
            if log.must_roll_back:
                with log.operation("rollback", ERRORS):
                    await connection.execute("ROLLBACK")
            await asyncio.sleep(PAUSE_SECONDS)
        connection.terminate()
    with log.operation("stop", ERRORS):
        pass


async def main() -> None:
    await asyncio.gather(*(session(*gate) for gate in gates()))


if __name__ == "__main__":
    asyncio.run(main())
