//! Whether a primary is alive. Busy is not dead: the proof is a commit, but while that waits behind
//! earlier WAL, progress towards it is life too.

use super::{Leadership, Node};
use crate::{Lsn, Member, Term, api::Standby};
use std::time::Duration;

/// A disk that is busy excuses a lack of progress for this long. After that it is as good as stalled.
pub(super) const LONGEST_EXCUSE: Duration = Duration::from_secs(60);

/// What the shell reads from a primary during a proof.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Look {
    /// The end of all WAL, flushed or not.
    pub inserted: Lsn,
    pub flushed: Lsn,
    /// The standbys that stream in its term.
    pub standbys: Vec<Standby>,
    /// Clones that wait for a checkpoint that is being written.
    pub clones_waiting: usize,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Proof {
    /// A commit of this term has been acknowledged.
    pub proven: bool,
    /// Intervals for which PostgreSQL has been seen to work while the standbys did not.
    pub awaiting_standby: Option<u32>,
    /// What keeps the commit from being made.
    pub hindrance: Option<String>,
    wrote_at: Duration,
    /// When WAL last reached a quorum, or a repair that it waits for last moved.
    progressed_at: Duration,
    /// The furthest that each standby has been seen during this proof.
    furthest: Vec<(Member, Lsn)>,
    /// The primary's own position at the last look.
    flushed: Lsn,
    /// For how many looks in a row too few standbys were taking what the primary had for them.
    unheeded: u32,
    /// The proof under way needs no commit.
    spared: bool,
}

impl Proof {
    pub fn new(now: Duration) -> Self {
        Self {
            progressed_at: now,
            ..Self::default()
        }
    }

    /// Whether the standby is further than it has been seen, which it then has been.
    fn advances(&mut self, standby: &Standby) -> bool {
        match self.furthest.iter_mut().find(|(m, _)| m == &standby.member) {
            Some((_, at)) => standby.flushed > std::mem::replace(at, standby.flushed.max(*at)),
            None => {
                self.furthest
                    .push((standby.member.clone(), standby.flushed));
                false
            }
        }
    }
}

impl Node {
    /// The term for which the shell should now make a replicated write on a fresh connection.
    pub fn wants_proof(&self) -> Option<Term> {
        self.leads().filter(|_| self.clock.beat_due())
    }

    /// Takes the look that a proof starts with.
    pub fn began_proof(&mut self, term: Term, look: &Look) {
        let (now, rest): (Duration, Duration) = (self.clock.now, self.policy.window() / 4);
        let Some(Leadership { sync, proof, .. }) = self.leadership_in(term) else {
            return;
        };
        let holders = look
            .standbys
            .iter()
            .filter(|s| s.flushed >= look.inserted && sync.standbys.contains(&s.member));
        let nothing_waits: bool = look.flushed >= look.inserted && holders.count() >= sync.needed;
        proof.spared = proof.proven && nothing_waits && now < proof.wrote_at + rest;
        proof.furthest = (look.standbys.iter())
            .map(|standby| (standby.member.clone(), standby.flushed))
            .collect();
        proof.flushed = look.flushed;
    }

    /// With nothing waiting to be replicated, a commit is made at most four times a window, which
    /// spares idle disks. In between, the fresh connection is the whole proof.
    pub fn proof_needs_commit(&self) -> bool {
        self.leadership()
            .is_none_or(|leadership| !leadership.proof.spared)
    }

    /// Whether the proof should start with a local write, so that a cluster with a witness can go
    /// on with one copy without waiting for a look.
    pub fn misses_its_partner(&self) -> bool {
        let heard = |name| name == &self.name || self.peers.contains_key(name);
        self.policy.may_shrink() && self.record().is_some_and(|r| !r.cohort.names().all(heard))
    }

    /// The proof's first half: PostgreSQL itself works, so any further delay is a standby's.
    pub fn wrote_locally(&mut self, term: Term) {
        if let Some(leadership) = self.leadership_in(term) {
            leadership.proof.awaiting_standby = Some(0);
        }
    }

