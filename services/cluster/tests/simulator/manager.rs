//! The shell around the decision code: it does to the model what the real one does to PostgreSQL.

use crate::{
    host::{Postgres, Primary, Purpose},
    invariants::Violation,
    world::{Message, Planted, STEP, World},
};
use devral_cluster::{
    ClusterId, Fork, Incarnation, Lineage, Lsn, NodeName, Phase, Position, SyncRule, Term,
    Timeline,
    api::{NodeStatus, Report, Standby},
    node::{Durable, Node, Outcome, Survey, Task},
};

/// Periods, in steps.
const INTERVAL: u64 = 8;
const SILENCE: u64 = 3 * INTERVAL;
const GIVE_UP: u64 = 100;

struct Running {
    task: Task,
    began: u64,
    due: u64,
    /// Its effect has happened, and the manager has yet to hear so.
    outcome: Option<Outcome>,
}

pub struct Manager {
    pub node: Node,
    pub proof_acknowledged: bool,
    boot: u64,
    running: Option<Running>,
    proving: Option<Term>,
    postgres_is_up: bool,
    may_swap_at: u64,
    etcd_heard_at: u64,
    published: Option<NodeStatus>,
    /// When each peer's newest status was sent, and when it came.
    heard: [(u64, Option<u64>); 5],
    /// A rule that the planted fault has left for later.
    put_off: Option<(u64, SyncRule)>,
}

impl World {
    pub fn boot(&mut self, index: usize) {
        let host = &mut self.hosts[index];
        let mut node = Node::new(
            host.name.clone(),
            self.policy.clone(),
            host.durable.clone(),
            ClusterId(1),
        );
        node.votes(true);
        host.manager.get_or_insert(Manager {
            node,
            proof_acknowledged: false,
            boot: self.now,
            running: None,
            proving: None,
            postgres_is_up: false,
            may_swap_at: 0,
            etcd_heard_at: 0,
            published: None,
            heard: [(self.now, None); 5],
            put_off: None,
        });
    }

    pub fn tell_manager(&mut self, to: usize, message: Message) {
        let name = |peer: usize| self.policy.topology.voters().nth(peer).unwrap();
        let Some(manager) = &mut self.hosts[to].manager else {
            return;
        };
        match message {
            Message::Status { from, sent, status } if sent > manager.heard[from].0 => {
                manager.heard[from] = (sent, Some(self.now));
                manager.node.heard_peer(*status);
            }
            Message::Crashed { peer, at } if at >= manager.heard[peer].0 => {
                manager.heard[peer] = (at, None);
                manager.node.lost_peer(name(peer), true);
            }
            Message::FromEtcd { boot, record } if boot == manager.boot => {
                (manager.may_swap_at, manager.etcd_heard_at) = (0, self.now);
                manager.node.heard_etcd(record);
            }
            _ => {}
        }
    }

    pub fn run_manager(&mut self, me: usize) -> Result<(), Violation> {
        if self.hosts[me].manager_frozen {
            return Ok(());
        }
        if self.hosts[me].manager.is_some() && self.reaches_etcd(me) {
            self.hosts[me].has_etcd_data = true;
        }
        let Some(mut manager) = self.hosts[me].manager.take() else {
            return Ok(());
        };
        manager
            .node
            .advance(STEP * (self.now - manager.boot) as u32);
        self.observe(me, &mut manager);
        self.work(me, &mut manager)?;
        self.prove(me, &mut manager);
        self.speak(me, &mut manager);
        self.hosts[me].durable.cluster = manager.node.cluster();
        self.hosts[me].manager = Some(manager);
        Ok(())
    }

