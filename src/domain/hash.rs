//! SHA-256, which chains the ledger's lines and names its stored texts.

use std::{fmt, str::FromStr};

use sha2::{Digest, Sha256};

use super::serde_text::stored_as_text;

/// A SHA-256 digest. The default, all zeros, is the `prev` of a ledger's first line.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(test, derive(ts_rs::TS), ts(type = "string"))]
pub struct Hash([u8; 32]);

impl Hash {
    /// Returns the SHA-256 of `bytes`.
    pub fn digest(bytes: impl AsRef<[u8]>) -> Self {
        Self(Sha256::digest(bytes).into())
    }

    /// Returns the SHA-256 of `line` followed by a newline.
    pub fn digest_line(line: &[u8]) -> Self {
        Self(Sha256::new().chain_update(line).chain_update(b"\n").finalize().into())
    }

    /// Returns the hexadecimal digits without allocating, since `verify` compares a million of them.
    pub fn to_hex(&self) -> [u8; 64] {
        let mut digits = [0; 64];
        hex::encode_to_slice(self.0, &mut digits).expect("32 bytes have 64 digits");
        digits
    }

    /// Returns the first eight bytes as a big-endian integer.
    pub fn to_key(&self) -> u64 {
        self.0[..8].iter().fold(0, |key, byte| key << 8 | u64::from(*byte))
    }

    /// Returns the first 16 digits. They detect a change, but do not resist forgery.
    pub fn to_short_hex(&self) -> String {
        hex::encode(&self.0[..8])
    }
}

impl fmt::Display for Hash {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

impl FromStr for Hash {
    type Err = &'static str;

    fn from_str(digits: &str) -> Result<Self, Self::Err> {
        hex::FromHex::from_hex(digits).map(Self).or(Err("expected a SHA-256 of 64 hexadecimal digits"))
    }
}

stored_as_text!(Hash);
