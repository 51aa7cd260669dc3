//! The pools that one process of an app keeps to one database.

use std::collections::{BTreeMap, BTreeSet};

use crate::connection::Connection;
use crate::defaults::{self, Known};
use crate::names::Shape;
use crate::settings::{App, Setting};
use crate::spellings::{self, label};
use crate::{Client, Error, Number, Pool, Remark, Source, processes};

/// One entry for each pool, and one more with no size if something may hide another.
pub fn clients(
    name: &str,
    app: &App,
    addresses: &[Connection],
    remarks: &mut Vec<Remark>,
) -> Result<Vec<Client>, Error> {
    let known = defaults::of(app);
    let processes = match app.service.numeric_label(name, label::PROCESSES)? {
        Some(count) => Some(count),
        None => processes::count(app, known, remarks),
    };
    let pools = match app.service.numeric_label(name, label::POOL_SIZE)? {
        Some(size) => vec![Some(Pool::of(size))],
        None => pools(app, known, addresses, remarks),
    };
    let client = |pool| Client {
        service: name.to_owned(),
        replicas: app.service.replicas(),
        processes: processes.clone(),
        pool,
    };
    let clients: Vec<_> = pools.into_iter().map(client).collect();
    if let Some(row) = known {
        remarks.extend(
            clients
                .iter()
                .any(Client::is_assumed)
                .then(|| row.citation()),
        );
        remarks.extend(
            row.hint()
                .filter(|_| !clients.iter().all(Client::has_firm_pool)),
        );
    }
    Ok(clients)
}

/// A pool that a setting of its own states. `None` if that is no number, or no bound.
struct Named {
    for_reads: bool,
    pool: Option<Pool>,
}

fn pools(
    app: &App,
    known: Option<&'static Known>,
    addresses: &[Connection],
    remarks: &mut Vec<Remark>,
) -> Vec<Option<Pool>> {
    let mut named = named(app, known);
    // With no plain name, `SHOP_DB_POOL` is the main pool.
    let main_owner = named
        .iter()
        .find(|(_, one)| !one.for_reads)
        .map(|(owner, _)| owner.clone());
    let main = main_owner
        .and_then(|owner| named.remove(&owner))
        .map(|one| one.pool);
    let size = |stated: Option<Option<Pool>>| with_defaults(app, known, stated);

    let mut distinct: Vec<&Connection> = Vec::new();
    let (hosts, strings): (Vec<_>, Vec<_>) = addresses.iter().partition(|address| address.bare);
    for address in strings.into_iter().chain(hosts) {
        if !distinct.iter().any(|earlier| earlier.same_pool(address)) {
            distinct.push(address);
        }
    }
    let mut pools = Vec::new();
    for address in &distinct {
        let reader = named
            .iter()
            .find(|(_, one)| one.for_reads && address.name.is_for_reads());
        let owner = reader.map_or_else(|| address.name.owner(), |(owner, _)| owner.clone());
        let own = named.remove(&owner).map(|one| one.pool);
        let inline = address
            .pool()
            .map(|size| size.filter(bounded).map(Pool::of));
        pools.push(size(inline.or(own).or_else(|| main.clone())));
    }
    while pools.len() < rails_databases(app).max(1) {
        pools.push(size(main.clone()));
    }
    pools.extend(named.into_values().map(|one| one.pool));

    let unclear = app.settings.iter().filter(|setting| {
        setting.name.shape() == Shape::Perhaps
            && !is_listed(setting, known)
            && app.number(&setting.value, &setting.source).is_some()
    });
    let doubts: Vec<_> = unclear
        .map(|setting| Remark::unclear(&setting.source))
        .chain(app.doubts.iter().cloned())
        .collect();
    let may_hide_one = !doubts.is_empty() || known.is_some_and(|row| row.opens_more);
    if may_hide_one && pools.iter().all(Option::is_some) {
        pools.push(None);
    }
    remarks.extend(doubts);
    let by_prisma = |pool: &Pool| match &pool.size.source {
        Source::Parameter { key, .. } => key == "connection_limit",
        _ => false,
    };
    if pools.iter().flatten().any(by_prisma) {
        remarks.push(Remark::hint(
            "Prisma 7 and later ignore connection_limit, and use their driver's pool.",
        ));
    }
    pools
}

