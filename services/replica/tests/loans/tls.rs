//! Each `sslmode`, against a PostgreSQL that takes only TLS.

use crate::replica::Replica;
use crate::store::docker;
use crate::until;

const SERVER: &str = "set -e; cd /tmp
    new() { name=$1; shift; openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes \
        -subj /CN=$name -keyout $name.key -out $name.crt \"$@\"; }
    new ours; new other
    new server -CA ours.crt -CAkey ours.key -addext basicConstraints=CA:FALSE \
        -addext subjectAltName=DNS:localhost
    echo secret > password; initdb -N -U postgres --pwfile password data
    echo 'hostssl all all all scram-sha-256' > data/pg_hba.conf; mv server.* data
    exec postgres -D data -k /tmp -h 0.0.0.0 -c ssl=on";

struct Container(String);

impl Drop for Container {
    fn drop(&mut self) {
        let mut remove = std::process::Command::new("docker");
        let _ = remove.args(["rm", "-fv", &self.0]).output();
    }
}

#[tokio::test]
#[ignore = "needs Docker"]
async fn each_sslmode_checks_what_libpq_would() {
    let image = concat!("devral-store:", env!("CARGO_PKG_VERSION"));
    let run = [
        "run",
        "-d",
        "--no-healthcheck",
        "-p",
        "127.0.0.1::5432",
        image,
    ];
    let server = Container(docker(&[&run[..], &["sh", "-c", SERVER]].concat()).await);
    let address = docker(&["port", &server.0, "5432"]).await;
    let port = address.rsplit(':').next().unwrap();
    let url = |host: &str, query: &str| {
        format!("postgres://postgres:secret@{host}:{port}/postgres?hostaddr=127.0.0.1&{query}")
    };
    Replica::ready(&url("localhost", "sslmode=prefer"), &[]).await;

    let folder = tempfile::tempdir().unwrap();
    for name in ["ours", "other"] {
        let root = docker(&["exec", &server.0, "cat", &format!("/tmp/{name}.crt")]).await;
        std::fs::write(folder.path().join(name), root).unwrap();
    }
    for (host, mode, root, refusal) in [
        ("localhost", "require", None, None),
        ("localhost", "verify-full", Some("ours"), None),
        ("127.0.0.1", "verify-ca", Some("ours"), None),
        (
            "127.0.0.1",
            "verify-full",
            Some("ours"),
            Some("not valid for name"),
        ),
        (
            "localhost",
            "verify-full",
            Some("other"),
            Some("UnknownIssuer"),
        ),
        ("localhost", "require", Some("other"), Some("UnknownIssuer")),
        ("localhost", "disable", None, Some("no encryption")),
    ] {
        let root = root.map(|name| format!("&sslrootcert={}", folder.path().join(name).display()));
        let url = url(host, &format!("sslmode={mode}{}", root.unwrap_or_default()));
        let replica = Replica::start(&url, &[("DEVRAL_POOL_SIZE", "1")]).await;
        until("it has tried", async || {
            replica.metric("pool_warmed").await == 1.0
        })
        .await;
        match (replica.readiness().await, refusal) {
            (Ok(_), None) => assert_eq!(replica.api.call("GET /loans").await.status, 200),
            (Err(reason), Some(cause)) if reason.contains(cause) => {}
            (readiness, _) => panic!("{url}: {readiness:?}"),
        }
    }
}
