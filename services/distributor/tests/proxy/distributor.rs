//! The distributor's process, and clients of it.

use std::net::SocketAddr;
use std::process::Stdio;

use bytes::Bytes;
use devral_service::admin;
use devral_testkit::announced_addresses;
use http_body_util::{BodyExt, Full};
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper::{Method, Request, Response};
use hyper_util::rt::TokioIo;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::process::{Child, Command};
use tokio::task::JoinHandle;
use tokio::time::timeout;

use crate::PATIENCE;
use crate::app::App;

pub const NO_CHECKS: (&str, &str) = ("DEVRAL_READY_CHECKS", "false");
pub const ROUND_ROBIN: (&str, &str) = ("DEVRAL_BALANCE", "round-robin");

pub struct Distributor {
    pub address: SocketAddr,
    pub admin: SocketAddr,
    pub process: Child,
}

fn binary() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_devral-distributor"));
    command.env_clear().kill_on_drop(true);
    command
}

impl Distributor {
    /// Returns once every app is in rotation.
    pub async fn over(apps: &[&App], settings: &[(&str, &str)]) -> Self {
        let addresses: Vec<_> = apps.iter().map(|app| app.address).collect();
        let distributor = Self::start(&addresses, settings).await;
        for address in addresses {
            distributor.command("await", address).await.unwrap();
        }
        distributor
    }

    /// Its timeouts are long unless `settings` shortens them, so a slow machine changes nothing.
    pub async fn start(upstreams: &[SocketAddr], settings: &[(&str, &str)]) -> Self {
        let upstreams: Vec<_> = upstreams.iter().map(ToString::to_string).collect();
        let timeouts = ["READY", "CONNECT", "CLIENT", "UPSTREAM_IDLE"];
        let mut process = binary()
            .envs([("DEVRAL_LISTEN_PORT", "0"), ("DEVRAL_ADMIN_PORT", "0")])
            .envs(timeouts.map(|name| (format!("DEVRAL_{name}_TIMEOUT"), "10m")))
            .env("DEVRAL_READY_HOST", "app.test")
            .env("DEVRAL_READY_INTERVAL", "100ms")
            .env("DEVRAL_UPSTREAM", upstreams.join(","))
            .envs(settings.iter().copied())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let [address, admin] = announced_addresses(&mut process).await;
        Self {
            address,
            admin,
            process,
        }
    }

    /// Starts a subcommand, which must succeed.
    pub fn command(&self, name: &str, address: SocketAddr) -> JoinHandle<()> {
        let mut command = binary();
        command.env("DEVRAL_ADMIN_PORT", self.admin.port().to_string());
        command.args([name, &address.to_string()]);
        tokio::spawn(async move {
            let output = command.output().await.unwrap();
            assert!(output.status.success(), "{output:?}");
        })
    }

    pub fn signal(&self, signal: Signal) {
        let pid = Pid::from_raw(self.process.id().unwrap() as i32);
        kill(pid, signal).unwrap();
    }

    pub async fn metric(&self, name: &str) -> usize {
        let metrics = admin::call(self.admin, Method::GET, "/metrics", PATIENCE).await;
        let (metrics, name) = (metrics.unwrap(), format!("devral_distributor_{name} "));
        let value = metrics.lines().find_map(|line| line.strip_prefix(&name));
        value.unwrap().parse().unwrap()
    }

    pub fn peak_megabytes(&self) -> usize {
        let status = format!("/proc/{}/status", self.process.id().unwrap());
        let status = std::fs::read_to_string(status).unwrap();
        let mut words = status.split_once("VmHWM:").unwrap().1.split_whitespace();
        words.next().unwrap().parse::<usize>().unwrap() / 1024
    }

    /// Connects and sends `text`, in which `|` ends a line.
    pub async fn open(&self, text: &str) -> TcpStream {
        let mut stream = TcpStream::connect(self.address).await.unwrap();
        // A refusal can come before all of it is sent.
        let _ = stream.write_all(text.replace('|', "\r\n").as_bytes()).await;
        stream
    }

    /// Everything that comes back for `text`.
    pub async fn raw(&self, text: &str) -> String {
        rest(self.open(text).await).await
    }

    pub async fn client(&self) -> Client {
        let (sender, connection) = handshake(TokioIo::new(self.open("").await)).await.unwrap();
        tokio::spawn(connection);
        Client(sender)
    }

    /// Sends a request on a new connection, and gives its status later.
    pub async fn begin(&self, line: &'static str, key: Option<&'static str>) -> JoinHandle<u16> {
        let mut client = self.client().await;
        tokio::spawn(async move {
            let response = client.send(line, key, "body".into()).await;
            response.unwrap().status().as_u16()
        })
    }

    pub async fn status(&self, line: &'static str) -> u16 {
        self.begin(line, None).await.await.unwrap()
    }
}

/// What is left to read, up to the close or a reset.
pub async fn rest(mut stream: TcpStream) -> String {
    let mut bytes = Vec::new();
    let _reset = timeout(PATIENCE, stream.read_to_end(&mut bytes))
        .await
        .unwrap();
    String::from_utf8_lossy(&bytes).into_owned()
}

pub async fn read_through(stream: &mut TcpStream, end: &str) -> String {
    let mut text = String::new();
    while !text.ends_with(end) {
        let byte = timeout(PATIENCE, stream.read_u8()).await.expect(&text);
        text.push(byte.expect(&text).into());
    }
    text
}

/// One kept-alive connection.
pub struct Client(SendRequest<Full<Bytes>>);

impl Client {
    /// `line` is a method and a path; `key` is an idempotency key.
    pub async fn send(
        &mut self,
        line: &str,
        key: Option<&str>,
        body: Bytes,
    ) -> hyper::Result<Response<Bytes>> {
        let (method, path) = line.split_once(' ').unwrap();
        let mut request = Request::builder()
            .method(method)
            .uri(path)
            .header("host", "a");
        if let Some(key) = key {
            request = request.header("idempotency-key", key);
        }
        let exchange = async {
            self.0.ready().await?;
            let response = self.0.send_request(request.body(body.into()).unwrap());
            let (head, body) = response.await?.into_parts();
            Ok(Response::from_parts(head, body.collect().await?.to_bytes()))
        };
        timeout(PATIENCE, exchange).await.unwrap()
    }

    pub async fn get(&mut self, path: &str) -> hyper::Result<Response<Bytes>> {
        self.send(&format!("GET {path}"), None, Bytes::new()).await
    }
}
