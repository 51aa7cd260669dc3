//! The server module alone, on one PostgreSQL, with the test in the gate's place.

use std::net::SocketAddr;

use anyhow::Result;
use devral_testkit::{docker, throwaway_name};

use crate::{
    stack::{PASSWORD, eventually, run},
    wire::{Wire, extended, frame, parse, query, sync},
};

const KEY: &str = "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef";

/// Once the first server has gone, one without the module recovers from its WAL.
const SERVERS: &str = r#"
    export PGDATA=/tmp/data
    initdb --no-sync --username=postgres --auth=trust >/dev/null
    echo 'host all all all scram-sha-256' >$PGDATA/pg_hba.conf
    echo 'local all all trust' >>$PGDATA/pg_hba.conf
    printf '%s\n' "CREATE ROLE app LOGIN PASSWORD '$0'" 'CREATE DATABASE app OWNER app' | postgres --single postgres >/dev/null
    postgres -h '*' -k /tmp -c shared_preload_libraries=devral -c max_prepared_transactions=1
    postgres -k /tmp
"#;

struct Server {
    name: String,
    address: SocketAddr,
}

impl Server {
    async fn start() -> Result<Self> {
        let mut server = Self {
            name: throwaway_name("devral-module-test"),
            address: ([0; 4], 0).into(),
        };
        let (key, image) = (
            format!("--env=DEVRAL_MODULE_KEY={KEY}"),
            concat!("devral-store:", env!("CARGO_PKG_VERSION")),
        );
        let options = [
            "run",
            "--detach",
            "--no-healthcheck",
            "--publish=127.0.0.1::5432",
            "--name",
            &server.name,
            &key,
        ];
        run(docker(&options).args([image, "sh", "-c", SERVERS, PASSWORD]))?;
        server.address = run(&mut docker(&["port", &server.name, "5432"]))?
            .trim()
            .parse()?;
        let mut first =
            eventually("a login", async || Wire::connect(server.address, "").await).await?;
        first.ask("CREATE TABLE t (a int)").await?;
        Ok(server)
    }

    async fn shake_hands(&self, key: &str) -> Result<Wire> {
        Wire::connect(self.address, &format!("devral.gate\0{key}:7:0\0")).await
    }

    fn shell(&self, script: &str) -> Result<String> {
        Ok(run(&mut docker(&["exec", &self.name, "sh", "-c", script]))?
            .trim()
            .into())
    }

    fn markers(&self) -> Result<String> {
        self.shell("psql -qc 'SELECT pg_switch_wal()' >/dev/null; cd /tmp/data/pg_wal; for f in 0*; do pg_waldump -r XLOG $f; done 2>&1 | grep -c NOOP || true")
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _removed = run(&mut docker(&["rm", "--force", "--volumes", &self.name]));
    }
}

