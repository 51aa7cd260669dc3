//! The statements that a restore runs before and after those of the file.

use crate::ops::postgres::{USERS_SCHEMA, filled_tables_query, identifier, users_tables};

/// Locked before anything is read, so no row and no large object arrives unseen.
fn lock() -> String {
    format!(
        "DO $$ BEGIN
            EXECUTE coalesce((SELECT 'LOCK ' || string_agg(format('%I.%I', nspname, relname), ', ') FROM {}), 'SELECT');
        END $$;
        LOCK pg_largeobject, pg_largeobject_metadata IN EXCLUSIVE MODE;",
        users_tables()
    )
}

/// Leaves what a new database has. `pg_restore --clean` would keep whatever the backup lacks.
fn erase() -> String {
    format!(
        "DO $$ DECLARE name text; BEGIN
            FOR name IN SELECT nspname FROM pg_namespace WHERE {USERS_SCHEMA}
                LOOP EXECUTE format('DROP SCHEMA IF EXISTS %I CASCADE', name); END LOOP;
            FOR name IN SELECT evtname FROM pg_event_trigger
                LOOP EXECUTE format('DROP EVENT TRIGGER %I', name); END LOOP;
            FOR name IN SELECT pubname FROM pg_publication
                LOOP EXECUTE format('DROP PUBLICATION %I', name); END LOOP;
            PERFORM lo_unlink(oid) FROM pg_largeobject_metadata;
        END $$;
        CREATE SCHEMA public AUTHORIZATION pg_database_owner;
        GRANT USAGE ON SCHEMA public TO PUBLIC;"
    )
}

/// A role that is to own all that the file creates.
pub struct Heir {
    pub name: String,
    pub is_superuser: bool,
}

/// A commit runs the query of a held cursor. While this one is open, every commit rolls back instead.
const FORBID_COMMIT: &str = "
    CREATE FUNCTION pg_temp.devral_refuse() RETURNS void LANGUAGE plpgsql AS $$ BEGIN
        RAISE 'the file holds a COMMIT of its own, so it is damaged; use another backup';
    END $$;
    DECLARE devral_no_commit CURSOR WITH HOLD FOR SELECT pg_temp.devral_refuse();";

/// Fails unless the whole file has run, and in the transaction that [`opening`] began.
pub fn closing(heir: Option<&Heir>) -> String {
    let demotion = (heir.filter(|heir| !heir.is_superuser)).map(|heir| {
        format!(
            "RESET ROLE; ALTER ROLE {} NOSUPERUSER;",
            identifier(&heir.name)
        )
    });
    format!(
        "DO $$ BEGIN
            IF current_setting('devral.read_whole', true) IS DISTINCT FROM 'on' THEN
                RAISE 'the file is cut short or damaged; copy it again, or use another backup';
            END IF;
        END $$;
        {}
        CLOSE devral_no_commit;
        SET client_min_messages = warning;",
        demotion.unwrap_or_default()
    )
}

/// Begins the transaction and empties the database. Without `over_data` it fails if a table holds a row.
pub fn opening(over_data: bool, heir: Option<&Heir>) -> String {
    let guard: String = match over_data {
        true => String::new(),
        false => format!(
            "DO $$ BEGIN IF EXISTS ({}) THEN RAISE 'the database holds data; pass --yes to replace it'; END IF; END $$;",
            filled_tables_query()
        ),
    };
    // Extensions need a superuser. No other session sees the heir as one.
    let promotion = heir.map(|heir| {
        let name: String = identifier(&heir.name);
        format!("ALTER ROLE {name} SUPERUSER; SET ROLE {name};")
    });
    format!(
        "BEGIN ISOLATION LEVEL READ COMMITTED, READ WRITE; {} {guard} {} {FORBID_COMMIT} {}",
        lock(),
        erase(),
        promotion.unwrap_or_default()
    )
}