    fn observe(&mut self, me: usize, manager: &mut Manager) {
        for (peer, host) in self.hosts.iter().enumerate() {
            if manager.heard[peer]
                .1
                .take_if(|at| self.now - *at > SILENCE)
                .is_some()
            {
                manager.node.lost_peer(&host.name, false);
            }
        }
        if self.now - manager.etcd_heard_at == 4 * INTERVAL {
            manager.node.lost_etcd("no majority".into());
        }
        let host = &self.hosts[me];
        manager.node.measured_volume(host.full);
        if manager.running.is_some() {
            return;
        }
        if manager.postgres_is_up && matches!(host.postgres, Postgres::Down) {
            manager.postgres_is_up = false;
            manager.node.postgres_died();
        } else if manager.postgres_is_up && self.now.is_multiple_of(3) {
            let recent = |at: u64| self.now - at <= SILENCE;
            let acks = host.primary().into_iter().flat_map(|primary| &primary.acks);
            let standby = |(member, flushed, _): &(_, usize, u64)| Standby {
                member: Clone::clone(member),
                flushed: Lsn(*flushed as u64),
                lag_bytes: host.wal.len().saturating_sub(*flushed) as u64,
            };
            manager.node.surveyed(Survey {
                lsn: Some(host.end()),
                streaming: host.streamed_at.is_some_and(recent),
                standbys: acks.filter(|ack| recent(ack.2)).map(standby).collect(),
                oldest_wal: Lsn(host.primary().map_or(0, |primary| primary.oldest as u64)),
            });
        }
    }

    fn prove(&mut self, me: usize, manager: &mut Manager) {
        if let Some(term) = manager
            .proving
            .take_if(|_| std::mem::take(&mut manager.proof_acknowledged))
        {
            manager.node.proved(term, true);
        }
        manager
            .proving
            .take_if(|term| manager.node.leads() != Some(*term));
        let works = self.hosts[me].primary().is_some() && !self.hosts[me].postgres_frozen;
        if let Some(term) = manager
            .node
            .wants_proof()
            .filter(|_| works && manager.proving.is_none())
        {
            (manager.proving, manager.proof_acknowledged) = (Some(term), false);
            if self.policy.may_shrink() {
                manager.node.wrote_locally(term);
            }
            self.write(me, Some(Purpose::Proof));
        }
    }

    fn speak(&mut self, me: usize, manager: &mut Manager) {
        let periodic = (self.now + me as u64).is_multiple_of(INTERVAL);
        if periodic {
            self.send(
                me,
                Message::ToEtcd {
                    boot: manager.boot,
                    swap: None,
                },
            );
        }
        if self.now >= manager.may_swap_at
            && let Some(swap) = self.proposal(manager)
        {
            manager.may_swap_at = self.now + INTERVAL;
            self.send(
                me,
                Message::ToEtcd {
                    boot: manager.boot,
                    swap: Some(swap),
                },
            );
        }
        let status = manager.node.status();
        // A new LSN alone can wait for the periodic status, which keeps the simulation quick.
        let notable = |s: &NodeStatus| {
            (
                s.record.as_ref().map(|r| r.revision),
                s.role,
                s.report,
                s.resigned,
                s.upstream.is_some(),
            )
        };
        if periodic || manager.published.as_ref().map(notable) != Some(notable(&status)) {
            for peer in 0..self.hosts.len() {
                if peer != me && !self.cut[me][peer] {
                    self.send(
                        peer,
                        Message::Status {
                            from: me,
                            sent: self.now,
                            status: Box::new(status.clone()),
                        },
                    );
                }
            }
            manager.published = Some(status);
        }
    }

    fn proposal(&self, manager: &Manager) -> Option<devral_cluster::Stamped> {
        let honest = manager.node.proposal();
        match self.planted {
            Some(Planted::NeverSuspects) => honest.filter(|swap| swap.record.term == Term(1)),
            Some(Planted::OneReportTooFew) => honest.or_else(|| {
                let record = manager
                    .node
                    .record()
                    .filter(|record| record.phase == Phase::Electing)?;
                let (me, mut node) = (manager.node.status(), manager.node.clone());
                let reported = |status: &NodeStatus| {
                    status
                        .report
                        .is_some_and(|report| report.term == record.term)
                };
                let awaited = |name: &NodeName| {
                    let has_reported = node
                        .peers()
                        .any(|peer| &peer.name == name && reported(peer));
                    !has_reported && name != &me.name && Some(name) != record.takeover.from.as_ref()
                };
                let absent = record
                    .cohort
                    .members()
                    .find(|member| awaited(&member.name))?;
                let report = Report {
                    term: record.term,
                    position: Position::default(),
                    candidate: false,
                };
                node.heard_peer(NodeStatus {
                    name: absent.name,
                    incarnation: absent.incarnation,
                    report: Some(report),
                    ..me
                });
                node.proposal()
            }),
            _ => honest,
        }
    }

