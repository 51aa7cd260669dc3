//! What can be known of a restore once its session has ended.

use anyhow::Result;

use crate::docker::engine::ExecOutput;

/// How far the orchestrator and the session got.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    /// Nothing can have been committed: the session refuses every commit but the orchestrator's.
    Loading,
    CommitSent,
    CommitAnswered,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Failed {
    #[error("nothing was changed: {0}")]
    Unchanged(String),
    #[error(
        "the restore's commit was not confirmed, so it happened whole or not at all; run it again to be sure: {0}"
    )]
    Unknown(String),
}

pub fn judge(stage: Stage, session: &Result<ExecOutput>) -> Result<(), Failed> {
    let cause: String = match session {
        Ok(output) => output.complaint(),
        Err(error) => format!("{error:#}"),
    };
    // A cancelled wait for the standbys reports success with a warning.
    let confirmed: bool = session
        .as_ref()
        .is_ok_and(|output| output.succeeded() && !cause.contains("synchronous replication"));
    match stage {
        Stage::Loading if cause.contains("role \"") && cause.contains("does not exist") => {
            Err(Failed::Unchanged(format!(
                "{cause}\nCreate that role. If it only owns objects or has grants, --owner ROLE does without it."
            )))
        }
        Stage::Loading => Err(Failed::Unchanged(cause)),
        Stage::CommitAnswered if confirmed => Ok(()),
        Stage::CommitSent | Stage::CommitAnswered => Err(Failed::Unknown(cause)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn exit(code: i64, stderr: &str) -> Result<ExecOutput> {
        Ok(ExecOutput {
            code,
            stdout: String::new(),
            stderr: stderr.to_owned(),
        })
    }

    #[test]
    fn nothing_is_said_to_be_unchanged_once_the_commit_is_sent() {
        for session in [
            exit(0, "WARNING: canceling wait for synchronous replication"),
            exit(2, "connection to server was lost"),
            exit(3, "ERROR"),
            exit(137, ""),
            Err(anyhow::anyhow!("interrupted")),
        ] {
            let early = judge(Stage::Loading, &session);
            assert!(matches!(early, Err(Failed::Unchanged(_))), "{session:?}");
            for stage in [Stage::CommitSent, Stage::CommitAnswered] {
                let late = judge(stage, &session);
                assert!(matches!(late, Err(Failed::Unknown(_))), "{session:?}");
            }
        }
        assert!(judge(Stage::CommitSent, &exit(0, "")).is_err());
        assert_eq!(judge(Stage::CommitAnswered, &exit(0, "")), Ok(()));
    }
}