    /// PostgreSQL answers, but its clients have used up something that the commit needs. A takeover
    /// is no cure for that, so the looks decide.
    pub fn proof_is_hindered(&mut self, term: Term, why: String) {
        if let Some(leadership) = self.leadership_in(term) {
            leadership.proof.hindrance = Some(why);
        }
    }

    /// A local flush has waited half an interval more, in which the disk did or did not get other
    /// writes done.
    pub fn flush_is_slow(&mut self, term: Term, disk_works: bool) {
        let now: Duration = self.clock.now;
        let Some(Leadership { proof, .. }) = self.leadership_in(term) else {
            return;
        };
        // One such look can be chance. After two, it is not this disk that commits wait for.
        let is_the_cause: bool = proof.unheeded < 2;
        if is_the_cause || !disk_works {
            proof.awaiting_standby = None;
        }
        if disk_works && is_the_cause && now < proof.progressed_at + LONGEST_EXCUSE {
            self.lives_in(term);
        }
    }

    /// The commit still waits, but PostgreSQL has answered a new connection and flushed WAL. That
    /// is life if enough standbys are getting somewhere.
    pub fn still_proving(&mut self, term: Term, look: &Look) {
        let now: Duration = self.clock.now;
        let Some(mut leadership) = self.leadership_in(term).cloned() else {
            return;
        };
        let (needed, proof): (usize, &mut Proof) = (leadership.sync.needed, &mut leadership.proof);
        let (mut advancing, mut level): (Vec<&Member>, Vec<&Member>) = Default::default();
        for standby in &look.standbys {
            // One that does not count yet will, if it is in reach.
            let matters: bool = leadership.sync.standbys.contains(&standby.member)
                || self.peers.contains_key(&standby.member.name);
            if proof.advances(standby) && matters {
                advancing.push(&standby.member);
            } else if standby.flushed >= proof.flushed && matters {
                level.push(&standby.member);
            }
        }
        let (mut flushing, mut repairing, mut idle): (usize, usize, usize) = (0, 0, 0);
        for peer in self.peers().filter(|peer| peer.term() == Some(term)) {
            match peer.member() {
                member if advancing.contains(&&member) => {}
                _ if peer.rebuilding => repairing += 1,
                _ if peer.flushing => flushing += 1,
                member => idle += usize::from(level.contains(&&member)),
            }
        }
        let (moving, repairing): (usize, usize) =
            (advancing.len(), repairing.max(look.clones_waiting));
        if moving + repairing >= needed {
            proof.progressed_at = now;
        }
        let excused: usize = flushing * usize::from(now < proof.progressed_at + LONGEST_EXCUSE);
        let alive: bool = moving + excused + repairing >= needed;
        let heeded: bool = moving + repairing + excused + idle >= needed;
        proof.unheeded = if heeded { 0 } else { proof.unheeded + 1 };
        proof.flushed = look.flushed;
        // A witness's cluster does not wait for a repair: it goes on with one copy.
        proof.awaiting_standby =
            (moving + excused < needed).then(|| proof.awaiting_standby.unwrap_or(0));
        let waits_alone: bool = self.policy.may_shrink() && proof.awaiting_standby.is_some();
        self.amend_leadership(|old| *old = leadership);
        if alive && !waits_alone {
            self.lives_in(term);
        }
    }

    pub fn proved(&mut self, term: Term, acknowledged: bool) {
        let now: Duration = self.clock.now;
        let Some(Leadership { proof, .. }) = self.leadership_in(term) else {
            return;
        };
        let first: bool = acknowledged && !proof.proven;
        proof.awaiting_standby = None;
        if acknowledged {
            *proof = Proof {
                proven: true,
                wrote_at: if proof.spared { proof.wrote_at } else { now },
                progressed_at: now,
                ..Proof::default()
            };
            self.lives_in(term);
        }
        self.clock.beat_made(&self.policy);
        if first {
            self.last_takeover = self.record().map(|record| self.clock.phases(record));
        }
    }

    /// A deposed primary's life is no news of the current term.
    fn lives_in(&mut self, term: Term) {
        if self.is_current(term) {
            self.lives();
        }
    }

    fn leadership_in(&mut self, term: Term) -> Option<&mut Leadership> {
        self.leadership_mut()
            .filter(|leadership| leadership.term == term)
    }
}
