//! `gramsvm plot`, and the picture of a search.

mod canvas;
mod heat;
mod plane;
mod regions;
mod tube;

use std::path::PathBuf;

use anyhow::Result;
pub use canvas::picture_path;
use clap::Args;
pub use heat::heat_map;

use crate::input::ModelAndData;
use crate::output;
use crate::progress::Bar;

/// More points than this hide each other, so an evenly spread sample of them is drawn.
const MOST_POINTS: usize = 3000;

/// Draw a model over data: its regions, boundary and margins, or a regression's curve and tube
#[derive(Args)]
#[command(after_help = "Example:\n  gramsvm plot iris.model data/iris.csv -o iris.svg")]
pub struct Plot {
    /// The picture to write, as .svg or .png
    #[arg(short, long, value_name = "FILE", value_parser = picture_path)]
    output: PathBuf,
    #[command(flatten)]
    input: ModelAndData,
}

impl Plot {
    pub fn run(self) -> Result<()> {
        output::check_destination(&self.output, [&self.input.model, &self.input.data])?;
        let (model, all) = self.input.load()?;
        let (rows, _bar) = (all.samples.n_rows(), Bar::new("drawing"));
        let data = all.select(&(0..rows).step_by(rows.div_ceil(MOST_POINTS)).collect::<Vec<_>>());
        let sample = if rows > MOST_POINTS {
            format!(", {} of {rows} rows", data.samples.n_rows())
        } else {
            String::new()
        };
        let title = format!("{}, {} kernel{sample}", model.task(), model.kernel().name());
        let scene = if model.task().is_regression() {
            tube::scene(&model, &data)
        } else {
            regions::scene(&model, &data)
        }?;
        canvas::save(&self.output, &canvas::Scene { title, ..scene })
    }
}
