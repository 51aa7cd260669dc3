//! A node's share in the archive.

use super::{Node, Postgres};
use crate::{
    Lineage, Lsn, NodeName, Term,
    archive::{Notice, Standing},
};

impl Node {
    pub fn heard_archive(&mut self, notice: &Notice) {
        if (self.archive.as_ref()).is_none_or(|known| known.serial < notice.serial) {
            self.archive = Some(notice.clone());
        }
    }

    pub fn archive_notice(&self) -> Option<&Notice> {
        self.archive.as_ref()
    }

    pub fn archive_standing(&self) -> Option<&Standing> {
        self.archive.as_ref()?.standing.as_ref()
    }

    /// Where the WAL ends. During a task the last survey may be far behind.
    pub fn wal_end(&self) -> Option<Lsn> {
        self.survey.lsn.filter(|_| self.running.is_none())
    }

    /// Its lineage, if its files are those of `term`'s WAL as far as `end`. A primary is asked only
    /// for what it has proved, or what a standby has from it.
    pub fn holds_wal(&self, term: Term, end: Lsn) -> Option<&Lineage> {
        let follows: bool =
            self.postgres == Postgres::Following(term) && self.wal_end() >= Some(end);
        let lineage: Option<&Lineage> = self.durable.lineage.as_ref();
        lineage.filter(|_| follows || self.leads() == Some(term))
    }

    /// The primary that it streams from, and their term.
    pub fn follows(&self) -> Option<(&NodeName, Term)> {
        let (primary, upstream) = self.upstream()?;
        let term: Term = upstream.lineage.term();
        (self.postgres == Postgres::Following(term)).then_some((primary, term))
    }

    /// One of the processes of a base backup has started here, or has ended.
    pub fn backup_runs(&mut self, runs: bool) {
        self.backups = (self.backups).saturating_add_signed(if runs { 1 } else { -1 });
    }
}
