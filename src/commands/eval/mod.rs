//! Replays issues that maintainers have labelled, to measure each model's accuracy.

mod comparison;
mod evaluate;
mod run;
mod score;
mod snapshot;

pub use comparison::Comparison;
pub use evaluate::{SampleSelection, evaluate_models};
pub use run::EvaluationRun;
pub use score::{Score, read_predictions};
pub use snapshot::{SnapshotChange, SnapshotEntry, diff_snapshots, read_snapshot, write_snapshot};
