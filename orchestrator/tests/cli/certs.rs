//! `devral certs`, and the stack under TLS.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use devral_link::Tls;
use tokio::net::{TcpListener, TcpStream};

use crate::support::{Run, Stack, devral};

fn certs(folder: &Path, arguments: &[&str]) -> Run {
    Run::of(devral().arg("certs").arg(folder).args(arguments))
}

/// Whether the server accepts the client's certificate, and the client the server's.
async fn shake_hands(client: &Path, server: &Path) -> anyhow::Result<bool> {
    let (client, server) = (Tls::load(client)?, Tls::load(server)?);
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let dialled = TcpStream::connect(listener.local_addr()?).await?;
    let (client, server) = tokio::join!(
        client.connect(dialled),
        server.accept_peer(listener.accept().await?.0)
    );
    Ok(client.is_ok() && server.is_ok())
}

#[tokio::test]
async fn a_renewed_certificate_is_trusted_and_another_authoritys_is_not() {
    let home = tempfile::tempdir().unwrap();
    let [old, renewed, other] = ["old", "renewed", "other"].map(|name| home.path().join(name));
    certs(&old, &[]).ok();
    certs(&other, &[]).ok();
    fs::create_dir(&renewed).unwrap();
    for name in ["ca.crt", "ca.key"] {
        fs::copy(old.join(name), renewed.join(name)).unwrap();
    }
    fs::set_permissions(&renewed, fs::Permissions::from_mode(0o755)).unwrap();
    certs(&renewed, &[]).exits(2).says("chmod 700");
    fs::set_permissions(&renewed, fs::Permissions::from_mode(0o700)).unwrap();
    certs(&renewed, &[]).ok();
    assert!(shake_hands(&old, &renewed).await.unwrap());
    assert!(!shake_hands(&old, &other).await.unwrap());

    // This client trusts the server, so only the server can be the one to refuse.
    let both = [&old, &other].map(|folder| fs::read_to_string(folder.join("ca.crt")).unwrap());
    let as_windows_saves_it = format!("\u{feff}{}", both.concat().replace('\n', "\r\n"));
    fs::write(other.join("ca.crt"), as_windows_saves_it).unwrap();
    assert!(!shake_hands(&other, &old).await.unwrap());
}

#[test]
fn nothing_is_replaced_and_files_that_do_not_belong_together_are_refused() {
    let home = tempfile::tempdir().unwrap();
    let [ours, other] = ["ours", "other"].map(|name| home.path().join(name));
    certs(&ours, &["--name", "https://db"])
        .exits(2)
        .says("no scheme");
    certs(&ours, &[]).ok();
    let key = fs::read(ours.join("tls.key")).unwrap();
    certs(&ours, &[]).exits(1).says("nothing was changed");
    certs(&ours, &["--passwords"]).ok();
    assert_eq!(fs::read(ours.join("tls.key")).unwrap(), key);
    let [url, password] =
        ["url", "password"].map(|name| fs::read_to_string(ours.join(name)).unwrap());
    assert!(url.contains(&format!(":{password}@")));

    certs(&other, &[]).ok();
    for (name, cause) in [
        ("tls.key", "not the key of tls.crt"),
        ("ca.crt", "does not vouch"),
    ] {
        fs::copy(other.join(name), ours.join(name)).unwrap();
        let error = format!("{:#}", Tls::load(&ours).err().unwrap());
        assert!(error.contains(cause), "{error}");
    }
    for name in ["tls.crt", "tls.key"] {
        fs::remove_file(ours.join(name)).unwrap();
    }
    certs(&ours, &[]).exits(1).says("not an authority");
    assert!(!ours.join("tls.crt").exists());
}

#[test]
#[ignore = "needs Docker"]
fn with_tls_every_connection_is_encrypted_and_bound_to_its_login() {
    let stack = Stack::devral(&["tls"], &[("DEVRAL_APP_PASSWORD", "only-for-this-test")]);
    certs(&stack.folder().join("secrets"), &[]).ok();
    let stack = stack.up(&[]);
    let psql = |options: &str, query: &str| {
        let url = format!("postgresql://app:only-for-this-test@gate/app?{options}");
        stack.compose(&["exec", "-T", "store-1", "psql", "-Atc", query, &url])
    };
    let strict = "sslmode=verify-full&sslrootcert=/run/secrets/ca.crt&channel_binding=require";
    let encrypted = "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()";
    for negotiation in ["postgres", "direct"] {
        assert_eq!(
            psql(&format!("{strict}&sslnegotiation={negotiation}"), encrypted)
                .ok()
                .stdout,
            "t\n"
        );
    }
    assert_eq!(
        psql(strict, "SELECT repeat('x', 5000000)")
            .ok()
            .stdout
            .len(),
        5_000_001
    );
    psql("sslmode=disable", "SELECT")
        .exits(2)
        .says("the gate requires TLS");

    let interrupted = format!(
        "timeout -s INT 3 psql -c 'SELECT pg_sleep(60)' 'postgresql://app:only-for-this-test@gate/app?{strict}'"
    );
    stack
        .compose(&["exec", "-T", "store-1", "sh", "-c", &interrupted])
        .says("due to user request");
}
