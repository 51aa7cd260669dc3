//! Turns a slot of the pool into a backend for one client.

use super::{Backend, Backends, Login, pool::Grant};
use crate::{
    metrics::METRICS,
    wire::{
        command,
        error::{self, TOO_MANY_CONNECTIONS},
        message::{Message, frame},
        module::{Nonce, Report},
    },
};

impl Grant<Box<Backend>> {
    /// The backend, if a session can go to it as it is.
    pub fn for_session(self, login: &Login) -> Result<Box<Backend>, Self> {
        match self {
            Self::Shared(mut backend) => {
                let is_alike: bool = backend.hello.is_some_and(|(_, build)| build == login.build);
                if is_alike && backend.is_sound() {
                    METRICS.backend_changes.inc();
                    return Ok(backend);
                }
                Err(Self::Foreign(backend))
            }
            other => Err(other),
        }
    }

    /// Returns once the slot is empty.
    pub async fn clear(self) {
        if let Self::Shared(backend) | Self::Foreign(backend) = self {
            backend.close().await;
        }
    }
}

impl Backends {
    /// A backend whose answer greets a new client, or refuses it.
    pub async fn greet(
        &self,
        mut grant: Grant<Box<Backend>>,
        login: &Login,
        nonce: Nonce,
        why: &mut String,
    ) -> Box<Backend> {
        if let Grant::Shared(mut backend) = grant {
            if backend.is_sound() && backend.log_in_again(login, nonce).await {
                return backend;
            }
            grant = Grant::Foreign(backend);
        }
        grant.clear().await;
        self.log_in(login, nonce, why).await
    }

    /// Whether the answer is PostgreSQL's refusal over a limit, under which the client is to wait.
    pub fn must_wait(&self, backend: &Backend, login: &Login) -> bool {
        backend.refusal() == Some(TOO_MANY_CONNECTIONS) && self.pool.shares && !login.is_barred
    }
}

impl Backend {
    /// The code of the error with which PostgreSQL answered the login.
    pub(super) fn refusal(&self) -> Option<&str> {
        let last = Message::all(&self.answer).last()?;
        error::code(last.body()).filter(|_| last.tag() == b'E')
    }

    /// False if the module would rather leave this login to a new backend.
    async fn log_in_again(&mut self, login: &Login, nonce: Nonce) -> bool {
        let request: Vec<u8> = command::log_in(nonce, &login.startup.parameters);
        let answer: Vec<u8> = self.hand_over(&request).await.unwrap_or_default();
        let is_ready: bool = Message::all(&answer)
            .last()
            .is_some_and(|last| last.tag() == b'Z');
        let has_hello = |message| matches!(Report::read(message), Some(Report::Hello(..)));
        let is_greeting: bool = is_ready && Message::all(&answer).any(has_hello);
        self.answer = [frame(b'R', &[&[0; 4]]), frame(b'K', &[&self.key]), answer].concat();
        is_greeting
    }
}
