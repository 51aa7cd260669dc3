//! The distributor, HAProxy and nginx, one thread each, under wrk.

use anyhow::{Context, ensure};

use crate::report::{Report, Unit};
use crate::stack::Stack;
use crate::{Options, eventually};

struct Proxy {
    name: &'static str,
    service: &'static str,
    process: &'static str,
}

const PROXIES: [Proxy; 3] = [
    Proxy {
        name: "devral",
        service: "distributor",
        process: "devral-distributor",
    },
    Proxy {
        name: "HAProxy",
        service: "haproxy",
        process: "haproxy",
    },
    Proxy {
        name: "nginx",
        service: "nginx",
        process: "nginx",
    },
];
const CASES: [(&str, u16); 4] = [
    ("small", 32),
    ("small", 1000),
    ("large", 32),
    ("large", 1000),
];
const LARGE_BYTES: f64 = 1_048_576.0;

pub async fn measure(options: &Options, report: &Report) -> anyhow::Result<()> {
    let cores = std::thread::available_parallelism()?.get();
    ensure!(cores >= 2, "it needs two cores");
    let load_cpus = format!("1-{}", cores - 1);
    let stack = Stack::up(&["bench/http.yaml"], &[("LOAD_CPUS", &load_cpus)], &[]).await?;
    for proxy in &PROXIES {
        let url = format!("http://{}:8080/small", proxy.service);
        let ask = async || stack.exec("wrk", &["curl", "-fsS", &url]).await;
        eventually(proxy.name, ask).await?;
    }
    memory(&stack, "Memory, HTTP proxy at rest", report).await?;
    for case in CASES {
        for run in 0..options.rounds() {
            for proxy in PROXIES.iter().cycle().skip(run.into()).take(PROXIES.len()) {
                one_run(&stack, proxy, case, options.seconds, report).await?;
            }
        }
    }
    memory(&stack, "Memory, HTTP proxy after the load", report).await
}

async fn memory(stack: &Stack, measure: &str, report: &Report) -> anyhow::Result<()> {
    for proxy in &PROXIES {
        let size = stack.megabytes(proxy.service, proxy.process).await?;
        report.add(measure, Unit::Megabytes, proxy.name, size);
    }
    Ok(())
}

async fn one_run(
    stack: &Stack,
    proxy: &Proxy,
    (size, connections): (&str, u16),
    seconds: u16,
    report: &Report,
) -> anyhow::Result<()> {
    let command = format!(
        "wrk --threads 1 --connections {connections} --duration {seconds} --timeout 60 --latency \
         http://{}:8080/{size}",
        proxy.service
    );
    let command: Vec<_> = command.split(' ').collect();
    let before = stack.cpu_seconds(proxy.service, proxy.process).await?;
    let output = stack.exec("wrk", &command).await?;
    let cpu = stack.cpu_seconds(proxy.service, proxy.process).await? - before;
    let run = Run::parse(&output).with_context(|| format!("{}: {output}", proxy.name))?;
    // By bytes, so that the large responses that are under way at the end count for their part.
    let (body, requests) = match size {
        "large" => ("1 MB", run.bytes / LARGE_BYTES),
        _ => (size, run.requests),
    };
    let case = format!("HTTP, {body} body, {connections} connections");
    report.add_turn(&case, Unit::PerCpuSecond, proxy.name, requests / cpu);
    let latency = format!("{case}, p99");
    report.add_turn(&latency, Unit::Milliseconds, proxy.name, run.p99_ms);
    Ok(())
}

#[derive(Debug, PartialEq)]
struct Run {
    requests: f64,
    bytes: f64,
    p99_ms: f64,
}

impl Run {
    /// A run with errors is no measurement: refusing is cheaper than serving.
    fn parse(output: &str) -> Option<Self> {
        if output.contains("Non-2xx") || output.contains("Socket errors") {
            return None;
        }
        let words: Vec<_> = output.split_whitespace().collect();
        let near = |word, offset| {
            let index = words.iter().position(|each| *each == word)?;
            words.get(index.checked_add_signed(offset)?).copied()
        };
        Some(Self {
            requests: near("requests", -1)?.parse().ok()?,
            bytes: quantity(near("read", -1)?)?,
            p99_ms: quantity(near("99%", 1)?)?,
        })
    }
}

/// In bytes or in milliseconds.
fn quantity(text: &str) -> Option<f64> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic)?);
    let scale = match unit {
        "us" => 0.001,
        "ms" | "B" => 1.0,
        "s" => 1000.0,
        "KB" => 1024_f64,
        "MB" => 1024_f64.powi(2),
        "GB" => 1024_f64.powi(3),
        "TB" => 1024_f64.powi(4),
        _ => return None,
    };
    Some(number.parse::<f64>().ok()? * scale)
}

#[cfg(test)]
mod tests {
    use super::*;

    const OUTPUT: &str = "  1 threads and 32 connections\n     90%  900.00us\n     99%    1.50s\n  \
                          5000 requests in 3.00s, 2.00MB read\n";

    #[test]
    fn a_run_is_read_in_its_units_unless_it_had_errors() {
        let run = Run {
            requests: 5000.0,
            bytes: 2_097_152.0,
            p99_ms: 1500.0,
        };
        assert_eq!(Run::parse(OUTPUT), Some(run));
        let refused = format!("{OUTPUT}  Non-2xx or 3xx responses: 3\n");
        assert_eq!(Run::parse(&refused), None);
    }
}
