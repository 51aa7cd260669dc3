//! Backups of several databases, through pipes, and from other servers.

use crate::moving::{LOOK, SHOP};
use crate::support::Stack;

#[test]
#[ignore = "needs Docker"]
fn a_whole_backup_brings_back_roles_and_databases_or_changes_nothing() {
    let stack = Stack::devral(&["one-node"], &[]).up(&["gate"]);
    stack.psql("postgres", SHOP);
    stack
        .as_app("CREATE TABLE notes AS SELECT 'saved' AS note")
        .ok();
    let saved = stack.psql("postgres", LOOK);
    stack
        .run(&["backup", "app.dump"])
        .ok()
        .says(r#""postgres" is not in this backup"#);
    stack
        .shell("devral backup --all - | cat > all.tar; devral backup -d postgres - > one.dump")
        .ok();
    assert!(!stack.path("-").exists());

    stack.compose(&["down", "--volumes", "--timeout=0"]).ok();
    let stack = stack.up(&["gate"]);
    stack
        .as_app("CREATE TABLE notes AS SELECT 'live' AS note")
        .ok();
    stack.psql("app", "CREATE ROLE readers");
    let before = stack.contents();
    stack
        .run(&["restore", "all.tar"])
        .exits(1)
        .says("ERASES")
        .says("app");
    let cut = stack.shell("head -c -2000 all.tar > cut.tar; devral restore cut.tar --yes");
    cut.exits(1).says("nothing was changed");
    assert_eq!(stack.contents(), before);
    stack.as_app("TABLE notes").ok().says("live");

    // A dump whose roles are missing is a foreign one, and a failure leaves no new database.
    stack
        .shell("devral restore - -d shop < one.dump")
        .exits(1)
        .says("--owner");
    assert_eq!(stack.contents(), before);
    stack
        .run(&["restore", "one.dump", "-d", "shop"])
        .ok()
        .says("app gets every object");
    let as_app = ["psql", "-d", "shop", "-U", "app", "--", "-Atc"];
    let count =
        "SELECT count(*), (SELECT rolsuper FROM pg_roles WHERE rolname = 'app') FROM events";
    stack
        .run(&[&as_app[..], &[count]].concat())
        .ok()
        .says("30000|f");

    stack.shell("cat all.tar | devral restore - --yes").ok();
    assert_eq!(stack.psql("postgres", LOOK), saved);
    // The app keeps the password of this cluster, and other roles get their own back.
    stack.as_app("TABLE notes").ok().says("saved");
    let url = "postgres://reader:reads@127.0.0.1/postgres";
    stack
        .psql_in("gate", &[url], "SELECT count(*) FROM events")
        .ok()
        .says("2");

    // The manager's tables have outlived both kinds of restore into its database.
    stack
        .shell("cat one.dump | devral restore - -d postgres --yes")
        .ok();
    stack.compose(&["restart", "store-1"]).ok();
    stack.healthy();
    assert_eq!(stack.psql("postgres", LOOK), saved);
}
