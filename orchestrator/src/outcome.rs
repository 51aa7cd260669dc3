//! How a command ends, and the exit code that says so.

use std::process::ExitCode;

/// The answer of a command that ran to its end.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    /// Exit code 0.
    Holds,
    /// Exit code 1. The command has already printed why.
    Fails,
}

impl Outcome {
    pub fn holds_if(condition: bool) -> Self {
        if condition { Self::Holds } else { Self::Fails }
    }
}

/// An action that was refused, or was tried and failed: exit code 1, under any added context.
/// Every other error means that the command could not run: exit code 2.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Failure(pub String);

/// A [`Failure`], ready to return.
pub fn failure(reason: impl std::fmt::Display) -> anyhow::Error {
    Failure(reason.to_string()).into()
}

pub fn exit_code(result: &anyhow::Result<Outcome>) -> ExitCode {
    ExitCode::from(match result {
        Ok(Outcome::Holds) => 0,
        Ok(Outcome::Fails) => 1,
        Err(error) if error.is::<Failure>() => 1,
        Err(_) => 2,
    })
}
