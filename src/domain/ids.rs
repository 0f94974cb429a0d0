//! The numbers that identify an issue and a receipt.

use std::{
    fmt,
    num::ParseIntError,
    ops::{Add, Sub},
    str::FromStr,
};

use serde::{Deserialize, Serialize};

/// Declares a newtype that is stored, parsed and displayed as its integer.
macro_rules! integer_id {
    ($(#[$doc:meta])* $name:ident($integer:ty)) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(transparent)]
        #[cfg_attr(test, derive(ts_rs::TS))]
        pub struct $name(pub $integer);

        impl $name {
            /// Zero, which identifies nothing, and sorts before every real value.
            pub const NONE: Self = Self(0);
            /// Sorts after every real value.
            pub const MAX: Self = Self(<$integer>::MAX);
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                self.0.fmt(f)
            }
        }

        impl FromStr for $name {
            type Err = ParseIntError;

            fn from_str(digits: &str) -> Result<Self, ParseIntError> {
                digits.parse().map(Self)
            }
        }
    };
}

integer_id! {
    /// The number of an issue or a pull request in its repository.
    IssueNumber(u64)
}

integer_id! {
    /// A receipt's line number in the ledger, from 1.
    Seq(u32)
}

impl Seq {
    /// The first line.
    pub const FIRST: Self = Self(1);

    /// Iterates from this `Seq` to `last`, inclusive.
    pub fn iter_through(self, last: Self) -> impl DoubleEndedIterator<Item = Self> + Clone {
        (self.0..=last.0).map(Self)
    }

    /// Iterates from this `Seq` upwards, without end.
    pub fn iter_from(self) -> impl Iterator<Item = Self> + Clone {
        (self.0..).map(Self)
    }

    /// As an index, or as the count of lines up to and including this one.
    pub fn as_usize(self) -> usize {
        self.0 as usize
    }
}

/// Adds a number of lines, saturating at [`Seq::MAX`].
impl Add<u32> for Seq {
    type Output = Self;

    fn add(self, line_count: u32) -> Self {
        Self(self.0.saturating_add(line_count))
    }
}

/// Subtracts a number of lines, saturating at [`Seq::NONE`].
impl Sub<u32> for Seq {
    type Output = Self;

    fn sub(self, line_count: u32) -> Self {
        Self(self.0.saturating_sub(line_count))
    }
}
