//! The archive as users meet it. The drills in drills/archive have its traps.

use std::process::Command;

use serde_json::Value;

use crate::monitoring::series;
use crate::moving::{LOOK, SHOP};
use crate::support::{Run, Stack, docker, eventually};

const S3: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/s3");

impl Stack {
    /// Waits for the running cluster's first base backup.
    pub fn await_archive(&self) {
        eventually("a base backup", || {
            (self.run(&["archive"]).code == Some(0)).then_some(())
        });
    }

    fn now(&self) -> String {
        self.psql("app", "SELECT clock_timestamp()")
            .trim()
            .to_owned()
    }

    fn notes(&self, database: &str) -> String {
        self.psql(
            database,
            "SELECT string_agg(note, ' ' ORDER BY note) FROM notes",
        )
        .trim()
        .to_owned()
    }

    fn overview(&self) -> Value {
        self.run(&["archive", "--json"]).json()
    }

    /// Removes every container, and every volume but the repository's.
    fn lose_all_but(&self, kept: &[&str]) {
        let services = ["archive", "gate", "store-1"];
        self.compose(&[&["rm", "--stop", "--force"], &services[..]].concat())
            .ok();
        let label = format!("--filter=label=com.docker.compose.project={}", self.name);
        for volume in docker(&["volume", "ls", "-q", &label]).ok().stdout.lines() {
            if kept.iter().all(|kept| !volume.ends_with(kept)) {
                docker(&["volume", "rm", volume]).ok();
            }
        }
    }
}

#[test]
#[ignore = "needs Docker"]
fn a_wrong_delete_is_undone_beside_in_place_and_from_the_repository_alone() {
    let stack = Stack::devral(&["one-node"], &[]).up(&["gate"]);
    stack
        .run(&["archive"])
        .exits(2)
        .says("compose/archive.yaml");
    stack.psql("postgres", SHOP);
    let (shop, node) = (stack.psql("postgres", LOOK), stack.running("store-1"));
    stack
        .as_app("CREATE TABLE notes AS SELECT 'one' AS note")
        .ok();
    let too_early = stack.now();

    stack.write(
        ".env",
        &stack
            .read(".env")
            .replace("one-node.yaml", "one-node.yaml:compose/archive.yaml"),
    );
    let stack = stack.up(&["gate", "archive"]);
    assert_eq!(stack.running("store-1"), node);
    stack.await_archive();
    stack.run(&["status"]).ok().says("Archive: ");
    stack.as_app("INSERT INTO notes VALUES ('two')").ok();
    let before = stack.now();
    stack
        .as_app("DELETE FROM notes; INSERT INTO notes VALUES ('wrong')")
        .ok();

    let (contents, odd) = (stack.contents(), "a \"b\"=c'; --é");
    for (arguments, code, said) in [
        (
            &["--to", &too_early, "--yes"][..],
            1,
            "is outside the archive",
        ),
        (&["--to", "tomorrow"], 2, "\"5m ago\""),
        (&["--to", "latest", "--as", "app"], 1, "exists"),
        (&["--to", &before, "-d", "ap"], 2, "did you mean app"),
        (&["--to", &before], 1, "ERASES all that was written after"),
    ] {
        stack
            .run(&[&["restore"], arguments].concat())
            .exits(code)
            .says(said);
    }
    let early = stack.run(&["psql", "--at", &too_early]).exits(1);
    early.says("  now  ").says("(this one)");
    assert_eq!(
        (stack.contents(), stack.notes("app")),
        (contents, "wrong".into())
    );
    stack.run(&["restore", "--to", &before, "--as", odd]).ok();
    assert_eq!(
        (stack.notes(odd), stack.notes("app")),
        ("one two".into(), "wrong".into())
    );
    let local = before.trim_end_matches("+00");
    let mut look = stack.aim(crate::support::devral());
    let look = look
        .env("TZ", "UTC")
        .args(["psql", "--at", local, "--", "-Atc", "TABLE notes"]);
    Run::of(look)
        .ok()
        .says("taking the zone to be UTC")
        .says("two");

    // A password stays as it is now.
    stack.psql(
        "postgres",
        "ALTER ROLE reader PASSWORD 'newer'; DROP TABLE events CASCADE",
    );
    let restored = stack
        .run(&["restore", "--to", &before, "--yes"])
        .ok()
        .says("stay as they are");
    assert_eq!(
        (stack.notes("app"), stack.psql("postgres", LOOK)),
        ("one two".into(), shop.clone())
    );
    stack
        .psql_in(
            "gate",
            &["postgres://reader:newer@127.0.0.1/postgres"],
            "SELECT 1",
        )
        .ok();
    let undo = restored.stdout.rsplit('\'').nth(1).unwrap();
    stack
        .run(&["psql", "--at", undo, "--", "-Atc", "TABLE notes"])
        .ok()
        .says("wrong");
    stack.as_app("INSERT INTO notes VALUES ('three')").ok();
    std::thread::sleep(std::time::Duration::from_secs(1));
    stack
        .run(&[
            "restore",
            "--to",
            "a second ago",
            "-d",
            "app",
            "--as",
            "recent",
        ])
        .ok();
    assert_eq!(stack.notes("recent"), "one three two");

    stack.lose_all_but(&["store-archive"]);
    let stack = stack.up(&["gate", "archive"]);
    eventually("the archiver to wait", || {
        stack
            .run(&["status"])
            .stdout
            .contains("another cluster's archive")
            .then_some(())
    });
    stack
        .run(&["restore", "--to", "latest"])
        .ok()
        .says("from the archive of cluster");
    assert_eq!(stack.psql("postgres", LOOK), shop);
    stack.as_app("TABLE notes").ok().says("three");
    let spans = &stack.overview()["spans"];
    assert_eq!(
        (&spans[0]["own"], &spans[1]["growing"]),
        (&false.into(), &true.into())
    );

    stack
        .run(&["archive", "off"])
        .exits(1)
        .says("remove its service first");
    stack.compose(&["rm", "--stop", "--force", "archive"]).ok();
    stack.run(&["archive", "off"]).ok();
    assert!(!stack.run(&["status"]).ok().stdout.contains("rchive"));
    let restart = ["restart", "store-1", "store-2", "store-3"];
    stack.compose(&restart).ok();
    let status = eventually("a primary", || {
        Some(stack.run(&["status"])).filter(|status| status.code == Some(0))
    });
    assert!(!status.stdout.contains("rchive"), "{}", status.stdout);
}

