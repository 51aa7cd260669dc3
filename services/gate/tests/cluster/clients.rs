//! Ordinary clients, too many of them, and sockets that are no clients at all.

use anyhow::Result;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};
use tokio_postgres::NoTls;

use crate::stack::{PASSWORD, Stack, code, connect, eventually};

const OPEN: &str = "devral_gate_connections";
const REJECTED: &str = "devral_gate_rejections_total";

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Docker"]
async fn the_limit_is_exact_and_postgresqls_own_tools_work() -> Result<()> {
    let stack = Stack::up(&[("DEVRAL_CONNECTION_LIMIT", "16")]).await?;
    let gate = stack.address()?;
    counts_are_exact(&stack).await?;
    a_slot_lasts_as_long_as_its_backend(&stack).await?;
    postgresqls_own_refusal_counts(&stack).await?;

    let url = format!("postgres://app:{PASSWORD}@gate/app");
    let run = |command: &[&str]| stack.exec("store-1", &[command, &[&url]].concat());
    run(&["pgbench", "--initialize"])?;
    for protocol in ["simple", "prepared"] {
        let report = run(&[
            "pgbench",
            "--client=8",
            "--transactions=20",
            "--protocol",
            protocol,
        ])?;
        assert!(report.contains("160/160"), "{report}");
    }
    assert_eq!(
        run(&["psql", "-Atc", "COPY pgbench_accounts TO STDOUT"])?
            .lines()
            .count(),
        100_000
    );

    let large: String = (0..2_000_000).map(|number| number.to_string()).collect();
    let echo = connect(gate)
        .await?
        .query_one("SELECT $1::text", &[&large])
        .await?;
    assert!(echo.get::<_, &str>(0) == large);

    logins_fail_as_they_do_on_postgresql(&stack).await?;

    // Protocol 3.2 is negotiated down.
    let mut newer = TcpStream::connect(gate).await?;
    newer
        .write_all(b"\0\0\0\x12\0\x03\0\x02user\0app\0\0")
        .await?;
    assert_eq!(newer.read_u8().await?, b'v');
    Ok(())
}

/// Each login is made through the gate and straight to the primary, and must end alike.
async fn logins_fail_as_they_do_on_postgresql(stack: &Stack) -> Result<()> {
    let primary = stack.primary()?;
    let roles = r#"CREATE ROLE "o'dd \ rôle" LOGIN PASSWORD 'p'; CREATE ROLE barred PASSWORD 'p';
        CREATE ROLE expired LOGIN PASSWORD 'p' VALID UNTIL '2001-01-01'; CREATE ROLE bare LOGIN;
        CREATE ROLE limited LOGIN PASSWORD 'p' CONNECTION LIMIT 0; CREATE ROLE copier LOGIN REPLICATION PASSWORD 'p';
        REVOKE CONNECT ON DATABASE template1 FROM PUBLIC"#;
    stack.exec(primary, &["psql", "-c", roles])?;
    let script = r#"PGPASSWORD=$2 psql -h "$0" -U "$1" -Atc 'SELECT current_user' "$3" 2>&1 | sed 's/.*FATAL: *//'"#;
    for (user, password, database, said) in [
        (r"o'dd \ rôle", "p", "app", r"o'dd \ rôle"),
        ("copier", "p", "dbname=app replication=database", "copier"),
        ("app", "wrong", "app", "password authentication failed"),
        ("nobody", "p", "app", "password authentication failed"),
        ("bare", "p", "app", "password authentication failed"),
        ("expired", "p", "app", "password authentication failed"),
        ("barred", "p", "app", "not permitted to log in"),
        ("limited", "p", "app", "too many connections for role"),
        ("app", PASSWORD, "none", "does not exist"),
        ("app", PASSWORD, "template1", "permission denied"),
        (
            "app",
            PASSWORD,
            "dbname=app options=-cwork_mem=x",
            "invalid value",
        ),
    ] {
        let log_in = |host| {
            stack.exec(
                "gate",
                &["sh", "-c", script, host, user, password, database],
            )
        };
        let through = log_in("127.0.0.1")?;
        assert!(through.contains(said), "{user}: {through}");
        assert_eq!(through, log_in(primary)?);
    }
    Ok(())
}

async fn counts_are_exact(stack: &Stack) -> Result<()> {
    let gate = stack.address()?;
    let logins: tokio::task::JoinSet<_> = (0..32).map(|_| connect(gate)).collect();
    let (admitted, refused): (Vec<_>, Vec<_>) =
        logins.join_all().await.into_iter().partition(Result::is_ok);
    assert_eq!(
        refused.into_iter().map(code).collect::<Vec<_>>(),
        ["53300"; 16]
    );
    let counts = [
        stack.metric(OPEN)?,
        stack.metric("devral_gate_connections_peak")?,
        stack.metric(REJECTED)?,
    ];
    assert_eq!(counts, [16.0, 17.0, 16.0]);

    let client = admitted
        .iter()
        .flatten()
        .next()
        .expect("sixteen were admitted");
    let keep_cancelling = async {
        for _ in 0..300 {
            client.cancel_token().cancel_query(NoTls).await?;
            tokio::time::sleep(std::time::Duration::from_millis(200)).await;
        }
        anyhow::bail!("no cancel request got through a full gate")
    };
    tokio::select! {
        slept = client.batch_execute("SELECT pg_sleep(600)") => assert_eq!(code(slept), "57014"),
        failed = keep_cancelling => return failed,
    }
    drop(admitted);
    stack.metric_reaches(OPEN, 0.0).await
}

