//! Outcomes and problems, as HTTP responses.

use devral_service::http::{self, Reply};
use hyper::StatusCode;
use hyper::header::{ALLOW, CONNECTION, HeaderName, HeaderValue, LOCATION, RETRY_AFTER};
use serde::Serialize;
use serde_json::json;

use crate::loan::Outcome;
use crate::pool::PoolError;

#[derive(Debug, thiserror::Error)]
pub enum Problem {
    #[error("{0}")]
    Invalid(String),
    #[error("there is nothing at this path; try /loans")]
    NoSuchPath,
    #[error("there is no loan {0}")]
    NoSuchLoan(i64),
    #[error("this path takes only {0}")]
    Method(&'static str),
    #[error("the body took too long to arrive")]
    SlowBody,
    #[error("book {0} is out")]
    BookOut(i64),
    #[error("the body is over the limit of {0} bytes")]
    TooLarge(usize),
    #[error("this Idempotency-Key was used for a different loan; send a new one")]
    KeyReused,
    #[error(transparent)]
    Pool(#[from] PoolError),
}

impl Problem {
    pub fn reply(self) -> Reply {
        let close = Some((CONNECTION, "close"));
        let soon = Some((RETRY_AFTER, "1"));
        let (status, header) = match &self {
            Self::Invalid(_) => (StatusCode::BAD_REQUEST, None),
            Self::NoSuchPath | Self::NoSuchLoan(_) => (StatusCode::NOT_FOUND, None),
            Self::Method(allowed) => (StatusCode::METHOD_NOT_ALLOWED, Some((ALLOW, *allowed))),
            Self::SlowBody => (StatusCode::REQUEST_TIMEOUT, close),
            Self::BookOut(_) => (StatusCode::CONFLICT, None),
            Self::TooLarge(_) => (StatusCode::PAYLOAD_TOO_LARGE, close),
            Self::KeyReused => (StatusCode::UNPROCESSABLE_ENTITY, None),
            Self::Pool(PoolError::Failed) => (StatusCode::INTERNAL_SERVER_ERROR, None),
            Self::Pool(PoolError::Unknown) => (StatusCode::GATEWAY_TIMEOUT, soon),
            Self::Pool(PoolError::QueueFull(_) | PoolError::Empty | PoolError::Deadline) => {
                (StatusCode::SERVICE_UNAVAILABLE, soon)
            }
        };
        let reply = json_reply(status, &json!({ "error": self.to_string() }));
        match header {
            Some((name, value)) => with(reply, name, value),
            None => reply,
        }
    }
}

pub fn outcome(outcome: Outcome) -> Reply {
    match outcome {
        Outcome::Lent(loan) => {
            let reply = json_reply(StatusCode::CREATED, &loan);
            with(reply, LOCATION, &format!("/loans/{}", loan.id))
        }
        Outcome::Found(loan) => json_reply(StatusCode::OK, &loan),
        Outcome::Page(page) => json_reply(StatusCode::OK, &page),
        Outcome::BookOut { book_id } => Problem::BookOut(book_id).reply(),
        Outcome::KeyReused => Problem::KeyReused.reply(),
        Outcome::NoSuchLoan(id) => Problem::NoSuchLoan(id).reply(),
    }
}

fn json_reply(status: StatusCode, value: &impl Serialize) -> Reply {
    let mut body = serde_json::to_vec(value).expect("numbers and strings always serialise");
    body.push(b'\n');
    http::reply(status, "application/json", body)
}

fn with(mut reply: Reply, name: HeaderName, value: &str) -> Reply {
    let value = HeaderValue::from_str(value).expect("these values are the replica's own ASCII");
    reply.headers_mut().insert(name, value);
    reply
}
