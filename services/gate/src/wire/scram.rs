//! SCRAM-SHA-256 (RFC 5802 and 7677), as PostgreSQL speaks it: towards a client from the stored
//! verifier, and towards a backend from the key that the client has proved.
//!
//! The exchange is written out here because no SCRAM library gives a server that key.

use base64::{Engine, prelude::BASE64_STANDARD as BASE64};
use bytes::Buf;
use hmac::{Hmac, KeyInit, Mac};
use sha2::{Digest, Sha256, Sha384, Sha512};
use subtle::ConstantTimeEq;

use super::{
    error::Fatal,
    message::{frame, split_text},
};

const PLAIN: &[u8] = b"SCRAM-SHA-256";
const BOUND: &[u8] = b"SCRAM-SHA-256-PLUS";
const BINDING: &str = "p=tls-server-end-point";

/// The kinds of Authentication message.
pub const SASL: u32 = 10;
pub const SASL_CONTINUE: u32 = 11;
pub const SASL_FINAL: u32 = 12;

type Key = [u8; 32];

/// What PostgreSQL stores of a password.
pub struct Verifier {
    iterations: String,
    salt: String,
    stored_key: Key,
    server_key: Key,
    former: Option<Former>,
}

/// An earlier password with the same salt, which stands for the present one.
struct Former {
    stored_key: Key,
    server_key: Key,
    present_client_key: Key,
}

impl Verifier {
    pub fn parse(stored: &str) -> Option<Self> {
        let fields: Vec<&str> = stored.split(['$', ':']).collect();
        let ["SCRAM-SHA-256", iterations, salt, stored_key, server_key] = fields[..] else {
            return None;
        };
        Some(Self {
            iterations: iterations.into(),
            salt: salt.into(),
            stored_key: decode_key(stored_key)?,
            server_key: decode_key(server_key)?,
            former: None,
        })
    }

    pub fn also_accept(&mut self, former: &str, present_client_key: &str) {
        let parts = Self::parse(former).zip(decode_key(present_client_key));
        self.former = parts.map(|(former, present_client_key)| Former {
            stored_key: former.stored_key,
            server_key: former.server_key,
            present_client_key,
        });
    }

    /// The present password's keys, for one who has those of the former.
    pub fn renew(&self, keys: &Keys) -> Option<Keys> {
        let former: &Former = self.former.as_ref()?;
        keys.fit(&former.stored_key).then_some(Keys {
            client_key: former.present_client_key,
            server_key: self.server_key,
        })
    }

    /// One that no password fits, for a role that cannot log in. It must not show that.
    pub fn decoy(secret: Key) -> Self {
        Self {
            iterations: "4096".into(),
            salt: BASE64.encode(&secret[..16]),
            stored_key: [0; 32],
            server_key: [0; 32],
            former: None,
        }
    }
}

/// All that it takes to log in as a role, for as long as its password stays.
#[derive(Clone)]
pub struct Keys {
    client_key: Key,
    server_key: Key,
}

impl Keys {
    fn fit(&self, stored_key: &Key) -> bool {
        Sha256::digest(self.client_key).ct_eq(stored_key).into()
    }
}

/// The first message to a client. With TLS it may bind the exchange to the certificate.
pub fn offer(has_tls: bool) -> Vec<u8> {
    let bound: &[&[u8]] = if has_tls { &[BOUND, b"\0"] } else { &[] };
    authentication(SASL, &[&bound.concat(), PLAIN, b"\0\0"].concat())
}

/// The server's half, once the client has spoken first.
pub struct Challenge {
    verifier: Verifier,
    /// Any of these, in base 64, may be what the client binds to.
    bindings: Vec<String>,
    nonce: String,
    client_first: String,
    server_first: String,
}

