//! The whole store's state, put together from the nodes that answer.

use crate::{
    NodeName, Phase, Policy, Record, Term,
    api::{ClusterStatus, NoPrimary, NodeStatus, NodeSummary, Role, Upstream},
    archive::Notice,
    cohort::majority,
    election::{self, Wait},
    route::{Route, newest, route},
    types::listed,
};
use std::time::Duration;

const NOTABLE_REPLAY_SECONDS: f64 = 5.0;

pub fn summarise(policy: &Policy, statuses: &[NodeStatus]) -> ClusterStatus {
    let record: Option<&Record> = newest(statuses).map(|stamped| &stamped.record);
    let Route { term, primary } = route(statuses);
    let find = |name: &NodeName| statuses.iter().find(|status| &status.name == name);
    let leader: Option<&NodeStatus> = primary.as_ref().and_then(find);
    let upstream: Option<&Upstream> = leader.and_then(|status| status.upstream.as_ref());
    let nodes: Vec<NodeSummary> = policy
        .topology
        .voters()
        .map(|name| node(name, find(name), record, upstream))
        .collect();
    let settled = |node: &NodeSummary| match node.role {
        Role::Primary | Role::Standby => node.in_cohort,
        role => role == Role::Witness,
    };
    let unsafe_mode = statuses.iter().find_map(|status| status.unsafe_mode);
    let copies: Option<usize> = upstream.map(|upstream| upstream.copies);
    let quorum: Vec<NodeName> = statuses
        .iter()
        .filter(|status| status.has_quorum && status.voting)
        .map(|s| s.name.clone())
        .collect();

    let mut warnings: Vec<String> = Vec::from_iter(unsafe_mode.map(|mode| mode.warning()));
    warnings.extend(policy.topology.warning());
    if copies == Some(1) && unsafe_mode.is_none() {
        warnings
            .push("Writes are on one copy: losing the primary's volume would lose them.".into());
    }
    if let Some(record) = record {
        warnings.extend(record_warnings(policy, record));
    }
    warnings.extend(nodes.iter().filter_map(replay_warning));
    let full: String = full_nodes(statuses);
    if primary.is_some() && !full.is_empty() {
        warnings.push(format!(
            "Free space on {full}: a node with a full volume stops."
        ));
    }

    ClusterStatus {
        healthy: primary.is_some() && nodes.iter().all(settled) && quorum.len() == nodes.len(),
        no_primary: primary.is_none().then(|| explain(policy, record, statuses)),
        primary,
        term,
        phase: record.map(|record| record.phase),
        paused: record.is_some_and(|record| record.paused),
        nodes,
        quorum,
        copies,
        previous_primary: record.and_then(|record| record.takeover.from.clone()),
        warnings,
        unsafe_mode,
        last_takeover: statuses
            .iter()
            .filter_map(|s| s.last_takeover.clone())
            .max_by_key(|p| p.term),
        archive: Notice::newest(statuses).and_then(|notice| notice.standing.clone()),
    }
}

fn replay_warning(node: &NodeSummary) -> Option<String> {
    let seconds: f64 = node
        .replay_lag_seconds
        .filter(|&s| s >= NOTABLE_REPLAY_SECONDS)?;
    Some(format!(
        "{}'s replay is {} MB behind: a takeover that needs it would take about {seconds:.0} s longer.",
        node.name,
        node.replay_lag_bytes? / 1_000_000
    ))
}

fn full_nodes(statuses: &[NodeStatus]) -> String {
    listed(statuses.iter().filter(|s| s.volume_full).map(|s| &s.name))
}

fn record_warnings(policy: &Policy, record: &Record) -> Vec<String> {
    let mut warnings: Vec<String> = Vec::new();
    if record.paused {
        warnings.push("Paused: no automatic takeover until `devral resume`.".into());
    }
    let dropped: String = listed(
        record
            .cohort
            .names()
            .filter(|n| !policy.topology.holds_data(n)),
    );
    if !dropped.is_empty() {
        warnings.push(format!(
            "The cohort still counts {dropped}, which DEVRAL_NODES leaves out: put them back, or \
             make the cluster smaller with `devral recover`."
        ));
    }
    warnings
}

fn node(
    name: &NodeName,
    status: Option<&NodeStatus>,
    record: Option<&Record>,
    upstream: Option<&Upstream>,
) -> NodeSummary {
    let term: Option<Term> = status.and_then(NodeStatus::term);
    let current: bool = term == record.map(|record| record.term);
    let streamed = status.zip(upstream).and_then(|(status, upstream)| {
        upstream
            .standbys
            .iter()
            .find(|standby| standby.member == status.member())
    });
    let role: Role = match status.map_or(Role::Unreachable, |status| status.role) {
        Role::Primary if !current => Role::Deposed,
        Role::Standby if !current || streamed.is_none() => Role::Joining,
        role => role,
    };
    let replay = status
        .and_then(|s| s.replay)
        .filter(|_| role == Role::Standby);
    NodeSummary {
        replay_lag_bytes: replay.map(|lag| lag.bytes),
        replay_lag_seconds: replay.map(|lag| lag.seconds),
        name: name.clone(),
        role,
        term,
        lag_bytes: if role == Role::Primary {
            Some(0)
        } else {
            streamed.map(|s| s.lag_bytes)
        },
        in_cohort: record.is_some_and(|record| match status {
            Some(status) => status.counts_in(record),
            None => record.cohort.names().any(|member| member == name),
        }),
        detail: status.and_then(|status| status.detail.clone()),
    }
}

