//! Raises the budget to the connections that are really open, where those are more than is stated.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use devral_budget::{Client, Database, Number, Pool, Source};

use super::survey::{Survey, is_up};
use crate::docker::engine::{Container, Engine};
use crate::ops::check::live::{self, OUTSIDE};

/// Connections by service.
type Counts = BTreeMap<String, u64>;

/// A connection that has gone after this long, such as a health check's, does not count.
const SECOND_LOOK: Duration = Duration::from_millis(300);

/// Returns a note for each thing that it found, or could not find out.
pub async fn heed(survey: &mut Survey, engine: &Engine, service: &str) -> Vec<String> {
    let containers: Vec<Container> = survey
        .containers()
        .filter(|one| is_up(one))
        .cloned()
        .collect();
    let mut notes: Vec<String> = Vec::new();
    for index in 0..survey.budget.databases.len() {
        let mut database: Database = survey.budget.databases[index].clone();
        let name: String = database.service.clone();
        if containers.iter().all(|one| one.service != name) {
            continue;
        }
        let stated: Counts = stated(survey, &database, service);
        let surplus: Counts = match look(&mut database, engine, &containers, &stated).await {
            Ok(surplus) => surplus,
            Err(error) => {
                if database.pools_of(service).next().is_some() {
                    notes.push(format!(
                        "cannot count the connections of {name}, so only stated pools count: {error:#}"
                    ));
                }
                continue;
            }
        };
        let replicas = containers.iter().filter(|one| one.service == service);
        let replicas: u64 = replicas.count() as u64;
        let members = survey.members.iter_mut().map(|member| &mut member.budget);
        let others = members.flat_map(|budget| &mut budget.databases);
        for same in others.filter(|one| one.service == name) {
            charge(same, &surplus, service, replicas);
        }
        // A pool that the files have since raised may be the very one that was stated too low.
        let wanted: u64 = database.per_replica(service).saturating_mul(replicas);
        let mut expected: Counts = surplus.clone();
        if let Some(own) = expected.get_mut(service) {
            *own = own.saturating_sub(wanted.saturating_sub(stated[service]));
        }
        charge(&mut database, &expected, service, replicas);
        survey.budget.databases[index] = database;
        if survey.budget.databases[index]
            .pools_of(service)
            .next()
            .is_some()
        {
            notes.extend(
                surplus
                    .iter()
                    .map(|(owner, count)| note(&name, owner, *count)),
            );
        }
    }
    notes
}

fn note(database: &str, owner: &str, count: u64) -> String {
    let connections = if count == 1 {
        "connection"
    } else {
        "connections"
    };
    match owner {
        OUTSIDE => format!(
            "counting {count} {connections} to {database} from outside the project's containers"
        ),
        _ => format!(
            "counting {count} open {connections} of {owner} to {database} that no stated pool explains"
        ),
    }
}

/// What the files allow each service that runs. Each replica of `service` has a pool of its own.
fn stated(survey: &Survey, database: &Database, service: &str) -> Counts {
    let mut stated: Counts = Counts::new();
    for client in database.clients.iter().filter(|one| one.service != service) {
        let sum: &mut u64 = stated.entry(client.service.clone()).or_default();
        *sum = sum.saturating_add(client.demand());
    }
    let members = survey.members.iter().filter(|one| is_up(&one.container));
    let own = members
        .flat_map(|member| &member.budget.databases)
        .filter(|one| one.service == database.service)
        .map(|one| one.per_replica(service));
    stated.insert(service.to_owned(), own.fold(0, u64::saturating_add));
    stated
}

/// Puts the real limit into `database`, and returns the surplus that lasts.
async fn look(
    database: &mut Database,
    engine: &Engine,
    containers: &[Container],
    stated: &Counts,
) -> Result<Counts> {
    let has_address = |service: &str| {
        (containers.iter()).any(|one| one.service == service && !one.addresses.is_empty())
    };
    let open: Counts = live::inspect(database, engine, containers).await?;
    let mut first: Counts = surplus(open, stated, has_address);
    if !first.is_empty() {
        tokio::time::sleep(SECOND_LOOK).await;
        let open: Counts = live::inspect(database, engine, containers).await?;
        let second: Counts = surplus(open, stated, has_address);
        first.retain(|owner, count| {
            *count = second.get(owner).map_or(0, |later| *later.min(count));
            *count > 0
        });
    }
    Ok(first)
}

