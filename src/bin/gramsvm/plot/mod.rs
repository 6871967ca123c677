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

/// More points than this hide each other, so an evenly spaced sample of them is drawn.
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
        output::check_destination(&self.output, self.input.files())?;
        let (model, all) = self.input.load()?;
        let _bar = Bar::new("drawing");
        let n_rows = all.samples.n_rows();
        let shown: Vec<usize> = (0..n_rows).step_by(n_rows.div_ceil(MOST_POINTS)).collect();
        let data = all.select(&shown);
        let mut title = format!("{}, {} kernel", model.task(), model.kernel().name());
        if n_rows > MOST_POINTS {
            title += &format!(", {} of {n_rows} rows", shown.len());
        }
        let scene = if model.task().is_regression() {
            tube::scene(&model, &data)?
        } else {
            regions::scene(&model, &data)?
        };
        canvas::save(&self.output, &canvas::Scene { title, ..scene })
    }
}
