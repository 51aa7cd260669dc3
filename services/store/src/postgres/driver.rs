//! Runs the node's tasks one at a time, and watches PostgreSQL between them.

use super::{
    conf::{Conf, Upstream},
    detach::detach,
    lead, parked,
    rebuild::{self, Source},
    roles::Roles,
    server::Server,
    survey, wal,
};
use crate::{
    brain::Brain,
    config::Config,
    files::{self, PGDATA},
    secrets::Secrets,
    state::{self, Promotion, State},
};
use anyhow::{Context, anyhow};
use devral_cluster::{
    Lineage, Lsn, Member, NodeName, Position, Term,
    cohort::slot_name,
    node::{Node, Outcome, Survey, Task},
};
use nix::sys::signal::Signal;
use std::{sync::Arc, time::Duration};
use tokio::time::{Instant, timeout};
use tracing::warn;

/// The `application_name` of a node under rebuild. No rule lists it, so it acknowledges nothing.
const NOT_COUNTING: &str = "rebuilding";

const LONGEST_BACKOFF: Duration = Duration::from_secs(5);

pub struct Driver {
    config: Arc<Config>,
    brain: Brain,
    state: State,
    server: Server,
    roles: Roles,
    /// Commits wait for no standby.
    alone: bool,
    /// Where the WAL ended at the last detachment.
    end: Lsn,
}

impl Driver {
    pub async fn new(
        config: Arc<Config>,
        secrets: &Secrets,
        state: State,
        brain: Brain,
    ) -> anyhow::Result<Self> {
        let server = Server::new(Conf::new(&config, secrets).await?);
        Ok(Self {
            roles: Roles::new(&config, secrets),
            config,
            brain,
            state,
            server,
            alone: false,
            end: Lsn(0),
        })
    }

