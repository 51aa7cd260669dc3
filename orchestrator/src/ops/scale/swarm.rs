//! Scales a Swarm service: one task at a time, within the budget.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use devral_budget::{Budget, Change};
use tokio::time::{Instant, sleep};

use super::decide::MOST_REPLICAS;
use super::execute::Started;
use super::plan::Step;
use super::{Report, Request, usage};
use crate::docker::engine::Part;
use crate::docker::swarm::Stack;
use crate::docker::swarm::service::{self, Service};
use crate::interrupt::Interrupt;
use crate::outcome::failure;
use crate::output::Progress;
use crate::suggest;

const POLL: Duration = Duration::from_millis(250);

pub async fn run(
    stack: &Stack,
    request: &Request,
    count: u64,
    progress: &Progress,
    interrupt: &Interrupt,
) -> Result<Report> {
    let _lock = (!request.dry_run).then(|| stack.lock()).transpose()?;
    let services = stack.services().await?;
    let service = named(&services, &request.service)?;
    let mut budget = service::budget(&services)?.without_assumptions();
    let from = admit(request, count, service, &budget).map_err(|refusal| match &refusal {
        Refusal::Budget(over) => failure(super::decide::with_cure(&refusal, over, &budget)),
        _ => failure(refusal),
    })?;
    budget.set_running(&service.name, count);
    let remove = Step::Remove(format!("a task of {}", service.name));
    let mut report = Report {
        service: service.name.clone(),
        replicas: count,
        pool: None,
        dry_run: request.dry_run,
        steps: vec![if count > from { Step::Start } else { remove }; count.abs_diff(from) as usize],
        started: Vec::new(),
        databases: usage(&budget, &service.name),
        saved_in: Vec::new(),
        warnings: Vec::new(),
    };
    if request.dry_run {
        return Ok(report);
    }
    let mut now = from;
    while now != count {
        let next = if count > now { now + 1 } else { now - 1 };
        progress.step(format!("{}: {now} to {next}", service.name));
        let before = set_replicas(stack, &service.name, now, next).await?;
        match interrupt
            .or(settled(stack, &before, next, request.timeout, progress))
            .await
        {
            Ok(started) => report.started.extend(started),
            Err(error) if next > now => {
                // Swarm removes a task that is not running before one that is.
                set_replicas(stack, &service.name, next, now).await?;
                return Err(failure(format!(
                    "{error:#}\n{} is set back to {now}",
                    service.name
                )));
            }
            Err(error) => {
                return Err(failure(format!(
                    "{error:#}\n{} is left at {next}",
                    service.name
                )));
            }
        }
        now = next;
    }
    progress.clear();
    if from != count {
        report.warnings.push(format!(
                "the next `docker stack deploy` sets the stack file's count again; give it {count} there \
                 (devral's file reads DEVRAL_REPLICAS)"
            ));
    }
    Ok(report)
}

/// Returns the service as it was.
async fn set_replicas(stack: &Stack, name: &str, from: u64, to: u64) -> Result<Service> {
    let service = named(&stack.services().await?, name)?.clone();
    if service.replicas() != Some(from) {
        return Err(failure(format!(
            "someone else is scaling {name}; try again when they have finished"
        )));
    }
    stack.set_replicas(&service, to).await?;
    Ok(service)
}

/// Waits until a removed task has stopped, or an added one is ready. Others need not be ready.
async fn settled(
    stack: &Stack,
    before: &Service,
    count: u64,
    limit: Duration,
    progress: &Progress,
) -> Result<Option<Started>> {
    let began = Instant::now();
    loop {
        let services = stack.services().await?;
        let service = named(&services, &before.name)?;
        let added = service
            .tasks
            .iter()
            .find(|task| before.tasks.iter().all(|old| old.slot != task.slot));
        if before.replicas() > Some(count) {
            if service.tasks.len() as u64 <= count {
                return Ok(None);
            }
        } else if let Some(task) = added.filter(|task| task.is_ready()) {
            let (name, ready_seconds) = (service.task_name(task), began.elapsed().as_secs_f64());
            progress.line(format!("{name} is ready after {ready_seconds:.1} s"));
            return Ok(Some(Started {
                name,
                ready_seconds,
            }));
        }
        if began.elapsed() > limit {
            let trouble = added.and_then(|task| task.trouble.as_ref());
            bail!(
                "{} did not settle at {count} in {}{}; see `docker service ps {}_{0}`",
                service.name,
                humantime::format_duration(limit),
                trouble
                    .map(|trouble| format!(": {trouble}"))
                    .unwrap_or_default(),
                stack.name
            );
        }
        sleep(POLL).await;
    }
}

