//! What can go wrong, and the sequences that have broken similar systems.

use crate::{
    host::Host,
    world::{Message, World},
};
use devral_cluster::{Incarnation, api::Request};
use rand::{RngExt, seq::IndexedRandom};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    Kill,
    /// A power cut: the peers get no sign of it.
    Vanish,
    Start,
    Wipe,
    KillPostgres,
    Freeze,
    FreezeManager,
    FreezePostgres,
    FreezeEtcd,
    Thaw,
    Isolate,
    /// Cuts it from the other data nodes, but not from the witness.
    CutFromData,
    CutReplication,
    CutOneWay,
    Partition,
    Heal,
    /// A peer takes it for crashed although it runs.
    FalseAlarm,
    Fill,
    StallDisk,
    /// One statement writes a great deal of WAL.
    Bulk,
    /// A user's `CHECKPOINT`, which nothing paces.
    Checkpoint,
    RecycleWal,
    SwitchoverTo,
    Reinit,
    Pause,
    Resume,
}

use Fault::*;

/// Repeats weigh the draw.
pub const RANDOM: &[Fault] = &[
    Kill,
    Kill,
    Kill,
    Vanish,
    Start,
    Start,
    Start,
    Start,
    Start,
    Start,
    Wipe,
    KillPostgres,
    Freeze,
    FreezeManager,
    FreezePostgres,
    FreezeEtcd,
    Thaw,
    Thaw,
    Isolate,
    Isolate,
    CutFromData,
    CutReplication,
    CutReplication,
    CutOneWay,
    Partition,
    Heal,
    Heal,
    Heal,
    Heal,
    FalseAlarm,
    FalseAlarm,
    Fill,
    StallDisk,
    Bulk,
    Checkpoint,
    RecycleWal,
    SwitchoverTo,
    Reinit,
    Pause,
    Resume,
    Resume,
];

/// The primary when the sequence starts, and the two nodes after it.
const A: usize = 0;
const B: usize = 1;
const C: usize = 2;

pub const KINDS: &[(&str, &[(Fault, usize)])] = &[
    ("open-session", &[(Isolate, A), (FreezeManager, A)]),
    (
        "stale-standby",
        &[(Kill, C), (Kill, A), (Kill, B), (Start, C), (Start, B)],
    ),
    ("lagging-target", &[(CutReplication, B), (SwitchoverTo, B)]),
    ("sleeper", &[(Freeze, A), (Heal, A), (Freeze, B), (Thaw, A)]),
    ("replication-link", &[(CutFromData, A)]),
    ("hung-postmaster", &[(FreezePostgres, A)]),
    ("full-disk", &[(Fill, A), (Kill, B), (Start, B)]),
    (
        "one-by-one",
        &[(Kill, B), (Kill, C), (Kill, A), (Start, B), (Start, C)],
    ),
    ("empty-primary", &[(Wipe, A), (Start, A)]),
    (
        "two-empty",
        &[(Kill, C), (Wipe, A), (Wipe, B), (Start, A), (Start, B)],
    ),
    (
        "power-cut",
        &[
            (Vanish, A),
            (Vanish, B),
            (Vanish, C),
            (Start, A),
            (Start, B),
            (Start, C),
        ],
    ),
    ("heal-quietly", &[(Isolate, A), (Heal, A)]),
    (
        "early-rewind",
        &[
            (CutReplication, A),
            (Kill, A),
            (Heal, A),
            (Start, A),
            (Kill, B),
        ],
    ),
    (
        "lost-wal",
        &[(Isolate, A), (RecycleWal, B), (RecycleWal, C), (Heal, A)],
    ),
    (
        "regrow",
        &[
            (Kill, B),
            (Start, B),
            (CutReplication, B),
            (Kill, A),
            (Heal, A),
        ],
    ),
];

