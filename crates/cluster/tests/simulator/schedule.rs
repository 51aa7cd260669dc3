//! One seed's story: bootstrap, faults, a bare majority, and then everything mended.

use crate::{
    archive::Archiver,
    disk::Disk,
    faults::{Fault, KINDS, RANDOM},
    invariants::Violation,
    world::{Planted, STEP, World},
};
use devral_cluster::{Policy, SingleCopy, Topology, api::Request, summary::summarise};
use rand::{RngExt, seq::IndexedRandom};

/// How many steps a cluster gets to serve, or to heal: two minutes.
const PATIENCE: u32 = 4800;

const SHAPES: [(&str, Option<&str>, SingleCopy); 8] = [
    ("a,b", None, SingleCopy::Allow),
    ("a,b", Some("w"), SingleCopy::Allow),
    ("a,b", Some("w"), SingleCopy::Allow),
    ("a,b", Some("w"), SingleCopy::Block),
    ("a,b,c", None, SingleCopy::Allow),
    ("a,b,c", None, SingleCopy::Allow),
    ("a,b,c,d", None, SingleCopy::Allow),
    ("a,b,c,d,e", None, SingleCopy::Allow),
];

#[derive(Debug, PartialEq)]
pub enum Ending {
    Healthy,
    /// Too much was wiped for any election to be safe.
    NeedsRecovery,
}

/// What a seed's cluster goes through.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Story {
    Faults,
    /// Load on slow links and disks, with at most one fault.
    Load,
}

impl Story {
    /// One schedule in nine is of load. Nine shares no factor with the number of shapes.
    pub fn of(seed: u64) -> Self {
        if seed % 9 == 8 {
            Self::Load
        } else {
            Self::Faults
        }
    }
}

pub fn run(
    seed: u64,
    planted: Option<Planted>,
    record: bool,
) -> (Result<Ending, Violation>, Vec<String>) {
    let (nodes, witness, single_copy) = SHAPES[seed as usize % SHAPES.len()];
    let topology = Topology::parse(nodes, witness.map(|name| name.parse().unwrap())).unwrap();
    let policy = Policy {
        topology,
        interval: STEP * 8,
        misses: if Story::of(seed) == Story::Load {
            10
        } else {
            3
        },
        unsafe_mode: None,
        single_copy,
    };
    let mut world = World::new(seed, policy, planted);
    world.transcript = record.then(Vec::new);
    let ending = match Story::of(seed) {
        Story::Faults => story(&mut world),
        Story::Load => crate::load::story(&mut world).map(|()| Ending::Healthy),
    };
    (ending, world.transcript.unwrap_or_default())
}

fn story(world: &mut World) -> Result<Ending, Violation> {
    let size = world.hosts.len();
    if world.rng.random_bool(0.2) {
        for host in 0..size {
            world.hosts[host].outdated = world.rng.random_bool(0.6);
        }
    }
    world.bootstrap()?;
    if world.rng.random_bool(0.4) {
        world.archiver = Some(Archiver::default());
        world.idle()?;
    }
    if world.rng.random_bool(0.25) {
        world.slow_down();
    }
    world.traffic = *[0.5, 0.5, 0.5, 0.05].choose(&mut world.rng).unwrap();

    world.slowness = *[0.0, 0.0, 0.02, 0.15].choose(&mut world.rng).unwrap();
    if world.rng.random_bool(0.4) {
        let (kind, faults) = KINDS.choose(&mut world.rng).unwrap();
        world.note(|_| format!("the kind is {kind}"));
        let primary = world.primary_index();
        for &(fault, offset) in *faults {
            world.inject(fault, (primary + offset) % size);
            world.idle()?;
        }
    }
    for _ in 0..world.rng.random_range(0..20) {
        let fault = *RANDOM.choose(&mut world.rng).unwrap();
        let stopped = (0..size).find(|&host| world.hosts[host].manager.is_none());
        let target = match stopped {
            Some(stopped) if fault == Fault::Start => stopped,
            _ if world.rng.random_bool(0.4) => world.primary_index(),
            _ => world.rng.random_range(0..size),
        };
        world.inject(fault, target);
        if let Some(archiver) = &mut world.archiver {
            archiver.away ^= world.rng.random_bool(0.25);
        }
        world.idle()?;
    }

    (world.slowness, world.traffic) = (0.0, 0.5);
    world.inject(Fault::Heal, 0);
    for host in 0..size {
        world.hosts[host].full = false;
        world.inject(Fault::Thaw, host);
        world.inject(Fault::Start, host);
    }
    for _ in 0..(size - 1) / 2 {
        let victim = world.rng.random_range(0..size);
        world.inject(Fault::Vanish, victim);
    }
    let target = world.ledger.commits() + 30;
    if !world
        .run_until(|world| world.ledger.commits() >= target || !world.has_majority_with_data())?
    {
        return Err(Violation::DoesNotServe);
    }

    (0..size).for_each(|host| world.inject(Fault::Start, host));
    match world.run_until(|world| world.is_healthy() || !world.has_majority_with_data())? {
        true if world.is_healthy() => world.check_archive().map(|()| Ending::Healthy),
        // It must stay safe while it refuses to serve, too.
        true => (0..200)
            .try_for_each(|_| world.step())
            .map(|()| Ending::NeedsRecovery),
        false => Err(Violation::DoesNotHeal),
    }
}

impl World {
    /// Starts every node, and now and then crashes one before the cluster has formed.
    pub fn bootstrap(&mut self) -> Result<(), Violation> {
        let size = self.hosts.len();
        (0..size).for_each(|host| self.boot(host));
        if self.rng.random_bool(0.1) {
            let victim = self.rng.random_range(0..size);
            for fault in [Fault::Kill, Fault::Start] {
                self.idle()?;
                self.inject(fault, victim);
            }
        }
        self.heal()
    }

    pub fn heal(&mut self) -> Result<(), Violation> {
        let healed = self.run_until(Self::is_healthy)?;
        healed.then_some(()).ok_or(Violation::DoesNotHeal)
    }

    /// A bulk statement then takes several windows to cross a link, or to reach a disk.
    pub fn slow_down(&mut self) {
        self.link = *[4, 8].choose(&mut self.rng).unwrap();
        for host in &mut self.hosts {
            host.disk.rate = *[3, 6, Disk::FAST].choose(&mut self.rng).unwrap();
        }
        self.note(|world| {
            let disks: Vec<u64> = world.hosts.iter().map(|host| host.disk.rate).collect();
            format!("links carry {}, and disks write {disks:?}", world.link)
        });
    }

    /// Faults that fall in the middle of a takeover matter as much as those that wait for its end.
    pub fn idle(&mut self) -> Result<(), Violation> {
        let longest = *[4, 20, 80].choose(&mut self.rng).unwrap();
        (0..self.rng.random_range(0..longest)).try_for_each(|_| self.step())
    }

    pub fn run_until(&mut self, done: impl Fn(&Self) -> bool) -> Result<bool, Violation> {
        for _ in 0..PATIENCE / 10 {
            if self
                .etcd
                .as_ref()
                .is_some_and(|stamped| stamped.record.paused)
            {
                (0..self.hosts.len()).for_each(|host| self.ask(host, &Request::Resume));
            }
            (0..10).try_for_each(|_| self.step())?;
            if done(self) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn is_healthy(&self) -> bool {
        let managers = self.hosts.iter().filter_map(|host| host.manager.as_ref());
        summarise(
            &self.policy,
            &managers
                .map(|manager| manager.node.status())
                .collect::<Vec<_>>(),
        )
        .healthy
    }
}
