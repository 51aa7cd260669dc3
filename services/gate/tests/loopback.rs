//! A gate that has no primary: what it does by itself.

use std::net::SocketAddr;

use anyhow::Result;
use devral_gate::{Config, Gate, serve};
use devral_service::{Settings, http::raise_file_limit};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpSocket, TcpStream},
    task::JoinSet,
};

const LOGIN: &[u8] = b"\0\0\0\x12\0\x03\0\0user\0app\0\0";
const TLS_REQUEST: &[u8] = b"\0\0\0\x08\x04\xd2\x16\x2f";
const GSS_REQUEST: &[u8] = b"\0\0\0\x08\x04\xd2\x16\x30";
const CANCEL: &[u8] = b"\0\0\0\x10\x04\xd2\x16\x2epid_key_";

fn start(
    limit: &str,
    hold: &str,
    shutdown: impl Future<Output = ()> + Send + 'static,
) -> Result<SocketAddr> {
    let settings = [
        ("DEVRAL_CONNECTION_LIMIT", limit),
        ("DEVRAL_HOLD_TIMEOUT", hold),
    ];
    let gate = Gate::new(Config::read(Settings::from_pairs(settings))?, "token");
    let socket = TcpSocket::new_v4()?;
    socket.bind(([127, 0, 0, 1], 0).into())?;
    let address = socket.local_addr()?;
    tokio::spawn(serve(socket.listen(1024)?, gate, shutdown));
    Ok(address)
}

fn gate(limit: &str, hold: &str) -> Result<SocketAddr> {
    start(limit, hold, std::future::pending())
}

async fn send(gate: SocketAddr, bytes: &[u8]) -> Result<TcpStream> {
    let mut client = TcpStream::connect(gate).await?;
    client.write_all(bytes).await?;
    Ok(client)
}

/// All that the gate says before it closes, with `|` between an error's fields.
async fn heard(mut client: TcpStream) -> String {
    let mut bytes = Vec::new();
    let _reset_over_unread_input = client.read_to_end(&mut bytes).await;
    String::from_utf8_lossy(&bytes).replace('\0', "|")
}

#[tokio::test]
async fn held_clients_count_exactly_and_are_told_of_a_shutdown() -> Result<()> {
    let (stop, stopped) = tokio::sync::oneshot::channel::<()>();
    let gate = start("16", "1m", async { drop(stopped.await) })?;
    let mut clients = JoinSet::new();
    for _ in 0..32 {
        clients.spawn(heard(send(gate, LOGIN).await?));
    }
    for _ in 0..16 {
        let said = clients.join_next().await.unwrap()?;
        assert!(
            said.contains("|C53300|Msorry, too many clients already|"),
            "{said}"
        );
    }
    assert_eq!(
        heard(send(gate, CANCEL).await?).await,
        "",
        "a cancel request needs no slot"
    );
    drop(stop);
    for said in clients.join_all().await {
        assert!(said.contains("|C57P01|"), "{said}");
    }
    Ok(())
}

#[tokio::test]
async fn a_held_client_that_leaves_frees_its_slot() -> Result<()> {
    let gate = gate("1", "1m")?;
    for _ in 0..3 {
        let mut client = send(gate, LOGIN).await?;
        client.shutdown().await?;
        assert_eq!(heard(client).await, "");
    }
    Ok(())
}

#[tokio::test]
async fn encryption_is_declined_and_a_long_hold_ends_with_its_reason() -> Result<()> {
    let said = heard(
        send(
            gate("1", "50ms")?,
            &[GSS_REQUEST, TLS_REQUEST, LOGIN].concat(),
        )
        .await?,
    )
    .await;
    assert!(said.starts_with("NNE"), "{said}");
    assert!(
        said.contains("|C57P03|") && said.contains("no store node answers"),
        "{said}"
    );
    Ok(())
}

#[tokio::test]
async fn garbage_is_refused_with_its_cause() -> Result<()> {
    let gate = gate("1", "1m")?;
    for (bytes, cause) in [
        (&b"GET / HTTP/1.1\r\n\r\n"[..], "invalid startup packet"),
        (b"\x7f\xff\xff\xff\0\x03\0\0", "invalid startup packet"),
        (&TLS_REQUEST.repeat(9), "invalid startup packet"),
        (b"\0\0\0\x08\0\x02\0\0", "unsupported frontend protocol 2.0"),
    ] {
        let said = heard(send(gate, bytes).await?).await;
        assert!(said.contains(cause), "{said}");
    }
    Ok(())
}

#[tokio::test]
async fn idle_sockets_take_no_slot_and_are_evicted_or_timed_out() -> Result<()> {
    raise_file_limit()?;
    let gate = gate("1", "50ms")?;
    let mut idle = Vec::new();
    for _ in 0..600 {
        idle.push(send(gate, &LOGIN[..5]).await?);
    }
    assert!(heard(send(gate, LOGIN).await?).await.contains("|C57P03|"));
    assert!(
        heard(idle.remove(0))
            .await
            .contains("have not sent a startup packet")
    );
    assert!(
        heard(idle.pop().unwrap())
            .await
            .contains("no startup packet arrived within 5s")
    );
    Ok(())
}