impl World {
    pub fn primary_index(&self) -> usize {
        let primary = self
            .etcd
            .as_ref()
            .and_then(|stamped| stamped.record.primary.as_ref());
        primary.map_or(0, |name| self.index(name))
    }

    pub fn inject(&mut self, fault: Fault, target: usize) {
        self.note(|world| format!("*** {fault:?} {}", world.hosts[target].name));
        let size = self.hosts.len();
        let other = (target + self.rng.random_range(1..size)) % size;
        let host = &mut self.hosts[target];
        match fault {
            Kill | Vanish | Wipe => self.kill(fault, target),
            Start => self.boot(target),
            KillPostgres => host.stop_postgres(),
            Freeze => host.freeze(true),
            FreezeManager => host.manager_frozen = true,
            FreezePostgres => host.postgres_frozen = true,
            FreezeEtcd => host.etcd_frozen = true,
            StallDisk => host.disk.stalled = true,
            Thaw => {
                host.freeze(false);
                host.disk.stalled = false;
            }
            Bulk if host.primary().is_some_and(|primary| primary.open) => {
                (0..self.rng.random_range(50..400)).for_each(|_| self.write(target, None));
            }
            Bulk => {}
            Checkpoint => {
                host.disk.submit(std::mem::take(&mut host.dirty));
            }
            Isolate => self.separate(|a, b| (a == target) != (b == target)),
            CutFromData => {
                let data = self.policy.topology.data_nodes().count();
                self.separate(|a, b| (a == target) != (b == target) && a < data && b < data);
            }
            CutReplication => self.replication_cut[target] = true,
            CutOneWay => self.cut[target][other] = true,
            Partition => {
                let groups: Vec<u8> = (0..size)
                    .map(|_| *[0, 0, 1, 1, 2].choose(&mut self.rng).unwrap())
                    .collect();
                self.separate(|a, b| groups[a] != groups[b]);
            }
            Heal => (self.cut, self.replication_cut) = Default::default(),
            FalseAlarm => self.send(
                other,
                Message::Crashed {
                    peer: target,
                    at: self.now,
                },
            ),
            Fill => host.full = true,
            RecycleWal => {
                host.oldest = host.flushed;
                self.recycle(target);
            }
            SwitchoverTo => {
                let to = Some(host.name.clone());
                self.ask(other, &Request::Switchover { to });
            }
            Reinit => self.ask(target, &Request::Reinit),
            Pause => self.ask(target, &Request::Pause),
            Resume => self.ask(target, &Request::Resume),
        }
    }

    pub fn ask(&mut self, host: usize, request: &Request) {
        let answer = self.hosts[host]
            .manager
            .as_mut()
            .map(|manager| manager.node.request(request));
        if let Some(Ok(swap @ Some(_))) = answer {
            self.send_swap(host, u64::MAX, swap);
        }
    }

    fn kill(&mut self, fault: Fault, target: usize) {
        let incarnation = Incarnation(self.unique());
        let host = &mut self.hosts[target];
        host.stop_postgres();
        host.freeze(false);
        let was_running = host.manager.take().is_some();
        host.member_runs = false;
        if fault == Vanish {
            host.hold(host.wal[..host.flushed].to_vec());
        } else if fault == Wipe {
            let disk = host.disk.clone();
            *host = Host::new(host.name.clone(), incarnation);
            host.disk = disk;
        }
        // Some restarts are upgrades.
        host.outdated &= self.rng.random_bool(0.7);
        for peer in 0..self.hosts.len() {
            if was_running && fault != Vanish && peer != target && !self.cut[target][peer] {
                self.send(
                    peer,
                    Message::Crashed {
                        peer: target,
                        at: self.now,
                    },
                );
            }
        }
    }

    fn separate(&mut self, apart: impl Fn(usize, usize) -> bool) {
        for a in 0..self.hosts.len() {
            for b in 0..self.hosts.len() {
                self.cut[a][b] |= apart(a, b);
            }
        }
    }
}
