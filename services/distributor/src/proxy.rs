//! One request: check it, choose a replica, send it, and try another when that is safe.

use std::future::poll_fn;
use std::sync::Arc;
use std::time::Instant;

use http_body_util::BodyExt;
use hyper::body::{Body as _, Incoming};
use hyper::header::{CONTENT_TYPE, SET_COOKIE};
use hyper::{HeaderMap, Method, Request, Response, StatusCode};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::timeout;

use crate::access_log::{AccessLog, Entry};
use crate::affinity::Token;
use crate::body::{Body, Exchange};
use crate::client::{Phase, Roster, Session, Turnstile};
use crate::config::Config;
use crate::metrics::METRICS;
use crate::origin;
use crate::refusal::Refusal;
use crate::replicas::{Fleet, Health, Lease, Replica};
use crate::wire::{Framing, Outgoing, Reader, Upload};

/// A body up to this long is read before a replica is chosen: it can be sent again, and a slow
/// client ties up no replica.
const HELD_BODY_BYTES: u64 = 64 << 10;
/// All such bodies together.
const HELD_BYTES: usize = 16 << 20;

pub struct Proxy {
    pub config: Config,
    pub fleet: Fleet,
    pub clients: Roster,
    pub turnstile: Turnstile,
    pub access_log: Option<AccessLog>,
    room_for_bodies: Semaphore,
}

/// A request, ready for any replica.
struct Parcel {
    outgoing: Outgoing,
    upload: Option<Box<Upload>>,
    /// The replica that the client asks for.
    cookie: Option<Token>,
    /// The request's own map, emptied and used again for the response.
    headers: HeaderMap,
}

enum Failure {
    /// No replica has seen any of the request.
    Unsent,
    /// The replica may have acted on it.
    Unanswered,
    Final(Refusal),
}

impl Proxy {
    pub fn new(config: Config) -> Self {
        Self {
            clients: Roster::new(config.max_clients),
            fleet: Fleet::new(config.affinity.clone()),
            turnstile: Turnstile::default(),
            access_log: config.access_log.then(AccessLog::start),
            room_for_bodies: Semaphore::new(HELD_BYTES),
            config,
        }
    }

    pub async fn respond(
        &self,
        request: Request<Incoming>,
        session: &Arc<Session>,
    ) -> Response<Body> {
        let started = Instant::now();
        if self.access_log.is_some() {
            let entry: Entry = Entry::of(&request, &session.peer, self.config.trust_forwarded);
            session.state().entry = Some(Box::new(entry));
        }
        let response = self.forward(request, session).await;
        let response = response.unwrap_or_else(|refusal| refusal.response().map(Body::Whole));
        session.enter(match response.body() {
            Body::Whole(_) => Phase::Flushing,
            Body::Streamed(_) => Phase::Responding,
        });
        METRICS.record(response.status(), started.elapsed());
        self.log(session, Some(response.status()));
        response
    }

    /// Logs how a client's request ended: with `status`, or else unanswered, if one was under way.
    pub fn log(&self, session: &Session, status: Option<StatusCode>) {
        let Some(log) = &self.access_log else {
            return;
        };
        let entry: Option<Box<Entry>> = session.state().entry.take();
        match (entry, status) {
            (Some(entry), _) => log.write(&entry, status),
            (None, Some(_)) => log.write(&Entry::unread(&session.peer), status),
            (None, None) => {}
        }
    }

    async fn forward(
        &self,
        request: Request<Incoming>,
        session: &Arc<Session>,
    ) -> Result<Response<Body>, Refusal> {
        let (request, body) = request.into_parts();
        if self.config.private_paths.contains(request.uri.path()) {
            return Err(Refusal::PrivatePath);
        }
        let (length, limit) = (body.size_hint().exact(), self.config.max_body_bytes);
        let has_affinity: bool = self.config.affinity.is_some();
        let over_https: bool =
            has_affinity && self.config.trust_forwarded && origin::is_https(&request.headers);
        let mut parcel = Parcel {
            outgoing: Outgoing::new(&request, length, &session.peer, &self.config)?,
            upload: None,
            cookie: has_affinity.then(|| Token::of(&request.headers)).flatten(),
            headers: request.headers,
        };
        // These share hyper's read buffer, which it must replace for as long as they live.
        parcel.headers.clear();
        drop(request.uri);

        let mut _room = None;
        match length {
            Some(0) => {}
            Some(length) if length > limit => return Err(Refusal::BodyTooLarge(limit)),
            Some(..=HELD_BODY_BYTES) => {
                session.enter(Phase::Receiving);
                _room = self.hold(body, &mut parcel.outgoing.bytes).await?;
            }
            _ => parcel.upload = Some(Box::new(Upload::new(body, limit))),
        }
        session.enter(Phase::Waiting);

        let mut exchange = self.deliver(&mut parcel, session).await?;
        // A browser opens such a stream again by itself. One that answers a POST ends, and is awaited.
        if !matches!(exchange.head.framing, Framing::Length(_))
            && request.method == Method::GET
            && is_event_stream(&parcel.headers)
        {
            exchange.lease.mark_endless();
        }
        if let Some(token) = exchange.lease.replica.token
            && parcel.cookie != Some(token)
        {
            parcel.headers.append(SET_COOKIE, token.cookie(over_https));
        }
        let status = exchange.head.status;
        let mut response = Response::new(if status == StatusCode::SWITCHING_PROTOCOLS {
            // It stops counting as a request here, or a drain would never end.
            session.state().websocket = Some(exchange.reader);
            Body::Whole(bytes::Bytes::new())
        } else {
            exchange.into_body(session)
        });
        *response.status_mut() = status;
        *response.headers_mut() = parcel.headers;
        Ok(response)
    }

