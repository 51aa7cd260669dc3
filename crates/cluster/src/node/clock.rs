//! Time, as it arrives from the shell. It decides when a takeover starts, never whether it is safe.

use super::{Node, Postgres, Task, proof::LONGEST_EXCUSE};
use crate::{
    Phase, Policy, Record,
    api::Phases,
    detector::Detector,
    election::{PATIENCE_FOR_STRAGGLERS, PATIENCE_FOR_THE_RIGHT_NODE},
};
use std::time::Duration;

/// The bounds on how long a promotion may show no progress. It doubles with each failed term.
const SHORTEST_PROMOTION_WINDOW: Duration = Duration::from_secs(2);
const LONGEST_PROMOTION_WINDOW: Duration = Duration::from_secs(20);

/// How long a primary that has handed over puts off its restart.
const MAKING_WAY: Duration = Duration::from_millis(500);

/// A standby that cannot stream from a live primary for this long is cloned.
const STRANDED_AFTER: Duration = Duration::from_secs(60);

#[derive(Clone, Debug)]
pub(super) struct Clock {
    pub now: Duration,
    pub detector: Detector,
    /// When the heartbeat was last heard.
    pub heard_at: Duration,
    /// When the primary first offered itself to be followed.
    pub offered_at: Duration,
    pub electing_at: Duration,
    pub restart_at: Duration,
    promoted_at: Duration,
    probe_at: Duration,
    beat_at: Duration,
    review_at: Duration,
    pub rebuild_moved_at: Option<Duration>,
    stranded_for: Duration,
    suspected_at: Option<Duration>,
    elect: Duration,
    promoting_at: Duration,
}

impl Clock {
    pub fn new(policy: &Policy) -> Self {
        Self {
            now: Duration::ZERO,
            detector: Detector::new(policy.misses),
            heard_at: Duration::ZERO,
            offered_at: Duration::ZERO,
            electing_at: Duration::ZERO,
            restart_at: Duration::ZERO,
            promoted_at: Duration::ZERO,
            probe_at: policy.interval,
            beat_at: Duration::ZERO,
            review_at: Duration::ZERO,
            rebuild_moved_at: None,
            stranded_for: Duration::ZERO,
            suspected_at: None,
            elect: Duration::ZERO,
            promoting_at: Duration::ZERO,
        }
    }

    pub fn beat_due(&self) -> bool {
        self.now >= self.beat_at
    }

    pub fn promoted(&mut self) {
        (self.promoted_at, self.beat_at) = (self.now, self.now);
    }

    pub fn retired(&mut self) {
        self.restart_at = self.now + MAKING_WAY;
    }

    pub fn beat_made(&mut self, policy: &Policy) {
        self.beat_at = self.now + policy.interval;
    }

    /// `felt` is the highest pulse that has counted here. A beat that waited in etcd for a busy disk
    /// and stands for no later one is old news.
    pub fn saw(&mut self, policy: &Policy, old: Option<&Record>, new: &Record, felt: u64) {
        if old.is_none_or(|old| old.term != new.term) {
            self.elect = self.suspected_at.map_or(Duration::ZERO, |at| self.now - at);
            self.electing_at = self.now;
            self.stranded_for = Duration::ZERO;
        }
        if new.phase == Phase::Promoting && old.is_some_and(|old| old.phase == Phase::Electing) {
            self.promoting_at = self.now;
        }
        let same_stage = old.filter(|old| (old.term, old.phase) == (new.term, new.phase));
        if same_stage.is_none_or(|old| new.beat > old.beat.max(felt)) {
            self.heard(policy, new);
        }
    }

    pub fn heard(&mut self, policy: &Policy, record: &Record) {
        self.detector = Detector::new(misses_allowed(policy, record));
        (self.heard_at, self.suspected_at) = (self.now, None);
        // Probes fall half an interval after each beat is due, so that jitter is no miss.
        self.probe_at = self.now + policy.interval * 3 / 2;
    }

