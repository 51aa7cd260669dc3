//! One primary in one term: what all the sessions to it share.

use std::{
    net::IpAddr,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    time::Instant,
};

use devral_cluster::{
    Lineage, Lsn, NodeName, Term,
    api::{NodeStatus, Role},
    route::inherited,
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::lock::lock;

#[derive(Debug)]
pub struct Tenure {
    pub term: Term,
    pub primary: NodeName,
    pub deposed: CancellationToken,
    /// The primary is about to hand over. No session may start a transaction.
    pub draining: CancellationToken,
    /// Each session holds a token of it, until it has seen `draining` and has no transaction open.
    pub undrained: TaskTracker,
    /// Empty in an unsafe mode, where a takeover can lose what was acknowledged.
    lineage: Option<Lineage>,
    flushed: AtomicU64,
    backend_crashed: AtomicBool,
    /// The first request since the primary last answered any session.
    unanswered: Mutex<Option<Instant>>,
}

impl Tenure {
    pub fn new(term: Term, primary: &NodeStatus) -> Self {
        let upstream = primary
            .upstream
            .as_ref()
            .filter(|_| primary.unsafe_mode.is_none());
        let lineage: Option<Lineage> = upstream.map(|upstream| upstream.lineage.clone());
        let start: Lsn = lineage.as_ref().map_or(Lsn(0), Lineage::start);
        Self {
            term,
            primary: primary.name.clone(),
            deposed: CancellationToken::new(),
            draining: CancellationToken::new(),
            undrained: TaskTracker::new(),
            lineage,
            flushed: start.max(primary.lsn.unwrap_or(start)).0.into(),
            backend_crashed: false.into(),
            unanswered: Mutex::default(),
        }
    }

    /// Takes what any node says. That can still bear on a tenure that has ended.
    pub(super) fn hear(&self, status: &NodeStatus) {
        if status.backend_crashed == Some(self.term) {
            self.backend_crashed.store(true, Relaxed);
        }
        let is_own: bool = status.role == Role::Primary && status.term() == Some(self.term);
        if let Some(lsn) = status.lsn.filter(|_| is_own && status.name == self.primary) {
            self.flushed.fetch_max(lsn.0, Relaxed);
        }
    }

    /// Whatever a request that is sent now writes lies past this position.
    pub fn flushed(&self) -> Lsn {
        Lsn(self.flushed.load(Relaxed))
    }

    /// Whether it ended because one of PostgreSQL's processes crashed.
    pub fn backend_crashed(&self) -> bool {
        self.backend_crashed.load(Relaxed)
    }

    pub fn is_safe(&self) -> bool {
        self.lineage.is_some()
    }

    /// How much of an earlier tenure's WAL this one has, unless it may lack an acknowledged commit.
    pub fn inherits(&self, earlier: &Self) -> Option<Lsn> {
        inherited(
            earlier.term,
            self.lineage.as_ref().filter(|_| earlier.is_safe())?,
        )
    }

    pub fn asked(&self) {
        lock(&self.unanswered).get_or_insert_with(Instant::now);
    }

    pub fn answered(&self) {
        *lock(&self.unanswered) = None;
    }

    pub fn unanswered_since(&self) -> Option<Instant> {
        *lock(&self.unanswered)
    }
}

/// A tenure, and the address that its primary's status stream came from.
#[derive(Debug, Clone)]
pub struct Target {
    pub tenure: Arc<Tenure>,
    pub address: IpAddr,
}

impl PartialEq for Target {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.tenure, &other.tenure) && self.address == other.address
    }
}
