//! Drills and faults on real containers. `devral drill --all` runs the built-in drills left out here.

mod support;

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;
use support::{Run, Stack, devral, docker};

const ECHO: &str = include_str!("drills/echo.yaml");
const CALL_B: &str = "echo hello | socat -t 1 - TCP:b:7,connect-timeout=1 | grep hello";

fn drill(arguments: &[&str]) -> Value {
    let run = Stack::empty().run(&[&["drill", "--json", "--jobs=2"], arguments].concat());
    run.ok().json()
}

fn a_reaches_b(stack: &Stack) -> bool {
    docker(&["exec", &stack.container("a"), "sh", "-c", CALL_B]).code == Some(0)
}

/// Starts devral, and returns once it has printed `cue`, with all that it printed until then.
fn start_until(stack: &Stack, arguments: &[&str], cue: &str) -> (Child, String) {
    let mut command = stack.aim(devral());
    // A temporary folder of its own keeps other tests' drills from clearing up after this one.
    command.args(arguments).env("TMPDIR", stack.folder());
    let mut child = command
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .expect("devral starts");
    let (mut printed, mut stderr) = (
        String::new(),
        BufReader::new(child.stderr.as_mut().expect("a pipe")),
    );
    while !printed.contains(cue) {
        assert!(
            stderr.read_line(&mut printed).expect("text") > 0,
            "no {cue:?} in: {printed}"
        );
    }
    (child, printed)
}

fn end(mut child: Child, signal: Signal) -> Option<i32> {
    kill(Pid::from_raw(child.id().cast_signed()), signal).expect("the signal is sent");
    child.wait().expect("devral ends").code()
}

/// The containers, helpers, networks and volumes of the project that a drill said it was starting.
fn remains(printed: &str) -> String {
    let project = printed
        .split_whitespace()
        .find(|word| word.starts_with("devral-drill-"));
    let project = project.expect("the project's name");
    let own = format!("--filter=label=com.docker.compose.project={project}");
    let helpers = format!("--filter=label=devral.helper={project}");
    let keeper = format!("--filter=label=devral.keeper={project}");
    [
        ["ps", "-aq", &keeper],
        ["ps", "-aq", &own],
        ["ps", "-aq", &helpers],
        ["network", "ls", &own],
        ["volume", "ls", &own],
    ]
    .map(|list| docker(&[&list[..], &["-q"]].concat()).ok().stdout)
    .concat()
}

/// How many loop devices are in use.
fn loop_devices() -> usize {
    let devices = std::fs::read_dir("/sys/block").expect("sysfs").flatten();
    devices
        .filter(|device| device.path().join("loop").exists())
        .count()
}

#[test]
fn a_history_that_the_first_release_wrote_still_passes() {
    let history = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/drills/released/history.json"
    );
    let run = Stack::empty().run(&["verify", history, "--output=reports"]);
    run.ok().says("passed");
}

#[test]
fn the_built_in_drills_are_listed_and_a_near_miss_is_named() {
    let stack = Stack::empty();
    stack.run(&["drill", "--list"]).ok().says("split-brain");
    stack
        .run(&["drill", "crsh"])
        .exits(2)
        .says("did you mean crash?");
    stack
        .run(&["drill", "crash", "--set=kils=1"])
        .exits(2)
        .says("did you mean kills?");
}

#[test]
#[ignore = "needs Docker"]
fn every_built_in_drill_fits_its_stack_and_a_wrong_target_is_refused() {
    let stack = Stack::plain(ECHO);
    stack.run(&["drill", "--all", "--dry-run"]).ok();
    stack.write("my.toml", "version = 1\nsteps = [\n{ kill = 'primray' }]");
    let refusal = stack.run(&["drill", "my.toml"]).exits(2);
    refusal
        .says("my.toml:3: `primray`")
        .says("did you mean primary?");
}

