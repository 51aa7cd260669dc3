//! Two wrong ways to learn a request's outcome. Drills turn them on, to show that the checker sees
//! what they do.

use std::io;

use super::state::{Finding, Question};
use crate::{
    backend::Backend,
    config::Mistake,
    wire::{
        message::{Message, frame},
        module::{Commit, Extent},
    },
};

/// `announced` is the transaction that the lost backend said it was committing.
pub async fn guess(
    mistake: Mistake,
    backend: &mut Backend,
    question: Question,
    announced: Option<u64>,
) -> io::Result<Finding> {
    let xid: Option<u64> = announced.filter(|_| mistake == Mistake::TrustStatus);
    let sql: String = format!(
        "SELECT WHERE pg_xact_status('{}') = 'committed'",
        xid.unwrap_or(0)
    );
    let answers: Vec<u8> = backend
        .exchange(&frame(b'Q', &[sql.as_bytes(), b"\0"]))
        .await?;
    let committed: bool = Message::all(&answers).any(|message| message.tag() == b'D');
    Ok(xid.filter(|_| committed).map_or(Finding::Nothing, |xid| {
        Finding::Commit(Commit {
            request: question.request,
            extent: Extent::Whole,
            xid: xid as u32,
            answer: Vec::new(),
        })
    }))
}
