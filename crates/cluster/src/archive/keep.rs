//! The WAL that a node keeps for the archive, which is its *backlog*.

use super::Standing;
use crate::Lsn;

/// The amount to keep moves in steps, since each change has PostgreSQL read its settings again.
const STEP: u64 = 64 << 20;

/// A node's WAL, in bytes.
#[derive(Clone, Copy, Debug)]
pub struct Stock {
    /// Where it ends, if that is known.
    pub end: Option<Lsn>,
    /// What PostgreSQL keeps anyway.
    pub usual: u64,
    /// The most that is written before the node looks again.
    pub burst: u64,
    /// What it takes now, and the volume's free space.
    pub room: u64,
}

/// How much WAL the node must keep, if the usual amount may not do. Past its bound a backlog is
/// given up, so that the store keeps serving.
pub fn extra(standing: &Standing, stock: Stock) -> Option<u64> {
    let needs: Lsn = standing.needs?;
    let bound: u64 = bound(standing, stock);
    let least: u64 = stock.usual.max(2 * stock.burst);
    let kept: u64 = match stock.end.map(|end| end.0.saturating_sub(needs.0)) {
        Some(backlog) if backlog > bound => return None,
        Some(backlog) if backlog < least / 2 => least.min(bound),
        _ => bound,
    };
    (kept > stock.usual).then_some(kept)
}

/// Whether a node whose WAL begins at `oldest`, as a new clone's does, is to fetch what came before.
pub fn lacks(standing: &Standing, stock: Stock, oldest: Lsn) -> bool {
    standing.needs.zip(stock.end).is_some_and(|(needs, end)| {
        needs < oldest && end.0.saturating_sub(needs.0) <= bound(standing, stock)
    })
}

fn bound(standing: &Standing, stock: Stock) -> u64 {
    standing.backlog_limit.min(stock.room / 2 / STEP * STEP)
}

#[cfg(test)]
mod tests {
    use super::*;

    const MB: u64 = 1 << 20;

    fn scene(backlog: Option<u64>, room: u64) -> (Standing, Stock) {
        let standing = Standing {
            needs: Some(Lsn(40 * MB)),
            backlog_limit: 2048 * MB,
            ..Standing::default()
        };
        let stock = Stock {
            end: backlog.map(|backlog| Lsn((40 + backlog) * MB)),
            usual: 256 * MB,
            burst: 128 * MB,
            room: room * MB,
        };
        (standing, stock)
    }

    #[test]
    fn a_backlog_is_kept_up_to_its_limit_and_to_half_of_the_room() {
        for (backlog, room, kept) in [
            (Some(127), 9000, None),
            (Some(128), 9000, Some(2048)),
            (Some(2049), 9000, None),
            (None, 9000, Some(2048)),
            (Some(400), 1000, Some(448)),
            (Some(449), 1000, None),
            (None, 500, None),
        ] {
            let (standing, stock) = scene(backlog, room);
            assert_eq!(extra(&standing, stock), kept.map(|mb| mb * MB));
        }
    }

    #[test]
    fn a_burst_removes_no_backlog_however_little_postgres_keeps_by_itself() {
        for usual in [0, 16, 200, 256, 1024] {
            for backlog in 0..=2048 - 128 {
                let (standing, mut stock) = scene(Some(backlog), 9000);
                stock.usual = usual * MB;
                let kept = extra(&standing, stock).unwrap_or(stock.usual);
                assert!(kept >= backlog * MB + stock.burst, "{usual}, {backlog}");
            }
        }
    }

    #[test]
    fn a_clone_fetches_only_a_backlog_that_it_would_keep() {
        for (backlog, oldest, fetches) in [(500, 44, true), (500, 40, false), (3000, 44, false)] {
            let (standing, stock) = scene(Some(backlog), 9000);
            assert_eq!(lacks(&standing, stock, Lsn(oldest * MB)), fetches);
        }
    }
}
