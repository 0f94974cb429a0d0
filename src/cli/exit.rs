//! The exit status of a command that ran to completion.

use std::process::ExitCode;

/// A command that could not run returns an error instead, for exit status 2.
#[derive(Clone, Copy, PartialEq)]
pub enum ExitStatus {
    /// Exit status 0.
    Success,
    /// Exit status 1: a check failed, a review was rejected, or work remains.
    Failure,
}

impl ExitStatus {
    /// `Success` if `condition` holds.
    pub fn from_condition(condition: bool) -> Self {
        if condition { Self::Success } else { Self::Failure }
    }

    /// Returns `Success` if both `self` and `other` are `Success`.
    pub fn and(self, other: Self) -> Self {
        if self == Self::Success { other } else { self }
    }
}

impl From<ExitStatus> for ExitCode {
    fn from(exit: ExitStatus) -> Self {
        match exit {
            ExitStatus::Success => Self::SUCCESS,
            ExitStatus::Failure => Self::FAILURE,
        }
    }
}
