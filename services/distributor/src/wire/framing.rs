//! Finds a response's content, and its end, in the bytes after its head.

use bytes::{Buf, Bytes};

use crate::refusal::Refusal::{self, BadResponse};

/// What comes next on the connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Framing {
    /// This many bytes of content, and then the end.
    Length(u64),
    UntilClose,
    ChunkSize,
    ChunkData(u64),
    ChunkEnd,
    Trailers,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Piece {
    Content(Bytes),
    NeedMore,
    End,
}

impl Framing {
    pub const ENDED: Self = Self::Length(0);

    /// Takes the next piece off the front of `input`. Trailers are dropped.
    pub fn next(&mut self, input: &mut Bytes) -> Result<Piece, Refusal> {
        loop {
            match self {
                Self::Length(0) => return Ok(Piece::End),
                Self::ChunkData(0) => *self = Self::ChunkEnd,
                _ if input.is_empty() => return Ok(Piece::NeedMore),
                Self::UntilClose => return Ok(Piece::Content(std::mem::take(input))),
                Self::Length(left) | Self::ChunkData(left) => {
                    let taken = (*left).min(input.len() as u64);
                    *left -= taken;
                    return Ok(Piece::Content(input.split_to(taken as usize)));
                }
                Self::ChunkSize | Self::ChunkEnd | Self::Trailers => {
                    let Some(end) = input.iter().position(|byte| *byte == b'\n') else {
                        return Ok(Piece::NeedMore);
                    };
                    *self = self.after(&input[..=end])?;
                    input.advance(end + 1);
                }
            }
        }
    }

    fn after(self, line: &[u8]) -> Result<Self, Refusal> {
        match (self, line) {
            (Self::ChunkEnd, b"\r\n") => Ok(Self::ChunkSize),
            (Self::Trailers, b"\r\n") => Ok(Self::ENDED),
            (Self::Trailers, _) => Ok(Self::Trailers),
            (Self::ChunkSize, [first, ..]) if first.is_ascii_hexdigit() => {
                match httparse::parse_chunk_size(line) {
                    Ok(httparse::Status::Complete((_, 0))) => Ok(Self::Trailers),
                    Ok(httparse::Status::Complete((_, size))) => Ok(Self::ChunkData(size)),
                    _ => Err(BadResponse),
                }
            }
            _ => Err(BadResponse),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// The content and what follows it, or `None` if the body never ends.
    fn decode(wire: &[u8], read_size: usize) -> Result<Option<[Vec<u8>; 2]>, Refusal> {
        let (mut framing, mut input) = (Framing::ChunkSize, Bytes::new());
        let (mut content, mut reads) = (Vec::new(), wire.chunks(read_size));
        loop {
            match framing.next(&mut input)? {
                Piece::Content(bytes) => content.extend(bytes),
                Piece::NeedMore => match reads.next() {
                    Some(read) => input = [&input, read].concat().into(),
                    None => return Ok(None),
                },
                Piece::End => {
                    let rest = input.iter().chain(reads.flatten()).copied().collect();
                    return Ok(Some([content, rest]));
                }
            }
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn chunks_decode_the_same_however_the_reads_fall(
            chunks in prop::collection::vec(prop::collection::vec(any::<u8>(), 1..40), 0..6),
            read_size in 1..60_usize,
        ) {
            let mut wire = Vec::new();
            for chunk in &chunks {
                wire.extend(format!("{:X};note=1\r\n", chunk.len()).bytes());
                wire.extend(chunk.iter().chain(b"\r\n"));
            }
            wire.extend(b"0\r\nchecksum: 1\r\n\r\n");
            prop_assert_eq!(decode(&wire[..wire.len() - 1], read_size), Ok(None));
            wire.extend(b"next");
            let expected = [chunks.concat(), b"next".to_vec()];
            prop_assert_eq!(decode(&wire, read_size), Ok(Some(expected)));
        }
    }

    #[test]
    fn a_malformed_chunk_is_an_error() {
        for wire in [
            "\r\n\r\n",
            "zz\r\n",
            "1\r\nab\r\n",
            "1\na\r\n",
            "fffffffffffffffff\r\n",
        ] {
            assert_eq!(decode(wire.as_bytes(), 64), Err(BadResponse), "{wire:?}");
        }
    }
}
