//! Who has a backend and who waits for one. There is no I/O here, and time arrives as an argument.
//!
//! Each client has a *seat*. Seats of one role and database are a *group*, and only they share a
//! backend. A seat that holds one, or may open one, takes a *slot* of the limit.

use std::{
    collections::VecDeque,
    net::IpAddr,
    task::Waker,
    time::{Duration, Instant},
};

use slab::Slab;

/// After PostgreSQL has refused a backend over a limit, its group opens none for this long.
const REFUSAL_LASTS: Duration = Duration::from_millis(250);

/// Why a seat keeps its backend.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Reason {
    pub name: &'static str,
    /// It outlasts the transaction.
    pub is_pin: bool,
}

impl Reason {
    pub const RUNNING: Self = Self {
        name: "running",
        is_pin: false,
    };
}

/// What comes with a slot.
#[derive(Debug, PartialEq, Eq)]
pub enum Grant<B> {
    /// Only the right to open a backend.
    Room,
    Shared(B),
    /// One of another group, which must be closed first.
    Foreign(B),
}

#[derive(Debug)]
pub(super) enum Place<B> {
    Away,
    Waiting,
    Granted(Grant<B>),
    Refused(String),
    /// With no reason its client is idle, but the gate does not share.
    Holding(Option<Reason>),
    /// Its client is idle or has left, so any other may take the backend.
    Parked(B),
}

#[derive(Debug)]
pub(super) struct Seat<B> {
    pub group: usize,
    pub address: IpAddr,
    pub place: Place<B>,
    /// When it began to wait, or parked.
    pub since: Instant,
    pub has_left: bool,
    pub waker: Option<Waker>,
}

#[derive(Debug)]
pub(super) struct Group {
    pub role: usize,
    database: Vec<u8>,
    pub seats: usize,
    pub slots: usize,
    pub queue: VecDeque<usize>,
    /// Those whose clients have left, and then from the longest idle on.
    pub parked: VecDeque<usize>,
    pub opens_after: Option<Instant>,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Budget {
    pub limit: usize,
    /// This gate's part of it.
    pub allowed: usize,
    pub taken: usize,
}

impl Budget {
    pub fn has_room(self) -> bool {
        self.taken < self.allowed
    }
}

#[derive(Debug)]
pub(super) struct Role {
    pub name: String,
    pub budget: Budget,
}

#[derive(Debug)]
pub struct Book<B> {
    pub(super) seats: Slab<Seat<B>>,
    pub(super) groups: Slab<Group>,
    pub(super) roles: Slab<Role>,
    pub(super) total: Budget,
    pub(super) clients: usize,
    pub(super) waiting: usize,
    /// A client gets another backend than its last whenever there is room for one.
    pub(super) shuffles: bool,
    /// Each keeps its slot until it has been closed.
    to_close: Vec<B>,
}

impl<B> Book<B> {
    pub fn new(limit: usize, allowed: usize, shuffles: bool) -> Self {
        Self {
            seats: Slab::new(),
            groups: Slab::new(),
            roles: Slab::new(),
            total: Budget {
                limit,
                allowed,
                taken: 0,
            },
            clients: 0,
            waiting: 0,
            shuffles,
            to_close: Vec::new(),
        }
    }

    /// Seats a client. Its role's `cap` replaces what earlier logins have said.
    pub fn join(
        &mut self,
        role: &str,
        database: &[u8],
        cap: Option<usize>,
        address: IpAddr,
        now: Instant,
    ) -> usize {
        let limit: usize = cap
            .filter(|&cap| cap < self.total.limit)
            .unwrap_or(usize::MAX);
        let budget = Budget {
            limit,
            allowed: limit,
            taken: 0,
        };
        let known = self
            .roles
            .iter()
            .find(|(_, known)| known.name == role)
            .map(|(key, _)| key);
        let role: usize = known.unwrap_or_else(|| {
            self.roles.insert(Role {
                name: role.into(),
                budget,
            })
        });
        let old: &mut Budget = &mut self.roles[role].budget;
        if old.limit != limit {
            *old = Budget {
                taken: old.taken,
                ..budget
            };
        }
        let known = (self.groups.iter())
            .find(|(_, group)| group.role == role && group.database == database);
        let group: usize = known.map(|(key, _)| key).unwrap_or_else(|| {
            self.groups.insert(Group {
                role,
                database: database.into(),
                seats: 0,
                slots: 0,
                queue: VecDeque::new(),
                parked: VecDeque::new(),
                opens_after: None,
            })
        });
        self.groups[group].seats += 1;
        self.clients += 1;
        self.seats.insert(Seat {
            group,
            address,
            place: Place::Away,
            since: now,
            has_left: false,
            waker: None,
        })
    }

    /// Puts a seat that is away in the queue.
    pub fn ask(&mut self, seat: usize, now: Instant) {
        self.seats[seat].since = now;
        self.put(seat, Place::Waiting);
        self.dispatch(now);
    }

    /// PostgreSQL would not open its backend, so it waits on, and keeps its turn.
    pub fn ask_again(&mut self, seat: usize, now: Instant) {
        self.put(seat, Place::Waiting);
        let group: &mut Group = &mut self.groups[self.seats[seat].group];
        group.queue.rotate_right(1);
        group.opens_after = Some(now + REFUSAL_LASTS);
        self.dispatch(now);
    }