async fn a_slot_lasts_as_long_as_its_backend(stack: &Stack) -> Result<()> {
    let gate = stack.address()?;
    let holder = connect(gate).await?;
    holder.batch_execute("SELECT pg_advisory_lock(1)").await?;
    // Otherwise PostgreSQL soon notices that the client has gone, and ends the backend itself.
    let unaware = "options=-cclient_connection_check_interval%3D0";
    let url = format!("postgres://app:{PASSWORD}@{gate}/app?{unaware}");
    let (leaver, connection) = tokio_postgres::connect(&url, NoTls).await?;
    let blocked = eventually("the second session's wait", async || {
        holder
            .query_one("SELECT FROM pg_locks WHERE NOT granted", &[])
            .await?;
        Ok(())
    });
    tokio::select! {
        _ = connection => anyhow::bail!("the connection ended"),
        _ = leaver.batch_execute("SELECT pg_advisory_lock(1)") => anyhow::bail!("it did not wait"),
        blocked = blocked => blocked?,
    }
    assert_eq!(
        stack.metric(OPEN)?,
        2.0,
        "its client has gone, but its backend still waits"
    );
    drop(holder);
    stack.metric_reaches(OPEN, 0.0).await
}

/// Connections that another gate holds count against the role's limit in PostgreSQL.
async fn postgresqls_own_refusal_counts(stack: &Stack) -> Result<()> {
    let primary = stack.primary()?;
    let url = format!("postgres://app:{PASSWORD}@{primary}/app");
    let gate = stack.address()?;
    let holder = connect(gate).await?;
    holder.batch_execute("SELECT pg_advisory_lock(2)").await?;
    let elsewhere =
        "for i in $(seq 15); do psql -c 'SELECT pg_advisory_lock(2)' $0 >/dev/null 2>&1 & done";
    stack.exec("gate", &["sh", "-c", elsewhere, &url])?;
    eventually("fifteen more sessions", async || {
        holder
            .query_one(
                "SELECT FROM pg_locks WHERE NOT granted HAVING count(*) = 15",
                &[],
            )
            .await?;
        Ok(())
    })
    .await?;
    assert_eq!(code(connect(gate).await), "53300");
    assert_eq!(stack.metric(REJECTED)?, 17.0);
    holder.batch_execute("SELECT pg_advisory_unlock(2)").await?;
    eventually("their end", async || {
        holder
            .query_one(
                "SELECT FROM pg_stat_activity WHERE usename = 'app' HAVING count(*) = 1",
                &[],
            )
            .await?;
        Ok(())
    })
    .await
}

/// Run in a container, because Docker's proxy for a published port does not outlive that many sockets.
const CROWD: &str = r#"
    ulimit -n 6000
    trap '' PIPE
    read -r gate _ < <(getent ahostsv4 gate)
    openings=('' "\0\0\x27\x10\0\x03\0\0$(printf %9000s)" 'GET / HT' '\0\0')
    for ((i = 0; i < 5000; i++)); do
        exec {socket}<>"/dev/tcp/$gate/5432"
        printf %b "${openings[i % 4]}" >&"$socket"
        crowd+=("$socket")
    done
    PGPASSWORD=$0 psql -h gate -U app -Atc "SELECT 'logged in'" app
    for socket in "${crowd[@]}"; do
        read -r -N 1 -u "$socket" tag && [ "$tag" = E ] && ((++refused))
    done
    echo "$refused refused"
"#;

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Docker"]
async fn five_thousand_idle_slow_and_garbled_clients_are_refused_within_a_memory_cap() -> Result<()>
{
    let stack = Stack::up(&[]).await?;
    stack.docker(&["update", "--memory=32m", "--memory-swap=32m"], "gate")?;
    let gate = stack.address()?;
    let bystander = connect(gate).await?;

    assert_eq!(
        stack.exec("store-1", &["bash", "-c", CROWD, PASSWORD])?,
        "logged in\n5000 refused\n"
    );
    bystander.batch_execute("SELECT 1").await?;
    assert_eq!(
        [
            stack.metric("devral_gate_connections_peak")?,
            stack.metric(REJECTED)?
        ],
        [2.0, 0.0]
    );

    // A transaction that is open at SIGTERM may finish.
    bystander.batch_execute("BEGIN").await?;
    stack.docker(&["kill", "--signal=TERM"], "gate")?;
    bystander.batch_execute("COMMIT").await?;
    assert_eq!(stack.docker(&["wait"], "gate")?.trim(), "0");
    Ok(())
}
