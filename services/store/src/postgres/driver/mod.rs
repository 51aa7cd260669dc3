//! Runs the node's tasks one at a time, and watches PostgreSQL between them.

mod rebuild;

use super::{
    conf::{Conf, Feed},
    detach::detach,
    initialise::{check_locale, initialise},
    lead, parked,
    roles::Roles,
    server::{self, Server},
    spare,
    survey::{self, Seen},
    wal,
};
use crate::{
    brain::Brain,
    config::Config,
    drain::Drain,
    files::{self, PGDATA},
    secrets::Secrets,
    state::{self, State},
};
use anyhow::{Context, anyhow};
use devral_cluster::{
    Fork, Lineage, Lsn, Member, NodeName, Term,
    api::NodeStatus,
    cohort::slot_name,
    node::{Node, Outcome, Task},
    promotion::{self, Promotion},
};
use nix::sys::signal::Signal;
use rebuild::Order;
use std::{sync::Arc, time::Duration};
use tokio::time::{Instant, timeout};
use tracing::warn;

const LONGEST_BACKOFF: Duration = Duration::from_secs(5);

pub struct Driver {
    config: Arc<Config>,
    brain: Brain,
    state: State,
    server: Server,
    roles: Roles,
    drain: Drain,
    /// Commits wait for no standby.
    alone: bool,
    /// Where the WAL ended at the last detachment.
    end: Lsn,
}

impl Driver {
    pub async fn new(
        config: Arc<Config>,
        secrets: &Secrets,
        module_key: String,
        state: State,
        brain: Brain,
        drain: Drain,
    ) -> anyhow::Result<Self> {
        check_locale(&config.locale).await?;
        let server = Server::new(Conf::new(&config, secrets).await?, module_key);
        Ok(Self {
            roles: Roles::new(&config, secrets),
            config,
            brain,
            state,
            server,
            drain,
            alone: false,
            end: Lsn(0),
        })
    }

    /// The bytes of WAL that PostgreSQL keeps with no archive.
    pub fn usual_wal(&self) -> u64 {
        self.server.conf.usual_wal
    }

    pub async fn run(&mut self) {
        let brain: Brain = self.brain.clone();
        let mut backoff: Duration = Duration::ZERO;
        tokio::spawn(spare::sweep());
        loop {
            tokio::select! {
                biased;
                _task = brain.until(Node::task) => {}
                () = self.watch() => continue,
            }
            // Chosen and started in one turn. Between two, the node could report for a new term,
            // and then follow the old primary.
            let Some(task) = brain.tell(|node| node.task().inspect(|t| node.started(t.clone())))
            else {
                continue;
            };
            let outcome: Outcome = self.carry_out(&task).await;
            let setback: bool = matches!(outcome, Outcome::Failed(_) | Outcome::Refused(_));
            let progress: bool = !setback && task != Task::Detach;
            brain.tell(|node| node.finished(outcome, self.state.durable.clone()));
            if setback && brain.ask(Node::leads).is_none() {
                let term = |node: &Node| node.record().map(|record| record.term);
                let failed_in: Option<Term> = brain.ask(term);
                let _still_the_same_term = timeout(
                    backoff,
                    brain.when(|n| term(n) != failed_in || n.is_leaving()),
                )
                .await;
                backoff = (backoff * 2).clamp(Duration::from_millis(100), LONGEST_BACKOFF);
            } else if progress {
                backoff = Duration::ZERO;
            }
        }
    }

    async fn carry_out(&mut self, task: &Task) -> Outcome {
        let brain: Brain = self.brain.clone();
        let result: anyhow::Result<Outcome> = tokio::select! {
            result = self.perform(task) => result,
            () = brain.when(Node::task_is_stale) => Err(anyhow!("its last step was overtaken")),
        };
        if result.is_err() {
            self.server.kill().await;
        }
        self.tell_of_a_crash();
        if matches!(task, Task::Rebuild { .. }) {
            tokio::spawn(spare::sweep());
        }
        result.unwrap_or_else(|error| Outcome::Failed(format!("{error:#}")))
    }

    async fn perform(&mut self, task: &Task) -> anyhow::Result<Outcome> {
        match task {
            Task::Initialise => {
                initialise(&self.server.conf, &self.config.locale).await?;
                self.state
                    .update(|state| state.durable.lineage = Some(Lineage::initial()))
                    .await?;
            }
            Task::Detach => return Ok(Outcome::At(self.detach().await?)),
            Task::Follow { primary, lineage } => self.follow(primary, lineage).await?,
            Task::Rebuild {
                primary,
                lineage,
                floor,
                rewind_from,
            } => {
                let order = Order {
                    primary,
                    lineage,
                    floor: *floor,
                    rewind_from: *rewind_from,
                };
                return self.rebuild(&order).await;
            }
            Task::Promote { term, sync, trim } => {
                self.forget_unreached_timelines().await?;
                let promotion = Promotion::begin(*term, *trim, wal::newest_fork()?.as_ref());
                self.state
                    .update(|state| state.promotion = Some(promotion))
                    .await?;
                lead::promote(&mut self.server, &self.config, &self.roles, *term, sync).await?;
                self.settle_promotion().await?;
                self.alone = sync.needed == 0;
            }
            Task::Require { term, sync, .. } => {
                let was_alone: bool = std::mem::replace(&mut self.alone, sync.needed == 0);
                return Ok(Outcome::At(
                    lead::require(&mut self.server, *term, sync, was_alone && !self.alone).await?,
                ));
            }
            Task::Open => lead::open(&mut self.server).await?,
            Task::Prepare { term, successor } => {
                return lead::prepare(&mut self.server, *term, successor).await;
            }
            Task::Retire => return self.retire().await,
            Task::Stop => self.server.kill().await,
            Task::Discard => {
                self.server.kill().await;
                self.state
                    .update(|s| {
                        (s.durable, s.promotion) = (state::new_life(s.durable.cluster), None)
                    })
                    .await?;
                files::remove(PGDATA).await?;
            }
        }
        Ok(Outcome::Done)
    }