    /// What a seat that has asked has got. An error says who holds the backends.
    pub fn answer(&mut self, seat: usize, waker: &Waker) -> Option<Result<Grant<B>, String>> {
        let Seat {
            place, waker: own, ..
        } = &mut self.seats[seat];
        let next: Place<B> = match place {
            Place::Granted(_) => Place::Holding(Some(Reason::RUNNING)),
            Place::Refused(_) => Place::Away,
            _ => {
                *own = Some(waker.clone());
                return None;
            }
        };
        match std::mem::replace(place, next) {
            Place::Granted(grant) => Some(Ok(grant)),
            Place::Refused(why) => Some(Err(why)),
            _ => None,
        }
    }

    pub fn holds_for(&mut self, seat: usize, reason: Option<Reason>) {
        if let Place::Holding(own) = &mut self.seats[seat].place {
            *own = reason;
        }
    }

    /// The seat keeps its backend until another needs it.
    pub fn park(&mut self, seat: usize, backend: B, now: Instant) {
        self.seats[seat].since = now;
        self.put(seat, Place::Parked(backend));
        self.dispatch(now);
    }

    /// The backend that it parked, unless that has gone to another.
    pub fn reclaim(&mut self, seat: usize) -> Option<B> {
        if !matches!(self.seats[seat].place, Place::Parked(_)) {
            return None;
        }
        self.put(seat, Place::Holding(Some(Reason::RUNNING)))
    }

    /// Gives up its slot, or its place in the queue. What it has parked or been granted is kept
    /// for a while, for whoever comes next.
    pub fn release(&mut self, seat: usize, now: Instant) {
        let Seat {
            group,
            address,
            place,
            ..
        } = &self.seats[seat];
        let (group, address, is_foreign) = (
            *group,
            *address,
            matches!(place, Place::Granted(Grant::Foreign(_))),
        );
        match self.put(seat, Place::Away) {
            Some(backend) if is_foreign => self.close(backend),
            Some(backend) => {
                self.groups[group].seats += 1;
                let spare: usize = self.seats.insert(Seat {
                    group,
                    address,
                    place: Place::Away,
                    since: now,
                    has_left: true,
                    waker: None,
                });
                self.put(spare, Place::Parked(backend));
            }
            None => {}
        }
        self.dispatch(now);
    }

    pub fn leave(&mut self, seat: usize, now: Instant) {
        self.release(seat, now);
        self.remove(seat);
        self.clients -= 1;
    }

    fn remove(&mut self, seat: usize) {
        let group: usize = self.seats.remove(seat).group;
        self.groups[group].seats -= 1;
        if self.groups[group].seats == 0 {
            let role: usize = self.groups.remove(group).role;
            if self.groups.iter().all(|(_, other)| other.role != role) {
                self.roles.remove(role);
            }
        }
    }

    /// Takes a parked seat's backend, and frees its slot.
    pub(super) fn evict(&mut self, seat: usize) -> Option<B> {
        let backend: Option<B> = self.put(seat, Place::Away);
        if self.seats[seat].has_left {
            self.remove(seat);
        }
        backend
    }

    pub(super) fn close(&mut self, backend: B) {
        self.total.taken += 1;
        self.to_close.push(backend);
    }

    /// The caller closes each of these, and then says so.
    pub fn take_unwanted(&mut self) -> Vec<B> {
        std::mem::take(&mut self.to_close)
    }

    pub fn closed(&mut self, now: Instant) {
        self.total.taken -= 1;
        self.dispatch(now);
    }

    /// Every change of place but an answer goes through here, which keeps the lists and the counts.
    /// Returns any backend that the old place had.
    pub(super) fn put(&mut self, key: usize, place: Place<B>) -> Option<B> {
        let seat: &mut Seat<B> = &mut self.seats[key];
        let group: &mut Group = &mut self.groups[seat.group];
        let old: Place<B> = std::mem::replace(&mut seat.place, place);
        match old {
            Place::Waiting => {
                self.waiting -= 1;
                let index = group.queue.iter().position(|&other| other == key);
                index.and_then(|index| group.queue.remove(index));
            }
            Place::Parked(_) => group.parked.retain(|&other| other != key),
            _ => {}
        }
        match seat.place {
            Place::Waiting => {
                self.waiting += 1;
                group.queue.push_back(key);
            }
            Place::Parked(_) if seat.has_left && !self.shuffles => group.parked.push_front(key),
            Place::Parked(_) => group.parked.push_back(key),
            Place::Granted(_) | Place::Refused(_) => {
                seat.waker.take().into_iter().for_each(Waker::wake)
            }
            Place::Away | Place::Holding(_) => {}
        }
        let role: &mut Budget = &mut self.roles[group.role].budget;
        for count in [&mut group.slots, &mut role.taken, &mut self.total.taken] {
            *count = *count + usize::from(seat.place.has_slot()) - usize::from(old.has_slot());
        }
        match old {
            Place::Parked(backend)
            | Place::Granted(Grant::Shared(backend) | Grant::Foreign(backend)) => Some(backend),
            _ => None,
        }
    }
}

impl<B> Place<B> {
    pub fn has_slot(&self) -> bool {
        matches!(self, Self::Granted(_) | Self::Holding(_) | Self::Parked(_))
    }
}
