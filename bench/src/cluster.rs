//! A three-node cluster of either make, and the faults that it is put through.

use anyhow::{Context, ensure};
use serde_json::{Value, json};

use crate::eventually;
use crate::stack::{Stack, docker};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Make {
    Devral,
    DevralShortWindow,
    /// With the distributor and the sample app, which keeps 16 connections open.
    DevralWithApp,
    /// With 20 shared backends, and PgBouncer beside the gate.
    DevralSharing,
    DevralArchiving,
    /// The same as `Devral`, under a name that makes it a peer in the report.
    Unarchived,
    /// The store and the gate of the first release. Its name makes it a peer in the report.
    Released,
    PatroniFastest,
    /// At its fastest, with PgBouncer in front of HAProxy.
    PatroniPgBouncer,
    PatroniDefaults,
}

impl Make {
    pub fn name(self) -> &'static str {
        match self {
            Self::Devral | Self::DevralSharing => "devral",
            Self::DevralShortWindow => "devral, 0.5 s window",
            Self::DevralWithApp => "devral, with the app",
            Self::DevralArchiving => "devral, archiving",
            Self::Unarchived => "no archive",
            Self::Released => "release 0.1.0",
            Self::PatroniFastest => "Patroni, fastest",
            Self::PatroniPgBouncer => "Patroni, fastest, with PgBouncer",
            Self::PatroniDefaults => "Patroni, defaults",
        }
    }

    fn is_devral(self) -> bool {
        !matches!(
            self,
            Self::PatroniFastest | Self::PatroniPgBouncer | Self::PatroniDefaults
        )
    }

    fn files(self) -> &'static [&'static str] {
        match self {
            Self::Devral | Self::DevralShortWindow | Self::DevralWithApp | Self::Unarchived => {
                &["compose.yaml"]
            }
            Self::DevralArchiving => &["compose.yaml", "compose/archive.yaml"],
            Self::DevralSharing => &["compose.yaml", "bench/pooling.yaml"],
            Self::Released => &["compose.yaml", "bench/released.yaml"],
            Self::PatroniFastest | Self::PatroniDefaults => &["bench/patroni.yaml"],
            Self::PatroniPgBouncer => &["bench/patroni.yaml", "bench/pgbouncer.yaml"],
        }
    }

    fn variables(self) -> &'static [(&'static str, &'static str)] {
        match self {
            Self::Devral
            | Self::DevralWithApp
            | Self::DevralSharing
            | Self::DevralArchiving
            | Self::Unarchived
            | Self::Released => &[],
            Self::DevralShortWindow => &[
                ("DEVRAL_HEARTBEAT_INTERVAL", "100ms"),
                ("DEVRAL_HEARTBEAT_MISSES", "5"),
            ],
            Self::PatroniFastest | Self::PatroniPgBouncer => &[
                ("PROFILE", "fastest"),
                ("CHECK_UP", "500ms"),
                ("CHECK_DOWN", "250ms"),
                ("CHECK_FALL", "2"),
                ("CHECK_RISE", "1"),
            ],
            // HAProxy as in Patroni's sample configuration.
            Self::PatroniDefaults => &[
                ("PROFILE", "defaults"),
                ("CHECK_UP", "3s"),
                ("CHECK_DOWN", "3s"),
                ("CHECK_FALL", "3"),
                ("CHECK_RISE", "2"),
            ],
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    Kill,
    Freeze,
    /// From the other nodes. Clients can still reach it.
    Isolate,
    Switchover,
}

impl Fault {
    pub fn name(self) -> &'static str {
        match self {
            Self::Kill => "primary killed",
            Self::Freeze => "primary frozen",
            Self::Isolate => "primary isolated",
            Self::Switchover => "switchover",
        }
    }
}

pub struct Cluster {
    pub make: Make,
    pub stack: Stack,
    pub password: String,
}

impl Cluster {
    pub async fn up(make: Make) -> anyhow::Result<Self> {
        Self::up_with(make, None).await
    }

    /// `overlay` is a Compose file to lay over the make's own.
    pub async fn up_with(make: Make, overlay: Option<&str>) -> anyhow::Result<Self> {
        let files: Vec<&str> = make.files().iter().copied().chain(overlay).collect();
        let password = format!("{:032x}", rand::random::<u128>());
        let mut variables = vec![
            ("PASSWORD", password.as_str()),
            ("DEVRAL_APP_PASSWORD", &password),
            ("DEVRAL_DB_PORT", "0"),
            ("DEVRAL_HTTP_PORT", "0"),
        ];
        variables.extend(make.variables());
        let stack = if make.is_devral() {
            let front = match make {
                Make::DevralWithApp => "distributor",
                _ => "gate",
            };
            let mut services: Vec<&str> = vec!["store-1", "store-2", "store-3", front];
            services.extend((make == Make::DevralArchiving).then_some("archive"));
            Stack::up(&files, &variables, &services).await?
        } else {
            Stack::up(&files, &variables, &[]).await?
        };
        let cluster = Self {
            make,
            stack,
            password,
        };
        cluster.healthy_primary().await?;
        Ok(cluster)
    }