    fn work(&mut self, me: usize, manager: &mut Manager) -> Result<(), Violation> {
        if let Some((_, sync)) = manager.put_off.take_if(|(due, _)| *due <= self.now)
            && let Some(primary) = self.hosts[me].primary_mut()
        {
            primary.sync = sync;
        }
        let Some(mut running) = manager.running.take() else {
            if let Some(task) = manager.node.task() {
                manager.node.started(task.clone());
                manager.running = Some(Running {
                    task,
                    began: self.now,
                    due: self.later(),
                    outcome: None,
                });
            }
            return Ok(());
        };
        let outcome = if manager.node.task_is_stale() {
            Outcome::Failed("overtaken".into())
        } else if let Some(outcome) = running.outcome.take_if(|_| running.due <= self.now) {
            outcome
        } else if running.outcome.is_none() && self.now - running.began > GIVE_UP {
            match running.task {
                Task::Prepare { .. } => Outcome::Refused("it lags".into()),
                _ => Outcome::Failed("stuck".into()),
            }
        } else {
            if running.due <= self.now {
                running.outcome = self.perform(me, manager, &running.task)?;
                running.due = self.later();
            }
            manager.running = Some(running);
            return Ok(());
        };
        if matches!(outcome, Outcome::Failed(_)) {
            self.hosts[me].stop_postgres();
        }
        self.note(|world| format!("{} {:?} -> {outcome:?}", world.hosts[me].name, running.task));
        manager.postgres_is_up = match (&outcome, &running.task) {
            (Outcome::Failed(_), _)
            | (_, Task::Initialise | Task::Retire | Task::Stop | Task::Discard) => false,
            (Outcome::Refused(_), _) => manager.postgres_is_up,
            _ => true,
        };
        manager
            .node
            .finished(outcome, self.hosts[me].durable.clone());
        Ok(())
    }

    /// Does one stage of a task. `None` while there is more to do.
    fn perform(
        &mut self,
        me: usize,
        manager: &mut Manager,
        task: &Task,
    ) -> Result<Option<Outcome>, Violation> {
        let (unique, now) = (self.unique(), self.now);
        let host = &mut self.hosts[me];
        let down = matches!(host.postgres, Postgres::Down);
        match task {
            Task::Stop => host.stop_postgres(),
            Task::Discard => {
                host.stop_postgres();
                host.durable = Durable::empty(Incarnation(unique), host.durable.cluster);
            }
            Task::Initialise => {
                (host.wal, host.durable.lineage) = (vec![unique], Some(Lineage::initial()))
            }
            Task::Retire => return Ok(Some(self.retire(me))),
            Task::Rebuild {
                primary, lineage, ..
            } if self.planted == Some(Planted::NoAncestryCheck) && !down => {
                self.follow(me, primary, lineage);
            }
            Task::Rebuild {
                primary,
                lineage,
                floor,
                ..
            } => {
                if self.can_stream(me, self.index(primary), lineage.term()) {
                    manager.node.rebuild_moved();
                }
                return Ok(self.rebuild(me, primary, lineage, *floor));
            }
            _ if down && manager.postgres_is_up => {
                return Ok(Some(Outcome::Failed("it died".into())));
            }
            _ if host.postgres_frozen && !down => return Ok(None),
            Task::Detach => {
                assert!(host.primary().is_none(), "a primary must be stopped first");
                (host.postgres, host.streamed_at) = (Postgres::Standby(None), None);
                return Ok(Some(Outcome::At(host.end())));
            }
            Task::Follow { primary, lineage } => self.follow(me, primary, lineage),
            Task::Promote { term, sync, trim } => self.promote(me, *term, sync, *trim)?,
            Task::Require { sync, joining, .. } => {
                if self.planted == Some(Planted::GrowsBeforeWaiting) && joining.is_some() {
                    manager.put_off = Some((now + 3 * INTERVAL, sync.clone()));
                } else if manager.put_off.is_none() {
                    host.primary_mut().unwrap().sync = sync.clone();
                }
                return Ok(Some(Outcome::At(host.end())));
            }
            Task::Open => host.primary_mut().unwrap().open = true,
            Task::Prepare { successor, .. } => {
                let close =
                    |ack: &(_, usize, u64)| &ack.0 == successor && ack.1 + 4 >= host.wal.len();
                return Ok(host
                    .primary()
                    .unwrap()
                    .acks
                    .iter()
                    .any(close)
                    .then_some(Outcome::Done));
            }
        }
        Ok(Some(Outcome::Done))
    }

