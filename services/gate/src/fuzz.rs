//! What `scripts/fuzz` runs: each function takes any bytes, and panics only if the gate has a fault.

use devral_cluster::Lsn;

use crate::{
    session::state::{Cut, Evidence, Finding, State},
    wire::{
        command::Shelf,
        error,
        message::{HEADER, Message, frame},
        module::{Nonce, PARAMETER, REPORT, Report},
        scram::{Challenge, Verifier},
        startup::{HEAD, Startup, classify},
    },
};

/// A first packet. Whatever the gate passes on means the same, and has only the gate's handshake.
pub fn startup(packet: &[u8]) {
    if let Some(Ok((_, length))) = packet.first_chunk().map(|&head| classify(head)) {
        assert!(length >= HEAD);
    }
    let Some(startup) = Startup::read(packet) else {
        return;
    };
    let plain: Vec<u8> = startup.packet(None);
    let again: Option<Startup> = Startup::read(&plain);
    assert!(again.is_some_and(|again| again.user == startup.user && again.packet(None) == plain));
    let own: Vec<u8> = startup.packet(Some("key"));
    let fields: Vec<&[u8]> = own[HEAD..].split(|&byte| byte == 0).collect();
    let handshakes = fields
        .chunks(2)
        .filter(|pair| pair[0] == PARAMETER.as_bytes());
    assert!(handshakes.map(|pair| pair[1]).eq([b"key"]));
}

/// A byte of choices, and three lines: a client's two messages and a stored verifier. No proof fits a decoy.
pub fn scram(bytes: &[u8]) {
    let Some((&choices, rest)) = bytes.split_first() else {
        return;
    };
    let mut lines = rest.split(|&byte| byte == b'\n');
    let [first, last, stored]: [&[u8]; 3] =
        std::array::from_fn(|_| lines.next().unwrap_or_default());
    let certificate: Option<&[u8]> = (choices & 1 != 0).then_some(b"certificate");
    let mechanism: &[u8] = if choices & 2 == 0 {
        b"SCRAM-SHA-256\0"
    } else {
        b"SCRAM-SHA-256-PLUS\0"
    };
    let framed: Vec<u8> = [mechanism, &(first.len() as u32).to_be_bytes(), first].concat();
    for initial in [first, &framed] {
        let verifier: Option<Verifier> = Verifier::parse(&String::from_utf8_lossy(stored));
        let is_decoy: bool = verifier.is_none();
        let verifier: Verifier = verifier.unwrap_or_else(|| Verifier::decoy([7; 32]));
        let Ok(challenge) = Challenge::new(verifier, certificate, initial, b"own") else {
            continue;
        };
        // An exchange goes no further unless the client repeats the nonce.
        let message: Vec<u8> = challenge.message();
        let nonce = message[HEADER + 4..].split(|&byte| byte == b',').next();
        let repeated: Vec<u8> = [b"c=biws,", nonce.unwrap_or_default(), last].concat();
        for response in [last, &repeated] {
            let is_accepted: bool = matches!(challenge.judge(response), Ok(Some(_)));
            assert!(!(is_accepted && is_decoy));
        }
    }
}

/// A message's body. Only the module's tag makes it a report, and the fields of an error are in it.
pub fn report(body: &[u8]) {
    if let Some(Report::Prepared {
        name, definition, ..
    }) = Report::read(Message(&frame(REPORT, &[body])))
    {
        assert!(!name.contains(&0) && body.ends_with(definition));
    }
    assert_eq!(Report::read(Message(&frame(b'N', &[body]))), None);
    assert!(error::code(body).is_none_or(|code| code.len() < body.len()));
    assert!(!error::is_fatal(body) || body.contains(&b'V'));
}