    pub fn phases(&self, record: &Record) -> Phases {
        let between = |from: Duration, to: Duration| to.saturating_sub(from).as_secs_f64();
        Phases {
            term: record.term,
            cause: record.takeover.cause,
            detect: Duration::from_millis(record.takeover.detect_ms).as_secs_f64(),
            elect: self.elect.as_secs_f64(),
            fence: between(self.electing_at, self.promoting_at),
            promote: between(self.promoting_at, self.promoted_at),
            repoint: between(self.promoted_at, self.now),
        }
    }
}

fn misses_allowed(policy: &Policy, record: &Record) -> u32 {
    if record.phase != Phase::Promoting {
        return policy.misses;
    }
    let first: Duration = policy.window().max(SHORTEST_PROMOTION_WINDOW);
    let window: Duration =
        (first * (1 << record.takeover.attempt.min(4))).min(first.max(LONGEST_PROMOTION_WINDOW));
    window.div_duration_f64(policy.interval).ceil() as u32
}

impl Node {
    /// Moves time on. However long the gap since the last call, it is at most one probe: a node
    /// that was itself frozen does not blame the primary for that time.
    pub fn advance(&mut self, now: Duration) {
        if self.clock.suspected_at.is_none() && self.suspicion().is_some() {
            self.clock.suspected_at = Some(self.clock.now);
        }
        self.clock.now = now;
        if now >= self.clock.probe_at {
            self.clock.probe_at = now + self.policy.interval;
            self.probe();
        }
        // Probes fall only while the heartbeat is silent, and a standby can be stranded while it is not.
        if now >= self.clock.review_at {
            self.clock.review_at = now + self.policy.interval;
            self.measure_stranding();
        }
    }

    /// When [`Node::advance`] is next needed if nothing else happens.
    pub fn wake_at(&self) -> Duration {
        let clock: &Clock = &self.clock;
        [
            clock.beat_at,
            clock.review_at,
            clock.restart_at,
            self.turn_to_repair(),
            clock.electing_at + PATIENCE_FOR_STRAGGLERS,
            clock.electing_at + PATIENCE_FOR_THE_RIGHT_NODE,
        ]
        .into_iter()
        .filter(|&at| at > clock.now)
        .fold(clock.probe_at, Duration::min)
    }

    /// The running rebuild has got further.
    pub fn rebuild_moved(&mut self) {
        self.clock.rebuild_moved_at = Some(self.clock.now);
    }

    pub fn rebuild_is_moving(&self) -> bool {
        matches!(self.running, Some(Task::Rebuild { .. }))
            && self
                .clock
                .rebuild_moved_at
                .is_some_and(|at| self.clock.now - at < SHORTEST_PROMOTION_WINDOW)
    }

    fn probe(&mut self) {
        self.clock.detector.probe(false);
        if let Some(waited) = self
            .leadership_mut()
            .and_then(|leadership| leadership.proof.awaiting_standby.as_mut())
        {
            *waited += 1;
        }
        // A promotion that waits for a busy disk goes on. Only a stuck one is replaced.
        let promoting: bool =
            matches!(self.running, Some(Task::Promote { term, .. }) if self.is_current(term));
        if promoting
            && self.disk_is_busy()
            && self.clock.now < self.clock.promoting_at + LONGEST_EXCUSE
        {
            self.lives();
        }
    }

    fn measure_stranding(&mut self) {
        let Postgres::Following(term) = self.postgres else {
            return;
        };
        let oldest_wal = self.upstream().map(|(_, upstream)| upstream.oldest_wal);
        // It asks for no WAL until it has replayed its own.
        let replays: bool = self.disk_is_busy()
            || (self.survey.lsn.zip(self.earlier_lsn)).is_some_and(|(now, before)| now > before);
        let Some(oldest_wal) = oldest_wal.filter(|_| !self.streams() && !replays) else {
            self.clock.stranded_for = Duration::ZERO;
            return;
        };
        self.clock.stranded_for += self.policy.interval;
        let recycled: bool = self.survey.lsn.is_some_and(|lsn| lsn < oldest_wal);
        if recycled || self.clock.stranded_for >= STRANDED_AFTER {
            self.clock.stranded_for = Duration::ZERO;
            self.must_clone = Some(term);
        }
    }
}