#[test]
#[ignore = "needs Docker"]
fn a_broken_leftover_neither_stops_a_drill_nor_takes_the_users_project_with_it() {
    let stack = Stack::plain(ECHO).up(&["c"]);
    let left = format!("devral-drill-{}", stack.name);
    std::fs::create_dir_all(stack.path(&format!("{left}/{left}"))).unwrap();
    stack.write(&format!("{left}/owner.lock"), "");
    stack.write(&format!("{left}/{left}/compose.json"), "{");
    // An image of the leftover's cannot be removed while a container has it.
    let image = format!("{left}-app");
    docker(&["commit", &stack.container("c"), &image]).ok();
    let label = "--label=com.docker.compose.project=none";
    let holder = docker(&["create", label, &image]).ok().stdout;
    let run = |arguments: &[&str]| {
        let mut command = stack.aim(devral());
        Run::of(command.args(arguments).env("TMPDIR", stack.folder()))
    };
    let drill = "version = 1\nsteps = [{ exec = 'echo 1', on = 'c', is = 1 }]";
    stack.write("my.toml", drill);
    let hindered = run(&["drill", "my.toml"]);
    let stuck = run(&["heal", "--json"]);
    docker(&["rm", "--volumes", holder.trim()]).ok();
    let healed = run(&["heal"]);
    hindered
        .ok()
        .says(&format!("WARNING: cannot remove {left}"));
    let warning = stuck.ok().json()["warnings"][0].to_string();
    assert!(warning.contains(&format!("cannot remove {left}")));
    healed.ok().says(&format!("Removed {left}"));
    assert_eq!(stack.running("c").len(), 1);
}

#[test]
#[ignore = "needs Docker"]
fn each_fault_takes_hold_in_a_project_with_nothing_of_devrals() {
    drill(&[concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/drills/faults.toml"
    )]);
}

#[test]
#[ignore = "needs Docker"]
fn a_plain_postgresql_loses_writes_in_a_crash_only_if_commits_do_not_wait() {
    drill(&[concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/drills/own.toml"
    )]);
}

#[test]
#[ignore = "needs Docker"]
fn faults_by_hand_and_in_place_ask_first_and_always_heal() {
    let stack = Stack::plain(ECHO).up(&[]);
    stack.run(&["partition", "a", "b"]).ok();
    docker(&["restart", "-t0", &stack.container("a")]).ok();
    assert!(!a_reaches_b(&stack));
    stack.run(&["heal"]).ok().says("Healed");
    assert!(a_reaches_b(&stack));

    let (child, _) = start_until(&stack, &["partition", "a", "--for=90s"], "In force");
    assert!(!a_reaches_b(&stack));
    assert_eq!(end(child, Signal::SIGINT), Some(1));
    assert!(a_reaches_b(&stack));

    stack.write(
        "my.toml",
        "version = 1\nsteps = [{ isolate = 'a' }, { kill = 'b' }, { value = 1, is = 2 }]",
    );
    stack
        .run(&["drill", "my.toml", "--in-place"])
        .exits(1)
        .says("pass --yes");
    stack
        .run(&["drill", "my.toml", "--in-place", "--yes"])
        .exits(1)
        .says("expected 2");
    assert!(a_reaches_b(&stack));
}

#[test]
#[ignore = "needs Docker"]
fn an_interrupted_drill_cleans_up_and_heal_cleans_up_after_a_killed_one() {
    let stack = Stack::plain(ECHO);
    // A process that waits for a stalled disk cannot be killed, and neither can its container.
    stack.write(
        "my.toml",
        "version = 1\nstack.disks.a = 16\n\
         steps = [{ isolate = 'a' }, { stall_disk = 'a' }, \
         { exec = 'touch /own/file >/dev/null 2>&1 &', on = 'a' }, { sleep = '90s' }]",
    );
    let devices = loop_devices();
    let (child, printed) = start_until(&stack, &["drill", "my.toml"], "sleep");
    assert_eq!(end(child, Signal::SIGINT), Some(1));
    assert_eq!(remains(&printed), "");
    assert_eq!(loop_devices(), devices);

    let (child, printed) = start_until(&stack, &["drill", "my.toml"], "sleep");
    end(child, Signal::SIGKILL);
    assert_ne!(remains(&printed), "");
    assert_eq!(loop_devices(), devices + 1);
    Run::of(
        stack
            .aim(devral())
            .arg("heal")
            .env("TMPDIR", stack.folder()),
    )
    .ok()
    .says("Removed");
    assert_eq!(remains(&printed), "");
    assert_eq!(loop_devices(), devices);
}