fn on_s3(overlays: &[&str]) -> Stack {
    Run::of(Command::new(format!("{S3}/build")).arg(env!("CARGO_BIN_EXE_devral"))).ok();
    let stack = Stack::devral(overlays, &[]);
    let files = stack
        .read(".env")
        .replace('\n', &format!(":{S3}/compose.yaml\n"));
    stack.write(".env", &files);
    stack
}

#[test]
#[ignore = "needs Docker"]
fn slow_an_encrypted_repository_on_s3_shows_no_secret_and_says_which_is_wrong() {
    let stack = on_s3(&["one-node", "archive"]).up(&["gate", "archive"]);
    stack.await_archive();
    stack
        .as_app("CREATE TABLE notes AS SELECT 'confidential' AS note")
        .ok();
    let backup = stack
        .aim(crate::support::devral())
        .args(["archive", "backup"])
        .spawn();
    let mut arguments = String::new();
    eventually("pgBackRest to run", || {
        for service in ["archive", "store-1"] {
            arguments += &docker(&["top", &stack.container(service), "-o", "pid,args"])
                .ok()
                .stdout;
        }
        arguments.contains("backup:remote").then_some(())
    });
    assert!(backup.unwrap().wait().unwrap().success());
    stack.run(&["archive", "verify"]).ok();
    let tool = "devral-archive pgbackrest --";
    let heads = format!(
        "for file in $({tool} repo-ls --recurse | grep -E 'zst$|bundle/1$'); do {tool} repo-get --raw $file | grep -qa ^Salted__ || exit 1; done; echo $file"
    );
    stack
        .compose(&["exec", "archive", "sh", "-c", &heads])
        .ok()
        .says("/");

    stack.lose_all_but(&["s3-authority"]);
    let (settings, mut stack, mut said) = (stack.read(".env"), stack.up(&["gate"]), arguments);
    for (setting, cure) in [
        (
            "DEVRAL_ARCHIVE_S3_SECRET=wrong-4711",
            "check the key, the secret",
        ),
        (
            "DEVRAL_ARCHIVE_PASSPHRASE=wrong-4711",
            "DEVRAL_ARCHIVE_PASSPHRASE",
        ),
    ] {
        stack.write(".env", &format!("{settings}{setting}\n"));
        stack.compose(&["up", "--detach", "archive"]).ok();
        said += &eventually(cure, || {
            Some(stack.run(&["restore", "--to", "latest"]).stderr).filter(|it| it.contains(cure))
        });
        said += &stack.compose(&["logs", "archive", "store-1"]).ok().stdout;
    }
    assert!(!said.contains("4711"), "{said}");
    stack.write(".env", &settings);
    stack = stack.up(&["archive"]);
    stack.run(&["restore", "--to", "latest"]).ok();
    assert_eq!(stack.notes("app"), "confidential");
}

