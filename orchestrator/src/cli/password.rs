//! `devral password`.

use std::io::IsTerminal;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use devral_format::text::without_bom;
use serde_json::json;

use super::Global;
use crate::ops::store::password;
use crate::outcome::Outcome;
use crate::output;

const LONGEST_GRACE: Duration = Duration::from_secs(30 * 24 * 3600);

/// Change a role's password, while the old one keeps working for a time
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  devral password                               Generates one for the role app, and prints it
  devral password shop --stdin < password.txt
  devral password shop --keep-old 0s            For one that has leaked")]
pub struct Args {
    #[arg(default_value = "app")]
    role: String,
    /// Read the new password from standard input
    #[arg(long)]
    stdin: bool,
    /// How long the old password still works, up to 30 days
    #[arg(long, default_value = "1h", value_name = "TIME", value_parser = humantime::parse_duration)]
    keep_old: Duration,
}

pub async fn run(args: Args, global: &Global) -> Result<Outcome> {
    ensure!(args.keep_old <= LONGEST_GRACE, "--keep-old is at most 30d");
    let project = global.project().await?;
    let new: String = match args.stdin {
        true => read()?,
        false => format!("{:032x}", rand::random::<u128>()),
    };
    let setting_is_stale: bool =
        password::change(&project, &args.role, &new, args.keep_old).await?;
    let generated: Option<&str> = (!args.stdin).then_some(&new);
    if global.json {
        output::print_json(&json!({
            "role": args.role,
            "password": generated,
            "keep_old_seconds": args.keep_old.as_secs(),
            "setting_is_stale": setting_is_stale,
        }))?;
        return Ok(Outcome::Holds);
    }
    match args.keep_old.is_zero() {
        true => eprintln!("{} has a new password. No other works.", args.role),
        false => eprintln!(
            "{} has a new password. The old one works for {} more: give your clients the new one, and `devral roll` them.",
            args.role,
            humantime::format_duration(args.keep_old)
        ),
    }
    if setting_is_stale {
        eprintln!(
            "Set DEVRAL_APP_PASSWORD to it too. `devral url` has it after the next `devral roll store`."
        );
    }
    generated.map_or(Ok(()), output::print)?;
    Ok(Outcome::Holds)
}

fn read() -> Result<String> {
    let stdin = std::io::stdin();
    ensure!(
        !stdin.is_terminal(),
        "a terminal would show the password; send it from a file or a pipe"
    );
    let text: String = std::io::read_to_string(stdin).context("cannot read the password")?;
    let password: &str = without_bom(&text).trim();
    ensure!(
        (1..=1000).contains(&password.len()) && !password.contains(char::is_control),
        "the password must be one line of 1 to 1000 bytes"
    );
    Ok(password.to_owned())
}
