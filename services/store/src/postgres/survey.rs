//! A look at replication, between tasks.

use super::{
    server::{Server, lsn_at},
    wal,
};
use anyhow::Context;
use devral_cluster::{Lsn, Member, Term, api::Standby, node::Survey};

/// `None` if replay has paused, as it does when the primary has more of some limit than this
/// standby. A restart takes the primary's value.
pub async fn standby(server: &mut Server) -> anyhow::Result<Option<Survey>> {
    // A receiver calls itself streaming before the primary has agreed. The two times differ
    // once a message has come.
    let row = server
        .row(
            "SELECT greatest(pg_last_wal_replay_lsn(), pg_last_wal_receive_lsn()), pg_is_wal_replay_paused(),
                EXISTS (SELECT FROM pg_stat_wal_receiver WHERE status = 'streaming'
                    AND last_msg_send_time <> last_msg_receipt_time)",
        )
        .await?;
    let survey = Survey {
        lsn: lsn_at(&row, 0)?,
        streaming: row.get(2) == Some("t"),
        ..Survey::default()
    };
    Ok((row.get(1) != Some("t")).then_some(survey))
}

pub async fn primary(server: &mut Server, term: Term) -> anyhow::Result<Survey> {
    // A slot that passed its limit keeps no WAL ever again, so it is made anew.
    let mut rows = server
        .rows(
            "SELECT pg_drop_replication_slot(slot_name), pg_create_physical_replication_slot(slot_name)
                FROM pg_replication_slots WHERE wal_status = 'lost' AND slot_type = 'physical' AND NOT active;
             SELECT application_name, flush_lsn FROM pg_stat_replication WHERE state IN ('catchup', 'streaming');
             SELECT pg_current_wal_flush_lsn()",
        )
        .await?;
    let lsn: Lsn = lsn_at(&rows.pop().context("no rows")?, 0)?.context("no flush position")?;
    let standbys = rows.iter().filter_map(|row| {
        let (member, flushed) = (
            Member::from_standby_name(row.get(0)?, term)?,
            lsn_at(row, 1).ok()??,
        );
        Some(Standby {
            member,
            flushed,
            lag_bytes: lsn.0.saturating_sub(flushed.0),
        })
    });
    Ok(Survey {
        lsn: Some(lsn),
        streaming: false,
        standbys: standbys.collect(),
        oldest_wal: wal::oldest()?,
    })
}
