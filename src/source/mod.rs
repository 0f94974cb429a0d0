//! Where issues come from: a forge, or a file that `gh` printed.

mod file;
mod sample;
mod spec;

pub use file::IssueListing;
pub use spec::Source;