fn named<'a>(services: &'a [Service], name: &str) -> Result<&'a Service> {
    services
        .iter()
        .find(|service| service.name == name)
        .with_context(|| {
            let hint = suggest::hint(name, services.iter().map(|service| service.name.as_str()));
            format!("the stack has no service {name}; {hint}")
        })
}

#[derive(Debug, thiserror::Error)]
enum Refusal {
    #[error(
        "{0}.\nDeploy the stack with a smaller pool or a higher limit, or pass --force to go over it"
    )]
    Budget(Box<devral_budget::Refusal>),
    #[error("{0} is a database, and two tasks of it must never run at once")]
    Database(String),
    #[error("{0} is a global service, which runs once on every host; add or drain a host instead")]
    Global(String),
    #[error("a service can have at most {MOST_REPLICAS} replicas")]
    TooMany,
    #[error(
        "on Swarm, scale changes only the count; set pools and resources in the stack file, and run `docker stack deploy`"
    )]
    Reshape,
}

/// Returns the present count. Scaling down needs no room, so it works on a stack that is over its limit.
fn admit(
    request: &Request,
    count: u64,
    service: &Service,
    budget: &Budget,
) -> Result<u64, Refusal> {
    let name = &service.name;
    let from = service
        .replicas()
        .ok_or_else(|| Refusal::Global(name.clone()))?;
    if service.as_part().is_some_and(Part::is_node)
        || budget.databases.iter().any(|one| one.service == *name)
    {
        return Err(Refusal::Database(name.clone()));
    }
    if request.fit || request.pool.is_some() || request.cpus.is_some() || request.memory.is_some() {
        return Err(Refusal::Reshape);
    }
    if count > MOST_REPLICAS {
        return Err(Refusal::TooMany);
    }
    if count > from && !request.force {
        budget
            .admit(Change {
                service: name,
                replicas: count,
                overlap: 0,
            })
            .map_err(Refusal::Budget)?;
    }
    Ok(from)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::docker::swarm::service::tests::stack;

    fn verdict(service: &str, count: u64, adjust: fn(&mut Request)) -> Result<u64, Refusal> {
        let mut request = Request {
            service: service.into(),
            count: Some(count),
            pool: None,
            cpus: None,
            memory: None,
            fit: false,
            force: false,
            stop_first: false,
            dry_run: false,
            timeout: POLL,
        };
        adjust(&mut request);
        let services = stack();
        admit(
            &request,
            count,
            named(&services, service).unwrap(),
            &service::budget(&services).unwrap(),
        )
    }

    #[test]
    fn a_full_stack_can_shrink_but_grows_only_by_force() {
        assert_eq!(verdict("replica", 4, |_| {}).unwrap(), 5);
        assert!(
            matches!(verdict("replica", 6, |_| {}), Err(Refusal::Budget(refusal)) if refusal.demand == 72)
        );
        assert_eq!(
            verdict("replica", 6, |request| request.force = true).unwrap(),
            5
        );
    }

    #[test]
    fn what_swarm_cannot_scale_is_refused() {
        assert!(matches!(
            verdict("gate", 2, |_| {}),
            Err(Refusal::Global(_))
        ));
        assert!(matches!(
            verdict("store-1", 2, |request| request.force = true),
            Err(Refusal::Database(_))
        ));
        assert!(matches!(
            verdict("replica", 2, |request| request.fit = true),
            Err(Refusal::Reshape)
        ));
    }
}
