//! Why a session goes no further, and what its client is told of that.

use std::{sync::Arc, time::Duration};

use tokio::time::timeout;

use super::{
    Session,
    state::{Cut, Fate},
};
use crate::{
    metrics::METRICS,
    routing::Tenure,
    wire::{error::Fatal, message::Message},
};

/// A backend that closed this long before its term ended was lost to the same cause.
const SAME_CAUSE: Duration = Duration::from_secs(10);

pub enum End {
    ClientLeft,
    GateStops,
    /// Its backend was ended, by an operator or a broken connection, and its primary serves on.
    BackendAlone,
    /// It cannot move, and its backend has closed. The term may be about to end.
    Closed(Cut),
    Cut(Cut),
    NoPrimary(String),
    NoBackend(String),
    /// PostgreSQL's answer to the login of its next backend.
    Refused(Vec<u8>),
    /// Its role or its database has been dropped and made again.
    Replaced,
}

impl From<Cut> for End {
    fn from(cut: Cut) -> Self {
        Self::Cut(cut)
    }
}

impl End {
    /// Takes what was in the way of a primary.
    pub fn because(self, why: String) -> Self {
        match self {
            Self::NoPrimary(_) => Self::NoPrimary(why),
            other => other,
        }
    }
}

impl Session<'_> {
    pub(super) fn end(&mut self, end: End) {
        match end {
            End::ClientLeft => {}
            End::GateStops => self.state.end_with(&Fatal::Stopping),
            End::BackendAlone => self.state.end_as_the_backend_did(),
            // The holder of a lock must not wait to learn that it has none.
            End::Closed(cut) => {
                self.state.end_after_close(cut);
                tokio::spawn(count_if_deposed(self.tenure.clone(), cut));
            }
            End::Cut(cut) => {
                count(Fate::Cut(cut));
                self.state.end_with(&cut.fatal());
            }
            End::NoPrimary(_) if self.state.question().is_some() => self.end(Cut::NoPrimary.into()),
            End::NoPrimary(why) => {
                count(Fate::Cut(Cut::NoPrimary));
                let waited: Duration = self.sessions.hold_timeout;
                self.state.end_with(&Fatal::NoPrimary { waited, why });
            }
            End::NoBackend(why) => self.state.end_with(&self.sessions.backends.shortage(why)),
            End::Refused(answer) => {
                let error = Message::all(&answer).filter(|message| message.tag() == b'E');
                self.state.to_client.extend(error.flat_map(|error| error.0));
            }
            End::Replaced => self.state.end_with(&Fatal::Replaced),
        }
    }
}

async fn count_if_deposed(tenure: Arc<Tenure>, cut: Cut) {
    if timeout(SAME_CAUSE, tenure.deposed.cancelled())
        .await
        .is_ok()
    {
        count(Fate::Cut(cut));
    }
}

pub fn count(fate: Fate) {
    METRICS.sessions.with_label_values(&fate.labels()).inc();
}
