//! An app to stand behind the distributor.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use bytes::Bytes;
use http_body_util::{BodyExt, Either, Full};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpSocket};
use tokio::sync::watch;
use tokio::task::JoinSet;

pub struct App {
    pub address: SocketAddr,
    pub state: Arc<State>,
    server: JoinSet<()>,
}

#[derive(Default)]
pub struct State {
    pub unready: AtomicBool,
    /// Close the connection, with no answer, on this many of the next requests.
    pub to_drop: AtomicUsize,
    /// Neither counts readiness checks.
    requests: AtomicUsize,
    connections: AtomicUsize,
    released: watch::Sender<bool>,
}

impl App {
    pub fn start() -> Self {
        Self::on(reserve_port())
    }

    pub fn on(socket: TcpSocket) -> Self {
        let (address, state) = (socket.local_addr().unwrap(), Arc::<State>::default());
        let mut server = JoinSet::new();
        server.spawn(serve(socket.listen(4096).unwrap(), state.clone()));
        Self {
            address,
            state,
            server,
        }
    }

    pub fn requests(&self) -> usize {
        self.state.requests.load(SeqCst)
    }

    pub fn connections(&self) -> usize {
        self.state.connections.load(SeqCst)
    }

    /// Lets every request for `/slow` finish, now and later.
    pub fn release(&self) {
        self.state.released.send_replace(true);
    }

    /// Closes every socket at once, as the kernel does for a killed process.
    pub async fn kill(&mut self) {
        self.server.shutdown().await;
    }
}

/// A port that refuses connections until it is listened on.
pub fn reserve_port() -> TcpSocket {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    socket
}

/// Bytes with a long period, so that any that are misplaced show.
pub fn pattern(length: usize) -> Bytes {
    let block = (0..65_521_u32).map(|index| (index.wrapping_mul(2_654_435_761) >> 24) as u8);
    let block: Vec<u8> = block.collect();
    Bytes::from(block.repeat(length / block.len() + 1)).slice(..length)
}

/// A server that answers every request with `response`, and closes.
pub fn canned(response: impl Into<Bytes>) -> SocketAddr {
    let (listener, response) = (reserve_port().listen(16).unwrap(), response.into());
    let address = listener.local_addr().unwrap();
    tokio::spawn(async move {
        while let Ok((mut stream, _)) = listener.accept().await {
            let _ = stream.read(&mut [0; 4096]).await;
            let _ = stream.write_all(&response).await;
        }
    });
    address
}

async fn serve(listener: TcpListener, state: Arc<State>) {
    let mut connections = JoinSet::new();
    loop {
        let (stream, _) = devral_service::http::accept(&listener).await;
        let (state, used) = (state.clone(), AtomicBool::new(false));
        let service = service_fn(move |request: Request<Incoming>| {
            if request.uri().path() != "/readyz" {
                state.requests.fetch_add(1, SeqCst);
                let is_new = !used.swap(true, SeqCst);
                state.connections.fetch_add(is_new.into(), SeqCst);
            }
            respond(state.clone(), request)
        });
        let connection = http1::Builder::new().serve_connection(TokioIo::new(stream), service);
        connections.spawn(connection.with_upgrades());
    }
}

async fn respond(
    state: Arc<State>,
    request: Request<Incoming>,
) -> io::Result<Response<Either<Full<Bytes>, Incoming>>> {
    let whole = |body: Bytes| Either::Left(Full::new(body));
    let status = |status: u16| Response::builder().status(status);
    let path = request.uri().path().to_owned();
    let drops = || {
        state
            .to_drop
            .fetch_update(SeqCst, SeqCst, |left| left.checked_sub(1))
    };
    let response = match path.as_str() {
        "/readyz" if request.headers()["host"] != "app.test" => status(400).body(whole("".into())),
        "/readyz" if state.unready.load(SeqCst) => status(503).body(whole("".into())),
        "/readyz" => status(200).body(whole("".into())),
        _ if drops().is_ok() => return Err(io::Error::other("closing")),
        "/echo" => status(200).body(Either::Right(request.into_body())),
        "/refuse" => status(403).body(whole("no".into())),
        "/socket" => {
            tokio::spawn(async move {
                let mut socket = TokioIo::new(hyper::upgrade::on(request).await.unwrap());
                socket.write_all(b"hello ").await?;
                let (mut from, mut to) = tokio::io::split(socket);
                tokio::io::copy(&mut from, &mut to).await
            });
            let accepted = status(101).header("sec-websocket-accept", "yes");
            accepted
                .header("upgrade", "websocket")
                .body(whole("".into()))
        }
        path if path.starts_with("/bytes/") => {
            status(200).body(whole(pattern(path[7..].parse().unwrap())))
        }
        path => {
            let mut seen = format!("{} {}\n", request.method(), request.uri());
            for (name, value) in request.headers() {
                seen += &format!("{name}: {}\n", value.to_str().unwrap());
            }
            let body = request
                .collect()
                .await
                .map_err(io::Error::other)?
                .to_bytes();
            if path == "/slow" {
                let _ = state.released.subscribe().wait_for(|yes| *yes).await;
            }
            status(200).body(whole([seen.as_bytes(), &body].concat().into()))
        }
    };
    Ok(response.unwrap())
}
