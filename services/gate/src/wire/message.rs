//! Messages: a tag, a length and a body.

/// The tag and the length.
pub const HEADER: usize = 5;

/// The bytes of one message, from its tag on.
#[derive(Debug, Clone, Copy)]
pub struct Message<'a>(pub &'a [u8]);

impl<'a> Message<'a> {
    /// The message that `bytes` start with, if they hold all of it.
    pub fn first(bytes: &'a [u8]) -> Option<Self> {
        bytes.get(..length(bytes)?).map(Self)
    }

    /// The whole messages that `bytes` start with.
    pub fn all(mut bytes: &'a [u8]) -> impl Iterator<Item = Self> {
        std::iter::from_fn(move || {
            let message = Self::first(bytes)?;
            bytes = &bytes[message.0.len()..];
            Some(message)
        })
    }

    pub fn tag(self) -> u8 {
        self.0[0]
    }

    pub fn body(self) -> &'a [u8] {
        &self.0[HEADER..]
    }
}

/// The size of the message that `bytes` start with, once they hold its header. A length under 4 is
/// invalid, and the server ends the session over it.
pub fn length(bytes: &[u8]) -> Option<usize> {
    let [_, length @ ..] = *bytes.first_chunk::<HEADER>()?;
    Some((u32::from_be_bytes(length) as usize + 1).max(HEADER))
}

pub fn frame(tag: u8, parts: &[&[u8]]) -> Vec<u8> {
    let body: Vec<u8> = parts.concat();
    [&[tag], &(body.len() as u32 + 4).to_be_bytes()[..], &body].concat()
}

/// The string that `bytes` start with, and what follows its terminator.
pub fn split_text(bytes: &[u8]) -> (&[u8], &[u8]) {
    let mut halves = bytes.splitn(2, |&byte| byte == 0);
    let text: &[u8] = halves.next().unwrap_or_default();
    (text, halves.next().unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_messages_are_found() {
        let bytes = [frame(b'Q', &[b"a", b"\0"]), frame(b'S', &[])].concat();
        let tags = |end| Vec::from_iter(Message::all(&bytes[..end]).map(Message::tag));
        assert_eq!(
            [tags(6), tags(7), tags(11), tags(12)],
            [&b""[..], b"Q", b"Q", b"QS"]
        );
    }

    #[test]
    fn a_length_too_small_to_be_true_still_moves_on() {
        assert_eq!(Message::all(&[0; 10]).count(), 2);
    }
}