    pub async fn run(&mut self) {
        let brain: Brain = self.brain.clone();
        let mut backoff: Duration = Duration::ZERO;
        loop {
            let task: Task = tokio::select! {
                biased;
                task = brain.until(Node::task) => task,
                () = self.watch() => continue,
            };
            brain.tell(|node| node.started(task.clone()));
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
        match result {
            Ok(outcome) => outcome,
            Err(error) => {
                self.server.kill().await;
                Outcome::Failed(format!("{error:#}"))
            }
        }
    }

    async fn perform(&mut self, task: &Task) -> anyhow::Result<Outcome> {
        match task {
            Task::Initialise => {
                rebuild::initialise().await?;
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
                let source = Source::new(
                    &self.server,
                    self.upstream(primary, lineage.term(), NOT_COUNTING.into())?,
                );
                // The data stays whole until the source is known to be within reach.
                if let Err(error) = source.confirm().await {
                    return Ok(Outcome::Refused(format!("{error:#}")));
                }
                let brain: Brain = self.brain.clone();
                tokio::select! {
                    rebuilt = self.rebuild(&source, lineage.term(), *floor, *rewind_from) => rebuilt?,
                    () = rebuild::report_progress(&brain) => {}
                }
                self.follow(primary, lineage).await?;
            }
            Task::Promote { term, sync, trim } => {
                self.forget_unreached_timelines().await?;
                let promotion = Promotion {
                    term: *term,
                    newest_timeline_before: wal::newest_timeline()?,
                    trim: *trim,
                };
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
            Task::Retire => {
                if let Some(term) = self.brain.ask(Node::leads) {
                    let heard = |node: &Node| {
                        node.peers()
                            .map(|peer| peer.member().standby_name(term))
                            .collect()
                    };
                    let heard: Vec<String> = self.brain.ask(heard);
                    lead::ease_off(&mut self.server, &heard, self.brain.ask(Node::is_leaving))
                        .await;
                }
                return lead::retire(&mut self.server).await;
            }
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

    async fn detach(&mut self) -> anyhow::Result<Lsn> {
        let mut parked_at: Option<Lsn> = None;
        if !self.server.is_running() {
            self.settle_promotion().await?;
            parked_at = parked::start_or_park(&mut self.server).await?;
        }
        self.end = match parked_at {
            Some(end) => end,
            None => detach(&mut self.server).await?,
        };
        Ok(self.end)
    }

    /// A standby fetches a timeline's history before it has the WAL up to its start. Promoted in
    /// that state, PostgreSQL would write a history that no standby can follow.
    async fn forget_unreached_timelines(&mut self) -> anyhow::Result<()> {
        if !wal::newest_timeline_starts_after(self.end)? {
            return Ok(());
        }
        self.server.kill().await;
        while wal::newest_timeline_starts_after(self.end)? {
            wal::forget_newest_timeline()?;
        }
        self.detach().await.map(drop)
    }

    fn upstream(
        &self,
        primary: &NodeName,
        term: Term,
        as_name: String,
    ) -> anyhow::Result<Upstream> {
        let address = self
            .brain
            .address(primary)
            .with_context(|| format!("{primary} has no known address"))?;
        Ok(Upstream {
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
        let upstream: Upstream =
            self.upstream(primary, lineage.term(), me.standby_name(lineage.term()))?;
        self.state
            .update(|state| state.durable.lineage = Some(lineage.clone()))
            .await?;
        if !self.server.is_running() {
            return self.server.start_streaming(&upstream).await;
        }
        self.server.conf.stream_from(Some(&upstream))?;
        self.server.signal(Signal::SIGHUP);
        Ok(())
    }

    /// A failed rewind leaves no lineage, so the next attempt is a clone.
    async fn rebuild(
        &mut self,
        source: &Source,
        term: Term,
        floor: Position,
        rewind_from: Option<Lsn>,
    ) -> anyhow::Result<()> {
        if rewind_from.is_some() {
            self.server.stop_cleanly(Duration::from_secs(300)).await;
        }
        self.server.kill().await;
        if self.state.durable.lineage.is_some()
            && let Err(error) =
                wal::keep_aside(term, rewind_from.unwrap_or(self.end), self.end).await
        {
            warn!("the diverged WAL was not kept: {error:#}");
        }
        self.state
            .update(|state| (state.durable.lineage, state.durable.floor) = (None, floor))
            .await?;
        match rewind_from {
            Some(fork) => source.rewind(fork).await?,
            None => source.clone_data().await?,
        }
        source.catch_up(&mut self.server).await
    }

    /// Credits a new timeline, if the last promotion got as far as making one, to its term.
    async fn settle_promotion(&mut self) -> anyhow::Result<()> {
        let Some(promotion) = self.state.promotion else {
            return Ok(());
        };
        let timeline = wal::newest_timeline()?;
        let fork = (timeline > promotion.newest_timeline_before)
            .then(|| wal::fork_of(timeline))
            .transpose()?;
        let settle = |state: &mut State| {
            state.promotion = None;
            if let (Some(lineage), Some(fork)) = (&mut state.durable.lineage, fork) {
                let past: Lineage = if promotion.trim {
                    lineage.trimmed()
                } else {
                    lineage.clone()
                };
                *lineage = past.promoted(promotion.term, &fork);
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
        self.server.kill().await;
        self.brain.tell(Node::postgres_died);
    }

    /// False if PostgreSQL needs a restart.
    async fn survey(&mut self) -> bool {
        if !self.server.is_running() {
            return true;
        }
        let look = async {
            match self.brain.ask(Node::leads) {
                Some(term) => survey::primary(&mut self.server, term).await.map(Some),
                None => survey::standby(&mut self.server).await,
            }
        };
        let seen = timeout(Duration::from_secs(2), look)
            .await
            .ok()
            .and_then(Result::ok);
        let Some(survey) = seen.unwrap_or(Some(Survey::default())) else {
            return false;
        };
        self.brain.tell(|node| node.surveyed(survey));
        true
    }
}
