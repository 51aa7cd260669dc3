//! All that the steps of one case share.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::rc::Rc;

use anyhow::{Context, Result, bail};
use devral_cluster::api::MANAGER_ROLE;
use devral_history::Recorder;
use rand::SeedableRng;
use rand::rngs::StdRng;
use tokio::sync::{Mutex, OnceCell};

use super::faults::{Faults, targets};
use super::file::{Case, Targets, Text, Values};
use super::lookout::Lookout;
use super::open_faults::OpenFaults;
use super::stage::Scratch;
use super::workload::{Probes, Workload};
use crate::docker::engine::{Container, Part};
use crate::docker::project::Project;
use crate::lock::ProjectLock;
use crate::output::Progress;

pub struct Session<'a> {
    pub case: &'a Case,
    pub project: &'a Project,
    pub faults: &'a Faults,
    pub lookout: Lookout,
    pub recorder: Recorder,
    pub progress: &'a Progress,
    /// Names the run in progress lines.
    pub label: &'a str,
    pub values: RefCell<Values>,
    pub random: RefCell<StdRng>,
    /// Each has a lock of its own, so that one branch can wait for a burst while another goes on.
    pub workloads: RefCell<BTreeMap<String, Rc<Mutex<Workload>>>>,
    pub probes: RefCell<Option<Probes>>,
    pub open_faults: OpenFaults,
    pub connections: RefCell<HashMap<String, Rc<tokio_postgres::Client>>>,
    /// Held on a project that the drill did not create.
    pub lock: RefCell<Option<ProjectLock>>,
    pub in_place: bool,
    /// They hold the files that the project's model names since a `restack`.
    pub scratches: RefCell<Vec<Scratch>>,
    superuser: OnceCell<&'static str>,
    superuser_password: OnceCell<String>,
    app_password: OnceCell<String>,
}

/// What one run is to do, and how it reports.
pub struct Assignment<'a> {
    pub case: &'a Case,
    pub label: &'a str,
    pub seed: u64,
    pub progress: &'a Progress,
}

