//! After a backend is lost: takes the session to the next primary, or ends it.

use std::{io, time::Duration};

use tokio::time::sleep;

use super::{
    End, Session,
    attend::Deadline,
    count, planted,
    relay::Stop,
    state::{Cut, Evidence, Fate, Finding, Question},
};
use crate::{
    backend::{Backend, Login},
    routing::Target,
    wire::{
        command::look_up,
        message::Message,
        module::{Nonce, Report},
    },
};

/// Sessions whose clients wait get the new primary to themselves for this long.
const RIGHT_OF_WAY: Duration = Duration::from_millis(500);
/// How many new backends may be lost before the session is back.
const ATTEMPTS: usize = 4;

impl Session<'_> {
    /// The session keeps its slot meanwhile. Nothing if it can do without a backend for now.
    pub(super) async fn relocate(
        &mut self,
        lost: Box<Backend>,
        stop: Stop,
        login: Option<&mut Login>,
    ) -> Result<Option<Box<Backend>>, End> {
        let Backend { target, server, .. } = *lost;
        drop(server);
        if self.state.is_over() || !self.client.speaks {
            return Err(End::ClientLeft);
        }
        let unsafe_mode = (!target.tenure.is_safe()).then_some(Cut::LostData);
        let login: &mut Login = match (login, self.state.obstacle().or(unsafe_mode)) {
            (Some(login), None) => login,
            (_, obstacle) if stop == Stop::Deposed => {
                return Err(obstacle.unwrap_or(Cut::Relayed).into());
            }
            (_, obstacle) => return Err(End::Closed(obstacle.unwrap_or(Cut::Relayed))),
        };
        let mut why = String::new();
        let found = self.find_backend(&target, login, &mut why).await;
        found.map_err(|end| end.because(why))
    }

    async fn find_backend(
        &mut self,
        lost: &Target,
        login: &mut Login,
        why: &mut String,
    ) -> Result<Option<Box<Backend>>, End> {
        let (backends, deadline): (_, &mut Deadline) = (&self.sessions.backends, &mut None);
        if !self
            .meanwhile(deadline, backends.term_ends(lost, login, why))
            .await?
        {
            return Err(End::BackendAlone);
        }
        if backends.pool.shares && self.state.was_at_rest() && !self.state.is_awaited() {
            self.seat.release();
            return Ok(None);
        }
        self.give_way(deadline, why).await?;
        for _ in 0..ATTEMPTS {
            let open = backends.log_in(login, Nonce(rand::random()), why);
            let mut backend: Box<Backend> = self.meanwhile(deadline, open).await?;
            if let Ok(fate) = self.resume(deadline, &mut backend).await? {
                count(fate);
                login.build = backend.hello.map_or(login.build, |(_, build)| build);
                return Ok(Some(backend));
            }
            self.meanwhile(deadline, backends.term_ends(&backend.target, login, why))
                .await?;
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
        backend: &mut Backend,
    ) -> Result<io::Result<Fate>, End> {
        backend.answer = Vec::new();
        let inherited = (backend.target.tenure.inherits(&self.tenure)).ok_or(Cut::LostData)?;
        (self.state).check_identity(backend.hello.map(|(identity, _)| identity))?;
        let mut finding = Finding::Nothing;
        if let Some(question) = self.state.question() {
            let (nonce, mistake) = (self.nonce, self.sessions.mistake);
            let announced: Option<u64> = mistake.and_then(|_| self.state.announced());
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
            backend_crashed: self.tenure.backend_crashed(),
            runs_again: self.sessions.runs_again,
        })?;
        self.heed_cancel();
        self.nonce = Nonce(rand::random());
        let script = self.state.script(&mut backend.shelf, self.nonce);
        Ok(
            match self
                .meanwhile(deadline, backend.hand_over(&script.request))
                .await?
            {
                Ok(answer) => {
                    Ok((self.state).resume(&script, &answer, backend.target.tenure.flushed())?)
                }
                Err(error) => Err(error),
            },
        )
    }
}

async fn search(backend: &mut Backend, nonce: Nonce, question: Question) -> io::Result<Finding> {
    let answer: Vec<u8> = backend
        .exchange(&look_up(nonce, question.request, question.from))
        .await?;
    let finding = Message::all(&answer).find_map(|message| match Report::read(message)? {
        Report::Finding(commit) => Some(commit.map_or(Finding::Nothing, Finding::Commit)),
        _ => None,
    });
    Ok(finding.unwrap_or(Finding::Unknown))
}
