//! A new commit, which the archiver and a gate of release 0.1 ask for. WAL is flushed in order, so once that has its
//! quorum, all earlier commits of the same term have theirs.

use super::{server::lsn_at, session::Session};
use crate::brain::Brain;
use anyhow::{Context, ensure};
use devral_cluster::{Lsn, Term, node::Node};
use tokio::sync::Mutex;

/// A commit that waits for the standbys like any other, but locks and leaves nothing.
pub const EMPTY_WRITE: &str = "SELECT pg_logical_emit_message(true, 'devral', '')";

#[derive(Default)]
pub struct Barrier {
    session: Mutex<Session>,
}

impl Barrier {
    /// Returns a position within that commit's transaction.
    ///
    /// A commit of a later term says nothing of `term`'s: this node may have been rewound between.
    pub async fn pass(&self, brain: &Brain, term: Term) -> anyhow::Result<Lsn> {
        let leads = || brain.ask(Node::leads) == Some(term);
        ensure!(leads(), "this node is not the primary of term {term}");
        let row = self.session.lock().await.rows(EMPTY_WRITE).await?.pop();
        ensure!(leads(), "term {term} has ended");
        lsn_at(&row.context("no row")?, 0)?.context("no position")
    }
}
