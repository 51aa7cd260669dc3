//! What the gates say of their clients and backends.

use std::fmt::{self, Display, Formatter};
use std::time::Duration;

use devral_cluster::sharing::{GateStatus, Holders};
use futures_util::future::join_all;
use serde::Serialize;

use crate::docker::engine::{Container, Engine, Part};
use crate::output::table;

const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Debug, Serialize)]
pub struct Gate {
    pub name: String,
    #[serde(flatten)]
    pub status: GateStatus,
    /// The pinned sessions, each with the container that has their address.
    #[serde(skip)]
    pinned: Vec<(Holders, String)>,
}

/// Each gate among `containers` that answers. One of release 0.1 does not.
pub async fn ask(engine: &Engine, containers: &[Container]) -> Vec<Gate> {
    let ask = async |gate: &Container| {
        let answer = engine.exec_within(gate, &["devral-gate", "probe", "/status"], PATIENCE);
        let status: GateStatus = serde_json::from_str(&answer.await.ok()?.checked().ok()?).ok()?;
        Some(Gate::new(&gate.name, status, containers))
    };
    let gates = containers
        .iter()
        .filter(|one| one.is(Part::Gate) && one.is_running());
    join_all(gates.map(ask))
        .await
        .into_iter()
        .flatten()
        .collect()
}

impl Gate {
    fn new(name: &str, status: GateStatus, containers: &[Container]) -> Self {
        let with_owner = |holders: &Holders| {
            let owner = (containers.iter())
                .find(|one| one.addresses.values().any(|own| *own == holders.address));
            (
                holders.clone(),
                owner.map_or(String::new(), |one| one.name.clone()),
            )
        };
        Self {
            name: name.into(),
            pinned: status
                .holders
                .iter()
                .filter(|one| one.pinned)
                .map(with_owner)
                .collect(),
            status,
        }
    }
}

impl Display for Gate {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let GateStatus {
            clients,
            client_limit,
            backends,
            backend_limit,
            waiting,
            ..
        } = &self.status;
        write!(
            f,
            "{}: {clients} of {client_limit} clients, {backends} of {backend_limit} backends, {waiting} waiting",
            self.name
        )?;
        if self.pinned.is_empty() {
            return Ok(());
        }
        let row = |(holders, owner): &(Holders, String)| {
            let (role, address) = (
                holders.role.escape_debug().to_string(),
                holders.address.to_string(),
            );
            vec![
                holders.count.to_string(),
                holders.reason.clone(),
                role,
                address,
                owner.clone(),
            ]
        };
        let header: [&str; 5] = ["PINNED", "REASON", "ROLE", "ADDRESS", "CONTAINER"];
        write!(f, "\n\n{}", table(&header, self.pinned.iter().map(row)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_pinned_sessions_are_listed_and_a_roles_name_stays_text() {
        let holders = |reason: &str, pinned| Holders {
            count: 2,
            reason: reason.into(),
            pinned,
            role: "a\x1b[2J".into(),
            address: [10, 0, 0, 7].into(),
        };
        let status = GateStatus {
            holders: vec![holders("running", false), holders("listen", true)],
            ..GateStatus::default()
        };
        let text = Gate::new("gate", status, &[]).to_string();
        let last = Vec::from_iter(text.lines().last().unwrap().split_whitespace());
        assert_eq!(last, ["2", "listen", "a\\u{1b}[2J", "10.0.0.7"]);
        assert!(!text.contains("running"));
    }
}
