//! What `wait` and `check` can ask about.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use bollard::models::ContainerConfig;
use devral_history::{Moment, Operation, Outcome};

use crate::drill::file::{Fact, Targets};
use crate::drill::session::Session;

/// A node is a writer if it acknowledges a probe that is sent and answered within this time.
const WRITER_WINDOW: Duration = Duration::from_millis(1500);

impl Session<'_> {
    /// `bare` says that the step has no comparison of its own.
    pub(super) async fn fact(
        &self,
        fact: Fact,
        of: Option<&Targets>,
        began: Moment,
        bare: bool,
    ) -> Result<String> {
        let named = match of {
            Some(of) => self.named(of).await?,
            None => Vec::new(),
        };
        let containers = named.iter().map(|(_, container)| container);
        Ok(match fact {
            Fact::Healthy => self
                .lookout
                .healthy()
                .await
                .map(|()| "healthy".to_owned())?,
            Fact::Primary | Fact::NoPrimary => {
                let cluster = self.lookout.cluster().await?;
                let why = cluster
                    .no_primary
                    .map(|no| format!("{} {}", no.why, no.cure));
                match (cluster.primary, fact) {
                    (Some(primary), Fact::Primary) => primary.to_string(),
                    (Some(primary), _) => bail!("{primary} is the primary"),
                    (None, Fact::Primary) => bail!("no primary: {}", why.unwrap_or_default()),
                    (None, _) => why.unwrap_or_default(),
                }
            }
            Fact::Term => self.lookout.cluster().await?.term.0.to_string(),
            Fact::Role => {
                let cluster = self.lookout.cluster().await?;
                let mut roles = Vec::new();
                for (name, _) in &named {
                    let node = cluster.nodes.iter().find(|node| node.name.as_str() == name);
                    roles.push(
                        node.with_context(|| format!("{name} is no store node"))?
                            .role,
                    );
                }
                distinct(roles)
            }
            Fact::Writers => distinct(self.writers().await?),
            Fact::WriterCount => self.writers().await?.len().to_string(),
            Fact::Writes => {
                let count = self.writes_since(began);
                ensure!(count > 0 || !bare, "no write has been acknowledged");
                count.to_string()
            }
            Fact::State => distinct(containers.map(|container| container.state)),
            Fact::Running => containers.filter(|c| c.is_running()).count().to_string(),
            Fact::Address => distinct(containers.flat_map(|c| c.addresses.values())),
            Fact::Image => {
                let mut images: Vec<String> = Vec::new();
                for container in containers {
                    let config: Option<ContainerConfig> =
                        self.project.engine.inspect(container).await?.config;
                    images.extend(config.and_then(|config| config.image));
                }
                distinct(images)
            }
            Fact::Logs => {
                let mut logs = String::new();
                for container in containers {
                    logs += &self.project.engine.logs(container, None).await?;
                }
                logs
            }
        })
    }

    async fn writers(&self) -> Result<BTreeSet<String>> {
        ensure!(
            self.case.probes && self.lookout.policy.is_some(),
            "writers are found by the probes of a devral store, and this drill has none"
        );
        let (from, known) = (
            self.recorder.now(),
            self.recorder.with(|run| run.probes.len()),
        );
        tokio::time::sleep(WRITER_WINDOW).await;
        Ok(self.recorder.with(|run| {
            (run.probes[known..].iter())
                .filter(|probe| probe.start >= from && probe.outcome == Outcome::Acknowledged)
                .map(|probe| probe.node.clone())
                .collect()
        }))
    }

    /// Only those sent after `moment`, so that each shows service after it.
    fn writes_since(&self, moment: Moment) -> usize {
        let counts =
            |op: &&Operation| op.start >= moment && op.acknowledged() && !op.action.only_reads();
        self.recorder.with(|run| {
            let operations = run.workloads.iter().flat_map(|trace| &trace.operations);
            operations.filter(counts).count()
        })
    }
}

fn distinct(items: impl IntoIterator<Item = impl ToString>) -> String {
    let texts: BTreeSet<_> = items.into_iter().map(|item| item.to_string()).collect();
    match texts.is_empty() {
        true => "none".to_owned(),
        false => Vec::from_iter(texts).join(","),
    }
}