    async fn retire(&mut self) -> anyhow::Result<Outcome> {
        let mut clients: Vec<u32> = Vec::new();
        if let Some(term) = self.brain.ask(Node::leads) {
            let name = |peer: &NodeStatus| peer.member().standby_name(term);
            let (heard, successor): (Vec<String>, String) = self.brain.ask(|node| {
                let asked_for = node.record().and_then(|record| record.handover.as_ref());
                let successor = node.peers().find(|peer| Some(&peer.name) == asked_for);
                (
                    node.peers().map(name).collect(),
                    successor.map(name).unwrap_or_default(),
                )
            });
            let checkpoint: bool = self.brain.ask(Node::is_leaving);
            clients = lead::ease_off(&mut self.server, &heard, &successor, checkpoint).await;
            self.brain.tell(Node::drain);
            let deadline: Duration = self.config.drain_timeout;
            if !self.drain.wait(term, deadline).await {
                warn!(
                    "not every gate has drained within {deadline:?}: open transactions will fail"
                );
            }
        }
        lead::retire(&mut self.server, &clients).await
    }

    async fn detach(&mut self) -> anyhow::Result<Lsn> {
        let mut parked_at: Option<Lsn> = None;
        // A standby that takes no queries cannot show that it has detached. A restart does.
        if !self.server.is_running() || !server::takes_queries() {
            self.server.kill().await;
            self.settle_promotion().await?;
            parked_at = parked::start_or_park(&mut self.server).await?;
        }
        self.end = match parked_at {
            Some(end) => end,
            None => detach(&mut self.server, &self.brain).await?,
        };
        Ok(self.end)
    }

    async fn forget_unreached_timelines(&mut self) -> anyhow::Result<()> {
        let end: Lsn = self.end;
        let unreached =
            || anyhow::Ok(wal::newest_fork()?.filter(|fork| promotion::unreached(fork, end)));
        if unreached()?.is_none() {
            return Ok(());
        }
        self.server.kill().await;
        while let Some(fork) = unreached()? {
            wal::forget(fork.timeline)?;
        }
        self.detach().await.map(drop)
    }

    fn feed(&self, primary: &NodeName, term: Term, as_name: String) -> anyhow::Result<Feed> {
        let address = self
            .brain
            .address(primary)
            .with_context(|| format!("{primary} has no known address"))?;
        Ok(Feed {
            address,
            slot: slot_name(term, &self.config.name),
            as_name,
        })
    }

    async fn follow(&mut self, primary: &NodeName, lineage: &Lineage) -> anyhow::Result<()> {
        let me = Member {
            name: self.config.name.clone(),
            incarnation: self.state.durable.incarnation,
        };
        let feed: Feed = self.feed(primary, lineage.term(), me.standby_name(lineage.term()))?;
        self.state
            .update(|state| state.durable.lineage = Some(lineage.clone()))
            .await?;
        if !self.server.is_running() {
            return self.server.start_streaming(&feed).await;
        }
        self.server.conf.stream_from(Some(&feed))?;
        self.server.signal(Signal::SIGHUP);
        Ok(())
    }

    async fn settle_promotion(&mut self) -> anyhow::Result<()> {
        let Some(promotion) = self.state.promotion else {
            return Ok(());
        };
        let newest: Option<Fork> = wal::newest_fork()?;
        let settle = |state: &mut State| {
            state.promotion = None;
            if let Some(lineage) = &mut state.durable.lineage {
                *lineage = promotion.settled(lineage, newest.as_ref());
            }
        };
        self.state.update(settle).await
    }

    /// Surveys PostgreSQL until it dies: often just after a task, and then twice an interval.
    async fn watch(&mut self) {
        let since: Instant = Instant::now();
        loop {
            let cluster = self.brain.ask(Node::cluster);
            if let Err(error) = self
                .state
                .update(|state| state.durable.cluster = cluster)
                .await
            {
                warn!("{error:#}");
            }
            let longest: Duration =
                (self.config.policy().interval / 2).min(Duration::from_millis(250));
            let pause: Duration =
                (since.elapsed() / 2).clamp(longest.min(Duration::from_millis(40)), longest);
            if timeout(pause, self.server.ended()).await.is_ok() || !self.survey().await {
                break;
            }
        }
        warn!("PostgreSQL has stopped");
        self.server.abandon();
        self.tell_of_a_crash();
        self.brain.tell(Node::postgres_died);
    }

    /// The gates must know before the term ends, or they would run the guilty query again.
    fn tell_of_a_crash(&mut self) {
        if std::mem::take(&mut self.server.lost_a_backend) {
            self.brain.tell(Node::backend_crashed);
        }
    }

    /// False if PostgreSQL needs a restart.
    async fn survey(&mut self) -> bool {
        if !self.server.is_running() {
            return true;
        }
        let look = async {
            match self.brain.ask(Node::leads) {
                Some(term) => survey::primary(&mut self.server.session, term).await,
                None => survey::standby(&mut self.server.session).await,
            }
        };
        let seen: Option<Seen> = timeout(Duration::from_secs(2), look)
            .await
            .ok()
            .and_then(Result::ok);
        let seen: Seen = seen.unwrap_or_default();
        self.brain.tell(|node| {
            node.surveyed(seen.survey);
            if let Some((received, replayed)) = seen.replay {
                node.measured_replay(received, replayed);
            }
        });
        !seen.needs_restart
    }
}
