//! Calls to one node's control port. Each is sent at most once.

use std::{net::SocketAddr, time::Duration};

use bytes::Bytes;
use devral_cluster::{
    Term,
    api::{Credentials, NodeStatus, Request},
    sharing::{Allotment, Claim},
};
use hyper::StatusCode;
use serde::{Serialize, de::DeserializeOwned};

use super::route::Route;
use crate::link::Link;

#[derive(Debug, thiserror::Error)]
pub enum CallError {
    /// The node said no, in these words.
    #[error("{0}")]
    Refused(String),
    /// No usable answer came, so the outcome is unknown.
    #[error(transparent)]
    Failed(#[from] anyhow::Error),
}

impl From<serde_json::Error> for CallError {
    fn from(error: serde_json::Error) -> Self {
        Self::Failed(error.into())
    }
}

#[derive(Clone, Copy)]
pub struct Client<'a> {
    link: &'a Link,
    address: SocketAddr,
}

impl<'a> Client<'a> {
    pub fn new(link: &'a Link, address: SocketAddr) -> Self {
        Self { link, address }
    }

    pub async fn status(self, deadline: Duration) -> Result<NodeStatus, CallError> {
        let answer: Bytes = self.call(Route::Status, Vec::new(), deadline).await?;
        Ok(serde_json::from_slice(&answer)?)
    }

    /// Returns once the request is granted. The nodes' statuses then show how it goes.
    pub async fn request(self, request: &Request, deadline: Duration) -> Result<(), CallError> {
        let body: Vec<u8> = serde_json::to_vec(request)?;
        self.call(Route::Control, body, deadline).await.map(drop)
    }

    /// Nothing if the node cannot say, as one of release 0.1 cannot.
    pub async fn credentials(
        self,
        role: &str,
        deadline: Duration,
    ) -> Result<Option<Credentials>, CallError> {
        self.call_if_known(Route::Credentials, &role, deadline)
            .await
    }

    /// Nothing from a node of release 0.1.
    pub async fn claim(
        self,
        claim: &Claim,
        deadline: Duration,
    ) -> Result<Option<Allotment>, CallError> {
        self.call_if_known(Route::Claim, claim, deadline).await
    }

    async fn call_if_known<T: DeserializeOwned>(
        self,
        route: Route,
        body: &impl Serialize,
        deadline: Duration,
    ) -> Result<Option<T>, CallError> {
        match self
            .send(route, serde_json::to_vec(body)?, deadline)
            .await?
        {
            (StatusCode::NOT_FOUND, _) => Ok(None),
            answer => Ok(serde_json::from_slice(&granted(answer)?)?),
        }
    }

    /// Says that this gate has no transaction of `term` open, and will open none.
    pub async fn drained(self, term: Term, deadline: Duration) -> Result<(), CallError> {
        let body: Vec<u8> = serde_json::to_vec(&term)?;
        self.call(Route::Drained, body, deadline).await.map(drop)
    }

    async fn call(
        self,
        route: Route,
        body: Vec<u8>,
        deadline: Duration,
    ) -> Result<Bytes, CallError> {
        granted(self.send(route, body, deadline).await?)
    }

    async fn send(
        self,
        route: Route,
        body: Vec<u8>,
        deadline: Duration,
    ) -> anyhow::Result<(StatusCode, Bytes)> {
        let (method, path) = (route.method(), route.path());
        (self.link)
            .call(method, self.address, path, body.into(), deadline)
            .await
    }
}

fn granted((status, answer): (StatusCode, Bytes)) -> Result<Bytes, CallError> {
    if status.is_success() {
        Ok(answer)
    } else {
        Err(CallError::Refused(String::from_utf8_lossy(&answer).into()))
    }
}
