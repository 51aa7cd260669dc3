//! Looks into a running stack, by other ways than the command under test where there is one.

use std::io::{BufRead, BufReader};
use std::process::{Child, ChildStderr, Stdio};

use serde_json::Value;

use crate::support::{Run, Stack, devral, docker, eventually};

impl Stack {
    pub fn status(&self) -> Value {
        self.run(&["status", "--json"]).json()
    }

    /// Waits until every node has its role, and returns the primary.
    pub fn healthy(&self) -> String {
        eventually("the store is healthy", || {
            let status = self.status();
            status["primary"]
                .as_str()
                .filter(|_| status["healthy"] == true)
                .map(str::to_owned)
        })
    }

    /// Runs a statement in the app's database, as the superuser.
    pub fn sql(&self, node: &str, statement: &str) -> String {
        let psql = [
            "exec",
            &self.container(node),
            "psql",
            "-At",
            "-d",
            "app",
            "-c",
            statement,
        ];
        docker(&psql).ok().stdout.trim().to_owned()
    }

    /// Runs a statement through the gate, with the URL that apps get.
    pub fn as_app(&self, statement: &str) -> Run {
        let (url, gate) = (
            self.run(&["url", "--internal"]).ok().stdout,
            self.container("gate"),
        );
        docker(&["exec", &gate, "psql", url.trim(), "-Atc", statement])
    }

    /// Runs `LOCK what` in a session that sleeps until it is ended.
    pub fn hold_lock(&self, node: &str, what: &str) {
        let hold = format!("BEGIN; LOCK {what}; SELECT pg_sleep(100)");
        let container = self.container(node);
        docker(&[
            "exec", "--detach", &container, "psql", "-d", "app", "-c", &hold,
        ])
        .ok();
        self.await_wait(node, "PgSleep", true);
    }

    /// Returns once some session waits for `event` or, without `wanted`, once none does.
    pub fn await_wait(&self, node: &str, event: &str, wanted: bool) {
        let query = format!(
            "SELECT (count(*) > 0) = {wanted} FROM pg_stat_activity WHERE wait_event = '{event}'"
        );
        eventually(&query, || (self.sql(node, &query) == "t").then_some(()));
    }

    pub fn gate_metric(&self, name: &str) -> u64 {
        let fetch =
            r"exec 3<>/dev/tcp/127.0.0.1/9180; printf 'GET /metrics HTTP/1.0\r\n\r\n' >&3; cat <&3";
        let page = docker(&["exec", &self.container("gate"), "bash", "-c", fetch])
            .ok()
            .stdout;
        let value = page.lines().find_map(|line| {
            line.strip_prefix(&format!("devral_gate_{name} "))?
                .parse()
                .ok()
        });
        value.unwrap_or_else(|| panic!("no {name} in {page}"))
    }

    /// Asserts that Compose has nothing to change in a service.
    #[track_caller]
    pub fn assert_up_keeps(&self, service: &str) {
        let before = self.running(service);
        self.compose(&["up", "--detach", service]).ok();
        assert_eq!(
            self.running(service),
            before,
            "`docker compose up` changed {service}"
        );
    }

    /// Starts `devral` and returns once it has said `words` on stderr.
    pub fn spawn_until(&self, arguments: &[&str], words: &str) -> Background {
        let child = self
            .aim(devral())
            .args(arguments)
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn();
        let mut child = child.expect("devral starts");
        let stderr = BufReader::new(child.stderr.take().expect("stderr is piped"));
        let mut background = Background { child, stderr };
        let mut said = String::new();
        while !said.contains(words) {
            let read = background
                .stderr
                .read_line(&mut said)
                .expect("stderr is text");
            assert!(read > 0, "devral ended without saying {words:?}:\n{said}");
        }
        background
    }
}

/// A `devral` that is still running. Dropping it sends SIGKILL.
pub struct Background {
    child: Child,
    stderr: BufReader<ChildStderr>,
}

impl Background {
    /// Sends SIGINT, and returns the exit code.
    pub fn interrupt(self) -> Option<i32> {
        let kill = std::process::Command::new("sh")
            .args(["-c", &format!("kill -INT {}", self.child.id())])
            .status();
        assert!(kill.expect("sh runs").success());
        self.finish().code
    }

    /// Waits for its end. The result holds the rest of its stderr.
    pub fn finish(mut self) -> Run {
        Run {
            stderr: std::io::read_to_string(&mut self.stderr).expect("stderr is text"),
            code: self.child.wait().expect("devral ends").code(),
            stdout: String::new(),
        }
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        drop(self.child.kill());
        drop(self.child.wait());
    }
}

pub fn inspect(container: &str, template: &str) -> String {
    docker(&["inspect", "--format", template, container])
        .ok()
        .stdout
        .trim()
        .to_owned()
}