impl Challenge {
    /// `initial` is the body of a SASLInitialResponse.
    pub fn new(
        verifier: Verifier,
        certificate: Option<&[u8]>,
        initial: &[u8],
        own_nonce: &[u8],
    ) -> Result<Self, Fatal> {
        let (mechanism, mut rest) = split_text(initial);
        if rest.try_get_u32().ok() != Some(rest.len() as u32) {
            return Err(Fatal::MalformedScram);
        }
        let certificate: Option<&[u8]> = match (mechanism, certificate) {
            (PLAIN, Some(_)) if rest.starts_with(b"y") => return Err(Fatal::BindingDowngraded),
            (PLAIN, _) => None,
            (BOUND, Some(certificate)) => Some(certificate),
            _ => return Err(Fatal::UnknownMechanism),
        };
        let fields: Vec<&str> = text(rest)?.splitn(3, ',').collect();
        let (flag, client_first): (&str, &str) = match (&fields[..], certificate) {
            (&[flag @ ("n" | "y"), "", bare], None) | (&[flag @ BINDING, "", bare], Some(_)) => {
                (flag, bare)
            }
            _ => return Err(Fatal::MalformedScram),
        };
        // The name in it is ignored, as by PostgreSQL: the startup packet has named the role.
        let [_, nonce] = attributes(client_first, ["n=", "r="])?;
        if nonce.is_empty() || !nonce.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(Fatal::MalformedScram);
        }
        let nonce: String = format!("{nonce}{}", BASE64.encode(own_nonce));
        let bind = |data: Vec<u8>| BASE64.encode([flag.as_bytes(), b",,", &data].concat());
        Ok(Self {
            bindings: certificate
                .map_or(vec![Vec::new()], hashes)
                .into_iter()
                .map(bind)
                .collect(),
            server_first: format!("r={nonce},s={},i={}", verifier.salt, verifier.iterations),
            client_first: client_first.into(),
            nonce,
            verifier,
        })
    }

    pub fn message(&self) -> Vec<u8> {
        authentication(SASL_CONTINUE, self.server_first.as_bytes())
    }

    /// The keys and the last message for the client, or nothing if its password is wrong.
    pub fn judge(&self, response: &[u8]) -> Result<Option<(Keys, Vec<u8>)>, Fatal> {
        let (client_final, proof) = text(response)?
            .rsplit_once(",p=")
            .ok_or(Fatal::MalformedScram)?;
        let [binding, nonce] = attributes(client_final, ["c=", "r="])?;
        let proof: Key = decode_key(proof)
            .filter(|_| nonce == self.nonce)
            .ok_or(Fatal::MalformedScram)?;
        if !self.bindings.iter().any(|expected| expected == binding) {
            return Err(Fatal::BindingFailed);
        }
        let transcript: String = [&self.client_first, &self.server_first, client_final].join(",");
        let proved = |stored_key: &Key, server_key: Key| {
            let keys = Keys {
                client_key: xor(proof, sign(stored_key, &transcript)),
                server_key,
            };
            let last: Vec<u8> =
                authentication(SASL_FINAL, signature(&server_key, &transcript).as_bytes());
            keys.fit(stored_key).then_some((keys, last))
        };
        let verifier: &Verifier = &self.verifier;
        Ok(
            proved(&verifier.stored_key, verifier.server_key).or_else(|| {
                let former: &Former = verifier.former.as_ref()?;
                let (keys, last) = proved(&former.stored_key, former.server_key)?;
                Some((verifier.renew(&keys)?, last))
            }),
        )
    }
}

/// The client's half, towards a backend. It binds to no channel, as the gate has verified the node's
/// certificate.
pub struct Claim<'a> {
    keys: &'a Keys,
    client_first: String,
    /// What the server's last message must be.
    expected: Option<String>,
}

impl<'a> Claim<'a> {
    pub fn new(keys: &'a Keys, nonce: &[u8]) -> Self {
        Self {
            keys,
            client_first: format!("n=,r={}", BASE64.encode(nonce)),
            expected: None,
        }
    }

