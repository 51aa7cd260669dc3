//! Which services are databases, and how many connections each admits.

use crate::compose::{Service, flag_values, runs, split};
use crate::spellings::{self, label};
use crate::{Database, Error, Kind, Number, Part, Source};

const DEFAULT_MAX_CONNECTIONS: u64 = 100;
const DEFAULT_RESERVED: u64 = 3;

/// Variables that images hand to `initdb` or to the server as flags.
const FLAG_VARIABLES: [&str; 2] = ["POSTGRES_INITDB_ARGS", "POSTGRESQL_EXTRA_FLAGS"];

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
        || (runs(&words, "postgres") && setting(service, "max_connections").is_some());
    let tool = spellings::CLIENT_PROGRAMS
        .iter()
        .any(|program| runs(&words, program))
        && !runs(&words, "docker-entrypoint.sh");
    is_gate(service) || stated || (has_server_image(service) && !tool)
}

fn has_server_image(service: &Service) -> bool {
    spellings::SERVER_IMAGES.contains(&service.image_name())
}

/// The database that `service` runs, with no clients yet.
pub fn database(name: &str, service: &Service) -> Result<Database, Error> {
    let labelled = service.numeric_label(name, label::MAX_CONNECTIONS)?;
    let (kind, limit, reserved) = if is_gate(service) {
        let stated = (service.variable("DEVRAL_CLIENT_LIMIT"))
            .filter(|(text, _)| !text.trim().is_empty())
            .or_else(|| service.variable("DEVRAL_CONNECTION_LIMIT"));
        (
            Kind::Gate,
            stated.and_then(|(text, source)| Number::parse(text, source)),
            Vec::new(),
        )
    } else {
        (Kind::Postgres, max_connections(service), reserved(service))
    };
    Ok(Database {
        service: name.to_owned(),
        kind,
        limit: labelled.or(limit),
        reserved,
        clients: Vec::new(),
    })
}

/// PostgreSQL's default holds only for a stock image with no configuration file of its own.
fn max_connections(service: &Service) -> Option<Number> {
    let words = service.words();
    let short = flag_values(&words, "-N")
        // To initdb, in the same script, -N is a switch.
        .filter(|text| text.parse::<u32>().is_ok())
        .last()
        .map(|text| (text.to_owned(), Source::parameter("command", "-N")));
    let variable = service
        .variable("POSTGRESQL_MAX_CONNECTIONS")
        .filter(|_| service.image_name() != "postgres");
    let variable = variable.map(|(text, source)| (text.to_owned(), source));
    if let Some((text, source)) = short
        .or_else(|| setting(service, "max_connections"))
        .or(variable)
    {
        return Number::parse(&text, source);
    }
    let own_file = setting(service, "config_file").is_some()
        || service.mount_points().any(|path| {
            path.ends_with("conf.d") || (path.ends_with(".conf") && !path.ends_with("pg_hba.conf"))
        });
    let tunes_itself = service.image_name().starts_with("timescaledb");
    (has_server_image(service) && !own_file && !tunes_itself)
        .then(|| Number::new(DEFAULT_MAX_CONNECTIONS, Source::Default))
}

fn reserved(service: &Service) -> Vec<Number> {
    let stated =
        |name| setting(service, name).and_then(|(text, source)| Number::parse(&text, source));
    let superuser = stated("superuser_reserved_connections")
        .unwrap_or(Number::new(DEFAULT_RESERVED, Source::Default));
    [superuser]
        .into_iter()
        .chain(stated("reserved_connections"))
        .collect()
}

/// The last `name=value` among the server's flags, in any of the forms that it accepts.
fn setting(service: &Service, name: &str) -> Option<(String, Source)> {
    let variables = FLAG_VARIABLES
        .iter()
        .filter_map(|variable| Some((*variable, split(service.variable(variable)?.0))));
    [("command", service.words())]
        .into_iter()
        .chain(variables)
        .find_map(|(within, words)| {
            words.iter().rev().find_map(|word| {
                let bare = ["--set=", "--", "-c"]
                    .iter()
                    .find_map(|flag| word.strip_prefix(flag))
                    .unwrap_or(word);
                let (key, value) = bare.split_once('=')?;
                key.replace('-', "_")
                    .eq_ignore_ascii_case(name)
                    .then(|| (value.to_owned(), Source::parameter(within, name)))
            })
        })
}
