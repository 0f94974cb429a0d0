//! A training example with its features and its targets.

use super::{Example, features::Features};
use crate::similarity::index::Neighbours;

/// An example, its features and its binary targets.
pub struct Sample<'a> {
    pub example: Example<'a>,
    pub features: Features,
    pub targets: BinaryTargets,
    /// `None` except for the newest examples.
    pub neighbours: Option<Neighbours>,
}

/// The target of each binary classifier, by output index. `None` if it is unknown.
pub struct BinaryTargets(pub Vec<Option<bool>>);
