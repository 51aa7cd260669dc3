//! After a backend is lost: takes the session to the next primary, or ends it.

use std::{
    future::poll_fn,
    io,
    pin::{Pin, pin},
    sync::Arc,
    task::Poll,
    time::Duration,
};

use tokio::time::{Sleep, sleep, timeout};

use super::{
    Session, planted,
    relay::Stop,
    state::{Cut, Evidence, Fate, Finding, Question},
};
use crate::{
    backend::{Backend, Login},
    metrics::METRICS,
    routing::{Target, Tenure},
    wire::{
        error::Fatal,
        message::Message,
        module::{Nonce, Report, look_up},
    },
};

/// Sessions whose clients wait get the new primary to themselves for this long.
const RIGHT_OF_WAY: Duration = Duration::from_millis(500);
/// How many new backends may be lost before the session is back.
const ATTEMPTS: usize = 4;
/// A backend that closed this long before its term ended was lost to the same cause.
const SAME_CAUSE: Duration = Duration::from_secs(10);

/// Why a session goes no further.
enum End {
    ClientLeft,
    GateStops,
    /// Its backend was ended, by an operator or a broken connection, and its primary serves on.
    BackendAlone,
    NoPrimary,
    Cut(Cut),
}

impl From<Cut> for End {
    fn from(cut: Cut) -> Self {
        Self::Cut(cut)
    }
}

/// Starts when the client begins to wait.
type Deadline = Option<Pin<Box<Sleep>>>;

