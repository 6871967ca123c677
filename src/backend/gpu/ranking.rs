//! The outcome of a race, and its file in the user's cache folder.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Write;
use std::path::{Path, PathBuf};

use etcetera::BaseStrategy;
use serde::{Deserialize, Serialize};

use super::abilities::Abilities;
use super::shader;
use super::trials::{RaceResults, Trial};
use crate::numeric::simd::Precision;
use crate::tuning::gpu::race::{MAX_FEATURES, MIN_FEATURES, PLAUSIBLE_RATES};
use crate::tuning::tiles::Tile;

/// The products that share one race: those in one precision, with up to so many features.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Class {
    pub precision: Precision,
    pub n_features: usize,
}

impl Class {
    pub fn new(precision: Precision, n_features: usize) -> Self {
        Self { precision, n_features: n_features.next_power_of_two().clamp(MIN_FEATURES, MAX_FEATURES) }
    }
}

/// The candidates that answered rightly, with their rates, the fastest first.
pub struct Ranking {
    pub tiles: Vec<(Tile, f64)>,
    /// The rate of one CPU thread.
    pub cpu_rate: f64,
}

impl Ranking {
    pub fn of(results: &RaceResults) -> Self {
        let rate = |trial: &Trial| Some((trial.tile, trial.outcome.as_ref().ok()?.rate));
        Self::sorted(results.trials.iter().filter_map(rate).collect(), results.cpu_rate)
    }

    fn sorted(mut tiles: Vec<(Tile, f64)>, cpu_rate: f64) -> Self {
        tiles.sort_by(|(_, first), (_, second)| second.total_cmp(first));
        Self { tiles, cpu_rate }
    }

    /// The winner's.
    pub fn rate(&self) -> Option<f64> {
        self.tiles.first().map(|&(_, rate)| rate)
    }
}

/// The files of one adapter's rankings, under one driver and one version of the shaders. A file that cannot be read
/// or written only means another race.
pub struct RankingFiles {
    folder: Option<PathBuf>,
    /// Says what they are for.
    subject: String,
    abilities: Abilities,
}

#[derive(Serialize, Deserialize)]
struct RankingFile {
    subject: String,
    /// By the tiles' names.
    rates: BTreeMap<String, f64>,
    cpu_rate: f64,
}

/// Where the user's rankings are kept.
pub fn user_folder() -> Option<PathBuf> {
    if cfg!(test) {
        return None;
    }
    Some(etcetera::base_strategy::choose_native_strategy().ok()?.cache_dir().join("gramsvm"))
}

impl RankingFiles {
    pub fn new(folder: Option<PathBuf>, info: &wgpu::AdapterInfo, abilities: Abilities) -> Self {
        let wgpu::AdapterInfo { name, backend, driver, driver_info, .. } = info;
        let version = env!("CARGO_PKG_VERSION");
        let shaders = hash(shader::FILES);
        let subject =
            format!("{name} ({backend}), {driver} {driver_info}, gramsvm {version}, shaders {shaders:016x}");
        Self { folder, subject, abilities }
    }

    pub fn path(&self, class: Class) -> Option<PathBuf> {
        let bits = 8 * class.precision.bytes();
        let name = format!("{:016x}-float{bits}-{}.json", hash(&self.subject), class.n_features);
        Some(self.folder.as_ref()?.join(name))
    }

    pub fn read(&self, class: Class) -> Option<Ranking> {
        let file: RankingFile = serde_json::from_slice(&std::fs::read(self.path(class)?).ok()?).ok()?;
        let is_plausible =
            file.rates.values().chain([&file.cpu_rate]).all(|rate| PLAUSIBLE_RATES.contains(rate));
        let with_rate = |tile: Tile| Some((tile, *file.rates.get(&tile.to_string())?));
        let tiles: Vec<_> =
            self.abilities.candidates(class.precision).into_iter().filter_map(with_rate).collect();
        let is_whole = !tiles.is_empty() && tiles.len() == file.rates.len();
        (file.subject == self.subject && is_plausible && is_whole)
            .then(|| Ranking::sorted(tiles, file.cpu_rate))
    }

    pub fn write(&self, class: Class, ranking: &Ranking) {
        let (Some(folder), Some(path)) = (&self.folder, self.path(class)) else { return };
        let rates = ranking.tiles.iter().map(|(tile, rate)| (tile.to_string(), *rate)).collect();
        let file = RankingFile { subject: self.subject.clone(), rates, cpu_rate: ranking.cpu_rate };
        if let Err(cause) = write_whole(folder, &path, &file) {
            log::debug!("the shaders' times are not kept in {}: {cause}", path.display());
        }
    }
}

/// Another process sees the old file or the new one.
fn write_whole(folder: &Path, path: &Path, file: &RankingFile) -> std::io::Result<()> {
    std::fs::create_dir_all(folder)?;
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    draft.write_all(&serde_json::to_vec_pretty(file)?)?;
    draft.persist(path)?;
    Ok(())
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
