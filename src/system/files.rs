//! Reads and writes users' files. A text file is read in any encoding that has a byte order mark, or else as UTF-8.

use std::{
    fs::{File, Permissions},
    io::{BufReader, Read},
    os::unix::fs::PermissionsExt,
    path::Path,
};

use anyhow::{Context, Result, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;

/// The limit for settings, comments and checkpoints.
pub const MAX_SMALL_FILE_BYTES: u64 = 1 << 20;
/// The limit for files of issues and for logs.
pub const MAX_LARGE_FILE_BYTES: u64 = 1 << 30;

/// Returns a reader that yields UTF-8 without a byte order mark. Fails if the file exceeds `max_bytes`.
pub fn open_text_file(path: &Path, max_bytes: u64) -> Result<BufReader<impl Read + use<>>> {
    let file = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
    let metadata = file.metadata()?;
    ensure!(!metadata.is_dir(), "{} is a directory, but a file is expected", path.display());
    ensure!(metadata.len() <= max_bytes, "{} exceeds the limit of {} MiB", path.display(), max_bytes >> 20);
    Ok(BufReader::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file.take(max_bytes))))
}

/// Reads a whole file of at most [`MAX_SMALL_FILE_BYTES`].
pub fn read_text_file(path: &Path) -> Result<String> {
    std::io::read_to_string(open_text_file(path, MAX_SMALL_FILE_BYTES)?)
        .with_context(|| format!("cannot read {} as text: save it as UTF-8", path.display()))
}

/// Replaces `path` with `content` through a temporary file, so that a failure leaves the previous file intact.
pub fn write_atomically(path: &Path, mut content: impl Read) -> Result<()> {
    let mut write_and_rename = || -> Result<()> {
        let directory = path.parent().context("the path has no parent directory")?;
        // The process's umask applies to these permissions, as for any new file.
        let mut file = tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(directory)?;
        std::io::copy(&mut content, &mut file)?;
        file.persist(path)?;
        Ok(())
    };
    write_and_rename().with_context(|| format!("cannot write {}", path.display()))
}