    pub fn index(&self, name: &NodeName) -> usize {
        self.policy
            .topology
            .voters()
            .position(|voter| voter == name)
            .unwrap()
    }

    fn follow(&mut self, me: usize, primary: &NodeName, lineage: &Lineage) {
        let upstream = (self.index(primary), lineage.term());
        let host = &mut self.hosts[me];
        (host.durable.lineage, host.postgres) =
            (Some(lineage.clone()), Postgres::Standby(Some(upstream)));
    }

    /// First the old data goes, and only in a later stage does the new come.
    fn rebuild(
        &mut self,
        me: usize,
        primary: &NodeName,
        lineage: &Lineage,
        floor: Position,
    ) -> Option<Outcome> {
        let from = self.index(primary);
        let reachable = self.can_stream(me, from, lineage.term());
        let host = &mut self.hosts[me];
        if host.durable.lineage.is_some() {
            if !reachable {
                return Some(Outcome::Refused("out of reach".into()));
            }
            host.stop_postgres();
            (host.durable.lineage, host.durable.floor, host.wal) = (None, floor, Vec::new());
            return None;
        }
        if !reachable || host.full {
            return Some(Outcome::Failed("the copy broke off".into()));
        }
        (self.hosts[me].wal, self.hosts[me].newest_timeline) = (
            self.hosts[from].wal.clone(),
            self.hosts[from].newest_timeline,
        );
        self.follow(me, primary, lineage);
        Some(Outcome::Done)
    }

    fn promote(
        &mut self,
        me: usize,
        term: Term,
        sync: &SyncRule,
        trim: bool,
    ) -> Result<(), Violation> {
        let host = &mut self.hosts[me];
        self.ledger.promote(term, &host.wal)?;
        let old = host.durable.lineage.as_ref().unwrap();
        // The history of a timeline that starts after its WAL ends is removed first.
        let parent = old.timeline_at(host.end());
        if old.timeline_at(Lsn(host.end().0 + 1)) < old.timeline_at(Lsn(u64::MAX)) {
            host.newest_timeline = parent.0;
        }
        host.newest_timeline += 1;
        let fork = Fork {
            parent,
            timeline: Timeline(host.newest_timeline),
            at: host.end(),
        };
        host.durable.lineage =
            Some(if trim { old.trimmed() } else { old.clone() }.promoted(term, &fork));
        let (sync, acks, waiting) = (sync.clone(), Vec::new(), Vec::new());
        host.postgres = Postgres::Primary(Primary {
            term,
            sync,
            open: false,
            acks,
            waiting,
            oldest: 0,
        });
        self.write(me, None);
        Ok(())
    }

    /// A clean stop sends the last record to the standbys within reach.
    fn retire(&mut self, me: usize) -> Outcome {
        let clean = self.hosts[me]
            .primary()
            .map(|primary| primary.term)
            .filter(|_| !self.hosts[me].postgres_frozen);
        let outcome = clean.map_or(Outcome::Done, |_| Outcome::Retired(self.hosts[me].end()));
        if let Some(term) = clean {
            self.write(me, None);
            for standby in 0..self.hosts.len() {
                if self.hosts[standby].upstream() == Some((me, term))
                    && self.can_stream(standby, me, term)
                {
                    let rest: Vec<_> = self.hosts[me]
                        .wal
                        .iter()
                        .skip(self.hosts[standby].wal.len())
                        .copied()
                        .collect();
                    self.hosts[standby].wal.extend(rest);
                }
            }
        }
        self.hosts[me].stop_postgres();
        outcome
    }
}
