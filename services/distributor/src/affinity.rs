//! The cookie that keeps a client on one replica.
//!
//! It holds a keyed hash of the replica's address. Distributors with the same key agree on it with
//! no shared state. A plain hash would not do: a network has few enough addresses to try them all.

use std::net::SocketAddr;

use hmac::{Hmac, KeyInit, Mac};
use hyper::HeaderMap;
use hyper::header::{COOKIE, HeaderValue};
use sha2::Sha256;

const NAME: &str = "devral_affinity";
const SHORTEST_KEY: usize = 16;

#[derive(Clone)]
pub struct Key(Hmac<Sha256>);

/// What clients know a replica by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Token(u128);

impl Key {
    /// `None` if `secret` is short enough to guess.
    pub fn new(secret: &str) -> Option<Self> {
        let key: Hmac<Sha256> = Hmac::new_from_slice(secret.as_bytes()).ok()?;
        (secret.len() >= SHORTEST_KEY).then_some(Self(key))
    }

    pub fn token(&self, replica: SocketAddr) -> Token {
        let hash = self.0.clone().chain_update(replica.to_string()).finalize();
        let hash: [u8; 32] = hash.into_bytes().into();
        Token(u128::from_be_bytes(std::array::from_fn(|at| hash[at])))
    }
}

impl Token {
    /// The one in a request's cookies. Other cookies may hold any bytes.
    pub fn of(request: &HeaderMap) -> Option<Self> {
        let lines = request.get_all(COOKIE).into_iter();
        lines
            .flat_map(|line| line.as_bytes().split(|byte| *byte == b';'))
            .find_map(|cookie| {
                let cookie: &str = str::from_utf8(cookie).ok()?.trim_ascii();
                let value: &str = cookie.strip_prefix(NAME)?.strip_prefix('=')?;
                u128::from_str_radix(value, 16).ok().map(Self)
            })
    }

    /// The value of a `Set-Cookie` header.
    pub fn cookie(self, over_https: bool) -> HeaderValue {
        let secure: &str = if over_https { "; Secure" } else { "" };
        let token: u128 = self.0;
        format!("{NAME}={token:032x}; Path=/; HttpOnly; SameSite=Lax{secure}")
            .try_into()
            .expect("it is printable ASCII")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn token(key: &str, address: &str) -> Token {
        Key::new(key).unwrap().token(address.parse().unwrap())
    }

    /// A new release must not move clients. The value is that of `openssl dgst -sha256 -hmac`.
    #[test]
    fn a_token_is_the_keyed_hash_of_the_address() {
        let known = token("0123456789abcdef", "192.0.2.1:80");
        assert_eq!(known, Token(0x46195285bf4bd1688271b6ef07f99509));
        assert_ne!(known, token("0123456789abcdeg", "192.0.2.1:80"));
        assert_ne!(known, token("0123456789abcdef", "192.0.2.1:81"));
    }

    #[test]
    fn the_cookie_is_found_among_any_others() {
        for (lines, expected) in [
            (&[&b"devral_affinity=1f"[..]][..], Some(Token(31))),
            (&[b"a=\xff; devral_affinity=1f;b"], Some(Token(31))),
            (&[b"devral_affinity=", b"devral_affinity=2"], Some(Token(2))),
            (&[b"my_devral_affinity=1; devral_affinity2=1"], None),
            (&[b"devral_affinity=192.0.2.1:80"], None),
        ] {
            let field = |line: &&[u8]| (COOKIE, HeaderValue::from_bytes(line).unwrap());
            assert_eq!(Token::of(&lines.iter().map(field).collect()), expected);
        }
    }
}
