//! Starts a node's loops, and stops them in order.

use crate::{
    archive::{self, Backlog},
    brain::Brain,
    config::Config,
    control::Control,
    disk,
    drain::Drain,
    etcd::{self, Etcd, Register},
    files, metrics,
    postgres::{self, Driver},
    secrets::Secrets,
    state::{self, State},
};
use devral_cluster::{
    ClusterId, NodeName, Position,
    api::{ADMIN_PORT, CONTROL_PORT, NodeStatus},
    node::Node,
};
use devral_link::{Link, Sighting};
use devral_service::{Settings, admin, http, logging, shutdown};
use std::{sync::Arc, time::Duration};
use tokio::{
    net::TcpListener,
    runtime::{Builder, Runtime},
    sync::{mpsc, watch},
    time::timeout,
};
use tracing::{info, warn};

/// How long a stopped primary stays, as a voter, to see its successor named.
const FAREWELL: Duration = Duration::from_secs(1);

// The orchestrator knows the port by one name, and `probe` by the other.
const _: () = assert!(ADMIN_PORT == admin::PORT);

pub async fn run() -> anyhow::Result<()> {
    let stop = shutdown::signal();
    logging::init();
    let config: Arc<Config> = Arc::new(Config::read(Settings::from_env())?);
    let policy = config.policy();
    for warning in policy
        .unsafe_mode
        .map(|m| m.warning())
        .into_iter()
        .chain(policy.topology.warning())
    {
        warn!("{warning}");
    }
    files::check_volume()?;
    let secrets = Secrets::obtain(
        config.app_password.as_deref(),
        config.shared.tls_dir.is_some(),
    )?;
    let link = Link::new(&secrets.control_token, config.shared.tls()?);
    let mut state = State::open(&config.name).await?;
    if state::is_survivor() {
        state
            .update(|state| state.durable.floor = Position::default())
            .await?;
    }
    let durable = state.durable.clone();
    let brain = Brain::new(Node::new(
        config.name.clone(),
        policy.clone(),
        durable.clone(),
        ClusterId(rand::random()),
    ));
    let (drain, key) = (Drain::default(), link.module_key());
    let mut driver = Driver::new(
        config.clone(),
        &secrets,
        key,
        state,
        brain.clone(),
        drain.clone(),
    )
    .await?;
    let archive_link = Link::new(&secrets.superuser, config.shared.tls()?);
    let backlog = Backlog::open(brain.clone(), archive_link.clone(), driver.usual_wal())?;
    aside("driver", async move || driver.run().await)?;
    let archive_port: std::net::TcpListener = http::bind(devral_link::archive::PORT)?.into_std()?;
    aside("archive", {
        let brain: Brain = brain.clone();
        async move || match TcpListener::from_std(archive_port) {
            Ok(listener) => {
                tokio::join!(archive::serve(listener, archive_link, brain), backlog.run());
            }
            Err(error) => warn!("cannot serve the archive port: {error}"),
        }
    })?;
    let (readings, disk) = watch::channel(disk::Reading::default());
    let admin_port: std::net::TcpListener = http::bind(ADMIN_PORT)?.into_std()?;
    let page = metrics::Page::new(brain.clone(), policy);
    aside("gauges", {
        let (brain, period): (Brain, Duration) = (brain.clone(), policy.interval / 2);
        async move || {
            let admin = async {
                match TcpListener::from_std(admin_port) {
                    Ok(listener) => admin::serve(listener, page).await,
                    Err(error) => warn!("cannot serve the admin port: {error}"),
                }
            };
            tokio::join!(
                disk::watch(&brain, period, &readings),
                postgres::pace_checkpoints(&brain),
                admin
            );
        }
    })?;
    let etcd = Etcd::new(link.clone(), brain.clone());
    let register = Register::new(etcd.clone(), brain.clone(), policy);
    let statuses = watch::Sender::new(brain.ask(Node::status));
    let control = Control::new(
        link.clone(),
        brain.clone(),
        register.clone(),
        statuses.subscribe(),
        drain,
        policy,
    );

    let leaving = async {
        stop.await;
        info!("leaving the cluster");
        brain.tell(Node::leave);
        brain.when(Node::has_stopped_for_good).await;
        let replaced = |node: &Node| !node.record().is_some_and(|r| r.names_primary(&config.name));
        let _nobody_is_left = timeout(FAREWELL, brain.when(replaced)).await;
    };
    tokio::select! {
        () = leaving => {}
        () = brain.keep_time() => {}
        () = hear_peers(&config, &link, &brain) => {}
        () = publish(&brain, &statuses) => {}
        () = postgres::prove(&brain, policy, &disk) => {}
        () = register.run(&config.name, &durable) => {}
        () = etcd::supervise(&config, &etcd, &brain) => {}
        () = control.serve(http::bind(CONTROL_PORT)?) => {}
    }
    Ok(())
}

