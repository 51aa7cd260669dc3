//! Shared backends: the gate against PgBouncer in transaction mode, each with 20 on the same primary.

use anyhow::{Context, ensure};

use crate::cluster::{Cluster, Make};
use crate::pgbench::{SCRIPTS, fill, pgbench, tps};
use crate::report::{Report, Unit};
use crate::{Options, eventually};

/// The subject, its service, and its process.
const SUBJECTS: [[&str; 3]; 2] = [
    ["devral", "gate", "devral-gate"],
    ["PgBouncer", "pgbouncer", "pgbouncer"],
];
/// pgbench takes 30 ms over a usual password. This role's is quick, for the rows that do not time logins.
const CROWD: &str = "crowd";
const IDLE_CLIENTS: u32 = 10_000;

struct Row {
    name: String,
    role: &'static str,
    arguments: Vec<String>,
}

fn rows() -> Vec<Row> {
    let mut rows: Vec<Row> = Vec::new();
    for (name, script) in SCRIPTS {
        let mut add = |what: String, role, clients: u32, threads: u32, option: String| {
            rows.push(Row {
                name: format!("Pooling, {name}, {what}"),
                role,
                arguments: vec![
                    format!("--builtin={script}"),
                    format!("--client={clients}"),
                    format!("--jobs={threads}"),
                    option,
                ],
            });
        };
        for protocol in ["simple", "prepared"] {
            for clients in [8, 500] {
                // A thread blocks while it prepares, and its other clients may hold every backend.
                let blocks: bool = protocol == "prepared" && script != "select-only";
                let threads: u32 = if blocks { clients } else { 2 };
                add(
                    format!("{protocol}, {clients} clients"),
                    CROWD,
                    clients,
                    threads,
                    format!("--protocol={protocol}"),
                );
            }
        }
        add("a connection each".into(), "app", 8, 8, "--connect".into());
    }
    rows.sort_by_key(|row| row.role);
    rows
}

pub async fn measure(options: &Options, report: &Report) -> anyhow::Result<()> {
    let cluster = Cluster::up(Make::DevralSharing).await?;
    fill(&cluster).await?;
    start_pgbouncer(&cluster).await?;
    for [subject, service, process] in SUBJECTS {
        let kilobytes: f64 = idle_client(&cluster, service, process).await?;
        report.add(
            "Pooling, memory for an idle client",
            Unit::Kilobytes,
            subject,
            kilobytes,
        );
    }
    let (time, mut subjects) = (format!("--time={}", options.seconds), SUBJECTS);
    for row in rows() {
        let arguments = Vec::from_iter(
            row.arguments
                .iter()
                .map(String::as_str)
                .chain(["--no-vacuum", &time]),
        );
        keep_backends_open(&cluster, row.role).await?;
        for _ in 0..options.rounds() {
            for [subject, service, _] in subjects {
                let output: String =
                    pgbench(&cluster, &url(&cluster, row.role, service), &arguments).await?;
                report.add_turn(&row.name, Unit::PerSecond, subject, tps(&output)?);
            }
            subjects.reverse();
        }
    }
    Ok(())
}

/// The gate closes the backends of clients that have left, where PgBouncer keeps them for minutes.
/// So twenty clients that are almost idle stay connected to it, as an app's would.
async fn keep_backends_open(cluster: &Cluster, role: &str) -> anyhow::Result<()> {
    let script: &str = r"kill $(cat /data/keeper) 2>/dev/null
        printf '%s\n' 'SELECT;' '\sleep 500 ms' | pgbench --no-vacuum --client=20 --time=3600 --file=- $0 >/dev/null 2>&1 &
        echo $! >/data/keeper";
    let command: [&str; 4] = ["sh", "-c", script, &url(cluster, role, "gate")];
    cluster.stack.exec("pgbouncer", &command).await.map(drop)
}

fn url(cluster: &Cluster, role: &str, host: &str) -> String {
    format!("postgresql://{role}:{}@{host}:5432/app", cluster.password)
}

/// It gets the stored verifiers, with which its logins are quickest.
async fn start_pgbouncer(cluster: &Cluster) -> anyhow::Result<()> {
    let primary: String = cluster.healthy_primary().await?;
    let sql: String = format!(
        "SET scram_iterations = 1; CREATE ROLE {CROWD} LOGIN PASSWORD '{}' IN ROLE app;
        SELECT format('\"%s\" \"%s\"', rolname, rolpassword) FROM pg_authid WHERE rolname IN ('app', '{CROWD}')",
        cluster.password
    );
    let users: String = cluster
        .stack
        .exec(&primary, &["psql", "-qAtc", &sql])
        .await?;
    let write: &str = r#"echo "app = host=$0" >/data/databases; echo "$1" >/data/users"#;
    cluster
        .stack
        .exec("pgbouncer", &["sh", "-c", write, &primary, &users])
        .await?;
    let url: String = url(cluster, CROWD, "pgbouncer");
    let ask = async || {
        cluster
            .stack
            .exec("pgbouncer", &["psql", &url, "-c", "SELECT"])
            .await
    };
    eventually("PgBouncer", ask).await.map(drop)
}

/// The growth of the process, once each client has logged in and had one answer.
async fn idle_client(cluster: &Cluster, service: &str, process: &str) -> anyhow::Result<f64> {
    let (stack, url) = (&cluster.stack, url(cluster, CROWD, service));
    let before: f64 = stack.megabytes(service, process).await?;
    let script: String = format!(
        r"printf '%s\n' 'SELECT 1 AS one \gset' '\if :client_id = {last}' '\shell touch /data/{service}' '\endif' '\sleep 10 s' |
            pgbench --no-vacuum --client={IDLE_CLIENTS} --jobs=4 --transactions=1 --file=- $0",
        last = IDLE_CLIENTS - 1
    );
    let grown = async {
        let mark: String = format!("/data/{service}");
        eventually("the idle clients", async || {
            stack.exec("pgbouncer", &["test", "-e", &mark]).await
        })
        .await?;
        tokio::time::sleep(std::time::Duration::from_secs(3)).await;
        let count: &str = r"cat /proc/net/tcp* | grep -c ':1538 [0-9A-F:]* 01 '";
        let open: u32 = stack
            .exec(service, &["sh", "-c", count])
            .await?
            .trim()
            .parse()?;
        ensure!(open >= IDLE_CLIENTS, "only {open} clients are connected");
        stack.megabytes(service, process).await
    };
    let command: [&str; 4] = ["sh", "-c", &script, &url];
    let (_, after) =
        tokio::try_join!(stack.exec("pgbouncer", &command), grown).context("idle clients")?;
    Ok((after - before) * 1000.0 / f64::from(IDLE_CLIENTS))
}
