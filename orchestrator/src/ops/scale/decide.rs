//! Turns a request into a plan, or into a refusal that shows the arithmetic.

use devral_budget::{Budget, Change, Database};
use serde_json::Value;

use super::Request;
use super::exclusive::{self, Claim};
use super::plan::{self, Condition, Connections, Goal, Replica, Room, Step, StopFirst};
use super::survey::{Member, Survey};
use crate::docker::compose::defined_part;
use crate::docker::engine::Part;

pub const MOST_REPLICAS: u64 = 256;

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("{0}.\nPass --fit to shrink the pools, raise the limit, or pass --force to go over it")]
    Budget(Box<devral_budget::Refusal>),
    #[error(
        "{0}.\nPass --stop-first to stop each replica before its successor starts, --fit to shrink the pools, or --force"
    )]
    Overlap(Box<devral_budget::Refusal>),
    #[error(
        "{0}.\nPass --stop-first to stop old replicas before new ones start, even the last, or --force"
    )]
    Mixed(plan::NoRoom),
    #[error(
        "{0} is a database, and two containers of it must never run at once; use `devral roll store` for devral's store, and `docker compose up -d {0}` for any other"
    )]
    Database(String),
    #[error("{service} {reason}, so only {} of it can run; {cure}", containers(*most))]
    Exclusive {
        service: String,
        reason: String,
        most: u64,
        cure: &'static str,
    },
    #[error("a service can have at most {MOST_REPLICAS} replicas")]
    TooMany,
}

fn containers(count: u64) -> String {
    match count {
        1 => "one container".to_owned(),
        _ => format!("{count} containers"),
    }
}

impl Refusal {
    pub(super) fn explain(&self, budget: &Budget) -> String {
        match self {
            Self::Budget(over) | Self::Overlap(over) => with_cure(self, over, budget),
            _ => self.to_string(),
        }
    }
}

pub(super) fn with_cure(
    text: impl std::fmt::Display,
    over: &devral_budget::Refusal,
    budget: &Budget,
) -> String {
    budget
        .sharing_cure(over)
        .map_or(text.to_string(), |cure| format!("{text}.\n{cure}"))
}

pub struct Decision {
    pub count: u64,
    /// The pool size to write into the files.
    pub pool: Option<u64>,
    pub steps: Vec<Step>,
    /// As it will be afterwards.
    pub budget: Budget,
}

/// `definition` is the service in the resolved files, and `configured` the count that they ask for.
pub fn decide(
    request: &Request,
    definition: &Value,
    configured: u64,
    survey: &Survey,
) -> Result<Decision, Refusal> {
    let service = request.service.as_str();
    // A roll brings back replicas that have exited, up to the number in the files.
    let count = request.count.unwrap_or(match survey.running() {
        0 => configured,
        running => running.max(configured.min(survey.members.len() as u64)),
    });
    if count > MOST_REPLICAS {
        return Err(Refusal::TooMany);
    }
    let part = defined_part(definition);
    let is_gate = part == Some(Part::Gate);
    if part.is_some_and(Part::is_node)
        || (!is_gate
            && survey
                .budget
                .databases
                .iter()
                .any(|database| database.service == service))
    {
        return Err(Refusal::Database(service.to_owned()));
    }

    let change = |overlap| Change {
        service,
        replicas: count,
        overlap,
    };
    let mut budget = survey.budget.clone();
    if let Some(size) = request.pool {
        budget.set_pool(service, size);
    }
    let overlap = u64::from(request.count.is_none() && !request.stop_first);
    let fitted = budget
        .admit(change(overlap))
        .err()
        .filter(|_| request.fit)
        .and_then(|refusal| refusal.largest_pool);
    if let Some(size) = fitted {
        budget.set_pool(service, size);
    }
    let pool = fitted.or(request.pool);

    let limited = |database: &&Database| database.usable().is_some() && !request.force;
    let databases: Vec<_> = budget.databases.iter().filter(limited).collect();
    let rooms: Vec<_> = databases
        .iter()
        .map(|database| room(database, service))
        .collect();
    let connections = |budget: &Budget| -> Connections {
        let same = |wanted: &&Database| {
            budget
                .databases
                .iter()
                .find(|other| other.service == wanted.service)
        };
        databases
            .iter()
            .map(|database| same(database).map_or(0, |database| database.per_replica(service)))
            .collect()
    };
    let replicas: Vec<_> = (survey.members.iter())
        .map(|member| Replica {
            name: member.container.name.clone(),
            condition: member.condition,
            outdated: is_outdated(request, member, &budget),
            connections: connections(&member.budget),
        })
        .collect();
    let stop_first = match (request.stop_first, request.fit || request.pool.is_some()) {
        (true, _) => StopFirst::Always,
        (false, true) => StopFirst::ToMakeRoom,
        (false, false) => StopFirst::Never,
    };
    let goal = Goal {
        count: count as usize,
        connections: connections(&budget),
        stop_first,
    };

    let planned = plan::plan(&replicas, &goal, &rooms);
    let starts = planned
        .as_ref()
        .map_or(true, |steps| steps.contains(&Step::Start));
    if starts {
        let replaces = replicas
            .iter()
            .any(|one| one.outdated && one.condition != Condition::Down);
        check_exclusive(request, definition, count, replaces)?;
        if !request.force {
            budget.admit(change(0)).map_err(Refusal::Budget)?;
        }
    }
    let steps = planned.map_err(|no_room| match budget.admit(change(1)) {
        Err(refusal) if stop_first == StopFirst::Never => Refusal::Overlap(refusal),
        _ => Refusal::Mixed(no_room),
    })?;
    budget.set_running(service, count);
    Ok(Decision {
        count,
        pool,
        steps,
        budget,
    })
}

fn room(database: &Database, service: &str) -> Room {
    let free = database
        .usable()
        .unwrap_or(0)
        .saturating_sub(database.others(service));
    Room {
        database: database.service.clone(),
        free,
    }
}

fn is_outdated(request: &Request, member: &Member, wanted: &Budget) -> bool {
    let each = |budget: &Budget| {
        budget
            .clients(&request.service)
            .map(|client| client.per_replica())
            .sum::<u64>()
    };
    let limits = member.details.host_config.as_ref();
    request.count.is_none()
        || (request.fit && each(&member.budget) > each(wanted))
        || (request.pool.is_some() && each(&member.budget) != each(wanted))
        || request.cpus.is_some_and(|cpus| {
            !cpus.matches(limits.and_then(|limits| limits.nano_cpus).unwrap_or(0))
        })
        || request
            .memory
            .is_some_and(|memory| limits.and_then(|limits| limits.memory) != Some(memory.bytes()))
}

/// Refuses more containers at once than the service can have.
fn check_exclusive(
    request: &Request,
    definition: &Value,
    count: u64,
    replaces: bool,
) -> Result<(), Refusal> {
    let refuse = |reason: String, most, cure| {
        Err(Refusal::Exclusive {
            service: request.service.clone(),
            reason,
            most,
            cure,
        })
    };
    if definition["container_name"].is_string() && (count > 1 || replaces) {
        return refuse(
            "has a container_name".to_owned(),
            1,
            "take that line out of the Compose file",
        );
    }
    match exclusive::claim(definition) {
        Some(Claim { most, reason, cure }) if count > most => refuse(reason, most, cure),
        Some(Claim { most, reason, .. }) if count == most && replaces && !request.stop_first => {
            let cure = match most {
                1 => "pass --stop-first to accept a short outage",
                _ => "pass --stop-first to stop each replica before its successor starts",
            };
            refuse(reason, most, cure)
        }
        _ => Ok(()),
    }
}
