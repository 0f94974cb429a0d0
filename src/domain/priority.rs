//! How urgent an issue is.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

/// A level from 1 (most urgent) to 5.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "u8")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Priority(u8);

/// The error for a value outside 1 to 5.
#[derive(Debug, thiserror::Error)]
#[error("a priority is a number from 1 (most urgent) to 5")]
pub struct InvalidPriority;

impl Priority {
    /// The most urgent level.
    pub const HIGHEST: Self = Self(1);
    /// The last level that counts as urgent.
    pub const HIGH: Self = Self(2);
    /// The least urgent level.
    pub const LOWEST: Self = Self(5);

    /// The valid level that is nearest to `level`.
    pub fn from_clamped(level: u8) -> Self {
        Self(level.clamp(Self::HIGHEST.0, Self::LOWEST.0))
    }

    /// The level as a number.
    pub fn get(self) -> u8 {
        self.0
    }

    /// Whether it is 1 or 2.
    pub fn is_urgent(self) -> bool {
        self <= Self::HIGH
    }
}

impl TryFrom<u8> for Priority {
    type Error = InvalidPriority;

    fn try_from(level: u8) -> Result<Self, InvalidPriority> {
        if (Self::HIGHEST.0..=Self::LOWEST.0).contains(&level) { Ok(Self(level)) } else { Err(InvalidPriority) }
    }
}

impl FromStr for Priority {
    type Err = InvalidPriority;

    fn from_str(text: &str) -> Result<Self, InvalidPriority> {
        text.parse::<u8>().or(Err(InvalidPriority))?.try_into()
    }
}

impl fmt::Display for Priority {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}