/// The outer `None` of `stated`: nothing says how large the pool is.
fn with_defaults(
    app: &App,
    known: Option<&'static Known>,
    stated: Option<Option<Pool>>,
) -> Option<Pool> {
    let Some(row) = known else {
        return stated?;
    };
    let assumed = row.pool.map(|size| Pool {
        size: row.assume(size),
        overflow: row.extra.map(|extra| row.assume(extra)),
    });
    if !row.is_image() {
        return stated.unwrap_or(assumed);
    }
    if let Some(size) = defaults::stated(app, &row.pool_settings) {
        return Some(Pool {
            size: size.filter(bounded)?,
            overflow: row.extra.map(|extra| row.assume(extra)),
        });
    }
    // The image may well ignore a setting that its row does not list, so the larger counts.
    match (stated, assumed) {
        (Some(Some(stated)), Some(assumed)) if stated.total() < assumed.total() => Some(assumed),
        (stated, assumed) => stated.unwrap_or(assumed),
    }
}

/// By owner. The main pool's is empty, and so comes first.
fn named(app: &App, known: Option<&Known>) -> BTreeMap<String, Named> {
    let mut named = BTreeMap::new();
    if let Some(pool) = listed(app) {
        named.insert(
            String::new(),
            Named {
                for_reads: false,
                pool,
            },
        );
    }
    let mut seen = BTreeSet::new();
    for setting in &app.settings {
        let is_switch = ["true", "false"].contains(&setting.value.to_ascii_lowercase().as_str());
        // Celery's `--pool=solo` is no size.
        let is_kind = setting.name.is("pool") && setting.value.chars().all(char::is_alphabetic);
        if setting.name.shape() != Shape::Pool
            || is_listed(setting, known)
            || is_switch
            || is_kind
            || !seen.insert(&setting.name.folded)
        {
            continue;
        }
        let owner = setting.name.owner();
        let overflow = (app.settings.iter())
            .find(|other| other.name.ends_with(&["overflow"]) && other.name.owner() == owner);
        let usual = if setting.name.holds(&["alchemy"]) {
            spellings::SQLALCHEMY_OVERFLOW
        } else {
            0
        };
        let pool = pool(app, setting, overflow, ("max_overflow", usual));
        // Of two names for one pool, nothing says which the app reads.
        let weight = |pool: &Option<Pool>| pool.as_ref().map_or(u64::MAX, Pool::total);
        if named
            .get(&owner)
            .is_none_or(|earlier: &Named| weight(&earlier.pool) < weight(&pool))
        {
            named.insert(
                owner,
                Named {
                    for_reads: setting.name.is_for_reads(),
                    pool,
                },
            );
        }
    }
    named
}

fn listed(app: &App) -> Option<Option<Pool>> {
    // A flag or a variable comes before any file.
    let rows = spellings::POOL_VARIABLES
        .iter()
        .filter_map(|row| Some((row, app.get(row.size)?)));
    let (row, size) = rows.min_by_key(|(_, size)| size.is_in_file())?;
    let usual = row.overflow.unwrap_or(("max_overflow", 0));
    let mut plain = app
        .settings
        .iter()
        .filter(|other| other.name.ends_with(&["overflow"]) && other.name.owner().is_empty());
    Some(pool(
        app,
        size,
        app.get(usual.0).or_else(|| plain.next()),
        usual,
    ))
}

fn is_listed(setting: &Setting, known: Option<&Known>) -> bool {
    let general = spellings::POOL_VARIABLES.iter().map(|row| row.size);
    let own = known
        .into_iter()
        .flat_map(|row| &row.pool_settings)
        .map(String::as_str);
    let mut names = own.chain(general.map(|name| -> &str { name }));
    names.any(|name| setting.name.is(name))
}

/// `usual` is the overflow's name, and its value if it is not set.
fn pool(app: &App, size: &Setting, overflow: Option<&Setting>, usual: (&str, u64)) -> Option<Pool> {
    let overflow = match overflow {
        Some(setting) => Some(app.number(&setting.value, &setting.source)?),
        None => {
            (usual.1 > 0).then(|| Number::new(usual.1, Source::parameter("its default", usual.0)))
        }
    };
    Some(Pool {
        size: app.number(&size.value, &size.source).filter(bounded)?,
        overflow,
    })
}

/// A mounted `database.yml` of Rails may name several, each with a pool of the common size.
fn rails_databases(app: &App) -> usize {
    let names = app
        .settings
        .iter()
        .filter(|setting| setting.within().ends_with("/database.yml"));
    names
        .filter(|setting| {
            setting.name.starts_with(&["production"]) && setting.name.ends_with(&["database"])
        })
        .count()
}

/// To most pools, zero means no limit.
fn bounded(size: &Number) -> bool {
    size.value > 0
}
