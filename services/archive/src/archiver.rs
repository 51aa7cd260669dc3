//! What the archiver's rounds and its desk share.

use crate::{
    catalog::Catalog,
    config::Config,
    feed::{Feed, Memory, Urge, now},
    repository::Repository,
    store::{Store, View},
};
use devral_cluster::{
    Term,
    archive::{Notice, Origin, Place, Standing},
};
use devral_service::{admin::Admin, memory};
use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    rc::Rc,
    sync::{Arc, Mutex as Lock, PoisonError},
    time::Duration,
};
use tokio::{
    sync::{Mutex, MutexGuard, Notify},
    time::Instant,
};
use tracing::{info, warn};

/// Long enough for a takeover after silence.
const TAKEOVER: Duration = Duration::from_secs(20);
/// pgBackRest takes minutes to give up on a server that is silent. It is left to try, as the link may only be slow.
const OVERDUE: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Job {
    Wal,
    Backup,
    Expiry,
    Verification,
}

pub struct Archiver {
    pub config: Rc<Config>,
    pub store: Store,
    pub repository: Repository,
    pub catalog: Catalog,
    pub memory: Memory,
    /// Held for a backup, and while any is removed.
    pub backing: Mutex<()>,
    /// Held while the scratch server is in use, and while anything that it might need is removed.
    pub scratch: Mutex<()>,
    /// A scheduled verification gives way to a user.
    pub scratch_wanted: Notify,
    /// The current place may have files that it does not list.
    pub is_untidy: Cell<bool>,
    feeding: Mutex<()>,
    troubles: RefCell<BTreeMap<Job, String>>,
    readiness: Readiness,
}

/// It is ready once it has read its repository, so that wrong settings fail `up --wait`.
#[derive(Clone)]
pub struct Readiness(Arc<Lock<Result<(), String>>>);

impl Archiver {
    pub fn new(config: Config) -> anyhow::Result<Self> {
        let config: Rc<Config> = Rc::new(config);
        Ok(Self {
            store: Store::new(&config)?,
            repository: Repository(config.clone()),
            catalog: Catalog::new(Repository(config.clone())),
            config,
            memory: Memory::default(),
            backing: Mutex::default(),
            scratch: Mutex::default(),
            scratch_wanted: Notify::new(),
            is_untidy: Cell::new(true),
            feeding: Mutex::default(),
            troubles: RefCell::default(),
            readiness: Readiness(Arc::new(Lock::new(Err(
                "it has not read its repository yet".into(),
            )))),
        })
    }

    pub fn readiness(&self) -> Readiness {
        self.readiness.clone()
    }

    pub fn current(&self) -> Option<Place> {
        Place::current(&self.catalog.places(), self.store.view().cluster()?).cloned()
    }

    pub async fn advance(&self, urge: Urge) -> anyhow::Result<Place> {
        let _turn = self.feeding.lock().await;
        self.memory.moved_at.set(Some(Instant::now()));
        // After a failure the repository may be another, or have been emptied.
        if self.catalog.known().is_none() || self.has_trouble(Job::Wal) {
            let read = self.catalog.read().await;
            let mut readiness = self
                .readiness
                .0
                .lock()
                .unwrap_or_else(PoisonError::into_inner);
            if readiness.is_err() {
                *readiness = read
                    .as_ref()
                    .map(drop)
                    .map_err(|error| format!("{error:#}"));
            }
            read?;
        }
        let feed = Feed {
            config: &self.config,
            store: &self.store,
            repository: &self.repository,
            catalog: &self.catalog,
            memory: &self.memory,
        };
        feed.advance(urge).await
    }

    /// Archives all that has been acknowledged, and waits out a takeover to do so.
    pub async fn catch_up(&self) -> anyhow::Result<Place> {
        let began: Instant = Instant::now();
        loop {
            let before: Option<Term> = self.store.view().term();
            let result: anyhow::Result<Place> = self.advance(Urge::All).await;
            if result.is_ok() {
                self.note(Job::Wal, &result);
                return result;
            }
            let is_steady: bool = self.store.stays_in(before).await && before.is_some();
            if is_steady || began.elapsed() > TAKEOVER {
                return result;
            }
        }
    }

    pub async fn claim_scratch(&self) -> MutexGuard<'_, ()> {
        self.scratch_wanted.notify_waiters();
        self.scratch.lock().await
    }

    pub fn has_trouble(&self, job: Job) -> bool {
        self.troubles.borrow().contains_key(&job)
    }

    /// Takes how a job went, and logs any change.
    pub fn note<T>(&self, job: Job, result: &anyhow::Result<T>) {
        let what: &str = match job {
            Job::Wal => "archive WAL",
            Job::Backup => "take a base backup",
            Job::Expiry => "remove what has expired",
            Job::Verification => "make a test restore",
        };
        let mut troubles = self.troubles.borrow_mut();
        match result {
            Ok(_) if troubles.remove(&job).is_some() => info!("it can {what} again"),
            Ok(_) => {}
            Err(error) => {
                let trouble: String = format!("cannot {what}: {error:#}");
                if troubles.insert(job, trouble.clone()).as_ref() != Some(&trouble) {
                    warn!("{trouble}");
                }
            }
        }
    }

    /// What it does not know is left as the nodes last heard it.
    pub fn standing(&self) -> Standing {
        let view: View = self.store.view();
        let heard = Notice::newest(&view.statuses).and_then(|notice| notice.standing.clone());
        let heard: Standing = heard.unwrap_or_else(|| Standing {
            complete_at: now(),
            ..Standing::default()
        });
        let listing = self.catalog.known();
        let unreadable = listing
            .as_ref()
            .and_then(|listing| listing.unreadable.first());
        let stall: Option<String> = (self.memory.moved_at.get())
            .filter(|at| at.elapsed() >= OVERDUE && self.feeding.try_lock().is_err())
            .map(|_| {
                format!("cannot archive WAL: the repository or the primary has not answered for {OVERDUE:?}")
            });
        let mut standing = Standing {
            backlog_limit: self.config.backlog_limit,
            complete_at: self.memory.complete_at.get().unwrap_or(heard.complete_at),
            backup_every_seconds: self.config.backup_every.as_secs(),
            verify_every_seconds: self.config.verify_every.as_secs(),
            trouble: stall
                .or(self.troubles.borrow().values().next().cloned())
                .or(unreadable.map(|why| format!("cannot use {why}"))),
            ..heard
        };
        if let Some((listing, cluster)) = listing.as_ref().zip(view.cluster()) {
            let own = || {
                listing
                    .places
                    .iter()
                    .filter(|place| place.cluster == cluster)
            };
            let last_tried = own().max_by_key(|place| place.verification.tried_at);
            standing.needs = Place::current(&listing.places, cluster).map(|it| it.archived.lsn);
            standing.backup_at = own()
                .filter_map(Place::last_good_backup)
                .map(|it| it.time)
                .max();
            standing.verified_at = own().filter_map(|it| it.verification.passed_at).max();
            standing.verify_failed =
                last_tried.is_some_and(|it| !it.verification.faults.is_empty());
            standing.hole_at = (own()
                .filter(|it| it.origin != Origin::Start)
                .map(|it| it.begun))
            .max();
        }
        standing
    }
}

impl Admin for Readiness {
    fn ready(&self) -> Result<(), String> {
        self.0
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .clone()
    }

    fn refresh_metrics(&self) {
        memory::report_own("archiver");
    }
}
