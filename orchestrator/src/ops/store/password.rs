//! Changes of a role's password.

use std::time::Duration;

use anyhow::Result;
use devral_link::control::PROGRAM;
use serde::Deserialize;

use crate::docker::engine::Container;
use crate::docker::project::Project;
use crate::outcome::failure;

const SETTING: &str = "DEVRAL_APP_PASSWORD";

/// Returns whether the app's setting still holds another password.
pub async fn change(
    project: &Project,
    role: &str,
    password: &str,
    keep_old: Duration,
) -> Result<bool> {
    #[derive(Deserialize)]
    struct Answer {
        setting_is_stale: bool,
    }
    let primary: Container = super::primary(project).await?;
    let keep_old: String = format!("--keep-old={}s", keep_old.as_secs());
    let command: [&str; 5] = [PROGRAM, "password", &keep_old, "--", role];
    let input = Some(&mut password.as_bytes() as _);
    let output = project
        .engine
        .exec_reading(&primary, &command, input)
        .await?;
    let answer: Answer = serde_json::from_str(&output.checked().map_err(failure)?)?;
    Ok(answer.setting_is_stale)
}

/// A warning, if a roll would give the app a password that its clients cannot have yet.
pub async fn warning(project: &Project) -> Result<Option<String>> {
    let Ok(primary) = super::primary(project).await else {
        return Ok(None);
    };
    let config = project.compose.config().await?;
    let wanted = config.0["services"][&primary.service]["environment"][SETTING].as_str();
    let Some(wanted) = wanted
        .filter(|it| !it.is_empty())
        .map(|it| it.replace("$$", "$"))
    else {
        return Ok(None);
    };
    let try_it = r#"PGPASSWORD=$(cat) exec psql --no-psqlrc --no-password --host=127.0.0.1 --username=app --command="#;
    let input = Some(&mut wanted.as_bytes() as _);
    let tried = (project
        .engine
        .exec_reading(&primary, &["sh", "-c", try_it], input))
    .await?;
    Ok(tried.stderr.contains("password authentication failed").then(|| {
        format!(
            "{SETTING} has changed, so from the switchover on every login with the old password fails; \
             to avoid that, first set it with `devral password --stdin`, and roll the app"
        )
    }))
}
