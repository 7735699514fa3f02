//! Reads the files that a user names.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::Context;
use encoding_rs_io::DecodeReaderBytesBuilder;

/// Opens a file, or standard input for `-`, and decodes it to UTF-8 without a byte order mark.
pub fn open(path: &Path) -> anyhow::Result<impl Read + use<>> {
    let bytes: Box<dyn Read> = if path == Path::new("-") {
        Box::new(std::io::stdin())
    } else {
        Box::new(File::open(path).with_context(|| format!("cannot read {}", path.display()))?)
    };
    Ok(DecodeReaderBytesBuilder::new().strip_bom(true).build(bytes))
}

/// Reads at most `limit` bytes of what [`open`] gives, and replaces any that are not valid UTF-8.
pub fn read_text(path: &Path, limit: u64) -> anyhow::Result<String> {
    let mut bytes = Vec::new();
    open(path)?
        .take(limit)
        .read_to_end(&mut bytes)
        .with_context(|| format!("cannot read {}", path.display()))?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
