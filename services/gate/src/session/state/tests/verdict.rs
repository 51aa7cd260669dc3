//! Judges a play. One backend that is never lost is given all that the client said, and fails with
//! 40001 wherever the client was told so. The client's answers and the rows must be that backend's.
//!
//! That one comparison shows an answer that is missing, doubled or out of place, a statement that
//! ran outside its transaction, and a setting, lock or prepared statement that did not move.

use super::{
    backend::{Backend, Log, NOT_COMMITTED},
    module::Module,
    play::{Play, Takeover},
    world::exchange,
};
use crate::{
    session::state::Cut,
    wire::{
        error,
        message::{Message, frame},
        module::{Pin, REPORT},
    },
};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    Duplicate,
    Hang,
    /// No backend would have given the answer at this position.
    WrongAnswer(usize),
    FalseSuccess,
    FalseFailure,
    NeedlessError,
    NeedlessCut,
    StaleParameter,
}

/// The messages that have a place in the order, each as its tag and its body or SQLSTATE.
pub fn answers(bytes: &[u8]) -> Vec<Vec<u8>> {
    let answer = |message: Message| match message.tag() {
        b'N' | b'S' => None,
        b'E' if error::is_fatal(message.body()) => None,
        b'E' => Some([b"E", error::code(message.body())?.as_bytes()].concat()),
        tag => Some([&[tag], message.body()].concat()),
    };
    Message::all(bytes).filter_map(answer).collect()
}

/// The messages one after another, with the long ones cut short.
pub fn show(bytes: &[u8]) -> String {
    let one = |message: Message| {
        let (tag, body) = (char::from(message.tag()), message.body());
        let words =
            String::from_utf8_lossy(&body[..body.len().min(40)]).replace(char::is_control, " ");
        match (tag, error::code(&body[..body.len().min(40)])) {
            ('E', Some(code)) if error::is_fatal(body) => format!("FATAL {code}"),
            ('E', Some(code)) => format!("ERROR {code}"),
            ('C', _) => words.trim().into(),
            _ if tag == 'N' || body.len() > 1000 => tag.into(),
            _ => format!("{tag} {}", words.trim()).trim().into(),
        }
    };
    Vec::from_iter(Message::all(bytes).map(one)).join(", ")
}

/// What a backend that fails at these positions answers to `said`, without its reports.
pub fn reference(said: &[u8], failures: Vec<usize>, interruptions: Vec<usize>) -> (Vec<u8>, Log) {
    let mut backend = Backend::new(Module::default());
    exchange(&mut backend, b"");
    (backend.log.failures, backend.log.interruptions) = (failures, interruptions);
    // A cut can leave a COPY without its end.
    let output = [said, &frame(b'c', &[])]
        .map(|bytes| exchange(&mut backend, bytes))
        .concat();
    let own = Message::all(&output).filter(|message| message.tag() != REPORT);
    (
        Vec::from_iter(own.map(|message| message.0)).concat(),
        backend.log,
    )
}

pub fn judge(play: &Play) -> Result<(), Fault> {
    let world = &play.world;
    let rows = world.rows();
    require(
        (1..rows.len()).all(|index| !rows[..index].contains(&rows[index])),
        Fault::Duplicate,
    )?;
    let mut got = answers(&world.heard);
    let is_in_doubt = world.cut.is_some() && got.ends_with(&[b"E08007".to_vec(), b"ZI".to_vec()]);
    got.truncate(got.len() - 2 * usize::from(is_in_doubt));
    let failures = (0..got.len()).filter(|&index| got[index] == b"E40001");
    let interrupts = |takeover: &&Takeover| {
        let ready = got
            .iter()
            .skip(takeover.position)
            .find(|answer| answer[0] == b'Z');
        takeover.was_half_answered && ready.is_some_and(|ready| ready == b"ZE")
    };
    let interruptions = play
        .takeovers
        .iter()
        .filter(interrupts)
        .map(|one| one.position);
    let (output, log) = reference(&world.said, failures.collect(), interruptions.collect());
    let due = answers(&output);
    if let Some(index) = (0..got.len()).find(|&index| due.get(index) != got.get(index)) {
        return Err(Fault::WrongAnswer(index));
    }
    let told = Vec::from_iter(
        log.commits
            .iter()
            .filter(|(position, _)| *position < got.len()),
    );
    let successes = Vec::from_iter(told.iter().flat_map(|(_, rows)| rows.clone()));
    require(rows.starts_with(&successes), Fault::FalseSuccess)?;
    require(
        log.failed
            .iter()
            .all(|&failure| is_needed(play, &got, failure)),
        Fault::NeedlessError,
    )?;
    let Some(cut) = world.cut else {
        require(play.is_finished() && got.len() == due.len(), Fault::Hang)?;
        require(rows == successes, Fault::FalseFailure)?;
        return require(
            parameter(&world.heard) == parameter(&output),
            Fault::StaleParameter,
        );
    };
    require(
        rows == successes || is_in_doubt || cut == Cut::HalfSent,
        Fault::FalseFailure,
    )?;
    let last = Message::all(&world.heard)
        .last()
        .filter(|last| last.tag() == b'E');
    if last.is_some_and(|last| {
        error::is_fatal(last.body()) && error::code(last.body()) == Some(NOT_COMMITTED)
    }) {
        // A driver takes an error before the ReadyForQuery for the failure of the whole request.
        let lacks_only_ready = told
            .last()
            .is_some_and(|(position, _)| position + 1 == got.len())
            && got[got.len() - 1][0] != b'Z'
            && due.get(got.len()).is_some_and(|next| next[0] == b'Z');
        require(rows == successes && !lacks_only_ready, Fault::FalseFailure)?;
    }
    require(has_cause(play, cut), Fault::NeedlessCut)
}

fn require(holds: bool, fault: Fault) -> Result<(), Fault> {
    holds.then_some(()).ok_or(fault)
}

fn parameter(bytes: &[u8]) -> &[u8] {
    let last = Message::all(bytes)
        .filter(|message| message.tag() == b'S')
        .last();
    last.map_or(b"setting\0\0", Message::body)
}

/// A 40001 is only for a transaction of whose work, or of whose last request in part, the client
/// had heard before a takeover.
fn is_needed(play: &Play, got: &[Vec<u8>], (position, since): (usize, Option<usize>)) -> bool {
    let mut earlier = play.takeovers.iter().filter(|one| one.position <= position);
    let was_under_way = earlier.any(|one| {
        let has_ended = got
            .iter()
            .take(position)
            .skip(one.position)
            .any(|answer| answer == b"ZI");
        since.is_some_and(|since| since < one.position) || (one.was_half_answered && !has_ended)
    });
    was_under_way || play.script.is_oversized || !play.world.runs_again
}

fn has_cause(play: &Play, cut: Cut) -> bool {
    let (world, last) = (&play.world, play.takeovers.last().unwrap());
    let said = |word: &str| show(&world.said).contains(word);
    let whole: usize = Message::all(&world.heard)
        .map(|message| message.0.len())
        .sum();
    match cut {
        Cut::Pinned(Pin::AdvisoryLock) => said("LOCK"),
        Cut::Pinned(Pin::Unreported) => said("SET"),
        Cut::HalfAnswered => last.was_half_answered || play.script.is_oversized,
        Cut::HalfSent => whole < world.heard.len(),
        Cut::CommittedInPart => world.wal.last().is_some_and(|record| !record.is_whole),
        Cut::AnswerLost => {
            !world.wal.is_empty() && (last.loss.loses_output || last.was_half_answered)
        }
        _ => false,
    }
}