const OR_RECOVER: &str = "If they are gone for good, `devral recover` restarts from one survivor, \
                          and may lose writes.";

fn explain(policy: &Policy, record: Option<&Record>, statuses: &[NodeStatus]) -> NoPrimary {
    let reason = |why: String, cure: &str| NoPrimary {
        why,
        cure: cure.to_owned(),
    };
    let voters: Vec<&NodeName> = policy.topology.voters().collect();
    let absent_where = |present: fn(&NodeStatus) -> bool| {
        let here = |name: &NodeName| statuses.iter().any(|s| &s.name == name && present(s));
        listed(voters.iter().copied().filter(|name| !here(name)))
    };
    let silent: String = absent_where(|_| true);

    if statuses.iter().all(|status| status.cluster.is_none()) && !statuses.is_empty() {
        return if silent.is_empty() {
            reason(
                "Every node is empty, and a new cluster is being made.".into(),
                "Wait a few seconds.",
            )
        } else {
            let why: String = format!(
                "The nodes that answer are empty, and no new cluster is made while {silent} may hold one."
            );
            reason(why, &format!("Start {silent}."))
        };
    }
    let full: String = full_nodes(statuses);
    let roomy = statuses.iter().filter(|status| !status.volume_full);
    let roomy: usize = roomy
        .filter(|s| policy.topology.holds_data(&s.name))
        .count();
    if !full.is_empty() && roomy < majority(policy.topology.data_nodes().count()) {
        let or_start: String = match silent.as_str() {
            "" => String::new(),
            silent => format!(" Start {silent} too."),
        };
        return reason(
            format!("Too few nodes can write, as the volume is full on {full}."),
            &format!(
                "Free space on {full}, or grow the volumes; never delete from pg_wal.{or_start}"
            ),
        );
    }
    if !statuses.iter().any(|status| status.has_quorum) {
        let absent: String = absent_where(|status| status.voting);
        let why: String = format!(
            "No {} of the {} voters are in touch with each other, so none can be elected.",
            majority(voters.len()),
            voters.len()
        );
        return if absent.is_empty() {
            reason(
                why,
                "Mend the network between the store nodes. If you have just turned TLS on or off, undo that: a store keeps the choice that it was created with.",
            )
        } else {
            reason(
                why,
                &format!("Bring back {absent}, with their volumes. {OR_RECOVER}"),
            )
        };
    }
    let Some(record) = record else {
        return reason(
            "etcd holds no record of this cluster.".into(),
            "Restore a backup into new volumes.",
        );
    };
    let Some(primary) = &record.primary else {
        let reachable: Vec<&NodeStatus> = statuses.iter().collect();
        return match election::decide(policy, record, &reachable, Duration::MAX) {
            Err(Wait::TooFewReports {
                have,
                need,
                missing,
            }) => reason(
                format!(
                    "{have} of the {need} reports that the election needs are in, so a missing node \
                     may hold writes that the others lack."
                ),
                &format!(
                    "Bring back {}, with their volumes. {OR_RECOVER}",
                    listed(&missing)
                ),
            ),
            Err(Wait::TooFewToCommit { have, need }) => reason(
                format!(
                    "A commit needs {need} copies, and only {have} of the data nodes can hold one."
                ),
                &format!("Bring back the other data nodes. {OR_RECOVER}"),
            ),
            Err(Wait::FurthestIsUnfit { node }) => reason(
                format!(
                    "{node} has been furthest, but is full or half rebuilt, and cannot be promoted."
                ),
                &format!("Free space on {node}, or bring back the other nodes. {OR_RECOVER}"),
            ),
            _ => reason("An election is under way.".into(), "Wait a moment."),
        };
    };
    match record.phase {
        Phase::Promoting => reason(
            format!(
                "{primary} has won term {}, and its first commit has no quorum yet.",
                record.term
            ),
            "Wait for the standbys to catch up, and see that they can reach it.",
        ),
        _ if record.paused => reason(
            format!("{primary} does not serve, and takeovers are paused."),
            &format!("Start {primary}, or run `devral resume` or `devral switchover`."),
        ),
        _ => reason(
            format!("{primary} does not serve, or cannot be reached from here."),
            &format!(
                "A takeover starts once it has been silent for {:?}.",
                policy.window()
            ),
        ),
    }
}
