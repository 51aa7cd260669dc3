//! One container: its volume, its PostgreSQL and its manager.

use crate::{
    disk::{Disk, Ticket},
    manager::Manager,
};
use devral_cluster::{
    Fork, Incarnation, Lsn, Member, NodeName, Position, SyncRule, Term, api::Standby,
    node::Durable, promotion::Promotion,
};

/// A WAL record. Each is unique, and its LSN is its index plus one.
#[derive(Clone, Copy, PartialEq)]
pub struct Entry {
    pub id: u32,
    pub term: Term,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Client,
    Proof,
    Archive,
}

pub struct Primary {
    pub term: Term,
    pub sync: SyncRule,
    pub open: bool,
    /// What each standby last said it had flushed, and when.
    pub acks: Vec<(Member, usize, u64)>,
    pub waiting: Vec<(usize, Purpose)>,
    /// The pages that a checkpoint has yet to hand to the disk.
    pub checkpoint: usize,
}

pub enum Postgres {
    Down,
    /// The host that it streams from, and the term in its slot's name.
    Standby(Option<(usize, Term)>),
    Primary(Primary),
}

pub struct Host {
    pub name: NodeName,
    pub durable: Durable,
    pub wal: Vec<Entry>,
    /// WAL before this has been recycled.
    pub oldest: usize,
    /// The archiver can have its WAL from here on.
    pub backlog: usize,
    /// It has removed WAL that the archive lacked.
    pub dropped_backlog: bool,
    /// WAL after this is lost in a power cut.
    pub flushed: usize,
    flushing: Option<(Ticket, usize)>,
    /// The pages that the next checkpoint has to write.
    pub dirty: usize,
    pub disk: Disk,
    /// Its history files, by timeline.
    pub histories: Vec<Fork>,
    pub promotion: Option<Promotion>,
    /// It runs release 0.1, which neither sends nor reads the newer parts of a status.
    pub outdated: bool,
    pub has_etcd_data: bool,
    pub member_runs: bool,
    pub full: bool,
    pub postgres: Postgres,
    pub streamed_at: Option<u64>,
    pub manager: Option<Box<Manager>>,
    pub manager_frozen: bool,
    pub postgres_frozen: bool,
    pub etcd_frozen: bool,
}

impl Host {
    pub fn new(name: NodeName, incarnation: Incarnation) -> Self {
        Self {
            name,
            durable: Durable::empty(incarnation, None),
            wal: Vec::new(),
            oldest: 0,
            backlog: 0,
            dropped_backlog: false,
            flushed: 0,
            flushing: None,
            dirty: 0,
            disk: Disk::new(Disk::FAST),
            histories: Vec::new(),
            promotion: None,
            outdated: false,
            has_etcd_data: false,
            member_runs: false,
            full: false,
            postgres: Postgres::Down,
            streamed_at: None,
            manager: None,
            manager_frozen: false,
            postgres_frozen: false,
            etcd_frozen: false,
        }
    }

    pub fn member(&self) -> Member {
        Member {
            name: self.name.clone(),
            incarnation: self.durable.incarnation,
        }
    }

    pub fn end(&self) -> Lsn {
        Lsn(self.wal.len() as u64)
    }

    pub fn position(&self) -> Option<Position> {
        self.durable
            .lineage
            .as_ref()
            .map(|lineage| lineage.position(self.end()))
    }

    pub fn primary(&self) -> Option<&Primary> {
        match &self.postgres {
            Postgres::Primary(primary) => Some(primary),
            _ => None,
        }
    }

    pub fn primary_mut(&mut self) -> Option<&mut Primary> {
        match &mut self.postgres {
            Postgres::Primary(primary) => Some(primary),
            _ => None,
        }
    }

    pub fn upstream(&self) -> Option<(usize, Term)> {
        match self.postgres {
            Postgres::Standby(upstream) => upstream,
            _ => None,
        }
    }

    pub fn stop_postgres(&mut self) {
        (self.postgres, self.postgres_frozen, self.streamed_at) = (Postgres::Down, false, None);
    }

    pub fn freeze(&mut self, frozen: bool) {
        (self.manager_frozen, self.postgres_frozen, self.etcd_frozen) = (frozen, frozen, frozen);
    }

    pub fn votes(&self) -> bool {
        self.member_runs && !self.etcd_frozen && !self.disk.stalled
    }

    /// Replaces the WAL with one that is all on disk.
    pub fn hold(&mut self, wal: Vec<Entry>) {
        (self.flushed, self.flushing, self.wal) = (wal.len(), None, wal);
    }

    pub fn is_flushed(&self) -> bool {
        self.flushed == self.wal.len()
    }

    /// The standbys that have spoken since `since`.
    pub fn standbys(&self, since: u64) -> Vec<Standby> {
        let acks = self.primary().into_iter().flat_map(|primary| &primary.acks);
        let standby = |(member, flushed, _): &(Member, usize, u64)| Standby {
            member: member.clone(),
            flushed: Lsn(*flushed as u64),
            lag_bytes: self.flushed.saturating_sub(*flushed) as u64,
        };
        acks.filter(|ack| ack.2 >= since).map(standby).collect()
    }

    pub fn begin_checkpoint(&mut self) {
        if let Postgres::Primary(primary) = &mut self.postgres {
            primary.checkpoint += std::mem::take(&mut self.dirty);
        }
    }

    pub fn checkpoints(&self) -> bool {
        self.primary().is_some_and(|primary| primary.checkpoint > 0)
    }

    /// One step of the disk, and of the checkpoint and the WAL that wait for it.
    pub fn write_out(&mut self) {
        let paced = self.manager.as_ref().is_some_and(|manager| manager.paces);
        if let Postgres::Primary(primary) = &mut self.postgres {
            let pages = match (paced, self.disk.wait()) {
                (false, _) => primary.checkpoint,
                (true, 0) => primary.checkpoint.min(2 * self.disk.rate as usize),
                (true, _) => 0,
            };
            primary.checkpoint -= pages;
            self.disk.submit(pages);
        }
        if self.flushing.is_none() && !self.is_flushed() && !self.postgres_frozen {
            let ticket = self.disk.submit(self.wal.len() - self.flushed);
            self.flushing = Some((ticket, self.wal.len()));
        }
        self.disk.step();
        if let Some((_, end)) = self
            .flushing
            .take_if(|(ticket, _)| self.disk.has_done(*ticket))
        {
            self.flushed = end;
        }
    }
}
