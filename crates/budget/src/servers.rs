//! Which services are databases or poolers.

use crate::compose::{Service, runs};
use crate::names::Name;
use crate::spellings::{self, label};
use crate::{Part, limit};

pub fn is_gate(service: &Service) -> bool {
    service.part() == Some(Part::Gate)
}

pub fn is_pooler(service: &Service) -> bool {
    spellings::POOLER_IMAGES.contains(&service.image_name())
}

pub fn is_server(service: &Service) -> bool {
    let words = service.words();
    // MySQL has a max_connections too.
    let stated = service.label(label::MAX_CONNECTIONS).is_some()
        || (runs(&words, "postgres") && limit::in_command(service, "max_connections").is_some());
    let tool = spellings::CLIENT_PROGRAMS
        .iter()
        .any(|program| runs(&words, program))
        && !runs(&words, "docker-entrypoint.sh");
    let known = spellings::SERVER_IMAGES.contains(&service.image_name());
    // A backup's or an exporter's image is named after PostgreSQL too, but not at its end.
    let own = Name::new(service.image_name()).ends_with(spellings::SERVER_IMAGES)
        && has_server_variable(service);
    is_gate(service) || stated || ((known || own) && !tool)
}

/// Enough for a service that another calls its database's host.
pub fn may_be_server(service: &Service) -> bool {
    service.part().is_none()
        && (has_server_variable(service) || Name::new(service.image_name()).holds(&["postg"]))
}

fn has_server_variable(service: &Service) -> bool {
    (spellings::SERVER_VARIABLES.iter()).any(|name| service.variable(name).is_some())
}
