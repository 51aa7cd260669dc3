//! The SQL that brings a plan's roles and databases in under cover, and then uncovers them.

use super::catalog::{Database, Membership, Provider, Role, Setting};
use super::names::{COVER, DESK, RAISED, covered, set_aside};
use super::plan::Plan;
use crate::ops::postgres::{identifier, literal};

/// Their stored values are lists of quoted names, which `SET` wants one by one.
const LISTS: [&str; 4] = [
    "local_preload_libraries",
    "search_path",
    "session_preload_libraries",
    "temp_tablespaces",
];

/// They decide what a materialised view computes, so they must hold while the data arrives.
const NEEDED_EARLY: [&str; 5] = [
    "datestyle",
    "default_text_search_config",
    "lc_numeric",
    "lc_time",
    "timezone",
];

/// New roles that cannot log in yet, and empty databases under other names.
pub fn stage(plan: &Plan) -> String {
    let mut sql: String = String::from("BEGIN;\n");
    for role in &plan.new_roles {
        let name: String = identifier(&role.name);
        sql += &format!("CREATE ROLE {name} {} NOLOGIN;\n", attributes(role));
        sql += &format!("COMMENT ON ROLE {name} IS {};\n", literal(COVER));
    }
    for name in plan.raised.iter().map(|name| identifier(name)) {
        sql += &format!("ALTER ROLE {name} SUPERUSER;\nALTER ROLE {name} SET {RAISED} = on;\n");
    }
    let is_new = |name: &str| plan.new_roles.iter().any(|role| role.name == name);
    sql.extend((plan.memberships.iter().filter(|it| is_new(&it.member))).map(grant));
    sql += &format!("COMMIT;\nCREATE DATABASE {DESK} TEMPLATE template0 CONNECTION LIMIT 0;\n");
    for (index, database) in plan.databases.iter().enumerate() {
        sql += &create(database, &covered(index));
        let early = plan.settings.iter().filter(|setting| {
            (setting.database.as_ref(), &setting.role) == (Some(&database.name), &None)
                && NEEDED_EARLY.contains(&setting.name.to_lowercase().as_str())
        });
        sql.extend(early.map(|setting| set(setting, Some(&covered(index)))));
    }
    sql
}

/// One transaction, to run in [`DESK`]: no database can rename itself.
pub fn uncover(plan: &Plan) -> String {
    let mut sql: String = String::from("BEGIN;\n");
    sql.extend(plan.roles().map(finish_role));
    sql.extend(plan.memberships.iter().map(grant));
    // The manager's sessions wait from the renaming of `postgres` until the commit.
    let mut order: Vec<(usize, &Database)> = plan.databases.iter().enumerate().collect();
    order.sort_by_key(|(_, database)| database.name == "postgres");
    for (index, database) in order {
        if plan.replaced.contains(&database.name) {
            sql += &rename(&database.name, &set_aside(index));
        }
        sql += &rename(&covered(index), &database.name);
        sql += &finish_database(database);
    }
    sql.extend((plan.settings.iter()).map(|setting| set(setting, setting.database.as_deref())));
    sql + "COMMIT;\n"
}

fn attributes(role: &Role) -> String {
    let words = [
        (role.superuser, "SUPERUSER"),
        (role.inherit, "INHERIT"),
        (role.create_role, "CREATEROLE"),
        (role.create_database, "CREATEDB"),
        (role.replication, "REPLICATION"),
        (role.bypass_row_security, "BYPASSRLS"),
    ];
    words.map(|(has, word)| attribute(has, word)).join(" ")
}

fn attribute(has: bool, word: &str) -> String {
    format!("{}{word}", if has { "" } else { "NO" })
}

fn text_or_null(text: Option<&str>) -> String {
    text.map_or_else(|| "NULL".to_owned(), literal)
}

fn finish_role(role: &Role) -> String {
    let name: String = identifier(&role.name);
    let mut words: Vec<String> = vec![attributes(role), attribute(role.login, "LOGIN")];
    // The manager holds `app` to the store's own limit.
    if role.name != "app" {
        words.push(format!("CONNECTION LIMIT {}", role.connection_limit));
    }
    words
        .extend((role.valid_until.as_deref()).map(|time| format!("VALID UNTIL {}", literal(time))));
    words.extend((role.password.as_deref()).map(|stored| format!("PASSWORD {}", literal(stored))));
    format!(
        "ALTER ROLE {name} {};\nALTER ROLE {name} RESET ALL;\nCOMMENT ON ROLE {name} IS {};\n",
        words.join(" "),
        text_or_null(role.comment.as_deref())
    )
}