#[rustfmt::skip]
const REPORTS: &[(&str, &str)] = &[
    // A clean transaction sends nothing.
    ("SELECT 1", "[1], SELECT 1, I"),
    ("INSERT INTO t VALUES (1)", "INSERT 0 1, I"),
    ("UPDATE t SET a = 2 RETURNING a", "[2], committing UPDATE 1, UPDATE 1, I"),
    ("MERGE INTO t USING (SELECT) s ON false WHEN NOT MATCHED THEN INSERT VALUES (3) RETURNING a", "[3], committing MERGE 1, MERGE 1, I"),
    ("SELECT a FROM t WHERE a = 3 FOR UPDATE", "[3], committing SELECT 1, SELECT 1, I"),
    ("SELECT 1; BEGIN; DELETE FROM t; END /* last */ ;", "[1], SELECT 1, BEGIN, DELETE 2, committing COMMIT, COMMIT, I"),
    ("SET work_mem = '5MB'", "pins 128, SET, report s, pins 0, I"),
    ("SET work_mem = '5MB'", "pins 128, SET, pins 0, I"),
    ("BEGIN; SET LOCAL work_mem = '6MB'; COMMIT", "BEGIN, SET, COMMIT, I"),
    ("BEGIN; SET work_mem = '6MB'; ROLLBACK", "BEGIN, SET, ROLLBACK, I"),
    ("DO $$BEGIN EXECUTE 'PREPARE p AS SELECT 1'; END$$", "report P, DO, I"),
    ("DEALLOCATE ALL", "report D, DEALLOCATE ALL, I"),
    ("LISTEN a", "pins 128, LISTEN, pins 142, pins 130, pins 2, I"),
    ("UNLISTEN a", "pins 130, UNLISTEN, pins 142, pins 128, pins 0, I"),
    ("BEGIN; DECLARE c CURSOR FOR SELECT pg_advisory_lock(1)", "BEGIN, pins 1, DECLARE CURSOR, report m, T"),
    ("MOVE c; COMMIT", "MOVE 1, COMMIT, I"),
    ("SELECT pg_advisory_unlock(1)", "[t], SELECT 1, pins 0, I"),
    ("BEGIN; SET LOCAL synchronous_commit = off; INSERT INTO t VALUES (4); COMMIT", "BEGIN, SET, INSERT 0 1, report u, COMMIT, I"),
    ("SELECT current_setting('devral.gate', true) IS NULL", "[t], SELECT 1, I"),
    // A commit that fails leaves the session as cancellable as before.
    ("BEGIN; SAVEPOINT a; COMMIT PREPARED 'none'", "BEGIN, SAVEPOINT, ERROR 25001, E"),
    ("ROLLBACK TO a; SET LOCAL statement_timeout = 1; SELECT pg_sleep(600)", "ROLLBACK, SET, ERROR 57014, E"),
];

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Docker"]
async fn the_module_reports_and_marks_only_for_a_gate_and_any_postgresql_replays_it() -> Result<()>
{
    let server = Server::start().await?;
    let mut plain = Wire::connect(server.address, "").await?;
    let answer = plain
        .ask("SET work_mem = '5MB'; INSERT INTO t VALUES (1) RETURNING a; DELETE FROM t")
        .await?;
    assert_eq!(
        (&*answer, &*server.markers()?),
        ("SET, [1], INSERT 0 1, DELETE 1, I", "0")
    );
    let forged = server.shake_hands(&KEY.replace('0', "1")).await;
    assert_eq!(
        forged.err().map(|error| error.to_string()).as_deref(),
        Some("FATAL 28000")
    );

    let mut gate = server.shake_hands(KEY).await?;
    gate.ask("SELECT pg_current_xact_id(); CREATE TEMPORARY TABLE none (); ROLLBACK")
        .await?;
    gate.ask("SELECT pg_current_xact_id()").await?;
    assert_eq!(
        server.markers()?,
        "0",
        "a transaction that wrote no WAL began to"
    );
    for (sql, expected) in REPORTS {
        assert_eq!(gate.ask(sql).await?, *expected, "{sql}");
    }
    gate.ask("ROLLBACK").await?;
    gate.send(
        &[
            extended("INSERT INTO t VALUES (5) RETURNING a"),
            parse("", "-- ping"),
            sync(),
        ]
        .concat(),
    )
    .await?;
    assert_eq!(
        gate.answer().await?,
        "shape 1, 1, 2, [5], INSERT 0 1, shape 0, 1, committing, I"
    );
    assert_eq!(server.markers()?, "7");

    commands_need_the_handshake(&server).await?;

    server.shell("kill -QUIT $(head -n 1 /tmp/data/postmaster.pid)")?;
    let recovered = "psql app -Atc \"SELECT sum(a) FROM t HAVING current_setting('shared_preload_libraries') = ''\" | grep .";
    assert_eq!(
        eventually("the recovery", async || server.shell(recovered)).await?,
        "9"
    );
    Ok(())
}

async fn commands_need_the_handshake(server: &Server) -> Result<()> {
    // A session with no statements, and one setting that only a superuser may make.
    let setting = b"log_min_duration_statement\0\x0d\x05\0\0\0\x0a7000\0";
    let length = (setting.len() as u32).to_be_bytes();
    let parts: [&[u8]; 8] = [
        b"a",
        &[0; 8],
        &[0, 0, 0, 5, 0, 0, 0, 0, 0],
        &length,
        setting,
        &[0; 4],
        b"I",
        &[0; 13],
    ];
    let request = [
        frame(b'C', &[b"S\0"]),
        frame(b'd', &parts),
        query("SHOW log_min_duration_statement"),
    ]
    .concat();
    for (mut wire, answer) in [
        (server.shake_hands(KEY).await?, "report a, [7s], SHOW, I"),
        (Wire::connect(server.address, "").await?, "3, [-1], SHOW, I"),
    ] {
        wire.send(&request).await?;
        assert_eq!(wire.answer().await?, answer);
    }
    Ok(())
}