#[test]
#[ignore = "needs Docker"]
fn the_checker_fails_a_drill_that_loses_writes_and_the_logs_are_kept() {
    let stack = Stack::empty();
    let text = stack.run(&["drill", "async-loss", "--print"]).ok().stdout;
    stack.write("loss.toml", &text.replace("must_find", "# must_find"));
    let run = stack
        .run(&["drill", "loss.toml", "--json", "--jobs=2"])
        .exits(1);
    let result = &run.json()["drills"][0];
    let reason = result["runs"][0]["reasons"][0].as_str().unwrap();
    assert!(reason.starts_with("acknowledged writes lost"), "{reason}");
    assert_eq!(result["runs"][1]["passed"], true, "{}", result["reasons"]);
    let logs = format!(
        "{}/logs-1/store-1-1.log",
        result["folder"].as_str().unwrap()
    );
    assert!(!stack.read(&logs).is_empty());
}

#[test]
#[ignore = "needs Docker"]
fn an_overcommitted_pool_answers_half_unless_it_is_protected_or_shared() {
    let result = drill(&["pool-multiplier", "--case=4 replicas, pool 8"]);
    let answered = |row: usize| &result["drills"][0]["tables"][0]["rows"][row][1]["measured"];
    assert_eq!([0, 1, 2].map(answered), ["30", "60", "60"]);
}

#[test]
#[ignore = "needs Docker"]
fn a_crash_and_a_switchover_fail_no_request() {
    drill(&["crash", "switchover", "--set=kills=2", "--set=switches=1"]);
}

#[test]
#[ignore = "needs Docker"]
fn sessions_outlive_a_switchover_and_a_crash() {
    let result = drill(&[
        "sessions",
        "--case=switchovers",
        "--case=crashes",
        "--case=shared",
        "--set=switches=2",
        "--set=kills=2",
    ]);
    for run in result["drills"][0]["runs"].as_array().unwrap() {
        // Which of the others it is depends on what each client was doing.
        let fates = run["sessions"].as_array().unwrap();
        let is_kept = |fate: &Value| fate["outcome"] != "cut";
        assert!(!fates.is_empty() && fates.iter().all(is_kept), "{run}");
    }
}

#[test]
#[ignore = "needs Docker"]
fn slow_sessions_outlive_a_partition_and_two_takeovers_in_a_row() {
    drill(&["sessions", "--case=partitions", "--case=two takeovers"]);
}

#[test]
#[ignore = "needs Docker"]
fn an_interrupted_commit_happens_once_unless_the_gate_guesses() {
    drill(&["exactly-once"]);
}

#[test]
#[ignore = "needs Docker"]
fn a_partition_splits_the_brain_only_without_the_majority_rule() {
    drill(&["split-brain", "--case=no-quorum", "--case=witness"]);
}

#[test]
#[ignore = "needs Docker"]
fn a_diverged_node_is_rewound_and_not_cloned() {
    let result = drill(&["rejoin", "--case=diverged"]);
    let measured = |column: usize| &result["drills"][0]["tables"][0]["rows"][0][column]["measured"];
    assert_eq!([measured(1), measured(2)], ["rewind", "kept"]);
}

#[test]
#[ignore = "needs Docker"]
fn the_store_outlasts_open_savepoints_and_two_empty_nodes() {
    drill(&["savepoints", "two-empty"]);
}

#[test]
#[ignore = "needs Docker"]
fn a_rewind_that_lacks_its_wal_becomes_a_clone() {
    drill(&["lost-wal"]);
}
