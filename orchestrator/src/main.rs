//! The `devral` command.

use std::process::ExitCode;

fn main() -> ExitCode {
    devral::commands::main()
}
