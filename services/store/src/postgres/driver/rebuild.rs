//! Takes the steps of a rewind or a clone, in the order that the decision code gives.

use super::Driver;
use crate::{
    brain::Brain,
    files::{self, PGDATA},
    postgres::{
        control_file::ControlFile,
        effort,
        server::{self, POLL},
        source::Source,
        spare, wal,
    },
};
use anyhow::ensure;
use devral_cluster::{
    Lineage, Lsn, NodeName, Position,
    node::{Node, Outcome},
    repair::{Step, Went},
};
use std::{path::Path, time::Duration};
use tokio::time::{Instant, sleep};
use tracing::warn;

/// The `application_name` of a node under rebuild. No rule lists it, so it acknowledges nothing.
const NOT_COUNTING: &str = "rebuilding";

/// Recovery that does nothing for this long lacks WAL that it needs.
const STALL: Duration = Duration::from_secs(30);

pub(super) struct Order<'a> {
    pub primary: &'a NodeName,
    pub lineage: &'a Lineage,
    pub floor: Position,
    pub rewind_from: Option<Lsn>,
}

impl Driver {
    pub(super) async fn rebuild(&mut self, order: &Order<'_>) -> anyhow::Result<Outcome> {
        let feed = self.feed(order.primary, order.lineage.term(), NOT_COUNTING.into())?;
        let superuser: &str = self.brain.ask(|node| node.superuser_of(order.primary));
        let source = Source::new(&self.server, feed, superuser);
        let brain = self.brain.clone();
        let folder: String = spare::new_name();
        let mut step: Step = Step::Confirm;
        loop {
            let result: anyhow::Result<Went> = tokio::select! {
                result = self.take(step, order, &source, &folder) => result,
                never = effort::report(&brain), if step != Step::Confirm => match never {},
            };
            let went: Went = *result.as_ref().unwrap_or(&Went::Badly);
            let Some(next) = brain.tell(|node| node.repair_went(went)) else {
                return match (step, result) {
                    (Step::Confirm, Err(error)) => Ok(Outcome::Refused(format!("{error:#}"))),
                    (_, Err(error)) => Err(error),
                    (Step::Follow, Ok(_)) => Ok(Outcome::Done),
                    (Step::Detach, Ok(_)) => Ok(Outcome::At(self.end)),
                    (_, Ok(_)) => anyhow::bail!("the primary's data does not fit on this volume"),
                };
            };
            if let Err(error) = result {
                warn!("cloning, as the rewind failed: {error:#}");
            }
            step = next;
        }
    }

    async fn take(
        &mut self,
        step: Step,
        order: &Order<'_>,
        source: &Source,
        folder: &str,
    ) -> anyhow::Result<Went> {
        match step {
            Step::Confirm => {
                spare::sweep().await;
                if !spare::has_room_for(source.confirm().await?)? {
                    return Ok(Went::NoRoom);
                }
            }
            Step::Quiesce => {
                let clean: bool = self.server.stop_cleanly(Duration::from_secs(300)).await;
                ensure!(clean, "PostgreSQL does not stop");
            }
            Step::GiveUp => self.give_up(order).await?,
            Step::Rewind { from } => source.rewind(from).await?,
            Step::Erase => {
                files::remove(PGDATA).await?;
                spare::sweep().await;
            }
            Step::Copy => match source.copy_to(folder).await {
                Err(error) if ran_out_of_room(&format!("{error:#}")) => {
                    return Ok(Went::NoRoom);
                }
                copied => copied?,
            },
            Step::Sync => spare::sync(folder).await?,
            Step::Swap => spare::swap_in(folder)?,
            Step::CatchUp => {
                let needed: Lsn = ControlFile::read().await?.minimum_recovery_end()?;
                self.server.start_streaming(&source.feed).await?;
                let consistent = consistency(&self.brain, source, needed);
                self.server.await_start(consistent).await?;
            }
            Step::Keep => {
                let lineage: Option<Lineage> = Some(order.lineage.clone());
                self.state
                    .update(|state| state.durable.lineage = lineage)
                    .await?;
            }
            Step::Follow => self.follow(order.primary, order.lineage).await?,
            Step::Detach => drop(self.detach().await?),
        }
        Ok(Went::Well)
    }

    async fn give_up(&mut self, order: &Order<'_>) -> anyhow::Result<()> {
        self.server.kill().await;
        let from: Lsn = order.rewind_from.unwrap_or(self.end);
        if self.state.durable.lineage.is_some()
            && let Err(error) = wal::keep_aside(order.lineage.term(), from, self.end).await
        {
            warn!("the diverged WAL was not kept: {error:#}");
        }
        self.state
            .update(|state| (state.durable.lineage, state.durable.floor) = (None, order.floor))
            .await
    }
}

/// Waits until recovery has passed the end of the copy. PostgreSQL syncs the whole directory
/// before it starts, as after any unclean stop. It may take no queries even then: see `parked`.
///
/// A rewind's pages are as of `needed`, which is zero for a clone. The control file alone does not
/// show that replay is there: if a rewind starts from an earlier clone's checkpoint, PostgreSQL takes
/// the end of that clone for its own.
async fn consistency(brain: &Brain, source: &Source, needed: Lsn) -> anyhow::Result<()> {
    let mut moved_at: Instant = Instant::now();
    loop {
        for _ in 0..50 {
            if server::takes_queries() {
                return Ok(());
            }
            sleep(POLL * 5).await;
        }
        // The label goes only once the control file names the copy's start.
        if !Path::new(PGDATA).join("backup_label").exists()
            && ControlFile::read().await?.backup_start()? == Lsn(0)
            && (needed == Lsn(0) || source.has_seen_replayed(needed).await)
        {
            return Ok(());
        }
        if brain.ask(Node::rebuild_is_moving) {
            moved_at = Instant::now();
        }
        ensure!(
            moved_at.elapsed() < STALL,
            "recovery has stalled for {STALL:?}"
        );
    }
}

/// `pg_basebackup` also passes on the primary's errors, and a full disk there is no reason to make
/// room here.
fn ran_out_of_room(complaint: &str) -> bool {
    let from_primary: bool = ["ERROR:", "FATAL:", "PANIC:"]
        .iter()
        .any(|s| complaint.contains(s));
    complaint.contains("No space left on device") && !from_primary
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_this_nodes_full_volume_is_a_lack_of_room() {
        let full = |error| {
            super::ran_out_of_room(&format!(
                "pg_basebackup: error: {error}: No space left on device"
            ))
        };
        assert!(full("could not write to file \"base/1/1255\""));
        assert!(!full(
            "backup failed: ERROR:  could not write file \"pg_wal/x.backup\""
        ));
    }
}
