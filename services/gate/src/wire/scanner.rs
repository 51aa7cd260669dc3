//! Finds the ends of messages in a stream that arrives in arbitrary pieces, in constant memory.

/// The tag and the length.
pub const HEADER: usize = 5;
/// How much of a body's start is kept: enough for the longest cancel key, and to reach an error's code.
const HEAD: usize = 260;
/// How much of a body's end is kept: enough for a notice's last field, the routine.
const TAIL: usize = 24;

/// A message whose last byte has arrived.
#[derive(Debug)]
pub struct Message<'a> {
    pub tag: u8,
    /// Where it starts in this piece, or `None` if it started in an earlier one.
    pub start: Option<usize>,
    /// At least the first [`HEAD`] bytes of the body.
    pub head: &'a [u8],
    /// At least the last [`TAIL`] bytes of the body.
    pub tail: &'a [u8],
}

/// What is kept of a message that straddles pieces.
#[derive(Debug, Default)]
pub struct Scanner {
    header: [u8; HEADER],
    header_seen: usize,
    body_left: usize,
    head: Vec<u8>,
    tail: Vec<u8>,
}

impl Scanner {
    /// Whether everything so far was whole messages.
    pub fn between_messages(&self) -> bool {
        self.header_seen == 0
    }

    pub fn scan(&mut self, piece: &[u8], mut found: impl FnMut(Message)) {
        let mut at = 0;
        if !self.between_messages() {
            let Some(used) = self.absorb(piece) else {
                return;
            };
            found(Message {
                tag: self.header[0],
                start: None,
                head: &self.head,
                tail: &self.tail,
            });
            self.header_seen = 0;
            self.head.clear();
            self.tail.clear();
            at = used;
        }
        while let Some((&header, rest)) = piece[at..].split_first_chunk()
            && let Some(body) = rest.get(..body_length(header))
        {
            found(Message {
                tag: header[0],
                start: Some(at),
                head: body,
                tail: body,
            });
            at += HEADER + body.len();
        }
        self.absorb(&piece[at..]);
    }

    /// Adds to the unfinished message. If that finishes it, returns how many bytes it took.
    fn absorb(&mut self, piece: &[u8]) -> Option<usize> {
        let (header, rest) = piece.split_at(piece.len().min(HEADER - self.header_seen));
        self.header[self.header_seen..][..header.len()].copy_from_slice(header);
        self.header_seen += header.len();
        if self.header_seen < HEADER {
            return None;
        }
        if !header.is_empty() {
            self.body_left = body_length(self.header);
        }
        let body = &rest[..rest.len().min(self.body_left)];
        self.body_left -= body.len();
        self.head
            .extend_from_slice(&body[..body.len().min(HEAD - self.head.len())]);
        self.tail
            .extend_from_slice(&body[body.len().saturating_sub(TAIL)..]);
        self.tail.drain(..self.tail.len().saturating_sub(TAIL));
        (self.body_left == 0).then_some(header.len() + body.len())
    }
}

/// A length under 4 is invalid, and the server ends the session over it.
pub fn body_length([_, length @ ..]: [u8; HEADER]) -> usize {
    (u32::from_be_bytes(length) as usize).saturating_sub(4)
}

#[cfg(test)]
pub(crate) mod tests {
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

    use super::*;

    pub fn frame(tag: u8, body: &[u8]) -> Vec<u8> {
        [&[tag], &(body.len() as u32 + 4).to_be_bytes()[..], body].concat()
    }

    pub fn seeded() -> ProptestConfig {
        ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        }
    }

    fn ends(head: &[u8], tail: &[u8]) -> (Vec<u8>, Vec<u8>) {
        (
            head[..head.len().min(HEAD)].to_vec(),
            tail[tail.len().saturating_sub(TAIL)..].to_vec(),
        )
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn finds_the_same_messages_however_the_stream_is_cut(
            messages in vec((any::<u8>(), prop_oneof![vec(any::<u8>(), 0..4), vec(any::<u8>(), 0..400)]), 0..8),
            sizes in vec(prop_oneof![1..8usize, 1..900usize], 1..10),
        ) {
            let mut stream = Vec::new();
            let mut boundaries = vec![0];
            for (tag, body) in &messages {
                stream.extend(frame(*tag, body));
                boundaries.push(stream.len());
            }
            let (mut scanner, mut seen, mut at) = (Scanner::default(), Vec::new(), 0);
            for size in sizes.iter().cycle() {
                let end = stream.len().min(at + size);
                scanner.scan(&stream[at..end], |message| {
                    assert_eq!(message.start, boundaries[seen.len()].checked_sub(at));
                    seen.push((message.tag, ends(message.head, message.tail)));
                });
                prop_assert_eq!(scanner.between_messages(), boundaries.contains(&end));
                prop_assert_eq!(seen.len(), boundaries[1..].iter().filter(|&&boundary| boundary <= end).count());
                at = end;
                if at == stream.len() {
                    break;
                }
            }
            let sent: Vec<_> = messages.iter().map(|(tag, body)| (*tag, ends(body, body))).collect();
            prop_assert_eq!(seen, sent);
        }

        #[test]
        fn garbage_costs_bounded_memory(pieces in vec(vec(any::<u8>(), 0..600), 0..8)) {
            let mut scanner = Scanner::default();
            for piece in pieces {
                scanner.scan(&piece, |_| {});
                prop_assert!(scanner.head.len() <= HEAD && scanner.tail.len() <= TAIL);
            }
        }
    }
}
