//! Authenticated HTTP calls between the store's parts, and the server's half of them.

use std::{io, net::SocketAddr, sync::Arc, time::Duration};

use anyhow::{Context, anyhow};
use bytes::Bytes;
use http_body_util::{BodyExt, Full, Limited};
use hyper::{
    HeaderMap, Method, Request, Response, StatusCode,
    body::Incoming,
    header::{AUTHORIZATION, HOST},
};
use hyper_util::rt::TokioIo;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;
use tokio::{net::TcpStream, time::timeout};
use tokio_util::task::AbortOnDropHandle;

use crate::{
    Stream, Tls,
    pool::{Connection, Pool},
};

const ANSWER_LIMIT: usize = 1 << 20;

/// The cluster's credentials and a pool of connections. Clones share both.
#[derive(Clone)]
pub struct Link {
    bearer: Arc<str>,
    tls: Option<Tls>,
    pool: Arc<Pool>,
    drains: bool,
}

impl Link {
    pub fn new(token: impl AsRef<str>, tls: Option<Tls>) -> Self {
        Self {
            bearer: format!("Bearer {}", token.as_ref().trim()).into(),
            tls,
            pool: Arc::default(),
            drains: false,
        }
    }

    /// A gate's link. The nodes that it watches wait for its word before they hand over.
    pub fn of_gate(self) -> Self {
        Self {
            drains: true,
            ..self
        }
    }

    pub(crate) fn drains(&self) -> bool {
        self.drains
    }

    pub fn tls(&self) -> Option<&Tls> {
        self.tls.as_ref()
    }

    /// A secret for one purpose, which every part of the cluster derives alike from its token.
    pub fn derive(&self, purpose: &[u8]) -> [u8; 32] {
        let token = Sha256::digest(self.bearer.as_bytes());
        Sha256::digest([&Sha256::digest(purpose)[..], &token].concat()).into()
    }

    /// What a gate shows the server module in its handshake.
    pub fn module_key(&self) -> String {
        let key: [u8; 32] = self.derive(b"module");
        key.map(|byte| format!("{byte:02x}")).concat()
    }

    pub async fn get(
        &self,
        address: SocketAddr,
        path: &str,
        deadline: Duration,
    ) -> anyhow::Result<(StatusCode, Bytes)> {
        self.call(Method::GET, address, path, Bytes::new(), deadline)
            .await
    }

    /// Sends the request at most once. After an error its outcome is unknown.
    pub async fn post(
        &self,
        address: SocketAddr,
        path: &str,
        body: impl Into<Bytes>,
        deadline: Duration,
    ) -> anyhow::Result<(StatusCode, Bytes)> {
        self.call(Method::POST, address, path, body.into(), deadline)
            .await
    }

    /// The server's side of a new connection. The caller bounds how long the handshake may take.
    pub async fn accept(&self, socket: TcpStream) -> io::Result<Stream> {
        socket.set_nodelay(true)?;
        match &self.tls {
            Some(tls) => tls.accept_peer(socket).await,
            None => Ok(Stream::Left(socket)),
        }
    }

    /// Whether a request carries the cluster's token, compared in constant time.
    pub fn authorised(&self, headers: &HeaderMap) -> bool {
        headers
            .get(AUTHORIZATION)
            .is_some_and(|given| self.is_bearer(given.as_bytes()))
    }

    pub(crate) fn is_bearer(&self, given: &[u8]) -> bool {
        given.ct_eq(self.bearer.as_bytes()).into()
    }

    pub(crate) fn bearer(&self) -> &str {
        &self.bearer
    }

    /// The caller's side of a new connection.
    pub(crate) async fn secure(&self, socket: TcpStream) -> io::Result<Stream> {
        socket.set_nodelay(true)?;
        match &self.tls {
            Some(tls) => tls.connect(socket).await,
            None => Ok(Stream::Left(socket)),
        }
    }

    /// A GET on a connection of its own, whose body lasts as long as the connection is kept.
    pub(crate) async fn stream(
        &self,
        socket: TcpStream,
        path: &str,
    ) -> anyhow::Result<(Connection, Response<Incoming>)> {
        let request = self.request(Method::GET, socket.peer_addr()?, path, Bytes::new())?;
        let mut connection = self.handshake(socket).await?;
        let response = connection.sender.send_request(request).await?;
        Ok((connection, response))
    }

    pub(crate) async fn call(
        &self,
        method: Method,
        address: SocketAddr,
        path: &str,
        body: Bytes,
        deadline: Duration,
    ) -> anyhow::Result<(StatusCode, Bytes)> {
        let request = self.request(method, address, path, body)?;
        timeout(deadline, self.exchange(address, request))
            .await
            .unwrap_or_else(|_| Err(anyhow!("no answer within {deadline:?}")))
            .inspect_err(|_| self.pool.forget(address))
            .with_context(|| format!("{path} at {address}"))
    }

    /// A connection returns to the pool only after a whole answer, so one that timed out is never reused.
    async fn exchange(
        &self,
        address: SocketAddr,
        request: Request<Full<Bytes>>,
    ) -> anyhow::Result<(StatusCode, Bytes)> {
        let mut connection = self.connection(address).await?;
        let (head, body) = connection.sender.send_request(request).await?.into_parts();
        let body = Limited::new(body, ANSWER_LIMIT)
            .collect()
            .await
            .map_err(|error| anyhow!(error))?;
        self.pool.put(address, connection);
        Ok((head.status, body.to_bytes()))
    }

    async fn connection(&self, address: SocketAddr) -> anyhow::Result<Connection> {
        while let Some(mut idle) = self.pool.take(address) {
            if idle.sender.ready().await.is_ok() {
                return Ok(idle);
            }
        }
        self.handshake(TcpStream::connect(address).await?).await
    }

    async fn handshake(&self, socket: TcpStream) -> anyhow::Result<Connection> {
        let stream: Stream = self.secure(socket).await?;
        let (sender, driver) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
        Ok(Connection {
            sender,
            _driver: AbortOnDropHandle::new(tokio::spawn(driver)),
        })
    }

    fn request(
        &self,
        method: Method,
        address: SocketAddr,
        path: &str,
        body: Bytes,
    ) -> anyhow::Result<Request<Full<Bytes>>> {
        Ok(Request::builder()
            .method(method)
            .uri(path)
            .header(HOST, address.to_string())
            .header(AUTHORIZATION, &*self.bearer)
            .body(Full::new(body))?)
    }
}
