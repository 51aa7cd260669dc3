//! Who gets the next backend. Within a group it is the client that has waited longest. Between
//! groups a backend must be closed and another opened, so one moves only when that is worth it.

use std::time::{Duration, Instant};

use super::book::{Book, Grant, Group, Place};

/// A group that has backends waits this long for one of them, before it takes another group's.
const OWN_FIRST: Duration = Duration::from_millis(20);
/// A backend that has been parked for this long is one that its group can spare.
const UNUSED: Duration = Duration::from_millis(100);
/// From here on the longest wait wins, whatever each group has.
const OVERDUE: Duration = Duration::from_secs(1);

/// Where a group's first client can get a slot.
#[derive(Debug, Clone, Copy)]
enum Source {
    Room,
    Own(usize),
    Other(usize),
}

impl<B> Book<B> {
    pub fn dispatch(&mut self, now: Instant) {
        while let Some(seat) = self.excess() {
            self.evict(seat)
                .into_iter()
                .for_each(|backend| self.close(backend));
        }
        while self.waiting > 0 {
            let offers = self.groups.iter().filter_map(|(_, group)| {
                let first: usize = *group.queue.front()?;
                Some((first, self.source(group, self.seats[first].since, now)?))
            });
            // A backend that another group has a right to must not go round its own for ever.
            let rank = |&(first, source): &(usize, Source)| {
                (!matches!(source, Source::Other(_)), self.seats[first].since)
            };
            let Some((first, source)) = offers.min_by_key(rank) else {
                return;
            };
            let grant: Option<Grant<B>> = match source {
                Source::Room => None,
                Source::Own(seat) => self.evict(seat).map(Grant::Shared),
                Source::Other(seat) => self.evict(seat).map(Grant::Foreign),
            };
            self.put(first, Place::Granted(grant.unwrap_or(Grant::Room)));
        }
    }

    /// A parked seat whose backend this gate may no longer have.
    fn excess(&self) -> Option<usize> {
        let in_all = || {
            self.groups
                .iter()
                .map(|(_, group)| group.slots)
                .sum::<usize>()
        };
        let is_over: bool = self.total.taken > self.total.allowed && in_all() > self.total.allowed;
        self.groups.iter().find_map(|(_, group)| {
            let role = self.roles[group.role].budget;
            group
                .parked
                .front()
                .copied()
                .filter(|_| is_over || role.taken > role.allowed)
        })
    }

    /// One that is unused, or else the one that ran last. Its memory is still in the processor's caches.
    fn first_to_go(&self, group: &Group, now: Instant) -> Option<usize> {
        let is_unused =
            |seat: &&usize| self.seats[**seat].has_left || now >= self.seats[**seat].since + UNUSED;
        (group
            .parked
            .front()
            .filter(is_unused)
            .or(group.parked.back()))
        .copied()
    }

    fn source(&self, group: &Group, since: Instant, now: Instant) -> Option<Source> {
        let own: Option<usize> = self.first_to_go(group, now);
        let is_spare =
            |&seat: &usize| self.seats[seat].has_left && (!self.shuffles || group.parked.len() > 1);
        if group.opens_after.is_some_and(|after| now < after) || own.as_ref().is_some_and(is_spare)
        {
            return own.map(Source::Own);
        }
        let role_has_room: bool = self.roles[group.role].budget.has_room();
        if role_has_room && self.total.has_room() {
            return Some(Source::Room);
        }
        // Up to the limit, no session loses its backend.
        if role_has_room && self.clients <= self.total.allowed {
            let mut firsts = self
                .groups
                .iter()
                .filter_map(|(_, other)| other.parked.front());
            if let Some(&spare) =
                firsts.find(|&seat| self.seats[*seat].has_left && Some(*seat) != own)
            {
                return Some(Source::Other(spare));
            }
        }
        own.map(Source::Own).or_else(|| {
            let others = self.groups.iter().map(|(_, other)| other);
            let offered = others
                .filter(|other| role_has_room || other.role == group.role)
                .filter_map(|other| Some((*other.parked.front()?, other)))
                .filter(|&(seat, other)| {
                    self.may_take(group, since, other, self.seats[seat].since, now)
                });
            let longest = offered
                .min_by_key(|&(seat, _)| (!self.seats[seat].has_left, self.seats[seat].since));
            longest.map(|(seat, _)| Source::Other(seat))
        })
    }

    fn may_take(
        &self,
        group: &Group,
        since: Instant,
        other: &Group,
        parked: Instant,
        now: Instant,
    ) -> bool {
        let is_older: bool =
            (other.queue.front()).is_none_or(|&rival| since < self.seats[rival].since);
        let is_poorer: bool = group.slots + 2 <= other.slots;
        if group.slots == 0 {
            return is_poorer || is_older;
        }
        let is_unused: bool = now >= parked + UNUSED;
        (now >= since + OWN_FIRST && (is_poorer || is_unused))
            || (now >= since + OVERDUE && is_older && other.slots > 1)
    }
}
