//! The distributors in front of a service, which are told before a replica leaves and asked after one joins.

use std::net::{IpAddr, SocketAddr};

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use serde::Deserialize;

use crate::docker::engine::{Container, Engine, Part};
use crate::docker::project::Project;

const PROGRAM: &str = "devral-distributor";

#[derive(Deserialize)]
struct Status {
    replicas: Vec<Standing>,
}

#[derive(Deserialize)]
struct Standing {
    address: SocketAddr,
    why: Option<String>,
}

#[derive(Debug, Clone, Copy)]
pub enum Order {
    /// Returns once the replica has no request in flight.
    Drain,
    Undrain,
    /// Returns once the replica gets requests.
    Await,
}

pub struct Rotation {
    distributors: Vec<Container>,
}

impl Rotation {
    pub async fn of(project: &Project, service: &str) -> Result<Self> {
        let mut distributors = Vec::new();
        for distributor in project
            .playing(&[Part::Distributor])
            .await?
            .into_iter()
            .filter(Container::is_running)
        {
            if upstream(&project.engine, &distributor).await? == service {
                distributors.push(distributor);
            }
        }
        Ok(Self { distributors })
    }

    pub fn exists(&self) -> bool {
        !self.distributors.is_empty()
    }

    pub async fn tell(&self, engine: &Engine, order: Order, replica: &Container) -> Result<()> {
        let word = match order {
            Order::Drain => "drain",
            Order::Undrain => "undrain",
            Order::Await => "await",
        };
        let calls = self.reaching(replica).map(async |(distributor, address)| {
            let command = [PROGRAM, word, &address.to_string()];
            let output = engine.exec(distributor, &command).await?;
            ensure!(
                output.succeeded(),
                "{distributor}: {}",
                plainly(&output.complaint())
            );
            Ok(())
        });
        try_join_all(calls).await.map(drop)
    }

    /// Why a distributor keeps the replica out of rotation, if one says.
    pub async fn objection(&self, engine: &Engine, replica: &Container) -> Option<String> {
        let (distributor, address) = self.reaching(replica).next()?;
        let output = engine
            .exec(distributor, &[PROGRAM, "probe", "/status"])
            .await;
        let Status { replicas } = serde_json::from_str(&output.ok()?.stdout).ok()?;
        let mut own = replicas
            .into_iter()
            .filter(|one| one.address.ip() == address);
        own.find_map(|one| one.why)
    }

    /// Each distributor that shares a network with the replica, and the replica's address there.
    fn reaching(&self, replica: &Container) -> impl Iterator<Item = (&Container, IpAddr)> {
        self.distributors.iter().filter_map(|distributor| {
            let mut addresses = replica.addresses.iter();
            let shared =
                addresses.find(|(network, _)| distributor.addresses.contains_key(*network));
            Some((distributor, *shared?.1))
        })
    }
}

/// A subcommand's complaint, without the status by which the admin port carried it.
fn plainly(complaint: &str) -> &str {
    let line: &str = complaint.lines().next().unwrap_or_default();
    (line.trim_start_matches("Error: ")).trim_end_matches(" (409 Conflict)")
}

/// The service that a distributor sends requests to.
pub async fn upstream(engine: &Engine, distributor: &Container) -> Result<String> {
    let variables = engine
        .inspect(distributor)
        .await?
        .config
        .and_then(|config| config.env)
        .unwrap_or_default();
    let stated = variables
        .iter()
        .find_map(|variable| variable.strip_prefix("DEVRAL_UPSTREAM="));
    let host = stated
        .and_then(|upstream| upstream.split(':').next())
        .filter(|host| !host.is_empty());
    Ok(host.unwrap_or("replica").to_owned())
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_complaint_keeps_only_the_distributors_words() {
        let said = "Error: 192.0.2.1 still has 2 requests in flight after 60s (409 Conflict)";
        let words = "192.0.2.1 still has 2 requests in flight after 60s";
        assert_eq!(super::plainly(said), words);
    }
}
