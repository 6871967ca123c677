//! The picture of a search.

use std::path::Path;

use anyhow::Result;
use gramsvm::{Metric, Outcome, Params, Search};

use super::canvas::{self, Axis, INK, Layer, Mark, Scene};

/// Draws the mean score by C (or nu) and gamma. Where other parameters vary too, a cell shows its best.
pub fn heat_map(path: &Path, search: &Search, outcome: &Outcome) -> Result<()> {
    let has_c = search.candidates[0].task.has_c();
    let key = |params: &Params| {
        [
            params.kernel.gamma().map_or("none".into(), |gamma| gamma.to_string()),
            if has_c { params.c } else { params.nu }.to_string(),
        ]
    };
    let axes = [(0, "gamma"), (1, if has_c { "C" } else { "nu" })].map(|(axis, title)| {
        let mut names: Vec<String> =
            search.candidates.iter().map(|params| key(params)[axis].clone()).collect();
        names.sort_by(|a, b| {
            a.parse().unwrap_or(-1.0f64).total_cmp(&b.parse().unwrap_or(-1.0)).then(a.cmp(b))
        });
        names.dedup();
        Axis { title: title.into(), range: -0.5..names.len() as f64 - 0.5, names }
    });
    let cell = |at: usize| {
        [0, 1].map(|axis| {
            axes[axis].names.iter().take_while(|&name| *name != key(&search.candidates[at])[axis]).count()
                as f64
        })
    };
    let merit =
        |at: usize| if search.metric == Metric::Rmse { -outcome.means[at] } else { outcome.means[at] };
    let mut ranked: Vec<usize> = (0..outcome.means.len()).filter(|&at| !merit(at).is_nan()).collect();
    ranked.sort_by(|&a, &b| merit(b).total_cmp(&merit(a)));
    let (best, worst, mut patches) =
        (merit(outcome.best), merit(ranked[ranked.len() - 1]), Vec::<(_, _, _)>::new());
    for at in ranked {
        // The cube spends the colours on the differences near the top.
        let (strength, [x, y]) =
            (((merit(at) - worst) / (best - worst).max(f64::MIN_POSITIVE)).powi(3), cell(at));
        let corners = [(x - 0.5, y - 0.5), (x + 0.5, y + 0.5)];
        if patches.iter().all(|(drawn, ..)| *drawn != corners) {
            patches.push((
                corners,
                [170.0, 90.0, 25.0].map(|depth| (250.0 - depth * strength) as u8),
                format!("{:.4}", outcome.means[at]),
            ));
        }
    }
    let [x, y] = cell(outcome.best);
    let frame = [(-1.0, -1.0), (1.0, -1.0), (1.0, 1.0), (-1.0, 1.0), (-1.0, -1.0)]
        .map(|(right, up)| (x + 0.49 * right, y + 0.49 * up));
    let layers = vec![Layer {
        name: "best".into(),
        mark: Mark::ThickLine,
        colour: INK,
        points: frame.windows(2).flatten().copied().collect(),
    }];
    let title = format!("Mean {} over {} folds", search.metric, search.splits.len());
    canvas::save(path, &Scene { title, subtitle: "Darker is better".into(), axes, patches, layers })
}
