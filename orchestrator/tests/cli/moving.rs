//! Projects with a PostgreSQL of their own, for the tests of moving in.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::support::{Run, Stack, devral, docker};

pub const LOOK: &str = include_str!("../moving/look.sql");
pub const SHOP: &str = include_str!("../moving/shop.sql");

pub fn fixtures() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/moving")
}

/// A project from one of the fixtures' Compose files, not yet started.
pub fn project(name: &str) -> Stack {
    let stack = Stack::empty();
    for (from, to) in [
        (name, "compose.yaml"),
        ("shop.sql", "shop.sql"),
        ("plain/entrypoint", "entrypoint"),
    ] {
        std::fs::copy(fixtures().join(from), stack.path(to)).unwrap();
    }
    stack
}

/// Runs a command with `input`, which must fit a pipe.
pub fn fed(mut command: Command, input: &[u8]) -> Run {
    let piped = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut child = piped.spawn().unwrap();
    child.stdin.take().unwrap().write_all(input).unwrap();
    Run::from(child.wait_with_output().unwrap())
}

/// The image that `adopt` builds for a project. Dropping this removes its name.
pub struct OwnImage(String);

impl OwnImage {
    pub fn of(stack: &Stack) -> Self {
        Self(format!(
            "devral-store:{}-{}",
            env!("CARGO_PKG_VERSION"),
            stack.name
        ))
    }
}

impl Drop for OwnImage {
    fn drop(&mut self) {
        docker(&["image", "rm", "--force", "--no-prune", &self.0]);
    }
}

impl Stack {
    /// Runs `devral` with `input`.
    pub fn run_fed(&self, arguments: &[&str], input: &str) -> Run {
        let mut command = self.aim(devral());
        command.args(arguments);
        fed(command, input.as_bytes())
    }

    /// Runs a script with the psql of a service, which may be given more `arguments`.
    pub fn psql_in(&self, service: &str, arguments: &[&str], script: &str) -> Run {
        let psql = [
            "exec",
            "-i",
            &self.container(service),
            "psql",
            "-XAtq",
            "-vON_ERROR_STOP=1",
        ];
        fed(
            devral_testkit::docker(&[&psql, arguments].concat()),
            script.as_bytes(),
        )
    }

    /// Runs a script through `devral psql`.
    pub fn psql(&self, database: &str, script: &str) -> String {
        let psql = [
            "psql",
            "--database",
            database,
            "--",
            "-XAtq",
            "-vON_ERROR_STOP=1",
        ];
        self.run_fed(&psql, script).ok().stdout
    }

    /// Runs a line of shell in the project's folder, where `devral` is the command under test.
    pub fn shell(&self, line: &str) -> Run {
        let script = format!("devral() {{ \"$0\" \"$@\"; }}; {line}");
        let mut bash = self.aim(Command::new("bash"));
        Run::of(bash.args([
            "-eo",
            "pipefail",
            "-c",
            &script,
            env!("CARGO_BIN_EXE_devral"),
        ]))
    }

    /// Every database and role, so that anything left half done shows.
    pub fn contents(&self) -> String {
        let names = "SELECT datname FROM pg_database UNION ALL SELECT concat(rolname, rolsuper, rolconfig) FROM pg_roles ORDER BY 1";
        self.psql("postgres", names)
    }
}