async fn hear_peers(config: &Config, link: &Link, brain: &Brain) {
    let (sender, mut sightings) = mpsc::channel::<(NodeName, Sighting)>(16);
    let silence: Duration = (config.policy().interval * 3).max(Duration::from_millis(500));
    for peer in config
        .policy()
        .topology
        .voters()
        .filter(|&name| name != &config.name)
    {
        tokio::spawn(devral_link::watch(
            link.clone(),
            peer.clone(),
            CONTROL_PORT,
            silence,
            sender.clone(),
        ));
    }
    while let Some((name, sighting)) = sightings.recv().await {
        match sighting {
            Sighting::Status { address, status } => {
                brain.remember(&name, address);
                brain.tell(|node| node.heard_peer(*status));
            }
            Sighting::Silent => brain.tell(|node| node.lost_peer(&name, false)),
            Sighting::Crashed => {
                warn!("{name} has gone down");
                brain.tell(|node| node.lost_peer(&name, true));
            }
        }
    }
}

/// Passes each change of the node's status to those that watch it, and logs the notable ones.
async fn publish(brain: &Brain, statuses: &watch::Sender<NodeStatus>) {
    let headline = |status: &NodeStatus| {
        let record = status.record.as_ref().map(|stamped| &stamped.record);
        let term: String = record.map_or_else(String::new, |record| {
            let primary: &str = record.primary.as_ref().map_or("nobody", NodeName::as_str);
            let cohort: String = devral_cluster::types::listed(record.cohort.names());
            format!(
                "term {} ({:?}), {:?}: {primary} of {cohort}. ",
                record.term, record.takeover.cause, record.phase
            )
        });
        let detail: String = status
            .detail
            .as_ref()
            .map_or_else(String::new, |detail| format!(": {detail}"));
        format!("{term}This node is {}{detail}", status.role)
    };
    loop {
        let new: NodeStatus = brain
            .until(|node| Some(node.status()).filter(|new| *new != *statuses.borrow()))
            .await;
        let old: NodeStatus = statuses.send_replace(new.clone());
        if headline(&old) != headline(&new) {
            info!("{}", headline(&new));
        }
        if let Some(phases) = new
            .last_takeover
            .as_ref()
            .filter(|_| old.last_takeover != new.last_takeover)
        {
            info!("took over: {:.3?}", phases.named());
            metrics::took_over(phases);
        }
    }
}

/// Runs `work` on a thread of its own, so that the heartbeat goes on when it blocks. A call on the
/// volume can do that for as long as the disk is behind, and so can a look at a process in `/proc`.
fn aside(name: &str, work: impl AsyncFnOnce() + Send + 'static) -> anyhow::Result<()> {
    let runtime: Runtime = Builder::new_current_thread().enable_all().build()?;
    let thread = std::thread::Builder::new().name(name.into());
    thread.spawn(move || runtime.block_on(work()))?;
    Ok(())
}
