//! Ctrl-C as a request to clean up and stop.

use anyhow::Result;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

/// Set by the first SIGINT, SIGTERM or SIGHUP. The default value is never set.
#[derive(Debug, Clone, Default)]
pub struct Interrupt(CancellationToken);

impl Interrupt {
    /// Takes over the three signals. A second signal ends the process at once.
    pub fn listen() -> Result<Self> {
        let mut interrupt = signal(SignalKind::interrupt())?;
        let mut terminate = signal(SignalKind::terminate())?;
        let mut hangup = signal(SignalKind::hangup())?;
        let token = CancellationToken::new();
        let this = Self(token.clone());
        tokio::spawn(async move {
            loop {
                tokio::select! {
                    _ = interrupt.recv() => {}
                    _ = terminate.recv() => {}
                    _ = hangup.recv() => {}
                }
                if token.is_cancelled() {
                    std::process::exit(1);
                }
                token.cancel();
            }
        });
        Ok(this)
    }

    pub fn is_set(&self) -> bool {
        self.0.is_cancelled()
    }

    pub async fn wait(&self) {
        self.0.cancelled().await;
    }

    /// Runs `work` unless a signal comes first, which is a failure.
    pub async fn or<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::select! {
            biased;
            () = self.wait() => Err(crate::outcome::failure("interrupted")),
            result = work => result,
        }
    }
}
