//! What a change may break in other services, and what it leaves undone that `docker compose up` does.

use std::collections::BTreeSet;

use serde_json::Value;

use super::Request;
use super::exclusive;
use super::plan::Step;
use super::survey::{Member, Neighbour, Survey, is_up};
use crate::docker::compose::Config;
use crate::docker::engine::Container;

/// Unless told otherwise, these look up a name once, when they start.
const STATIC_PROXIES: [&str; 5] = ["nginx", "openresty", "haproxy", "varnish", "httpd"];

pub struct Fallout<'a> {
    pub request: &'a Request,
    pub config: &'a Config,
    pub survey: &'a Survey,
    pub steps: &'a [Step],
    /// New replicas will differ from those that run, or may.
    pub renews: bool,
    pub behind_distributor: bool,
}

/// A service that lives in a namespace of a replica that is to be removed.
struct Stranded<'a> {
    guest: &'a str,
    what: &'static str,
    host: &'a Container,
}

impl Fallout<'_> {
    /// The warnings, or a refusal that `--force` lifts. Scaling down is never refused.
    pub fn foresee(&self) -> Result<Vec<String>, String> {
        let service: &str = &self.request.service;
        let starts: bool = self.steps.contains(&Step::Start);
        let mut warnings: Vec<String> = Vec::new();
        for Stranded { guest, what, host } in self.stranded() {
            let stranded: String = format!(
                "{guest} shares the {what} of {host}, and would be cut off when that is removed"
            );
            if starts && host.is_running() && !self.request.force {
                return Err(format!(
                    "{stranded}.\n`docker compose up -d --force-recreate --no-deps {service} {guest}` \
                     replaces both, with a short outage; or pass --force, and recreate {guest} afterwards"
                ));
            }
            warnings.push(format!("{stranded}; afterwards, run {}", recreate(guest)));
        }
        warnings.extend(self.stale_volumes());
        warnings.extend(self.stale_addresses());
        if starts {
            warnings.extend(self.clashing_ports());
            warnings.extend(self.unmet_needs());
        }
        warnings.extend(self.skipped_hooks(starts));
        let mut seen: BTreeSet<String> = BTreeSet::new();
        warnings.retain(|warning| seen.insert(warning.clone()));
        Ok(warnings)
    }

    fn definition(&self, service: &str) -> &Value {
        &self.config.0["services"][service]
    }

    fn leaving(&self) -> impl Iterator<Item = &Member> {
        let is_removed = |one: &&Member| {
            self.steps
                .contains(&Step::Remove(one.container.name.clone()))
        };
        self.survey.members.iter().filter(is_removed)
    }

    fn stops_any(&self) -> bool {
        self.steps.iter().any(|step| matches!(step, Step::Stop(_)))
    }

    fn running(&self) -> impl Iterator<Item = &Neighbour> {
        let neighbours = self.survey.neighbours.iter();
        neighbours.filter(|one| is_up(&one.container))
    }

    /// Compose ties a guest to one container, not to a service.
    fn stranded(&self) -> impl Iterator<Item = Stranded<'_>> {
        self.running().filter_map(|guest| {
            let settings = guest.details.host_config.as_ref()?;
            let modes = [
                ("network", &settings.network_mode),
                ("processes", &settings.pid_mode),
                ("shared memory", &settings.ipc_mode),
            ];
            modes.into_iter().find_map(|(what, mode)| {
                let name: &str = mode.as_ref()?.strip_prefix("container:")?;
                let host: &Member = self.leaving().find(|one| one.answers_to(name))?;
                Some(Stranded {
                    guest: &guest.container.service,
                    what,
                    host: &host.container,
                })
            })
        })
    }

    fn stale_volumes(&self) -> impl Iterator<Item = String> {
        self.running().filter_map(|guest| {
            let lenders = guest.details.host_config.as_ref()?.volumes_from.as_ref()?;
            let mut names = lenders.iter().filter_map(|one| one.split(':').next());
            let host = names.find_map(|name| self.leaving().find(|one| one.answers_to(name)))?;
            let is_anonymous = |name: &String| {
                name.len() == 64 && name.bytes().all(|byte| byte.is_ascii_hexdigit())
            };
            let (guest, host) = (&guest.container.service, &host.container);
            host.volumes.values().any(is_anonymous).then(|| {
                format!(
                    "{guest} will keep the anonymous volumes of {host}, which no new replica has; afterwards, run {}",
                    recreate(guest)
                )
            })
        })
    }

    /// Nothing shows whether a program looks a name up again, so this goes by who is likely to call.
    fn stale_addresses(&self) -> impl Iterator<Item = String> {
        let service: &str = &self.request.service;
        let moves: bool = self.stops_any() && !exclusive::has_fixed_ip(self.definition(service));
        let calls = move |other: &&Neighbour| {
            let (caller, networks) = (&other.container, &other.container.addresses);
            let reaches = |one: &Member| {
                (one.container.addresses.keys()).any(|network| networks.contains_key(network))
            };
            // Compose lists `links` there too.
            let depends: bool = !self.definition(&caller.service)["depends_on"][service].is_null();
            // devral's own parts all look again.
            caller.as_part().is_none()
                && self.leaving().any(reaches)
                && (depends || (is_static_proxy(other) && !self.behind_distributor))
        };
        let callers = self.running().filter(move |_| moves).filter(calls);
        callers.map(move |caller| {
            let caller: &str = &caller.container.service;
            format!(
                "{caller} may keep the old address of {service}, as nginx and HAProxy do unless they have a \
                 resolver; if it does, `docker compose restart --no-deps {caller}` mends it afterwards"
            )
        })
    }

    fn clashing_ports(&self) -> Option<String> {
        let service: &str = &self.request.service;
        let mode: &str = self.definition(service)["network_mode"].as_str()?;
        let is_shared: bool = mode == "host" || mode.contains(':');
        (is_shared && self.stops_any() && !self.request.stop_first).then(|| {
            format!(
                "{service} has network_mode {mode}, so a new replica cannot listen on a port of the old one, \
                 which may pass its health check for it; if {service} listens, use --stop-first"
            )
        })
    }

    /// The services that `up` would start or run first.
    fn unmet_needs(&self) -> Vec<String> {
        let service: &str = &self.request.service;
        let needs = self.definition(service)["depends_on"].as_object();
        let warning = |(other, need): (&String, &Value)| {
            let neighbours = self.survey.neighbours.iter();
            let own: Vec<&Neighbour> = neighbours
                .filter(|one| one.container.service == *other)
                .collect();
            if need["condition"] == "service_completed_successfully" {
                let is_done = !self.renews && own.iter().any(|one| one.has_succeeded());
                return (!is_done).then(|| {
                    format!(
                        "devral does not run {other}, which `docker compose up` runs before {service}; \
                         if the new replicas need it, `docker compose up {other}` runs it"
                    )
                });
            }
            let is_met =
                need["required"] == false || own.iter().any(|one| one.container.is_running());
            (!is_met).then(|| {
                format!(
                    "{service} depends on {other}, which is not running, and devral does not start it; \
                     `docker compose up -d {other}` does"
                )
            })
        };
        needs.into_iter().flatten().filter_map(warning).collect()
    }

    fn skipped_hooks(&self, starts: bool) -> impl Iterator<Item = String> {
        let service: &str = &self.request.service;
        let due = [("post_start", starts), ("pre_stop", self.stops_any())].into_iter();
        due.filter(move |(hook, is_due)| *is_due && !self.definition(service)[hook].is_null())
            .map(move |(hook, _)| {
                format!("devral does not run the {hook} hooks of {service}; only Compose's own commands do")
            })
    }
}

fn recreate(service: &str) -> String {
    format!("`docker compose up -d --force-recreate --no-deps {service}`")
}

fn is_static_proxy(neighbour: &Neighbour) -> bool {
    let settings = neighbour.details.config.as_ref();
    let image = settings.and_then(|settings| settings.image.as_ref());
    let program = settings.and_then(|settings| settings.cmd.as_ref()?.first());
    let mut names = image.into_iter().chain(program);
    names.any(|name| STATIC_PROXIES.iter().any(|proxy| name.contains(proxy)))
}

#[cfg(test)]
mod tests;
