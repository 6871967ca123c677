//! Replaces a file whole, or not at all.

use std::fs::{self, File};
use std::path::Path;

use crate::error::Error;

/// Lets `write` fill a new file, which takes the place of `path` only once it is complete and on disk.
/// A failure or an interruption leaves the old file as it was. A device or a pipe is written directly.
pub fn write_atomically<E: From<Error>>(
    path: impl AsRef<Path>,
    write: impl FnOnce(&mut File) -> Result<(), E>,
) -> Result<(), E> {
    let (path, fault) = (path.as_ref(), Error::io(path.as_ref()));
    let existing = fs::metadata(path).ok();
    if existing.as_ref().is_some_and(|existing| !existing.is_file()) {
        return write(&mut File::create(path).map_err(&fault)?);
    }
    // Through a symbolic link, the file behind it is replaced.
    let target = fs::canonicalize(path).or_else(|_| std::path::absolute(path)).map_err(&fault)?;
    let create = |path: &Path| File::options().read(true).write(true).create_new(true).open(path);
    let mut file = tempfile::Builder::new()
        .prefix(".gramsvm-")
        .make_in(target.parent().unwrap_or(&target), create)
        .map_err(&fault)?;
    existing
        .map_or(Ok(()), |existing| file.as_file().set_permissions(existing.permissions()))
        .map_err(&fault)?;
    write(file.as_file_mut())?;
    file.as_file().sync_all().map_err(&fault)?;
    file.persist(target).map_err(|failure| fault(failure.error))?;
    Ok(())
}
