//! Brings a past state into the store. It arrives as an import does, beside the live databases, and one
//! transaction puts it in place. So the store's own history goes on, and a restore can be undone.

use std::collections::{BTreeMap, BTreeSet};
use std::time::SystemTime;

use anyhow::Result;
use devral_cluster::archive::Timestamp;
use devral_cluster::archive::desk::{Ask, Overview};
use devral_cluster::archive::span::Target;

use super::picture::Picture;
use super::{Archive, Past, plan};
use crate::docker::engine::{Container, Part};
use crate::interrupt::Interrupt;
use crate::ops::postgres::{Server, filled_tables, literal};
use crate::ops::transfer::catalog::Catalog;
use crate::ops::transfer::copy::{self, Copied, Order};
use crate::ops::transfer::plan::{Destination, Plan};
use crate::ops::transfer::source::{Inventory, Source};
use crate::ops::transfer::space::{self, Disk};
use crate::ops::transfer::staging::{self, Ending};
use crate::outcome::failure;
use crate::output::Progress;
use crate::when::show;

pub struct Request {
    pub target: Target,
    /// The cluster whose archive is meant.
    pub from: Option<String>,
    /// None means all, unless there is a `new_name`.
    pub database: Option<String>,
    pub new_name: Option<String>,
    pub jobs: usize,
    /// Go on although a disk looks too small.
    pub force: bool,
}

/// A restore that has been checked and has changed nothing yet.
pub struct Restore<'a> {
    archive: &'a Archive<'a>,
    pub past: Past,
    pub plan: Plan,
    /// The databases whose rows it would erase.
    pub filled: Vec<String>,
    /// Those with rows that it leaves as they are, although it is of all.
    untouched: Vec<String>,
    empowered: Vec<String>,
    /// The archive is keeping what it would erase.
    pub can_be_undone: bool,
    /// Each of the plan's databases, under the name that it had.
    sources: Vec<(String, Inventory)>,
    disks: Vec<Disk>,
    jobs: usize,
}

impl<'a> Restore<'a> {
    /// Its caller holds the deployment's lock.
    pub async fn prepare(
        archive: &'a Archive<'a>,
        request: &Request,
        progress: &Progress,
    ) -> Result<Self> {
        let primary: Server = archive.primary().await?;
        if let Some(name) = &request.new_name {
            plan::check_new_name(name, &Catalog::read(&primary, "postgres").await?)?;
        }
        let past: Past = archive
            .open(request.target, request.from.clone(), progress)
            .await?;
        progress.step("compare it with the store");
        let primary: Server = archive.primary().await?;
        staging::sweep(&primary).await?;
        let store: Destination = Destination::read(&primary).await?;
        let one: Option<String> = match (&request.database, &request.new_name) {
            (None, Some(_)) => Some(usual_database(&past.server).await?),
            (database, _) => database.clone(),
        };
        let Source {
            mut catalog,
            mut inventories,
            ..
        } = Source::read(&past.server, "postgres", one.as_slice()).await?;
        // The scratch server's settings are not those that the store had.
        catalog.behaviour.clear();
        catalog.drop_set_passwords(&past.server).await?;
        if past.opened.is_own {
            plan::keep_present_passwords(&mut catalog, &store.catalog);
        }
        if let Some(name) = &one {
            let needed: BTreeSet<String> = needed_roles(&past.server, name).await?;
            let new_name: &str = request.new_name.as_ref().unwrap_or(name);
            plan::keep_one(&mut catalog, name, new_name, &needed, &store.catalog)?;
        }
        let plan: Plan = Plan::new(&catalog, &store, true);

        let (engine, mut nodes) = archive.deployment.local_containers().await?;
        nodes.retain(|node: &Container| node.is(Part::Store) && node.is_running());
        let disks: Vec<Disk> = space::disks(engine, &nodes).await?;
        let bytes: u64 = plan.databases.iter().filter_map(|it| it.bytes).sum();
        let cramped = disks
            .iter()
            .filter_map(|disk| disk.obstacle(bytes).filter(|_| !request.force));
        let missing = store.missing_extensions(inventories.values());
        let obstacles: Vec<String> =
            (plan.obstacles.iter().cloned().chain(cramped).chain(missing)).collect();
        if !obstacles.is_empty() {
            return Err(failure(format!(
                "nothing was changed: {}",
                obstacles.join("\n")
            )));
        }
        let (filled, untouched): (Vec<String>, Vec<String>) =
            (store.filled.iter().cloned()).partition(|name| plan.replaced.contains(name));
        let overview: Overview = archive.ask(&Ask::Overview, progress).await?;
        Ok(Self {
            empowered: plan::empowered(&plan.changed_roles, &store.catalog),
            can_be_undone: !filled.is_empty()
                && Picture::new(overview, SystemTime::now().into()).healthy,
            sources: sources(&plan, one.as_ref(), &mut inventories),
            untouched: if one.is_none() { untouched } else { Vec::new() },
            archive,
            past,
            plan,
            filled,
            disks,
            jobs: request.jobs,
        })
    }

