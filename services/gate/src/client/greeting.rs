//! From a new socket to its startup packet, through any request for encryption.

use devral_link::{Stream, Tls};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use crate::wire::{
    error::Fatal,
    startup::{HEAD, Kind, classify},
};

/// The first byte of a TLS handshake, which `sslnegotiation=direct` sends without asking.
const TLS_RECORD: u8 = 0x16;

/// Whole packets.
pub enum Wish {
    Login(Vec<u8>),
    Cancel(Vec<u8>),
}

/// Why a client goes no further.
pub enum Refusal {
    Gone,
    Told(Fatal),
}

impl From<std::io::Error> for Refusal {
    fn from(_: std::io::Error) -> Self {
        Self::Gone
    }
}

impl From<Fatal> for Refusal {
    fn from(fatal: Fatal) -> Self {
        Self::Told(fatal)
    }
}

/// `client` is empty only during a TLS handshake, so a caller that gives up can otherwise say why.
///
/// It never reads past a packet, so no plain text can slip into an encrypted session.
pub async fn greet(client: &mut Option<Stream>, tls: Option<&Tls>) -> Result<Wish, Refusal> {
    if let (Some(tls), Some(Stream::Left(socket))) = (tls, &client)
        && starts_with_tls(socket).await?
    {
        secure(client, tls).await?;
    }
    // A client may ask for GSSAPI, then for TLS, and then it must get to the point.
    for _ in 0..3 {
        let stream = client.as_mut().ok_or(Refusal::Gone)?;
        let plain = matches!(stream, Stream::Left(_));
        let mut head = [0; HEAD];
        stream.read_exact(&mut head).await?;
        let (kind, length) = classify(head)?;
        let mut packet = head.to_vec();
        packet.resize(length, 0);
        stream.read_exact(&mut packet[HEAD..]).await?;
        match (kind, tls) {
            // Most drivers cancel in plain text, whatever their session uses.
            (Kind::Cancel, _) => return Ok(Wish::Cancel(packet)),
            (Kind::Login, Some(_)) if plain => return Err(Fatal::TlsRequired.into()),
            (Kind::Login, _) => return Ok(Wish::Login(packet)),
            _ if !plain => break,
            (Kind::TlsRequest, Some(tls)) => {
                stream.write_all(b"S").await?;
                secure(client, tls).await?;
            }
            (Kind::TlsRequest | Kind::GssRequest, _) => stream.write_all(b"N").await?,
        }
    }
    Err(Fatal::Garbage.into())
}

async fn starts_with_tls(socket: &TcpStream) -> std::io::Result<bool> {
    let mut first = [0];
    socket.peek(&mut first).await?;
    Ok(first == [TLS_RECORD])
}

async fn secure(client: &mut Option<Stream>, tls: &Tls) -> std::io::Result<()> {
    if let Some(Stream::Left(socket)) = client.take() {
        // Boxed, so that a socket that only idles does not pay for a handshake's state.
        *client = Some(Box::pin(tls.accept_app(socket)).await?);
    }
    Ok(())
}
