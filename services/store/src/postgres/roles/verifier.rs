//! SCRAM verifiers, which are what PostgreSQL stores of a password.

use base64::{Engine, prelude::BASE64_STANDARD as BASE64};
use hmac::{Hmac, KeyInit, Mac};
use sha2::{Digest, Sha256};

const ITERATIONS: u32 = 4096;
/// A role may store any count, and a check must not take any time.
const MOST_ITERATIONS: u32 = 1 << 20;

#[derive(Debug, Clone)]
pub struct Salt {
    iterations: u32,
    bytes: Vec<u8>,
}

pub struct Salted {
    pub verifier: String,
    /// In base 64. It is enough to log in with.
    pub client_key: String,
}

impl Salt {
    pub fn random() -> Self {
        Self {
            iterations: ITERATIONS,
            bytes: rand::random::<[u8; 16]>().into(),
        }
    }

    pub fn of(verifier: &str) -> Option<Self> {
        let fields: Vec<&str> = verifier.split(['$', ':']).collect();
        let ["SCRAM-SHA-256", iterations, salt, _, _] = fields[..] else {
            return None;
        };
        Some(Self {
            iterations: iterations.parse().ok().filter(|&n| n <= MOST_ITERATIONS)?,
            bytes: BASE64.decode(salt).ok()?,
        })
    }

    pub fn apply(&self, password: &str) -> Salted {
        // As in PostgreSQL, a password that cannot be normalised is taken as it is.
        let password = stringprep::saslprep(password).unwrap_or(password.into());
        let salted = pbkdf2::pbkdf2_hmac_array::<Sha256, 32>(
            password.as_bytes(),
            &self.bytes,
            self.iterations,
        );
        let [client_key, server_key] = ["Client Key", "Server Key"].map(|name| {
            let mac = Hmac::<Sha256>::new_from_slice(&salted).expect("HMAC takes any key");
            mac.chain_update(name).finalize().into_bytes()
        });
        Salted {
            verifier: format!(
                "SCRAM-SHA-256${}:{}${}:{}",
                self.iterations,
                BASE64.encode(&self.bytes),
                BASE64.encode(Sha256::digest(client_key)),
                BASE64.encode(server_key)
            ),
            client_key: BASE64.encode(client_key),
        }
    }
}

pub fn verifies(verifier: &str, password: &str) -> bool {
    Salt::of(verifier).is_some_and(|salt| salt.apply(password).verifier == verifier)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_same_password_fits_another_librarys_verifier() {
        for password in ["a'b:c$", "\u{2168}\u{a0}é", "\u{7}"] {
            let verifier = postgres_protocol::password::scram_sha_256(password.as_bytes());
            assert!(verifies(&verifier, password));
            assert!(!verifies(&verifier, "a'b:c"));
            let slow = verifier.replace("$4096:", "$2000000000:");
            assert!(!verifies(&slow, password));
        }
        assert!(!verifies("md5abc", "a'b:c$"));
    }
}