    /// What does not come back, or should perhaps not.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings: Vec<String> = self.plan.warnings.clone();
        let revived = self
            .plan
            .new_roles
            .iter()
            .filter(|role| role.login && self.past.opened.is_own);
        for (fate, names) in [
            (
                "these held nothing then, and stay as they are",
                &self.untouched,
            ),
            (
                "these dropped roles come back, with their old passwords",
                &revived.map(|it| it.name.clone()).collect(),
            ),
            (
                "these roles get back rights that they have lost since",
                &self.empowered,
            ),
        ] {
            warnings.extend((!names.is_empty()).then(|| format!("{fate}: {}", names.join(", "))));
        }
        warnings.extend(self.past.opened.short_of.map(|end| {
            format!(
                "the archive goes on until {}, but has a hole; see `devral archive`",
                show(end)
            )
        }));
        for (name, inventory) in &self.sources {
            for (fate, names) in [
                ("unlogged tables come back empty", &inventory.unlogged),
                ("subscriptions are not restored", &inventory.subscriptions),
            ] {
                warnings.extend(
                    (!names.is_empty())
                        .then(|| format!("in {name:?}, {fate}: {}", names.join(", "))),
                );
            }
        }
        warnings
    }

    /// Also returns the time to restore to in order to undo it, if it can be.
    pub async fn run(
        self,
        ending: Ending,
        progress: &Progress,
        interrupt: &Interrupt,
    ) -> Result<(Vec<Copied>, Option<Timestamp>)> {
        let primary: Server = self.archive.primary().await?;
        let order = Order {
            source: &self.past.server,
            store: &primary,
            databases: self
                .sources
                .iter()
                .map(|(name, it)| (name.as_str(), it))
                .collect(),
            jobs: self.jobs,
            dry_run: false,
        };
        let (mut copied, mut undo): (Vec<Copied>, Option<Timestamp>) = Default::default();
        let fill = async {
            copied = copy::all(&order, &self.disks, progress, interrupt).await?;
            if self.can_be_undone {
                undo = Some(
                    interrupt
                        .or(self.archive.ask(&Ask::Secure, progress))
                        .await?,
                );
            }
            Ok(())
        };
        let find = async || self.archive.primary().await;
        staging::transfer(find, &primary, &self.plan, ending, interrupt, fill).await?;
        for (copy, database) in copied.iter_mut().zip(&self.plan.databases) {
            copy.name.clone_from(&database.name);
        }
        Ok((copied, undo))
    }
}

fn sources(
    plan: &Plan,
    one: Option<&String>,
    inventories: &mut BTreeMap<String, Inventory>,
) -> Vec<(String, Inventory)> {
    let names = plan.databases.iter().map(|it| one.unwrap_or(&it.name));
    names
        .map(|name| (name.clone(), inventories.remove(name).unwrap_or_default()))
        .collect()
}

async fn usual_database(past: &Server) -> Result<String> {
    let mut filled: BTreeSet<String> = BTreeSet::new();
    for database in Catalog::read(past, "postgres").await?.databases {
        if database.bytes.is_some() && !filled_tables(past, &database.name).await?.is_empty() {
            filled.insert(database.name);
        }
    }
    plan::usual_database(&filled).map(str::to_owned)
}

/// The roles that own a database or anything in it, or are named in a grant or a policy there.
async fn needed_roles(past: &Server, database: &str) -> Result<BTreeSet<String>> {
    let query: String = format!(
        "SELECT to_json(ARRAY(SELECT DISTINCT pg_get_userbyid(refobjid) FROM pg_shdepend, pg_database d
            WHERE datname = {} AND refclassid = 'pg_authid'::regclass
                AND (dbid = d.oid OR (classid, objid) = ('pg_database'::regclass, d.oid))))",
        literal(database)
    );
    past.json("postgres", &query).await
}