    pub fn first(&self) -> Vec<u8> {
        let first: String = format!("n,,{}", self.client_first);
        frame(
            b'p',
            &[
                PLAIN,
                b"\0",
                &(first.len() as u32).to_be_bytes(),
                first.as_bytes(),
            ],
        )
    }

    /// If the password has changed since the keys were proved, PostgreSQL refuses this.
    pub fn respond(&mut self, server_first: &[u8]) -> Option<Vec<u8>> {
        let server_first: &str = text(server_first).ok()?;
        let [nonce] = attributes(server_first, ["r="]).ok()?;
        let client_final: String = format!("c=biws,r={nonce}");
        let transcript: String = [&self.client_first, server_first, &client_final].join(",");
        let Keys {
            client_key,
            server_key,
        } = self.keys;
        let proof: Key = xor(
            *client_key,
            sign(&Sha256::digest(client_key).into(), &transcript),
        );
        self.expected = Some(signature(server_key, &transcript));
        Some(frame(
            b'p',
            &[
                client_final.as_bytes(),
                b",p=",
                BASE64.encode(proof).as_bytes(),
            ],
        ))
    }

    pub fn accepts(&self, server_final: &[u8]) -> bool {
        self.expected.as_ref().map(String::as_bytes) == Some(server_final)
    }
}

/// A client hashes the certificate as its signature does. Each of those hashes is as good a binding.
fn hashes(certificate: &[u8]) -> Vec<Vec<u8>> {
    vec![
        Sha256::digest(certificate).to_vec(),
        Sha384::digest(certificate).to_vec(),
        Sha512::digest(certificate).to_vec(),
    ]
}

/// The values of the attributes that a message must start with. Extensions may follow.
fn attributes<'a, const N: usize>(
    message: &'a str,
    names: [&str; N],
) -> Result<[&'a str; N], Fatal> {
    let values = message
        .split(',')
        .zip(names)
        .map_while(|(field, name)| field.strip_prefix(name));
    Vec::from_iter(values)
        .try_into()
        .map_err(|_| Fatal::MalformedScram)
}

fn text(bytes: &[u8]) -> Result<&str, Fatal> {
    str::from_utf8(bytes).map_err(|_| Fatal::MalformedScram)
}

fn decode_key(text: &str) -> Option<Key> {
    BASE64.decode(text).ok()?.try_into().ok()
}

fn sign(key: &Key, transcript: &str) -> Key {
    let mac = Hmac::<Sha256>::new_from_slice(key).expect("HMAC takes a key of any length");
    mac.chain_update(transcript).finalize().into_bytes().into()
}

fn signature(server_key: &Key, transcript: &str) -> String {
    format!("v={}", BASE64.encode(sign(server_key, transcript)))
}

fn xor(left: Key, right: Key) -> Key {
    std::array::from_fn(|index| left[index] ^ right[index])
}

fn authentication(kind: u32, data: &[u8]) -> Vec<u8> {
    frame(b'R', &[&kind.to_be_bytes(), data])
}

#[cfg(test)]
mod tests {
    use std::sync::LazyLock;

    use postgres_protocol::{
        authentication::sasl::{ChannelBinding, ScramSha256},
        password::scram_sha_256,
    };

    use super::*;

    const CERTIFICATE: &[u8] = b"a certificate";
    static STORED: LazyLock<String> = LazyLock::new(|| scram_sha_256("p\u{e4}ss word".as_bytes()));

    fn challenge(
        certificate: Option<&[u8]>,
        mechanism: &[u8],
        first: &[u8],
    ) -> Result<Challenge, Fatal> {
        let initial = [mechanism, b"\0", &(first.len() as u32).to_be_bytes(), first].concat();
        Challenge::new(
            Verifier::parse(&STORED).unwrap(),
            certificate,
            &initial,
            b"nonce",
        )
    }

