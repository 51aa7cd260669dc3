//! How many connections one PgBouncer opens.

use std::collections::BTreeSet;

use crate::connection::Connection;
use crate::settings::App;
use crate::spellings::{self, label};
use crate::{Client, Error, Number, Pool, Remark, Source, defaults};

/// It keeps a pool for each pair of user and database. `targets` are its own addresses of the
/// server, and `served` has those by which each of its clients names it.
pub fn client(
    name: &str,
    app: &App,
    targets: &[Connection],
    served: &[&[Connection]],
    remarks: &mut Vec<Remark>,
) -> Result<Client, Error> {
    let one = Number::new(1, Source::Default);
    let (pools, pool) = match app.service.numeric_label(name, label::POOL_SIZE)? {
        Some(size) => (Some(one), Some(Pool::of(size))),
        None if !app.doubts.is_empty() => {
            remarks.extend(app.doubts.iter().cloned());
            (Some(one), None)
        }
        None => {
            let (pairs, databases) = logins(served);
            let count = |found: usize, words| {
                (found > 0).then(|| Number::new(found as u64, Source::Derived(words)))
            };
            let by_pair = (
                count(pairs, "pairs of user and database"),
                pool(app, targets, remarks),
            );
            let cap = setting(app, spellings::POOLER_CAP)
                .flatten()
                .filter(|size| size.value > 0);
            let capped = cap.map(|size| (count(databases, "databases"), Some(Pool::of(size))));
            if served.is_empty() {
                remarks.push(Remark::hint(
                    "no client of it was found, so the number of its pools is not known.",
                ));
            }
            let most = |(pools, pool): &(Option<Number>, Option<Pool>)| {
                let pools = pools.as_ref().map_or(1, |count| count.value);
                pool.as_ref()
                    .map_or(u64::MAX, |pool| pools.saturating_mul(pool.total()))
            };
            capped
                .filter(|capped| most(capped) < most(&by_pair))
                .unwrap_or(by_pair)
        }
    };
    Ok(Client {
        service: name.to_owned(),
        replicas: app.service.replicas(),
        processes: app.service.numeric_label(name, label::PROCESSES)?.or(pools),
        pool,
    })
}

/// How many pairs of user and database there are, and how many databases. A client that shows no
/// login may have one of its own.
fn logins(served: &[&[Connection]]) -> (usize, usize) {
    let (mut pairs, mut databases, mut unseen) = (BTreeSet::new(), BTreeSet::new(), 0);
    for addresses in served {
        let has_string = addresses.iter().any(|address| !address.bare);
        let telling = addresses
            .iter()
            .filter(|address| !address.bare || !(has_string || address.user.is_empty()));
        let logins: Vec<_> = telling
            .map(|address| (&address.user, &address.database))
            .collect();
        unseen += usize::from(logins.is_empty());
        databases.extend(logins.iter().map(|(_, database)| *database));
        pairs.extend(logins);
    }
    (pairs.len() + unseen, databases.len() + unseen)
}

/// The largest that any pair may have: a line of `[databases]` can state its own.
fn pool(app: &App, targets: &[Connection], remarks: &mut Vec<Remark>) -> Option<Pool> {
    let assumed = || {
        let row = defaults::of(app)?;
        remarks.push(row.citation());
        Some(row.assume(row.pool?))
    };
    let usual = setting(app, spellings::POOLER_SIZE).unwrap_or_else(assumed);
    let sizes = targets.iter().filter_map(Connection::pool).chain([usual]);
    let sizes: Option<Vec<_>> = sizes
        .map(|size| size.filter(|size| size.value > 0))
        .collect();
    let overflow = match setting(app, spellings::POOLER_RESERVE) {
        Some(stated) => Some(stated?),
        None => None,
    };
    Some(Pool {
        size: sizes?.into_iter().max_by_key(|size| size.value)?,
        overflow,
    })
}

/// A mounted file wins, since the images then write none from their variables.
fn setting(app: &App, name: &str) -> Option<Option<Number>> {
    let has_file = app
        .settings
        .iter()
        .any(|setting| setting.is_in_file() && setting.name.starts_with(&["pgbouncer"]));
    let mut told = app
        .settings
        .iter()
        .filter(|setting| setting.is_in_file() == has_file);
    let setting = told
        .find(|setting| setting.name.is(name) || setting.name.is(&format!("pgbouncer {name}")))?;
    Some(app.number(&setting.value, &setting.source))
}
