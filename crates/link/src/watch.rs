//! Follows one node's status stream for ever, and tells a crash from silence.

use std::{
    convert::Infallible,
    io,
    net::{IpAddr, SocketAddr},
    time::Duration,
};

use devral_cluster::{NodeName, api::NodeStatus};
use futures_util::{StreamExt, TryStreamExt};
use http_body_util::BodyExt;
use tokio::{
    net::TcpStream,
    sync::{mpsc, watch::Sender},
    time::{Instant, sleep, sleep_until, timeout},
};
use tokio_util::{
    codec::{FramedRead, LinesCodec, LinesCodecError},
    io::StreamReader,
};

use crate::{Link, control::Route, resolve::lookup};

/// How long the redial after a closed stream may take. A killed container's address sends no reset.
const CRASH_DIAL: Duration = Duration::from_millis(60);
const DIAL: Duration = Duration::from_millis(500);
const REDIAL_PAUSE: Duration = Duration::from_millis(100);
const LOOKUP_PAUSE: Duration = Duration::from_millis(200);
/// A watcher that was itself frozen wakes to an expired timer, and needs a moment to read what came meanwhile.
const GRACE: Duration = Duration::from_millis(20);
const LINE_LIMIT: usize = 1024 * 1024;

/// The latest that is known of a node.
#[derive(Debug, Clone)]
pub enum Sighting {
    /// It spoke, from this address.
    Status {
        address: IpAddr,
        status: Box<NodeStatus>,
    },
    /// It has said nothing for the whole silence window. This also follows `Crashed`, which is only news.
    Silent,
    /// Its kernel closed a live stream, and a redial failed.
    Crashed,
}

/// Reports every sighting of `name`, until the receiver is dropped.
pub async fn watch(
    link: Link,
    name: NodeName,
    port: u16,
    silence: Duration,
    sightings: mpsc::Sender<(NodeName, Sighting)>,
) {
    let watcher = Watcher {
        link,
        name,
        port,
        silence,
        sightings,
        address: Sender::new(None),
        heard: Sender::new(Instant::now()),
        live: Sender::new(false),
    };
    tokio::select! {
        () = watcher.sightings.closed() => {}
        never = watcher.keep_resolving() => match never {},
        never = watcher.keep_following() => match never {},
        never = watcher.report_silences() => match never {},
    }
}

struct Watcher {
    link: Link,
    name: NodeName,
    port: u16,
    silence: Duration,
    sightings: mpsc::Sender<(NodeName, Sighting)>,
    address: Sender<Option<IpAddr>>,
    heard: Sender<Instant>,
    /// Whether the current stream has delivered a status.
    live: Sender<bool>,
}

/// Why a stream is over.
enum End {
    /// The dial failed, the peer closed or reset the connection, or another node has the address.
    Gone(String),
    /// Something may well be there, but it says nothing.
    Quiet(String),
    /// It answers, but not with a status. Somebody has to mend that.
    Unusable(String),
}

/// One line when a node is lost, however the redials fail after that, and one for each thing to mend.
#[derive(Default)]
struct Log {
    lost: bool,
    to_mend: String,
}

impl Log {
    fn news(&mut self, was_live: bool, end: End) -> Option<String> {
        if was_live {
            *self = Self::default();
        }
        let first: bool = !std::mem::replace(&mut self.lost, true);
        match end {
            End::Gone(why) | End::Quiet(why) => first.then_some(why),
            End::Unusable(why) => {
                (std::mem::replace(&mut self.to_mend, why.clone()) != why).then_some(why)
            }
        }
    }
}

impl Watcher {
    /// One lookup at a time, and only while there is no stream.
    async fn keep_resolving(&self) -> Infallible {
        let name = self.name.to_string();
        let mut live = self.live.subscribe();
        loop {
            let _ = live.wait_for(|live| !live).await;
            if let Ok(found) = lookup(&name).await {
                self.address.send_replace(Some(found));
            }
            sleep(LOOKUP_PAUSE).await;
        }
    }

    async fn report_silences(&self) -> Infallible {
        let mut heard = self.heard.subscribe();
        loop {
            let due = *heard.borrow_and_update() + self.silence;
            if within(due, heard.changed()).await.is_none() {
                self.report(Sighting::Silent).await;
                let _ = heard.changed().await;
            }
        }
    }

