//! The control port: status for peers and gates, operators' requests, and the gates' calls.

use crate::{
    brain::Brain,
    drain::{Drain, Gate},
    etcd::Register,
    postgres::{Barrier, Registry},
    watchers::{Watcher, Watchers},
};
use anyhow::Context;
use bytes::Bytes;
use devral_cluster::{
    Policy, Record, Stamped, Term,
    api::{NodeStatus, Request},
    node::{Node, Refusal},
    sharing::Ledger,
    versions::Abilities,
};
use devral_link::{Link, control::Route};
use devral_service::http::{self, Limits, Reply, reply, text};
use http_body_util::{BodyExt, Limited, StreamBody, combinators::UnsyncBoxBody};
use hyper::{
    Response, StatusCode,
    body::{Frame, Incoming},
};
use serde::de::DeserializeOwned;
use std::{
    convert::Infallible,
    sync::Arc,
    time::{Duration, Instant},
};
use tokio::{
    net::TcpListener,
    sync::{Mutex, watch},
    time::timeout,
};

const REQUEST_LIMIT: usize = 1024;
const REQUEST_DEADLINE: Duration = Duration::from_secs(4);

type Body = UnsyncBoxBody<Bytes, Infallible>;

#[derive(Clone)]
pub struct Control {
    link: Link,
    brain: Brain,
    register: Register,
    statuses: watch::Receiver<NodeStatus>,
    barrier: Arc<Barrier>,
    registry: Arc<Registry>,
    ledger: Arc<Mutex<Ledger>>,
    drain: Drain,
    watchers: Watchers,
    interval: Duration,
}

impl Control {
    pub fn new(
        link: Link,
        brain: Brain,
        register: Register,
        statuses: watch::Receiver<NodeStatus>,
        drain: Drain,
        policy: &Policy,
    ) -> Self {
        Self {
            watchers: Watchers::new(brain.clone()),
            link,
            brain,
            register,
            statuses,
            barrier: Arc::default(),
            registry: Arc::default(),
            ledger: Arc::default(),
            drain,
            interval: policy.interval,
        }
    }

    pub async fn serve(self, listener: TcpListener) {
        let link: Link = self.link.clone();
        let handshake = move |socket| {
            let link: Link = link.clone();
            async move { link.accept(socket).await }
        };
        let handler = move |request, _| self.clone().respond(request);
        http::serve_over(
            listener,
            Limits::default(),
            handshake,
            handler,
            std::future::pending(),
        )
        .await;
    }

    async fn respond(self, request: hyper::Request<Incoming>) -> Response<Body> {
        let whole: Reply = match Route::find(request.method(), request.uri().path()) {
            _ if !self.link.authorised(request.headers()) => {
                text(StatusCode::UNAUTHORIZED, "send the cluster's control token")
            }
            Some(Route::Watch) => return self.watch(request.uri().query().unwrap_or_default()),
            Some(Route::Status) => json(&self.brain.ask(Node::status)),
            Some(Route::Control) => match read(request.into_body()).await {
                Ok(request) => self.control(request).await,
                Err(why) => text(StatusCode::BAD_REQUEST, why),
            },
            Some(Route::Barrier) => match self.barrier(request.into_body()).await {
                Ok(term) => json(&term),
                Err(error) => text(StatusCode::CONFLICT, format!("{error:#}")),
            },
            Some(Route::Credentials) => match read::<String>(request.into_body()).await {
                Ok(role) => self.credentials(&role).await,
                Err(why) => text(StatusCode::BAD_REQUEST, why),
            },
            Some(Route::Drained) => match read(request.into_body()).await {
                Ok(term) => json(&self.drain.gate_is_done(term)),
                Err(why) => text(StatusCode::BAD_REQUEST, why),
            },
            Some(Route::Claim) => match read(request.into_body()).await {
                Ok(claim) => json(&(self.ledger.lock().await).allot(
                    claim,
                    self.drain.gates(),
                    Instant::now(),
                )),
                Err(why) => text(StatusCode::BAD_REQUEST, why),
            },
            None => text(StatusCode::NOT_FOUND, "no such route"),
        };
        whole.map(BodyExt::boxed_unsync)
    }

    /// A line at once, then one at each change and at least each interval. A slow reader skips lines.
    fn watch(self, query: &str) -> Response<Body> {
        let watcher: (Watcher, Option<Gate>) = (
            self.watchers.admit(Abilities::from_query(query)),
            Route::watcher_drains(query).then(|| self.drain.admit()),
        );
        let (mut statuses, interval) = (self.statuses, self.interval);
        statuses.mark_changed();
        let lines = futures_util::stream::unfold(
            (statuses, watcher),
            move |(mut statuses, watcher)| async move {
                let _unchanged = timeout(interval, statuses.changed()).await;
                let mut line: Vec<u8> = serde_json::to_vec(&*statuses.borrow_and_update()).ok()?;
                line.push(b'\n');
                Some((Ok(Frame::data(Bytes::from(line))), (statuses, watcher)))
            },
        );
        Response::new(StreamBody::new(lines).boxed_unsync())
    }

    async fn credentials(&self, role: &str) -> Reply {
        match self.registry.credentials(role).await {
            Ok(credentials) => json(&credentials),
            Err(error) => text(StatusCode::SERVICE_UNAVAILABLE, format!("{error:#}")),
        }
    }

    /// For the term that the body names, or else the one that this node leads.
    async fn barrier(&self, body: Incoming) -> anyhow::Result<Term> {
        let term: Option<Term> = read(body).await.ok().or(self.brain.ask(Node::leads));
        let term: Term = term.context("this node is not the primary")?;
        self.barrier.pass(&self.brain, term).await.map(|_| term)
    }

    async fn control(&self, request: Request) -> Reply {
        tracing::info!("asked for {request:?}");
        match timeout(REQUEST_DEADLINE, self.grant(&request))
            .await
            .unwrap_or(Err(Refusal::NoQuorum))
        {
            Ok(()) => text(StatusCode::OK, ""),
            Err(refusal) => text(StatusCode::CONFLICT, refusal.to_string()),
        }
    }

    /// Swaps the request into the record, again whenever a heartbeat gets there first.
    async fn grant(&self, request: &Request) -> Result<(), Refusal> {
        loop {
            let mut answer: Result<Option<Stamped>, Refusal> = Ok(None);
            self.brain.tell(|node| answer = node.request(request));
            let Some(wanted) = answer? else { return Ok(()) };
            let holds = |now: &Record| match request {
                Request::Switchover { .. } => {
                    now.term > wanted.record.term || now.handover == wanted.record.handover
                }
                _ => now.paused == wanted.record.paused,
            };
            if self.register.swap(&wanted).await
                && self.brain.ask(|node| node.record().is_some_and(holds))
            {
                return Ok(());
            }
        }
    }
}

async fn read<T: DeserializeOwned>(body: Incoming) -> Result<T, String> {
    let whole = timeout(
        REQUEST_DEADLINE,
        Limited::new(body, REQUEST_LIMIT).collect(),
    );
    let Ok(Ok(body)) = whole.await else {
        return Err(format!("send a body of at most {REQUEST_LIMIT} bytes"));
    };
    serde_json::from_slice(&body.to_bytes()).map_err(|error| error.to_string())
}

fn json(value: &impl serde::Serialize) -> Reply {
    match serde_json::to_vec(value) {
        Ok(body) => reply(StatusCode::OK, "application/json", body),
        Err(error) => text(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()),
    }
}
