//! Tries something on whichever node is the primary, until it works.

use crate::routing::{Closed, Signpost, Target};

/// Tries again at each status from any node, and keeps in `why` what is in the way.
pub async fn with_primary<T, F: Future<Output = anyhow::Result<T>>>(
    signpost: &Signpost,
    why: &mut String,
    attempt: impl Fn(Target) -> F,
) -> T {
    let mut news = signpost.subscribe();
    loop {
        let route: Result<Target, Closed> = news.borrow_and_update().clone();
        match route {
            Err(closed) => *why = closed.to_string(),
            Ok(target) => {
                let primary = &target.tenure.primary;
                *why = format!("{primary} does not answer");
                let mut routes = signpost.subscribe();
                tokio::select! {
                    biased;
                    // A dial to a dead container hangs, and a frozen one never answers.
                    _ = routes.wait_for(|route| route.as_ref() != Ok(&target)) => {}
                    result = attempt(target.clone()) => match result {
                        Ok(done) => return done,
                        Err(error) => *why = format!("{primary} cannot take the login: {error:#}"),
                    },
                }
            }
        }
        // The signpost keeps the channel open.
        let _ = news.changed().await;
    }
}