#[test]
#[ignore = "needs Docker"]
fn slow_with_the_repository_away_the_store_serves_and_prometheus_raises_the_alerts() {
    let stack = on_s3(&["archive", "tls"]);
    stack.run(&["certs", "secrets"]).ok();
    let stack = stack.up(&["gate", "store-2", "store-3", "archive", "prometheus"]);
    stack.await_archive();
    stack.psql("app", "CREATE TABLE notes (note text)");
    let prometheus = stack.published("prometheus", 9090);
    let firing = |name: &str| {
        series(
            prometheus,
            &format!(r#"ALERTS{{alertname="{name}", alertstate="firing"}}"#),
            true,
        )
        .pop()
    };
    stack.compose(&["stop", "s3"]).ok();
    for (seconds, alert) in [(45, "ArchiveLag"), (0, "ArchiveFailing")] {
        std::thread::sleep(std::time::Duration::from_secs(seconds));
        eventually(alert, || {
            stack.psql("app", "INSERT INTO notes VALUES ('x')");
            firing(alert)
        });
    }
    stack
        .run(&["archive"])
        .exits(1)
        .says("cannot read the repository");
    stack.compose(&["start", "s3"]).ok();
    eventually("the alerts to end", || {
        firing("ArchiveFailing")
            .or(firing("ArchiveLag"))
            .is_none()
            .then_some(())
    });
    stack
        .run(&["restore", "--to", "latest", "--as", "copy"])
        .ok();
    assert_eq!(stack.notes("copy"), stack.notes("app"));
}

#[test]
#[ignore = "needs Docker"]
fn slow_a_store_that_is_put_back_from_a_snapshot_is_not_spliced_into_its_archive() {
    let stack = Stack::devral(&["one-node", "archive"], &[]).up(&["gate", "archive"]);
    stack.await_archive();
    stack.psql("app", "CREATE TABLE notes AS SELECT 'shared' AS note");
    let at_rest = |script: &str| {
        stack.compose(&["stop", "archive", "store-1"]).ok();
        let script = format!("cd /var/lib/devral; {script}");
        stack
            .compose(&["run", "--rm", "--no-deps", "store-1", "sh", "-ec", &script])
            .ok();
        stack.compose(&["up", "--wait", "store-1"]).ok();
    };
    at_rest("tar -cf snapshot.tar pgdata etcd ./*.json");
    stack.psql("app", "INSERT INTO notes VALUES ('first')");
    stack.compose(&["up", "--wait", "archive"]).ok();
    let first = stack.now();
    stack.run(&["archive", "backup"]).ok();

    // The same term and timeline come again, and pass the archive's end before the archiver sees them.
    at_rest("rm -r pgdata etcd; tar -xf snapshot.tar");
    let writes = "INSERT INTO notes VALUES ('second'); DELETE FROM notes WHERE note = 'second'; SELECT pg_switch_wal();";
    stack.psql(
        "app",
        &(writes.repeat(12) + "INSERT INTO notes VALUES ('second')"),
    );
    stack.compose(&["up", "--wait", "archive"]).ok();
    eventually("a second span", || {
        (stack.overview()["spans"][1]["growing"] == true).then_some(())
    });
    stack
        .run(&["archive"])
        .ok()
        .says("put back from a snapshot");
    for (time, name, notes) in [
        (&*first, "first", "first shared"),
        ("latest", "second", "second shared"),
    ] {
        stack.run(&["restore", "--to", time, "--as", name]).ok();
        assert_eq!(stack.notes(name), notes);
    }
}

#[test]
#[ignore = "needs Docker"]
fn slow_with_only_the_repository_left_a_restore_goes_around_a_damaged_backup() {
    let secret = [("DEVRAL_ARCHIVE_PASSPHRASE", "first")];
    let stack = Stack::devral(&["one-node", "archive"], &secret).up(&["gate", "archive"]);
    stack.await_archive();
    // A passphrase that goes missing or changes stops the archive, until a user says that it is meant.
    let settings = stack.read(".env");
    for (passphrase, cure) in [
        ("", "to go on unencrypted"),
        ("second", "To change that from now on"),
    ] {
        stack.write(".env", &settings.replace("first", passphrase));
        stack.compose(&["up", "--wait", "archive"]).ok();
        eventually(cure, || {
            stack.run(&["status"]).stdout.contains(cure).then_some(())
        });
    }
    stack.run(&["archive", "backup"]).ok();
    stack.psql("app", "CREATE TABLE notes AS SELECT 'kept' AS note");
    let label = stack.run(&["archive", "backup", "--json"]).ok().json()["label"].take();
    let harm = format!("rm /var/lib/devral-archive/*/backup/devral/{label}/bundle/1");
    stack.compose(&["exec", "archive", "sh", "-c", &harm]).ok();

    stack.lose_all_but(&["store-archive"]);
    let stack = stack.up(&["gate", "archive"]);
    stack
        .run(&["restore", "--to", "latest"])
        .exits(1)
        .says("devral archive verify");
    stack
        .run(&["archive", "verify"])
        .exits(1)
        .says("is missing or damaged")
        .says("read whole");
    stack.run(&["restore", "--to", "latest"]).ok();
    assert_eq!(stack.notes("app"), "kept");
}