/// Steps of a session. Each is a byte that says what happens, a length, and that many bytes.
pub fn session(mut steps: &[u8]) {
    let greeting: Vec<u8> = [frame(REPORT, &[b"h", &[1; 12]]), frame(b'Z', &[b"I"])].concat();
    let mut state = State::new([0; 4]);
    if steps.first() != Some(&u8::MAX) {
        state.server_sent(&greeting);
    }
    // Bytes with no frame can start a message that streams, and then the client's end in its middle.
    let mut is_framed: bool = true;
    while let [kind, length, rest @ ..] = steps
        && !state.is_withheld()
    {
        let bytes: &[u8];
        (bytes, steps) = rest.split_at(rest.len().min(usize::from(length % 32)));
        let message: Vec<u8> = bytes
            .split_first()
            .map_or(Vec::new(), |(&tag, body)| frame(tag, &[body]));
        let flag = |bit: u8| kind & (8 << bit) != 0;
        match kind % 8 {
            0 | 1 => state.client_sent(&message),
            2 | 3 => state.server_sent(&message),
            4 if flag(0) => state.client_sent(bytes),
            4 => {
                is_framed = false;
                state.server_sent(bytes);
            }
            5 => state.cancel(),
            6 if flag(0) && state.can_let_go() => {
                state.go_away();
                state.client_sent(&message);
                state.needs_backend();
                state.move_in(&mut Shelf::default(), Nonce(0));
            }
            6 => state.trim(),
            _ => {
                let evidence = Evidence {
                    finding: finding(bytes),
                    inherited: Lsn(1),
                    backend_crashed: flag(0),
                    runs_again: !flag(1),
                };
                if let Err(cut) = take_over(&mut state, evidence) {
                    state.end_after_close(cut);
                    break;
                }
            }
        }
        state.forward(Lsn(0), flag(4));
        state.to_server.clear();
    }
    state.end_as_the_backend_did();
    if is_framed {
        let sent: Vec<Message> = Message::all(&state.to_client).collect();
        assert!(sent.iter().all(|message| message.tag() != REPORT));
        assert_eq!(
            sent.iter().map(|message| message.0.len()).sum::<usize>(),
            state.to_client.len()
        );
    }
}

fn finding(bytes: &[u8]) -> Finding {
    // The request's number is small, or no finding would be about the running one.
    let high: &[u8] = if bytes.is_empty() { &[] } else { &[0; 7] };
    match Report::read(Message(&frame(REPORT, &[b"o", high, bytes]))) {
        Some(Report::Finding(commit)) => commit.map_or(Finding::Nothing, Finding::Commit),
        _ => Finding::Unknown,
    }
}

/// To a backend that has nothing to say against any request of the gate's.
fn take_over(state: &mut State, evidence: Evidence) -> Result<(), Cut> {
    state.obstacle().map_or(Ok(()), Err)?;
    state.settle(evidence)?;
    let script = state.script(&mut Shelf::default(), Nonce(0));
    (state.resume(&script, &frame(b'Z', &[b"I"]), Lsn(1))).map(drop)
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::SmallRng, seq::IndexedRandom};

    /// Runs `target` on `start` and some of `words`, with now and then a byte changed.
    fn shake(target: fn(&[u8]), start: &[u8], words: &[&[u8]]) {
        let mut random = SmallRng::seed_from_u64(0);
        for _ in 0..3000 {
            let mut input = start.to_vec();
            for _ in 0..random.random_range(0..12) {
                input.extend(*words.choose(&mut random).unwrap());
            }
            while !input.is_empty() && random.random_bool(0.5) {
                let index = random.random_range(0..input.len());
                input[index] = random.random();
            }
            target(&input);
        }
    }

    #[test]
    fn startup_packets() {
        let words: [&[u8]; 6] = [
            b"user\0a\0",
            b"_pq_.x\0y\0",
            b"devral.gate\0x\0",
            b"replication\0off\0",
            b"a\0\0",
            b"\0",
        ];
        shake(super::startup, b"\0\0\0\x20\0\x03\0\0user\0app\0", &words);
    }

    #[test]
    fn scram_messages() {
        let proof = b"\n,p=AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA=\n";
        shake(
            super::scram,
            b"\0n,,n=,r=a",
            &[proof, b",", b"\n", b"c=biws", b"SCRAM-SHA-256$1:a$b:c"],
        );
    }

    #[test]
    fn reports() {
        shake(
            super::report,
            b"",
            &[
                b"h",
                b"p",
                b"m",
                b"P",
                b"c",
                b"o",
                b"w",
                b"\0\0\0\0",
                b"C57P01\0",
                b"VFATAL\0",
            ],
        );
    }

    #[test]
    fn sessions() {
        let words: [&[u8]; 18] = [
            b"\0\x02Q\0",
            b"\0\x03Pa\0",
            b"\0\x01E",
            b"\0\x01S",
            b"\0\x01H",
            b"\x02\x011",
            b"\x02\x08CCOMMIT\0",
            b"\x02\x01G",
            b"\x02\x01E",
            b"\x02\x02ZI",
            b"\x02\x02ZT",
            b"\x02\x0ayc\0\0\0\0\0\0\0\0",
            b"\x04\x05D\0\x02\0\0",
            b"\x05\0",
            b"\x0e\x01S",
            b"\x02\x02ya",
            b"\x07\0",
            b"\x07\x06\x01w\0\0\0\0",
        ];
        shake(super::session, b"", &words);
    }
}