fn grant(membership: &Membership) -> String {
    let options = [
        ("ADMIN", Some(membership.admin)),
        ("INHERIT", membership.inherit),
        ("SET", membership.set),
    ];
    let options = options
        .iter()
        .filter_map(|(name, value)| Some(format!("{name} {}", (*value)?)));
    format!(
        "GRANT {} TO {} WITH {};\n",
        identifier(&membership.role),
        identifier(&membership.member),
        Vec::from_iter(options).join(", ")
    )
}

fn create(database: &Database, name: &str) -> String {
    let locale: String = literal(database.locale.as_deref().unwrap_or_default());
    let provider: String = match database.provider {
        Provider::Libc => "libc".to_owned(),
        Provider::Icu => format!("icu ICU_LOCALE {locale}"),
        Provider::Builtin => format!("builtin BUILTIN_LOCALE {locale}"),
    };
    let rules =
        (database.icu_rules.as_deref()).map(|rules| format!("ICU_RULES {}", literal(rules)));
    format!(
        "CREATE DATABASE {name} TEMPLATE template0 OWNER {} ENCODING {} LC_COLLATE {} LC_CTYPE {} \
         LOCALE_PROVIDER {provider} {} CONNECTION LIMIT 0;\n",
        identifier(&database.owner),
        literal(&database.encoding),
        literal(&database.collate),
        literal(&database.ctype),
        rules.unwrap_or_default()
    )
}

/// Ends the database's sessions. One that comes back before the renaming has its lock spoils a try.
fn rename(from: &str, to: &str) -> String {
    let body: String = format!(
        "BEGIN FOR attempt IN 1..5 LOOP BEGIN
            PERFORM pg_stat_clear_snapshot();
            PERFORM pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = {};
            ALTER DATABASE {} RENAME TO {};
            EXIT;
        EXCEPTION WHEN object_in_use THEN IF attempt = 5 THEN RAISE; END IF;
        END; END LOOP; END",
        literal(from),
        identifier(from),
        identifier(to)
    );
    format!("DO {};\n", literal(&body))
}

fn finish_database(database: &Database) -> String {
    let name: String = identifier(&database.name);
    let mut sql: String = format!(
        "ALTER DATABASE {name} IS_TEMPLATE {} CONNECTION LIMIT {};\nCOMMENT ON DATABASE {name} IS {};\n\
         REVOKE ALL ON DATABASE {name} FROM PUBLIC, {};\n",
        database.is_template,
        database.connection_limit,
        text_or_null(database.comment.as_deref()),
        identifier(&database.owner)
    );
    for grant in &database.grants {
        let to: String = (grant.to.as_deref()).map_or_else(|| "PUBLIC".to_owned(), identifier);
        let option: &str = if grant.grantable {
            " WITH GRANT OPTION"
        } else {
            ""
        };
        sql += &format!(
            "GRANT {:?} ON DATABASE {name} TO {to}{option};\n",
            grant.privilege
        );
    }
    sql
}

fn set(setting: &Setting, database: Option<&str>) -> String {
    let role: String = (setting.role.as_deref()).map_or_else(|| "ALL".to_owned(), identifier);
    let place = database.map(|name| format!(" IN DATABASE {}", identifier(name)));
    let values: Vec<String> = match LISTS.contains(&setting.name.as_str()) {
        true => names_in(&setting.value),
        false => vec![setting.value.clone()],
    };
    format!(
        "ALTER ROLE {role}{} SET {} = {};\n",
        place.unwrap_or_default(),
        identifier(&setting.name),
        Vec::from_iter(values.iter().map(|value| literal(value))).join(", ")
    )
}

/// The names of a list such as `"$user", public`.
fn names_in(list: &str) -> Vec<String> {
    let mut is_quoted: bool = false;
    let parts = list.split(|letter: char| {
        is_quoted ^= letter == '"';
        letter == ',' && !is_quoted
    });
    let unquote = |part: &str| match part
        .strip_prefix('"')
        .and_then(|rest| rest.strip_suffix('"'))
    {
        Some(inner) => inner.replace("\"\"", "\""),
        None => part.to_ascii_lowercase(),
    };
    parts.map(str::trim).map(unquote).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_of_names_is_set_name_by_name() {
        let setting = Setting {
            database: None,
            role: Some("a\"b".into()),
            name: "search_path".into(),
            value: r#""$user", "x, ""y'z", Public"#.into(),
        };
        assert_eq!(
            set(&setting, Some("shop")),
            "ALTER ROLE \"a\"\"b\" IN DATABASE \"shop\" SET \"search_path\" = '$user', 'x, \"y''z', 'public';\n"
        );
    }
}