impl<'a> Session<'a> {
    pub async fn open(
        assignment: &Assignment<'a>,
        project: &'a Project,
        faults: &'a Faults,
        folder: &Path,
    ) -> Result<Session<'a>> {
        let values = [
            ("seed", assignment.seed.to_string()),
            ("project", project.name.clone()),
            ("folder", folder.display().to_string()),
        ];
        Ok(Session {
            case: assignment.case,
            project,
            faults,
            lookout: Lookout::start(project).await?,
            recorder: Recorder::start(assignment.label),
            progress: assignment.progress,
            label: assignment.label,
            values: RefCell::new(values.map(|(name, value)| (name.to_owned(), value)).into()),
            random: RefCell::new(StdRng::seed_from_u64(assignment.seed)),
            workloads: RefCell::default(),
            probes: RefCell::default(),
            open_faults: OpenFaults::default(),
            connections: RefCell::default(),
            lock: RefCell::default(),
            in_place: false,
            scratches: RefCell::default(),
            superuser: OnceCell::new(),
            superuser_password: OnceCell::new(),
            app_password: OnceCell::new(),
        })
    }

    pub fn values(&self) -> Values {
        self.values.borrow().clone()
    }

    pub fn save(&self, name: &str, value: String) {
        self.values.borrow_mut().insert(name.to_owned(), value);
    }

    pub fn text(&self, text: &Text) -> Result<String> {
        text.resolve(&self.values.borrow())
    }

    pub fn time(&self, time: &super::file::Time) -> Result<std::time::Duration> {
        Ok(time.resolve(&self.values.borrow())?.into())
    }

    /// Each container once, with the shortest word for it.
    pub async fn named(&self, wanted: &Targets) -> Result<Vec<(String, Container)>> {
        let values = self.values();
        let all = self.project.containers().await?;
        let texts = wanted.resolve(&values)?;
        let words: Vec<&str> = (texts.iter().flat_map(|text| text.split(',')).map(str::trim))
            .map(|word| values.get(word).map_or(word, String::as_str))
            .flat_map(|text| text.split(',').map(str::trim))
            .collect();
        let is_role = |word: &&str| targets::needs_status(word, &all);
        let status = match words.iter().any(is_role) {
            true => Some(self.lookout.cluster().await?),
            false => None,
        };
        let mut found: Vec<(String, Container)> = Vec::new();
        for word in words {
            for container in targets::select(word, &all, status.as_ref())? {
                if found.iter().all(|(_, other)| other.id != container.id) {
                    found.push((targets::name_of(&container, &all), container));
                }
            }
        }
        Ok(found)
    }

    pub async fn containers(&self, wanted: &Targets) -> Result<Vec<Container>> {
        let named = self.named(wanted).await?;
        Ok(named.into_iter().map(|(_, container)| container).collect())
    }

    /// The first container of a target, or of a part of devral's stack when there is no target.
    pub async fn one(&self, wanted: Option<&Targets>, part: Part) -> Result<(String, Container)> {
        let found = match wanted {
            Some(wanted) => {
                let named = self.named(wanted).await?;
                named.into_iter().min_by_key(|(_, c)| !c.is_running())
            }
            None => (self.project.playing(&[part]).await?.pop()).map(|c| (c.service.clone(), c)),
        };
        found.with_context(|| format!("the project has no {part}; name a service with `on`"))
    }

    /// The role whose password is [`Session::superuser_password`]. In a user's cluster `postgres`
    /// may have one of its own, and in a cluster of release 0.1 there is no other superuser.
    pub async fn superuser(&self) -> Result<&'static str> {
        let find = async || {
            if !self.in_place && self.case.stack.backup.is_none() {
                return anyhow::Ok("postgres");
            }
            let nodes = self.project.playing(&[Part::Store]).await?;
            let node = nodes.iter().find(|node| node.is_running());
            let query: String = format!("SELECT 1 FROM pg_roles WHERE rolname = '{MANAGER_ROLE}'");
            let node: &Container = node.context("no store node is running")?;
            let found: String = self
                .project
                .engine
                .exec(node, &["psql", "-XAtc", &query])
                .await?
                .checked()?;
            Ok(if found.is_empty() {
                "postgres"
            } else {
                MANAGER_ROLE
            })
        };
        self.superuser.get_or_try_init(find).await.copied()
    }

    pub async fn superuser_password(&self) -> Result<&str> {
        let read = || self.secret("/run/devral/store/superuser-password");
        Ok(self.superuser_password.get_or_try_init(read).await?)
    }

    pub async fn app_password(&self) -> Result<&str> {
        let read = || self.secret("/run/devral/app/password");
        Ok(self.app_password.get_or_try_init(read).await?)
    }

    async fn secret(&self, path: &str) -> Result<String> {
        let nodes = self.project.playing(&[Part::Store]).await?;
        let Some(node) = nodes.iter().find(|node| node.is_running()) else {
            bail!("no store node is running to read {path} from");
        };
        let output = self.project.engine.exec(node, &["cat", path]).await?;
        Ok(output.checked()?.trim_end_matches(['\r', '\n']).to_owned())
    }

    /// A PostgreSQL URL, with each host that is a service of the project replaced by its relay.
    pub async fn reachable_url(&self, url: &str) -> Result<String> {
        // libpq's list of hosts makes this no URL to a general parser.
        let Some((scheme, rest)) = url.split_once("://") else {
            return Ok(url.to_owned());
        };
        let (login, rest) = rest.split_at(rest.find('@').map_or(0, |at| at + 1));
        let (hosts, tail) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
        let mut reachable = Vec::new();
        for entry in hosts.split(',') {
            let (host, port) = entry.split_once(':').unwrap_or((entry, "5432"));
            reachable.push(match self.project.service(host).await?.is_empty() {
                true => entry.to_owned(),
                false => self.lookout.relay.address(host, port.parse()?)?.to_string(),
            });
        }
        Ok(format!("{scheme}://{login}{}{tail}", reachable.join(",")))
    }
}
