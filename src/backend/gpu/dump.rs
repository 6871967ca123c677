//! Writes shaders into the folder that `GRAMSVM_DUMP_SHADERS` names, for reports of driver bugs.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Mutex;

use super::abilities::Abilities;
use super::memory::lock;
use super::samples::Encoding;
use super::shader::Shader;
use crate::error::{Error, Result};
use crate::kernel::Term;
use crate::tuning::tiles;

const VARIABLE: &str = "GRAMSVM_DUMP_SHADERS";

/// The default writes nothing.
#[derive(Default)]
pub struct Dump {
    folder: Option<PathBuf>,
    written: Mutex<HashSet<Shader>>,
}

impl Dump {
    /// It creates the folder, if one is named.
    pub fn from_environment() -> Result<Self> {
        let folder = std::env::var_os(VARIABLE).filter(|folder| !folder.is_empty()).map(PathBuf::from);
        if let Some(folder) = &folder {
            let refuse = |cause| {
                Error::parameter(VARIABLE, folder.display(), format!("a folder to write in: {cause}"))
            };
            std::fs::create_dir_all(folder).and_then(|()| tempfile::tempfile_in(folder)).map_err(refuse)?;
        }
        Ok(Self { folder, written: Mutex::default() })
    }

    /// Writes every candidate for a block or product.
    pub fn write(&self, abilities: &Abilities, encoding: Encoding<'_>, n_outputs: usize) {
        let Some(folder) = &self.folder else { return };
        let mut candidates = if encoding.kernel.is_dense() {
            abilities.candidates(encoding.precision)
        } else {
            vec![tiles::SPARSE]
        };
        candidates.retain(|tile| tile.matrix_side().is_none() || encoding.kernel.term() == Term::Product);
        candidates.push(tiles::FOUR_COLUMNS);
        for shader in candidates.into_iter().map(|tile| Shader::new(encoding, n_outputs, tile)) {
            let path = folder.join(format!("{shader}-unchecked.wgsl"));
            if lock(&self.written).insert(shader)
                && let Err(cause) = std::fs::write(&path, shader.source())
            {
                log::warn!("{} cannot be written: {cause}", path.display());
            }
        }
    }
}