/// A service on the host's network, or on another container's, shows under an address that is not
/// its own. Its pools are in the budget already, so they explain that much of any surplus.
fn surplus(mut open: Counts, stated: &Counts, has_address: impl Fn(&str) -> bool) -> Counts {
    let hidden = stated.iter().filter(|(service, _)| !has_address(service));
    let mut hidden: u64 = hidden.fold(0, |sum, (_, count)| count.saturating_add(sum));
    open.retain(|owner, count| {
        *count = count.saturating_sub(stated.get(owner).copied().unwrap_or(0));
        let explained: u64 = hidden.min(*count);
        (hidden, *count) = (hidden - explained, *count - explained);
        *count > 0
    });
    open
}

/// Adds a surplus to the sum. That of `service` is spread over its `replicas`, and is expected of
/// each new one too.
fn charge(database: &mut Database, surplus: &Counts, service: &str, replicas: u64) {
    let seen = |value: u64| Number {
        value,
        source: Source::Derived("open"),
    };
    let pool = |size: u64| Pool {
        size: seen(size),
        overflow: None,
    };
    for (owner, &count) in surplus.iter().filter(|(_, count)| **count > 0) {
        // With no number of processes, the verdict is that the service's bound is not known.
        let mut extra = Client {
            service: owner.clone(),
            replicas: seen(1),
            processes: (owner == OUTSIDE).then(|| seen(1)),
            pool: Some(pool(count)),
        };
        if owner == service {
            // Rounded down, or what runs now could seem to be over the limit.
            let each: u64 = count.checked_div(replicas).unwrap_or(0);
            extra.replicas = seen(replicas);
            extra.pool = Some(pool(each));
            let own = (database.clients.iter_mut()).filter(|one| one.service == service);
            if let Some(own) = own.min_by_key(|one| one.pool.is_none()) {
                let (processes, is_stated) = (own.process_count().max(1), own.pool.is_some());
                let own: &mut Pool = own.pool.get_or_insert(pool(0));
                // As overflow, it stays when --fit shrinks the pool.
                match is_stated {
                    true => own.overflow = Some(seen(own.extra() + each / processes)),
                    false => own.size = seen(each / processes),
                }
                extra.pool = None;
            }
        }
        database.clients.push(extra);
    }
}

#[cfg(test)]
mod tests {
    use devral_budget::{Budget, Change, Verdict};
    use serde_json::json;

    use super::*;

    fn counts<const N: usize>(pairs: [(&str, u64); N]) -> Counts {
        pairs.map(|(name, count)| (name.to_owned(), count)).into()
    }

    /// Two replicas of `web`, each with a pool of 10, and 97 usable connections.
    fn charged(surplus: &Counts) -> Budget {
        let web = json!({ "scale": 2, "environment": { "URL": "postgres://db/x?pool=10" } });
        let project = json!({ "services": { "db": { "image": "postgres" }, "web": web } });
        let mut budget = Budget::from_compose(&project.to_string()).unwrap();
        charge(&mut budget.databases[0], surplus, "web", 2);
        budget
    }

    fn to(replicas: u64) -> Change<'static> {
        Change {
            service: "web",
            replicas,
            overlap: 0,
        }
    }

    #[test]
    fn only_what_no_pool_explains_is_a_surplus() {
        let open = counts([(OUTSIDE, 12), ("cron", 3), ("web", 20), ("jobs", 9)]);
        let stated = counts([("web", 30), ("jobs", 5), ("on-host", 10)]);
        assert_eq!(
            surplus(open, &stated, |service| service != "on-host"),
            counts([(OUTSIDE, 2), ("cron", 3), ("jobs", 4)])
        );
    }

    #[test]
    fn the_connections_of_others_take_room_once() {
        for (owner, verdict) in [(OUTSIDE, Verdict::Fits), ("cron", Verdict::Unknown)] {
            let budget = charged(&counts([(owner, 57)]));
            assert_eq!(budget.admit(to(4)), Ok(verdict));
            assert_eq!(budget.admit(to(5)).unwrap_err().demand, 107);
        }
    }

    #[test]
    fn a_services_own_surplus_grows_with_it_and_outlasts_a_smaller_pool() {
        let mut budget = charged(&counts([("web", 21)]));
        assert_eq!(budget.admit(to(4)), Ok(Verdict::Unknown));
        let refusal = budget.admit(to(5)).unwrap_err();
        assert_eq!((refusal.demand, refusal.largest_pool), (100, Some(9)));
        budget.set_pool("web", 9);
        assert_eq!(budget.databases[0].per_replica("web"), 19);
    }
}
