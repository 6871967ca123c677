//! The picture of a search.

use std::path::Path;

use anyhow::Result;
use gramsvm::{Metric, Outcome, Params, Search};

use super::canvas::{self, Axis, INK, Layer, Mark, Patch, Point, Scene};

/// Draws the mean score by C (or nu) and gamma. Where other parameters vary too, a cell shows its best.
pub fn heat_map(path: &Path, search: &Search, outcome: &Outcome) -> Result<()> {
    let has_c = search.candidates[0].task.has_c();
    let gamma_name = |params: &Params| params.kernel.gamma().map_or("none".into(), |gamma| gamma.to_string());
    let penalty_name = |params: &Params| if has_c { params.c.to_string() } else { params.nu.to_string() };
    let across = named_axis("gamma", search.candidates.iter().map(gamma_name).collect());
    let up = named_axis(if has_c { "C" } else { "nu" }, search.candidates.iter().map(penalty_name).collect());
    let centre = |candidate: usize| {
        let params = &search.candidates[candidate];
        (position(&across, &gamma_name(params)), position(&up, &penalty_name(params)))
    };

    // A higher merit is better, whatever the metric.
    let sign = if search.metric == Metric::Rmse { -1.0 } else { 1.0 };
    let merits: Vec<f64> = outcome.means.iter().map(|mean| sign * mean).collect();
    let mut ranked: Vec<usize> = (0..merits.len()).filter(|&candidate| !merits[candidate].is_nan()).collect();
    ranked.sort_by(|&a, &b| merits[b].total_cmp(&merits[a]));
    let worst = merits[ranked[ranked.len() - 1]];
    let range = (merits[outcome.best] - worst).max(f64::MIN_POSITIVE);
    let mut patches: Vec<Patch> = Vec::new();
    for candidate in ranked {
        let (x, y) = centre(candidate);
        let corners = [(x - 0.5, y - 0.5), (x + 0.5, y + 0.5)];
        if patches.iter().any(|patch| patch.corners == corners) {
            continue;
        }
        // The cube spends the colours on the differences near the top.
        let darkness = ((merits[candidate] - worst) / range).powi(3);
        let colour = [170.0, 90.0, 25.0].map(|depth| (250.0 - depth * darkness) as u8);
        patches.push(Patch { corners, colour, text: format!("{:.4}", outcome.means[candidate]) });
    }

    let points = frame(centre(outcome.best));
    let layers = vec![Layer { name: "best".into(), mark: Mark::ThickLine, colour: INK, points }];
    let title = format!("Mean {} over {} folds", search.metric, search.splits.len());
    canvas::save(
        path,
        &Scene { title, subtitle: "Darker is better".into(), axes: [across, up], patches, layers },
    )
}

/// An axis with a cell for each distinct name: words first, and then numbers in ascending order.
fn named_axis(title: &str, mut names: Vec<String>) -> Axis {
    let value = |name: &str| name.parse().unwrap_or(-1.0f64);
    names.sort_by(|a, b| value(a).total_cmp(&value(b)).then(a.cmp(b)));
    names.dedup();
    Axis { title: title.into(), range: -0.5..names.len() as f64 - 0.5, names }
}

fn position(axis: &Axis, name: &str) -> f64 {
    axis.names.iter().take_while(|other| *other != name).count() as f64
}

/// The ends of the four sides of a square just inside the cell with this centre.
fn frame((x, y): Point) -> Vec<Point> {
    let corners = [(-1.0, -1.0), (1.0, -1.0), (1.0, 1.0), (-1.0, 1.0), (-1.0, -1.0)]
        .map(|(right, up)| (x + 0.49 * right, y + 0.49 * up));
    corners.windows(2).flatten().copied().collect()
}
