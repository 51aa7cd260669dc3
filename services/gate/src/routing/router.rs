//! Turns sightings of the nodes into the route that sessions take.

use std::{
    net::SocketAddr,
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use devral_cluster::{
    NodeName, Term,
    api::{CONTROL_PORT, Request},
};
use devral_link::{
    Link, Sighting,
    control::{CallError, Client},
};
use tokio::sync::mpsc;

use super::{
    identity::Identity,
    signpost::Signpost,
    tenure::{Target, Tenure},
    view::{Closed, Node, View},
};
use crate::{config::Config, metrics::METRICS};

const DRAINED_CALL: Duration = Duration::from_secs(1);
const SWITCHOVER_CALL: Duration = Duration::from_secs(10);

pub async fn follow(config: &Config, link: &Link, signpost: &Signpost, identity: Identity) {
    let (sender, mut sightings) = mpsc::channel(16);
    for name in config.topology.voters() {
        tokio::spawn(devral_link::watch(
            link.clone(),
            name.clone(),
            CONTROL_PORT,
            config.window,
            sender.clone(),
        ));
    }
    let view = View::new(identity.pinned());
    let mut router = Router {
        link,
        signpost,
        interval: config.interval,
        identity,
        view,
        tenure: None,
        in_use: Vec::new(),
        drained: None,
        beat: (None, Instant::now()),
        outage: None,
    };
    while let Some((name, sighting)) = sightings.recv().await {
        router.see(name, sighting, Instant::now());
    }
}

struct Router<'a> {
    link: &'a Link,
    signpost: &'a Signpost,
    interval: Duration,
    identity: Identity,
    view: View,
    /// It outlasts a loss of the route: only a successor or a higher term ends it.
    tenure: Option<Arc<Tenure>>,
    /// That one, and the earlier ones that some session has yet to leave.
    in_use: Vec<Weak<Tenure>>,
    /// The last term that this gate was asked to drain.
    drained: Option<Term>,
    /// The last heartbeat that the primary itself told of, and when.
    beat: (Option<u64>, Instant),
    outage: Option<Instant>,
}

impl Router<'_> {
    fn see(&mut self, name: NodeName, sighting: Sighting, now: Instant) {
        self.view.see(name, sighting, now);
        self.pin();
        self.in_use.retain(|tenure| tenure.strong_count() > 0);
        for tenure in self.in_use.iter().filter_map(Weak::upgrade) {
            self.view.ours().for_each(|status| tenure.hear(status));
        }
        let route = self.route();
        self.time_outage(&route, now);
        if route != self.signpost.current() {
            match &route {
                Ok(Target { tenure, address }) => {
                    tracing::info!(
                        "relaying to {} at {address}, in term {}",
                        tenure.primary,
                        tenure.term
                    );
                }
                Err(why) => tracing::warn!("holding new connections: {why}"),
            }
        }
        // Even when it is the same: any news is the cue for a held connection to try again.
        self.signpost.show(route);
        self.drain();
        if let Some(standby) = self.view.ask_for_switchover(now) {
            tokio::spawn(ask_for_switchover(self.link.clone(), standby));
        }
    }

    fn drain(&mut self) {
        let term: Term = self.view.term();
        if let Some(node) = self.view.draining()
            && self.drained.replace(term) != Some(term)
        {
            tokio::spawn(drain(self.link.clone(), node, term, self.tenure.clone()));
        }
    }

    fn pin(&mut self) {
        if let (None, Some(cluster)) = (self.identity.pinned(), self.view.pinned()) {
            match self.identity.pin(cluster) {
                Ok(()) => tracing::info!("this gate now belongs to cluster {cluster}"),
                Err(error) => tracing::error!(
                    "cannot save the cluster's identity, so it holds only until a restart ({error}); \
                     give the gate a writable volume at /var/lib/devral"
                ),
            }
        }
    }

    fn route(&mut self) -> Result<Target, Closed> {
        let (term, primary) = (self.view.term(), self.view.primary());
        let over = |tenure: &mut Arc<Tenure>| {
            tenure.term < term
                || primary
                    .as_ref()
                    .is_ok_and(|node| node.name != tenure.primary)
        };
        if let Some(tenure) = self.tenure.take_if(over) {
            tenure.deposed.cancel();
        }
        let node: Node = primary?;
        let tenure = self.tenure.get_or_insert_with(|| {
            let tenure = Arc::new(Tenure::new(term, self.view.status(&node)));
            self.in_use.push(Arc::downgrade(&tenure));
            tenure
        });
        Ok(Target {
            tenure: tenure.clone(),
            address: node.address,
        })
    }

    fn time_outage(&mut self, route: &Result<Target, Closed>, now: Instant) {
        if let Ok(lost) = &self.signpost.current()
            && route.as_ref() != Ok(lost)
        {
            let unanswered = lost.tenure.unanswered_since().unwrap_or(now);
            self.outage = Some(outage_start(unanswered, self.beat.1, self.interval));
        }
        let Ok(target) = route else { return };
        let beat = self.view.beat_of(&target.tenure.primary);
        if beat != self.beat.0 || self.outage.is_some() {
            self.beat = (beat, now);
        }
        if let Some(start) = self.outage.take() {
            METRICS.outage.observe((now - start).as_secs_f64());
        }
    }
}

/// A primary fails between its last heartbeat and the next one due, however much later that is noticed.
/// The first request that it left unanswered says where in between.
fn outage_start(unanswered: Instant, last_beat: Instant, interval: Duration) -> Instant {
    unanswered.clamp(last_beat, last_beat + interval)
}

/// Tells the primary once no transaction is open. If it does not hear, it goes on at its deadline.
async fn drain(link: Link, Node { name, address }: Node, term: Term, tenure: Option<Arc<Tenure>>) {
    if let Some(tenure) = tenure {
        tenure.draining.cancel();
        tenure.undrained.close();
        let drained = tenure.undrained.wait();
        if tenure.deposed.run_until_cancelled(drained).await.is_none() {
            return;
        }
    }
    let node = Client::new(&link, SocketAddr::new(address, CONTROL_PORT));
    if let Err(error) = node.drained(term, DRAINED_CALL).await {
        tracing::warn!("cannot tell {name} that this gate has drained: {error:#}");
    }
}

async fn ask_for_switchover(link: Link, Node { name, address }: Node) {
    tracing::warn!(
        "the primary is well but out of this gate's reach: asking for a switchover to {name}"
    );
    let node = Client::new(&link, SocketAddr::new(address, CONTROL_PORT));
    let request = Request::Switchover { to: Some(name) };
    match node.request(&request, SWITCHOVER_CALL).await {
        Ok(()) => {}
        Err(CallError::Refused(reason)) => tracing::warn!("the switchover was refused: {reason}"),
        Err(CallError::Failed(error)) => {
            tracing::warn!("the request for a switchover failed: {error:#}")
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_outage_starts_with_the_failure_and_not_with_a_long_query_or_its_detection() {
        let origin = Instant::now();
        let at = |millis| origin + Duration::from_millis(millis);
        let start = |unanswered| outage_start(at(unanswered), at(1000), Duration::from_millis(500));
        assert_eq!(
            [start(0), start(1200), start(6000)],
            [at(1000), at(1200), at(1500)]
        );
    }
}
