//! Replaces a file whole, or not at all.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use tempfile::NamedTempFile;

use crate::error::Error;

/// The temporary files that [`write_atomically`] is filling.
static UNFINISHED: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

fn unfinished() -> MutexGuard<'static, Vec<PathBuf>> {
    UNFINISHED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Keeps a path in [`UNFINISHED`] until it is dropped.
struct Registration(PathBuf);

impl Drop for Registration {
    fn drop(&mut self) {
        unfinished().retain(|path| *path != self.0);
    }
}

fn create_temporary(folder: &Path) -> io::Result<(Registration, NamedTempFile)> {
    // The lock is taken first, so that the file never exists without being listed.
    let mut paths = unfinished();
    let create = |path: &Path| File::options().read(true).write(true).create_new(true).open(path);
    let file = tempfile::Builder::new().prefix(".gramsvm-").make_in(folder, create)?;
    paths.push(file.path().to_owned());
    Ok((Registration(file.path().to_owned()), file))
}

/// Lets `write` fill a new file, which takes the place of `path` only once it is complete and on disk.
/// A failure or an interruption leaves the old file as it was. A device or a pipe is written directly.
pub fn write_atomically<E: From<Error>>(
    path: impl AsRef<Path>,
    write: impl FnOnce(&mut File) -> Result<(), E>,
) -> Result<(), E> {
    let path = path.as_ref();
    let io_error = Error::io(path);
    let existing = fs::metadata(path).ok();
    if existing.as_ref().is_some_and(|existing| !existing.is_file()) {
        return write(&mut File::create(path).map_err(&io_error)?);
    }
    // Through a symbolic link, the file behind it is replaced.
    let target = fs::canonicalize(path).or_else(|_| std::path::absolute(path)).map_err(&io_error)?;
    let (_registration, mut file) =
        create_temporary(target.parent().unwrap_or(&target)).map_err(&io_error)?;
    if let Some(existing) = existing {
        file.as_file().set_permissions(existing.permissions()).map_err(&io_error)?;
    }
    write(file.as_file_mut())?;
    file.as_file().sync_all().map_err(&io_error)?;
    file.persist(target).map_err(|failure| io_error(failure.error))?;
    Ok(())
}

/// Deletes the temporary file of every write in progress, and calls `exit` before another can begin.
///
/// It is for a program that ends on a signal, where no destructor runs. It takes a lock, so call it from a
/// thread and not from the signal's handler.
pub fn discard_unfinished_writes(exit: impl FnOnce()) {
    let paths = unfinished();
    for path in paths.iter() {
        // A file that was renamed just now is gone already.
        _ = fs::remove_file(path);
    }
    exit();
}