    async fn keep_following(&self) -> Infallible {
        let mut addresses = self.address.subscribe();
        let mut just_closed = false;
        let mut log = Log::default();
        loop {
            let Some(address) = *addresses.borrow_and_update() else {
                let _ = addresses.changed().await;
                continue;
            };
            let moved = async {
                let _ = addresses
                    .wait_for(|now| *now != Some(address) && !*self.live.borrow())
                    .await;
            };
            let end = tokio::select! {
                end = self.follow(address, if just_closed { CRASH_DIAL } else { DIAL }) => end,
                () = moved => End::Quiet("it has a new address".into()),
            };
            let was_live = self.live.send_replace(false);
            let gone = matches!(end, End::Gone(_));
            if just_closed && gone && !was_live {
                self.report(Sighting::Crashed).await;
            }
            just_closed = gone && was_live;
            if let Some(why) = log.news(was_live, end) {
                tracing::info!("no status from {} at {address}: {why}", self.name);
            }
            if !just_closed {
                sleep(REDIAL_PAUSE).await;
            }
        }
    }

    async fn follow(&self, address: IpAddr, dial: Duration) -> End {
        let silent = || End::Quiet(format!("silent for {:?}", self.silence));
        let socket = match timeout(
            dial,
            TcpStream::connect(SocketAddr::new(address, self.port)),
        )
        .await
        {
            Ok(Ok(socket)) => socket,
            Ok(Err(error)) => return End::Gone(error.to_string()),
            Err(_) => return End::Gone("it does not take connections".into()),
        };
        // A dying process can close its streams first and its listener after, so a dial alone proves nothing.
        let path: String = Route::watch_target(self.link.drains());
        let (_connection, response) =
            match timeout(self.silence, self.link.stream(socket, &path)).await {
                Ok(Ok(opened)) => opened,
                Ok(Err(error)) => return End::Gone(format!("{error:#}")),
                Err(_) => return silent(),
            };
        if !response.status().is_success() {
            return End::Unusable(format!(
                "it answers {}; do both have the same control token?",
                response.status()
            ));
        }
        let body = StreamReader::new(
            response
                .into_body()
                .into_data_stream()
                .map_err(io::Error::other),
        );
        let mut lines = FramedRead::new(body, LinesCodec::new_with_max_length(LINE_LIMIT));
        loop {
            let line = match within(Instant::now() + self.silence, lines.next()).await {
                Some(Some(Ok(line))) => line,
                Some(Some(Err(LinesCodecError::Io(_))) | None) => {
                    return End::Gone("it closed the stream".into());
                }
                Some(Some(Err(error))) => return End::Unusable(error.to_string()),
                None => return silent(),
            };
            let status: Box<NodeStatus> = match serde_json::from_str(&line) {
                Ok(status) => status,
                Err(error) => {
                    return End::Unusable(format!(
                        "its status is unreadable ({error}); do the versions match?"
                    ));
                }
            };
            if status.name != self.name {
                return End::Gone(format!("{} has that address", status.name));
            }
            if !self.live.send_replace(true) {
                tracing::info!("hearing from {} at {address}", self.name);
            }
            self.heard.send_replace(Instant::now());
            self.report(Sighting::Status { address, status }).await;
        }
    }

    async fn report(&self, sighting: Sighting) {
        // A closed channel ends `watch` itself.
        let _ = self.sightings.send((self.name.clone(), sighting)).await;
    }
}

/// The future's output, unless `due` and the grace after it pass first.
async fn within<T>(due: Instant, future: impl Future<Output = T>) -> Option<T> {
    let expiry = async {
        sleep_until(due).await;
        sleep(GRACE).await;
    };
    tokio::select! {
        biased;
        output = future => Some(output),
        () = expiry => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_outage_is_one_line_however_the_redials_fail() {
        let (gone, unusable) = (
            |why: &str| End::Gone(why.into()),
            || End::Unusable("token".into()),
        );
        let mut log = Log::default();
        let ends = [
            (true, gone("closed")),
            (false, gone("no route")),
            (false, gone("timed out")),
            (false, unusable()),
            (false, gone("no route")),
            (false, unusable()),
            (true, gone("closed again")),
        ];
        let lines: Vec<_> = (ends.into_iter())
            .filter_map(|(live, end)| log.news(live, end))
            .collect();
        assert_eq!(lines, ["closed", "token", "closed again"]);
    }
}
