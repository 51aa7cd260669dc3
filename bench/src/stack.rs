//! A subject's Compose project, and what is measured in its containers.

use anyhow::Context;
use devral_testkit::{CleanUp, Logs, Project, stdout_async, throwaway_name};

/// As Linux reports them in `/proc/PID/stat`.
const TICKS_A_SECOND: f64 = 100.0;
const CLEAN_UP: CleanUp = CleanUp {
    logs: Logs::Never,
    removal: &[&["down", "--volumes", "--timeout", "0"]],
};

/// Only dropping it blocks, so nothing else here can stall a writer.
pub struct Stack {
    project: Project,
}

impl Stack {
    /// Starts `services` and those they need, or all of them if none is named.
    pub async fn up(
        files: &[&str],
        variables: &[(&str, &str)],
        services: &[&str],
    ) -> anyhow::Result<Self> {
        let name = throwaway_name("devral-bench");
        let mut options: Vec<&str> = vec!["--env-file", "/dev/null", "-p", &name];
        options.extend(files.iter().flat_map(|file| ["-f", file]));
        let mut project = Project::new(&name, &options);
        // The user's own settings are kept out, so that the defaults are what is measured.
        for (variable, _) in std::env::vars_os() {
            if variable.as_encoded_bytes().starts_with(b"DEVRAL_") {
                project.unset(variable);
            }
        }
        project.set(variables);
        project.on_drop(CLEAN_UP);
        stdout_async(project.up(&["--detach", "--no-build"], services)).await?;
        Ok(Self { project })
    }

    pub fn network(&self) -> String {
        self.project.resource("default")
    }

    pub fn container(&self, service: &str) -> String {
        self.project.container(service, 1)
    }

    pub async fn exec(&self, service: &str, command: &[&str]) -> anyhow::Result<String> {
        stdout_async(self.project.exec(service, command)).await
    }

    /// The port on 127.0.0.1 that leads to a service's.
    pub async fn published(&self, service: &str, port: &str) -> anyhow::Result<u16> {
        Ok(self.project.published_async(service, port).await?.port())
    }

    /// CPU time, user and system, of all the container's processes that are called `name`.
    pub async fn cpu_seconds(&self, service: &str, name: &str) -> anyhow::Result<f64> {
        let script = format!("cat /proc/[0-9]*/stat | grep -F '({name:.15})'");
        let mut ticks = 0.0;
        for line in self.exec(service, &["sh", "-c", &script]).await?.lines() {
            for field in line.split(' ').skip(13).take(2) {
                ticks += field.parse::<f64>()?;
            }
        }
        Ok(ticks / TICKS_A_SECOND)
    }

    /// Resident megabytes of the container's largest process that is called `name`.
    pub async fn megabytes(&self, service: &str, name: &str) -> anyhow::Result<f64> {
        let script = format!(
            "grep -hs VmRSS $(grep -ls '^Name:.{name:.15}$' /proc/[0-9]*/status) /dev/null || true"
        );
        let sizes = self.exec(service, &["sh", "-c", &script]).await?;
        let sizes = sizes.split_whitespace().flat_map(str::parse::<u32>);
        let kibibytes = sizes
            .max()
            .with_context(|| format!("no {name} is running"))?;
        Ok(f64::from(kibibytes) * 1024.0 / 1e6)
    }
}

pub async fn docker(arguments: &[&str]) -> anyhow::Result<String> {
    stdout_async(devral_testkit::docker(arguments)).await
}
