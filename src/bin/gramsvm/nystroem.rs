//! `gramsvm nystroem`

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use crate::flags::{Hardware, KernelFlags};
use crate::input::TableFlags;
use crate::output;
use crate::progress::Bar;

/// Write features whose dot products approximate a kernel, to a .npy file
///
/// Features are not scaled. To train on such features, give --n-landmarks to `gramsvm train`.
#[derive(Args)]
#[command(
    after_help = "Example:\n  gramsvm nystroem data/iris.test data/iris.train --n-landmarks 20 -o features.npy"
)]
pub struct Nystroem {
    /// The samples to transform
    data: PathBuf,
    /// The samples to draw the landmarks from [default: the same]
    source: Option<PathBuf>,
    /// The .npy file to write
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// The landmarks, and so the features
    #[arg(long, value_name = "N", default_value_t = 100)]
    n_landmarks: usize,
    /// Seeds the choice of landmarks
    #[arg(long, default_value_t = 0)]
    seed: u64,
    #[command(flatten)]
    kernel: KernelFlags,
    #[command(flatten)]
    table: TableFlags,
    #[command(flatten)]
    hardware: Hardware,
}

impl Nystroem {
    pub fn run(self) -> Result<()> {
        output::check_destination(&self.output, [&self.data].into_iter().chain(&self.source))?;
        let kernel = self.kernel.single()?;
        let files = self.table.read_features(&self.data, self.source.as_deref())?;
        let _bar = Bar::new("transforming");
        let compute = self.hardware.compute();
        let map = gramsvm::Nystroem::fit_on(&kernel, &files.reference, self.n_landmarks, self.seed, compute)?;
        let features = map.transform(files.data())?;
        Ok(gramsvm::io::write_npy(&self.output, &features)?)
    }
}