impl Session<'_> {
    /// Nothing if the session has ended. Its client's last message is then on its way.
    pub(super) async fn relocate(
        &mut self,
        lost: Backend,
        stop: Stop,
        movable: Option<&mut (Login, Nonce)>,
    ) -> Option<Backend> {
        let Backend { target, server, .. } = lost;
        drop(server);
        if stop == Stop::GateStops {
            self.state.end_with(&Fatal::Stopping);
            return None;
        }
        if self.state.is_over() || !self.client.speaks {
            return None;
        }
        let unsafe_mode = (!target.tenure.is_safe()).then_some(Cut::LostData);
        let (login, nonce) = match (movable, self.state.obstacle().or(unsafe_mode)) {
            (Some((login, nonce)), None) => (&*login, nonce),
            (_, obstacle) => {
                self.cut_at_once(target.tenure, stop, obstacle.unwrap_or(Cut::Relayed));
                return None;
            }
        };
        let mut why = String::new();
        match self.find_backend(&target, login, nonce, &mut why).await {
            Ok(backend) => return Some(backend),
            Err(End::ClientLeft) => {}
            Err(End::GateStops) => self.state.end_with(&Fatal::Stopping),
            Err(End::BackendAlone) => self.state.end_as_the_backend_did(),
            Err(End::NoPrimary) if self.state.question().is_some() => self.cut(Cut::NoPrimary),
            Err(End::NoPrimary) => {
                count(Fate::Cut(Cut::NoPrimary));
                // This completes the answer to a request that is known to have committed.
                self.state.failure_to_restore();
                let waited: Duration = self.sessions.hold_timeout;
                self.state.end_with(&Fatal::NoPrimary { waited, why });
            }
            Err(End::Cut(cut)) => self.cut(cut),
        }
        None
    }

    fn cut(&mut self, cut: Cut) {
        count(Fate::Cut(cut));
        self.state.end_with(&cut.fatal());
    }

    /// The holder of a lock must not wait to learn that it has none.
    fn cut_at_once(&mut self, tenure: Arc<Tenure>, stop: Stop, cut: Cut) {
        if stop == Stop::Deposed {
            return self.cut(cut);
        }
        self.state.end_after_close(cut);
        tokio::spawn(async move {
            if timeout(SAME_CAUSE, tenure.deposed.cancelled())
                .await
                .is_ok()
            {
                count(Fate::Cut(cut));
            }
        });
    }

    async fn find_backend(
        &mut self,
        lost: &Target,
        login: &Login,
        nonce: &mut Nonce,
        why: &mut String,
    ) -> Result<Backend, End> {
        let (backends, deadline): (_, &mut Deadline) = (&self.sessions.backends, &mut None);
        if !self
            .meanwhile(deadline, backends.term_ends(lost, login, why))
            .await?
        {
            return Err(End::BackendAlone);
        }
        self.give_way(deadline, why).await?;
        for _ in 0..ATTEMPTS {
            let (mut backend, next) = self
                .meanwhile(deadline, backends.log_in(login, true, why))
                .await?;
            if let Ok(fate) = self
                .resume(deadline, &lost.tenure, *nonce, &mut backend)
                .await?
            {
                count(fate);
                *nonce = next;
                return Ok(backend);
            }
            // Preparing its statements may be what crashed that one.
            self.meanwhile(deadline, backends.term_ends(&backend.target, login, why))
                .await?;
            if backend.target.tenure.backend_crashed() && self.state.has_statements() {
                break;
            }
        }
        Err(self.state.failure_to_restore().into())
    }

    async fn give_way(&mut self, deadline: &mut Deadline, why: &mut String) -> Result<(), End> {
        let backends = &self.sessions.backends;
        let turn = async {
            backends.has_primary(why).await;
            sleep(RIGHT_OF_WAY).await;
        };
        self.attend(deadline, turn, Some(())).await
    }

    /// The inner error is the loss of this backend too.
    async fn resume(
        &mut self,
        deadline: &mut Deadline,
        lost: &Tenure,
        nonce: Nonce,
        backend: &mut Backend,
    ) -> Result<io::Result<Fate>, End> {
        let greeting: Vec<u8> = std::mem::take(&mut backend.answer);
        let inherited = backend.target.tenure.inherits(lost).ok_or(Cut::LostData)?;
        self.state.check_greeting(&greeting)?;
        let (mut requests, mut finding): (u64, Finding) = (1, Finding::Nothing);
        if let Some(question) = self.state.question() {
            requests += 1;
            let (mistake, announced) = (self.sessions.mistake, self.state.announced());
            let search = async {
                match mistake {
                    Some(mistake) => planted::guess(mistake, backend, question, announced).await,
                    None => search(backend, nonce, question).await,
                }
            };
            finding = match self.meanwhile(deadline, search).await? {
                Ok(finding) => finding,
                Err(error) => return Ok(Err(error)),
            };
        }
        self.state.settle(Evidence {
            finding,
            inherited,
            backend_crashed: lost.backend_crashed(),
            runs_again: self.sessions.runs_again,
        })?;
        if self.handle.take_cancel() {
            self.state.cancel();
        }
        let script = self.state.script(requests);
        let exchange = backend.exchange(&script.requests, script.count());
        Ok(match self.meanwhile(deadline, exchange).await? {
            Ok(answers) => Ok((self.state).resume(
                &script,
                &greeting,
                &answers,
                backend.target.tenure.flushed(),
            )?),
            Err(error) => Err(error),
        })
    }

    async fn meanwhile<T>(
        &mut self,
        deadline: &mut Deadline,
        work: impl Future<Output = T>,
    ) -> Result<T, End> {
        self.attend(deadline, work, None).await
    }

    /// Does `work`, and looks after the client. With `if_awaited`, that is the result as soon as the client waits.
    async fn attend<T>(
        &mut self,
        deadline: &mut Deadline,
        work: impl Future<Output = T>,
        mut if_awaited: Option<T>,
    ) -> Result<T, End> {
        let (mut work, mut stopping) = (pin!(work), pin!(self.sessions.stopping.cancelled()));
        poll_fn(|context| {
            if self.handle.take_cancel() {
                self.state.cancel();
            }
            if let Poll::Ready(done) = work.as_mut().poll(context) {
                return Poll::Ready(Ok(done));
            }
            self.client.flush(context, &mut self.state);
            while self.client.listen(context, &mut self.state) {}
            if !self.client.speaks || self.state.is_over() {
                return Poll::Ready(Err(End::ClientLeft));
            }
            if !self.state.is_awaited() {
                return stopping
                    .as_mut()
                    .poll(context)
                    .map(|()| Err(End::GateStops));
            }
            if let Some(done) = if_awaited.take() {
                return Poll::Ready(Ok(done));
            }
            let deadline =
                deadline.get_or_insert_with(|| Box::pin(sleep(self.sessions.hold_timeout)));
            deadline
                .as_mut()
                .poll(context)
                .map(|()| Err(End::NoPrimary))
        })
        .await
    }
}

async fn search(backend: &mut Backend, nonce: Nonce, question: Question) -> io::Result<Finding> {
    let answers: Vec<u8> = backend
        .exchange(&look_up(nonce, question.request, question.from), 1)
        .await?;
    let finding = Message::all(&answers).find_map(|message| match Report::read(message)? {
        Report::Finding(commit) => Some(commit.map_or(Finding::Nothing, Finding::Commit)),
        _ => None,
    });
    Ok(finding.unwrap_or(Finding::Unknown))
}

fn count(fate: Fate) {
    METRICS.sessions.with_label_values(&fate.labels()).inc();
}
