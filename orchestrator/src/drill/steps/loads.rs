//! Aims a case's workloads and probes at its project, and ends them.

use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use devral_cluster::api::POSTGRES_PORT;
use tokio::sync::Mutex;

use crate::docker::engine::{Container, Part};
use crate::drill::file::{Body, Control, Load, Text, Texts, Values};
use crate::drill::session::Session;
use crate::drill::workload::{Database, Endpoint, Probes, Spec, Targets, Workload};

const HTTP_PORT: u16 = 8080;

/// The port that a step or workload means when it names none.
pub fn http_port(container: &Container) -> u16 {
    let mut published = container.ports.keys();
    published.next().copied().unwrap_or(HTTP_PORT)
}

impl Session<'_> {
    /// Starts the probes, and each workload that no `load` step is there to start.
    pub async fn start_loads(&self) -> Result<()> {
        if let (true, Some(policy)) = (self.case.probes, &self.lookout.policy) {
            let mut nodes = Vec::new();
            for node in policy.topology.data_nodes() {
                nodes.push((
                    node.to_string(),
                    self.endpoint(node.as_str(), POSTGRES_PORT)?,
                ));
            }
            let password = self.superuser_password().await?;
            let probes = Probes::start_as(self.superuser().await?, nodes, password, &self.recorder);
            self.probes.replace(Some(probes));
        }
        let steps = self.case.all_steps();
        for load in &self.case.workloads {
            let by_step = steps.iter().any(|step| {
                matches!(&step.body, Body::Control(Control::Load { load: name }) if *name == load.name)
            });
            if !by_step {
                self.start(load).await?;
            }
        }
        Ok(())
    }

    /// A workload with a number of `requests` is awaited.
    pub async fn load(&self, name: &str) -> Result<()> {
        let load = self.case.workloads.iter().find(|load| load.name == name);
        let load = load.context("there is no such workload")?;
        self.start(load).await?;
        if load.keys.contains_key("requests") {
            self.workload(name)?.lock().await.wait().await;
        }
        Ok(())
    }

    pub async fn unload(&self, name: &str) -> Result<()> {
        self.workload(name)?.lock().await.stop().await;
        Ok(())
    }

    /// Stops everything, and then reads back what each workload wrote.
    pub async fn finish_loads(&self, patience: Duration) -> Result<()> {
        let workloads = self.workloads.take();
        let stops = workloads
            .values()
            .map(async |w| w.lock().await.stop().await);
        futures_util::future::join_all(stops).await;
        if let Some(probes) = self.probes.take() {
            probes.stop().await;
        }
        for (name, workload) in workloads {
            let read = workload.lock().await.read_back(patience).await;
            read.with_context(|| format!("cannot read back what {name} wrote"))?;
        }
        Ok(())
    }

    async fn start(&self, load: &Load) -> Result<()> {
        let again = self.workloads.borrow().contains_key(&load.name);
        ensure!(
            !again,
            "workload {} has already run; each runs once",
            load.name
        );
        let mut keys = toml::Value::Table(load.keys.clone());
        unescape(&mut keys)?;
        if let Some(toml::Value::String(url)) = keys.get_mut("url") {
            *url = self.reachable_url(url).await?;
        }
        let spec: Spec = keys.try_into()?;
        let targets = self.workload_targets(load).await?;
        let workload = Workload::start(&spec, &targets, &self.recorder).await;
        let workload = workload.with_context(|| format!("cannot start workload {}", load.name))?;
        let mut started = self.workloads.borrow_mut();
        started.insert(load.name.clone(), Mutex::new(workload).into());
        Ok(())
    }

    async fn workload_targets(&self, load: &Load) -> Result<Targets> {
        let on = load.on.as_deref().map(|on| Texts::One(on.into()));
        let http = match self.one(on.as_ref(), Part::Distributor).await {
            Ok((name, web)) => Some(self.endpoint(&name, load.port.unwrap_or(http_port(&web)))?),
            Err(error) if on.is_some() => return Err(error),
            Err(_) => None,
        };
        let database = match self.one(None, Part::Gate).await {
            Ok((gate, _)) => Some(Database {
                endpoint: self.endpoint(&gate, POSTGRES_PORT)?,
                user: "app".to_owned(),
                password: self.app_password().await?.to_owned(),
                name: "app".to_owned(),
            }),
            Err(_) => None,
        };
        Ok(Targets { http, database })
    }

    fn endpoint(&self, target: &str, port: u16) -> Result<Endpoint> {
        Ok(Endpoint::new(
            self.lookout.relay.address(target, port)?.port(),
        ))
    }

    fn workload(&self, name: &str) -> Result<Rc<Mutex<Workload>>> {
        let workload = self.workloads.borrow().get(name).cloned();
        workload.with_context(|| format!("workload {name} has not been started"))
    }
}

fn unescape(value: &mut toml::Value) -> Result<()> {
    match value {
        toml::Value::String(text) => *text = Text::from(text.as_str()).resolve(&Values::new())?,
        toml::Value::Array(items) => items.iter_mut().try_for_each(unescape)?,
        toml::Value::Table(table) => table.iter_mut().try_for_each(|(_, v)| unescape(v))?,
        _ => {}
    }
    Ok(())
}