    /// With another project's client.
    fn log_in(
        password: &str,
        tls: Option<&[u8]>,
        mechanism: &[u8],
        binding: ChannelBinding,
    ) -> Result<Option<Keys>, Fatal> {
        let mut client = ScramSha256::new(password.as_bytes(), binding);
        let challenge = challenge(tls, mechanism, client.message())?;
        client.update(&challenge.message()[9..]).unwrap();
        Ok(challenge.judge(client.message())?.map(|(keys, last)| {
            client.finish(&last[9..]).unwrap();
            keys
        }))
    }

    fn bound_to(certificate: &[u8]) -> ChannelBinding {
        ChannelBinding::tls_server_end_point(Sha256::digest(certificate).to_vec())
    }

    #[test]
    fn the_key_that_a_client_proves_logs_in_again_without_the_password() {
        let keys = log_in(
            "p\u{e4}ss word",
            Some(CERTIFICATE),
            BOUND,
            bound_to(CERTIFICATE),
        );
        let keys = keys.unwrap().unwrap();
        let mut claim = Claim::new(&keys, b"other");
        let verifier = Verifier::parse(&STORED).unwrap();
        let server = Challenge::new(verifier, None, &claim.first()[5..], b"n").unwrap();
        assert!(!claim.accepts(b""));
        let response = claim.respond(&server.message()[9..]).unwrap();
        let (_, last) = server.judge(&response[5..]).unwrap().unwrap();
        assert!(claim.accepts(&last[9..]) && !claim.accepts(b"v=AAAA"));
    }

    #[test]
    fn a_wrong_password_or_channel_is_refused() {
        let attempt = |tls, mechanism, binding| {
            log_in("wrong", tls, mechanism, binding).map(|keys| keys.is_some())
        };
        let tls = Some(CERTIFICATE);
        assert_eq!(
            attempt(None, PLAIN, ChannelBinding::unrequested()),
            Ok(false)
        );
        assert_eq!(
            attempt(tls, PLAIN, ChannelBinding::unsupported()),
            Ok(false)
        );
        assert_eq!(
            attempt(tls, BOUND, bound_to(b"a relay's")),
            Err(Fatal::BindingFailed)
        );
        assert_eq!(
            attempt(tls, PLAIN, ChannelBinding::unrequested()),
            Err(Fatal::BindingDowngraded)
        );
        assert_eq!(
            attempt(None, BOUND, bound_to(CERTIFICATE)),
            Err(Fatal::UnknownMechanism)
        );
        assert_eq!(
            attempt(tls, BOUND, ChannelBinding::unsupported()),
            Err(Fatal::MalformedScram)
        );
    }

    #[test]
    fn malformed_messages_are_refused() {
        for first in [
            "",
            "n,,",
            "n,a=b,n=,r=a",
            "n,,m=x,n=,r=a",
            "n,,n=,r=",
            "n,,n=,r=a b",
            "q,,n=,r=a",
        ] {
            assert_eq!(
                challenge(None, PLAIN, first.as_bytes()).err(),
                Some(Fatal::MalformedScram),
                "{first}"
            );
        }
        let challenge = challenge(None, PLAIN, b"n,,n=,r=a").unwrap();
        let (nonce, proof) = (&challenge.nonce, BASE64.encode([0; 32]));
        for last in [
            format!("c=biws,r={nonce}"),
            format!("c=biws,r={nonce},p=AAAA"),
            format!("c=biws,r=a,p={proof}"),
            format!("r={nonce},p={proof}"),
        ] {
            assert_eq!(
                challenge.judge(last.as_bytes()).err(),
                Some(Fatal::MalformedScram),
                "{last}"
            );
        }
    }

    #[test]
    fn only_a_scram_verifier_is_one() {
        assert!(
            Verifier::parse("md5abc").is_none()
                && Verifier::parse("SCRAM-SHA-256$1:a$b:c").is_none()
        );
    }
}
