//! What the book says of its seats: to operators, to the other gates, and to clients that it refuses.

use std::{
    cmp::Reverse,
    collections::BTreeMap,
    net::IpAddr,
    time::{Duration, Instant},
};

use devral_cluster::sharing::{Claim, Holders};

use super::book::{Book, Budget, Place, Reason, Seat};

/// A backend whose client has left is kept for this long. `DROP DATABASE` waits five seconds for it.
const SPARE_LASTS: Duration = Duration::from_secs(2);
/// With every backend pinned, a client waits only this long, in case a pin is brief.
const PINNED_WAIT: Duration = Duration::from_secs(1);
/// How many groups of holders a refusal names.
const NAMED: usize = 5;

impl<B> Book<B> {
    pub fn waiting(&self) -> usize {
        self.waiting
    }

    /// The backends that are open or opening, and how many may be.
    pub fn backends(&self) -> (usize, usize) {
        (self.total.taken, self.total.allowed)
    }

    /// With no role, all seats.
    fn seats_of(&self, role: Option<usize>) -> impl Iterator<Item = &Seat<B>> + Clone {
        let all = self.seats.iter().map(|(_, seat)| seat);
        all.filter(move |seat| role.is_none_or(|role| self.groups[seat.group].role == role))
    }

    pub fn holders(&self, role: Option<usize>) -> Vec<Holders> {
        let mut counts: BTreeMap<(Reason, usize, IpAddr), usize> = BTreeMap::new();
        for seat in self.seats_of(role) {
            if let Place::Holding(Some(reason)) = seat.place {
                *counts
                    .entry((reason, self.groups[seat.group].role, seat.address))
                    .or_default() += 1;
            }
        }
        let mut all =
            Vec::from_iter(
                counts
                    .into_iter()
                    .map(|((reason, role, address), count)| Holders {
                        count,
                        reason: reason.name.into(),
                        pinned: reason.is_pin,
                        role: self.roles[role].name.clone(),
                        address,
                    }),
            );
        all.sort_by_key(|holders| Reverse(holders.count));
        all
    }

    /// One for the connection limit, and one for each role with a limit of its own.
    pub fn claims(&self, gate: u64) -> Vec<Claim> {
        let capped = self
            .roles
            .iter()
            .filter(|(_, role)| role.budget.limit < usize::MAX);
        let capped = capped.map(|(key, role)| (Some(key), role.budget));
        let claim = |(role, budget): (Option<usize>, Budget)| {
            let clients = self.seats_of(role).filter(|seat| !seat.has_left);
            let busy = clients
                .clone()
                .filter(|seat| !matches!(seat.place, Place::Away | Place::Parked(_)));
            Claim {
                gate,
                role: role.map(|role| self.roles[role].name.clone()),
                limit: budget.limit,
                held: budget.taken.max(budget.allowed),
                busy: busy.count(),
                clients: clients.count(),
            }
        };
        [(None, self.total)]
            .into_iter()
            .chain(capped)
            .map(claim)
            .collect()
    }

    pub fn allow(&mut self, claim: &Claim, backends: usize, now: Instant) {
        let role = self
            .roles
            .iter_mut()
            .find(|(_, role)| Some(&role.name) == claim.role.as_ref());
        let total = claim.role.is_none().then_some(&mut self.total);
        let budget: Option<&mut Budget> = role.map(|(_, role)| &mut role.budget).or(total);
        if let Some(budget) = budget.filter(|budget| budget.limit == claim.limit) {
            budget.allowed = backends;
        }
        self.dispatch(now);
    }

    /// Has the backends closed that no client has come for.
    pub fn drop_spares(&mut self, now: Instant) {
        let parked = self
            .groups
            .iter()
            .flat_map(|(_, group)| &group.parked)
            .copied();
        let is_old = |&seat: &usize| {
            self.seats[seat].has_left && now >= self.seats[seat].since + SPARE_LASTS
        };
        for seat in Vec::from_iter(parked.filter(is_old)) {
            self.evict(seat)
                .into_iter()
                .for_each(|backend| self.close(backend));
        }
    }

    /// Refuses each client that has waited for `patience`, or that waits in vain. Only the time
    /// since `from` counts. Returns how many.
    pub fn refuse_overdue(&mut self, patience: Duration, from: Instant, now: Instant) -> usize {
        let mut refused: usize = 0;
        for group in Vec::from_iter(self.groups.iter().map(|(key, _)| key)) {
            let overdue = |book: &Self, wait: Duration| {
                let first: usize = *book.groups[group].queue.front()?;
                (now >= book.seats[first].since.max(from) + wait).then_some(first)
            };
            if overdue(self, patience.min(PINNED_WAIT)).is_none() {
                continue;
            }
            let (wait, why) = self.shortage(self.groups[group].role, patience);
            while let Some(first) = overdue(self, wait) {
                self.put(first, Place::Refused(why.clone()));
                refused += 1;
            }
        }
        refused
    }

    /// How long the role's clients are to wait, and what they are told then.
    fn shortage(&self, role: usize, patience: Duration) -> (Duration, String) {
        let (name, own): (&str, Budget) = (&self.roles[role].name, self.roles[role].budget);
        let (scope, budget, limit) = if own.has_room() {
            (None, self.total, "DEVRAL_CONNECTION_LIMIT".into())
        } else {
            (
                Some(role),
                own,
                format!("the CONNECTION LIMIT of role {name:?}"),
            )
        };
        let holders: Vec<Holders> = self.holders(scope);
        let pinned: usize = holders
            .iter()
            .filter(|one| one.pinned)
            .map(|one| one.count)
            .sum();
        let wait: Duration = if pinned >= budget.allowed.max(1) {
            patience.min(PINNED_WAIT)
        } else {
            patience
        };
        let mut why: String = format!("in {wait:?}, with {limit} at {}", budget.limit);
        if budget.allowed < budget.limit {
            why += &format!(", of which this gate has {}", budget.allowed);
        }
        if budget.has_room() {
            why += ". PostgreSQL refuses to open more, over a limit of its own";
        }
        let named = Vec::from_iter(holders.iter().take(NAMED).map(Holders::to_string));
        if !named.is_empty() {
            why += &format!(". They are held by: {}", named.join(", "));
        }
        (wait, why)
    }
}
