//! One container: its volume, its PostgreSQL and its manager.

use crate::manager::Manager;
use devral_cluster::{Incarnation, Lsn, Member, NodeName, Position, SyncRule, Term, node::Durable};

/// A WAL record. Each is unique, and its LSN is its index plus one.
pub type Entry = u32;

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Client,
    Proof,
}

pub struct Primary {
    pub term: Term,
    pub sync: SyncRule,
    pub open: bool,
    /// What each standby last said it had flushed, and when.
    pub acks: Vec<(Member, usize, u64)>,
    pub waiting: Vec<(usize, Purpose)>,
    /// WAL before this has been recycled.
    pub oldest: usize,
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
    /// The highest timeline that it has a history file for.
    pub newest_timeline: u32,
    pub has_etcd_data: bool,
    pub full: bool,
    pub postgres: Postgres,
    pub streamed_at: Option<u64>,
    pub manager: Option<Manager>,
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
            newest_timeline: 1,
            has_etcd_data: true,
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
        self.manager.is_some() && self.has_etcd_data && !self.etcd_frozen
    }
}
