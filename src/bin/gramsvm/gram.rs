//! `gramsvm gram`

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use gramsvm::io::write_gram_npy;

use crate::flags::{Hardware, KernelFlags};
use crate::input::TableFlags;
use crate::output::{self, Fields};
use crate::progress::Bar;

/// Write a kernel matrix to a .npy file, tile by tile, so that it need not fit in memory
///
/// Features are not scaled. Every column of a table is one, but for any that --target names.
#[derive(Args)]
#[command(mut_arg("gamma", |gamma| gamma.default_value("auto").help("The kernel's scale: a number, auto (1 / features), or scale (from both files together)")))]
#[command(after_help = "Example:\n  gramsvm gram data/iris.test data/iris.train --gamma 0.5 -o K.npy")]
pub struct Gram {
    /// The samples of the matrix's rows
    data: PathBuf,
    /// The samples of its columns [default: the same]
    columns: Option<PathBuf>,
    /// The .npy file to write
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Write float64, not float32
    #[arg(long)]
    float64: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    kernel: KernelFlags,
    #[command(flatten)]
    table: TableFlags,
    #[command(flatten)]
    hardware: Hardware,
}

impl Gram {
    pub fn run(self) -> Result<()> {
        output::check_destination(&self.output, [&self.data].into_iter().chain(&self.columns))?;
        let kernel = self.kernel.single()?;
        let files = self.table.read_features(&self.data, self.columns.as_deref())?;
        let x = files.data();
        let y = &files.reference;
        let bar = Bar::new("computing");
        let gram = gramsvm::Gram::new(kernel.fitted_to(&[x, y])?).device(self.hardware.compute());
        let progress = |written| bar.advance(written, x.n_rows() * y.n_rows());
        let usage = if self.float64 {
            write_gram_npy::<f64>(&self.output, &gram, x, y, progress)?
        } else {
            write_gram_npy::<f32>(&self.output, &gram, x, y, progress)?
        };
        drop(bar);
        if self.json {
            return output::print_json(
                &serde_json::json!({ "shape": [x.n_rows(), y.n_rows()], "usage": usage }),
            );
        }
        let mut fields = Fields::default();
        fields.add("matrix", format_args!("{} by {}", x.n_rows(), y.n_rows()));
        fields.add("device", usage.device);
        output::print(fields)
    }
}