    /// The service that clients connect to.
    pub fn front(&self) -> &'static str {
        match self.make {
            Make::PatroniPgBouncer => "pgbouncer",
            make if make.is_devral() => "gate",
            _ => "haproxy",
        }
    }

    /// The clients' role, whose database has the same name.
    pub fn role(&self) -> &'static str {
        if self.make.is_devral() {
            "app"
        } else {
            "postgres"
        }
    }

    pub fn url(&self, host: &str, port: u16) -> String {
        let name: &str = self.role();
        format!("postgresql://{name}:{}@{host}:{port}/{name}", self.password)
    }

    fn nodes(&self) -> [&'static str; 3] {
        match self.make.is_devral() {
            true => ["store-1", "store-2", "store-3"],
            false => ["node-1", "node-2", "node-3"],
        }
    }

    fn others(&self, node: &str) -> Vec<&'static str> {
        let nodes = self.nodes().into_iter();
        nodes.filter(|other| *other != node).collect()
    }

    /// The cluster as `node` sees it.
    pub async fn status(&self, node: &str) -> anyhow::Result<Value> {
        let command: &[&str] = match self.make.is_devral() {
            true => &["devral-store", "status"],
            false => &["curl", "-fsS", "-m", "3", "127.0.0.1:8008/cluster"],
        };
        Ok(serde_json::from_str(
            &self.stack.exec(node, command).await?,
        )?)
    }

    fn primary_in(&self, status: &Value) -> anyhow::Result<String> {
        let leader = members(status).find(|member| member["role"] == "leader");
        let name = leader.map_or(&status["primary"], |leader| &leader["name"]);
        Ok(name.as_str().context("there is no primary")?.to_owned())
    }

    fn is_healthy(&self, status: &Value) -> bool {
        let standbys = |role: &str| {
            let streams = |it: &&Value| it["role"] == role && it["state"] == "streaming";
            members(status).filter(streams).count()
        };
        match self.make {
            Make::PatroniFastest | Make::PatroniPgBouncer => standbys("quorum_standby") == 2,
            Make::PatroniDefaults => standbys("replica") == 2,
            _ => status["healthy"] == true,
        }
    }

    /// Waits for a primary with two standbys that stream from it.
    pub async fn healthy_primary(&self) -> anyhow::Result<String> {
        eventually("a healthy cluster", async || {
            let status = self.status(self.nodes()[0]).await?;
            ensure!(self.is_healthy(&status), "its status is {status}");
            self.primary_in(&status)
        })
        .await
    }

    /// Waits for a primary other than `old`, and returns the status that names it.
    pub async fn succession(&self, old: &str) -> anyhow::Result<Value> {
        eventually("a new primary", async || {
            let status = self.status(self.others(old)[0]).await?;
            ensure!(self.primary_in(&status)? != old, "{old} still is");
            Ok(status)
        })
        .await
    }

    pub async fn inflict(&self, fault: Fault, primary: &str) -> anyhow::Result<()> {
        let container = self.stack.container(primary);
        match fault {
            Fault::Kill => docker(&["kill", &container]).await,
            Fault::Freeze => docker(&["pause", &container]).await,
            Fault::Isolate => nft(&container, &self.cut_rules(primary).await?).await,
            Fault::Switchover if self.make.is_devral() => {
                let command = ["devral-store", "switchover"];
                self.stack.exec(primary, &command).await
            }
            Fault::Switchover => {
                let body = json!({"leader": primary, "candidate": self.others(primary)[0]});
                let url = "127.0.0.1:8008/switchover";
                let command = ["curl", "-fsS", "-d", &body.to_string(), url];
                self.stack.exec(primary, &command).await
            }
        }
        .map(drop)
    }

    pub async fn mend(&self, fault: Fault, node: &str) -> anyhow::Result<()> {
        let container = self.stack.container(node);
        match fault {
            Fault::Kill => docker(&["start", &container]).await,
            Fault::Freeze => docker(&["unpause", &container]).await,
            Fault::Isolate => nft(&container, "delete table inet bench").await,
            Fault::Switchover => return Ok(()),
        }
        .map(drop)
    }

    async fn cut_rules(&self, node: &str) -> anyhow::Result<String> {
        let mut addresses = Vec::new();
        for other in self.others(node) {
            addresses.push(self.stack.exec(other, &["hostname", "-i"]).await?);
        }
        let set = addresses.join(",").replace('\n', "");
        Ok(format!(
            "add table inet bench; \
             add chain inet bench inward {{ type filter hook input priority 0; }}; \
             add chain inet bench outward {{ type filter hook output priority 0; }}; \
             add rule inet bench inward ip saddr {{ {set} }} drop; \
             add rule inet bench outward ip daddr {{ {set} }} drop"
        ))
    }
}

/// Patroni's members; none in a status of devral's.
fn members(status: &Value) -> impl Iterator<Item = &Value> {
    status["members"].as_array().into_iter().flatten()
}

/// Runs nftables commands in a container's own network namespace.
async fn nft(container: &str, commands: &str) -> anyhow::Result<String> {
    let network = format!("--network=container:{container}");
    let toolbox = concat!("devral-toolbox:", env!("CARGO_PKG_VERSION"));
    let options = ["run", "--rm", "--cap-add=NET_ADMIN", &network];
    docker(&[&options[..], &[toolbox, "nft", commands]].concat()).await
}