    /// Room is taken as bytes arrive, so promising a body reserves nothing.
    async fn hold(
        &self,
        mut body: Incoming,
        held: &mut Vec<u8>,
    ) -> Result<Option<SemaphorePermit<'_>>, Refusal> {
        let mut room: Option<SemaphorePermit<'_>> = None;
        while let Some(frame) = body.frame().await {
            let content = frame.or(Err(Refusal::BrokenBody))?.into_data();
            let content = content.unwrap_or_default();
            let more = self.room_for_bodies.try_acquire_many(content.len() as u32);
            let more = more.or(Err(Refusal::Crowded))?;
            match &mut room {
                Some(room) => room.merge(more),
                None => room = Some(more),
            }
            held.extend_from_slice(&content);
        }
        Ok(room)
    }

    async fn deliver(&self, parcel: &mut Parcel, session: &Session) -> Result<Exchange, Refusal> {
        let mut tried = Vec::new();
        // Once any replica may have acted, the client must not be told that none did.
        let mut refusal = Refusal::NoReplica;
        for attempt in 0..=self.config.retries {
            let Some(lease) = self.fleet.choose(self.config.policy, &tried, parcel.cookie) else {
                break;
            };
            let (address, is_retry) = (lease.replica.address, attempt > 0);
            if is_retry {
                METRICS.retries.inc();
            }
            if self.access_log.is_some()
                && let Some(entry) = &mut session.state().entry
            {
                entry.replica = Some(address);
            }
            // One stale connection must not cost a client its replica, while a retry is to spare.
            let gets_another: bool =
                !is_retry && self.config.retries > 1 && lease.replica.answers_to(parcel.cookie);
            match self.attempt(parcel, lease, is_retry, session).await {
                Ok(exchange) => return Ok(exchange),
                Err(Failure::Final(refusal)) => return Err(refusal),
                Err(Failure::Unsent) => {}
                Err(Failure::Unanswered) => {
                    refusal = Refusal::ReplicaClosed;
                    let whole = parcel.upload.as_ref().is_none_or(|it| it.is_untouched());
                    if !(parcel.outgoing.repeatable && whole) {
                        break;
                    }
                }
            }
            if !gets_another {
                tried.push(address);
            }
        }
        Err(refusal)
    }

    async fn attempt(
        &self,
        parcel: &mut Parcel,
        lease: Lease,
        is_retry: bool,
        session: &Session,
    ) -> Result<Exchange, Failure> {
        // A retry opens its own connection: the kept ones may be as stale as the one that failed.
        let max_idle = self.config.upstream_idle_timeout;
        let kept = (!is_retry).then(|| lease.replica.reuse(max_idle));
        let mut stream = match kept.flatten() {
            Some(stream) => stream,
            // Boxed, to keep the future of every other request small.
            None => Box::pin(self.connect(&lease.replica)).await?,
        };
        let Parcel {
            outgoing,
            upload,
            headers,
            ..
        } = parcel;
        let sent = stream.write(&outgoing.bytes).await;
        let rest = &outgoing.bytes[sent.or(Err(Failure::Unsent))?..];
        // A replica that stops reading may have answered already, so read either way.
        let sent_whole = stream.write_all(rest).await.is_ok();

        let mut reader = Reader::new(stream);
        let head = poll_fn(|cx| {
            if let Some(upload) = upload {
                let _either_way = upload.poll_send(cx, &mut reader.stream)?;
                session.enter(match upload.waits_for_client() {
                    true => Phase::Receiving,
                    false => Phase::Waiting,
                });
            }
            reader.poll_head(cx, outgoing.asked, headers)
        });
        match head.await {
            Ok(mut head) => {
                head.keep_alive &= sent_whole;
                Ok(Exchange {
                    reader,
                    lease,
                    upload: upload.take(),
                    head,
                })
            }
            Err(Refusal::ReplicaClosed) => Err(Failure::Unanswered),
            Err(refusal) => Err(Failure::Final(refusal)),
        }
    }

    async fn connect(&self, replica: &Replica) -> Result<TcpStream, Failure> {
        let connect = async {
            let connect = TcpStream::connect(replica.address);
            let stream = timeout(self.config.connect_timeout, connect).await??;
            stream.set_nodelay(true).map(|()| stream)
        };
        connect.await.map_err(|error| {
            // Only a check can bring it back.
            if self.config.checks.enabled {
                replica.set_health(Health::Unreachable, error);
            }
            Failure::Unsent
        })
    }
}

fn is_event_stream(headers: &HeaderMap) -> bool {
    let value = (headers.get(CONTENT_TYPE)).and_then(|value| value.to_str().ok());
    let kind = value.and_then(|value| value.split(';').next());
    kind.is_some_and(|kind| kind.trim().eq_ignore_ascii_case("text/event-stream"))
}
