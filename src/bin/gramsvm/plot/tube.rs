//! The picture of a regression.

use anyhow::Result;
use gramsvm::Model;
use gramsvm::io::{Dataset, Role, Schema};
use gramsvm::ndarray::Array2;

use super::canvas::{Axis, INK, Layer, Mark, Point, Scene};
use super::plane::{dense, feature_name};

/// The pieces of the curve.
const STEPS: usize = 200;

/// One feature is shown as it is. More are projected onto the prediction, so that the curve is the diagonal.
pub fn scene(model: &Model, data: &Dataset) -> Result<Scene> {
    let truth = data.targets.to_values()?;
    let predicted = model.predict(&data.samples)?.to_values()?.into_owned();
    let target = target_name(model);
    let is_projection = model.n_features() != 1;
    let across: Vec<f64> =
        if is_projection { predicted.clone() } else { dense(model, &data.samples)?.into_iter().collect() };
    let x_title = if is_projection { format!("predicted {target}") } else { feature_name(model, 0) };
    let x = Axis::around(x_title, across.iter().copied());

    let places = Array2::from_shape_fn((STEPS + 1, 1), |(step, _)| x.at(step as f64 / STEPS as f64));
    let heights: Vec<f64> = if is_projection {
        places.iter().copied().collect()
    } else {
        model.predict(&places)?.to_values()?.into_owned()
    };
    let tube = model.report().tube.unwrap_or(0.0);
    let tube_edges = heights.iter().flat_map(|height| [height - tube, height + tube]);
    let y = Axis::around(target, truth.iter().copied().chain(tube_edges));

    let curve = |offset: f64| -> Vec<Point> {
        let ends = (0..STEPS).flat_map(|step| [step, step + 1]);
        ends.map(|step| (places[[step, 0]], heights[step] + offset)).collect()
    };
    let rows = |keep: &dyn Fn(usize) -> bool| {
        (0..across.len()).filter(|&row| keep(row)).map(|row| (across[row], truth[row])).collect()
    };
    let is_support = model.is_support_vector(&data.samples)?;
    // Rows on the edge of the tube are there only to within the solver's tolerance.
    let is_outside = |row: usize| (truth[row] - predicted[row]).abs() > 1.01 * tube;
    let tube_lines = if tube > 0.0 { [curve(-tube), curve(tube)].concat() } else { Vec::new() };
    let layer = |name: &str, mark, colour, points| Layer { name: name.into(), mark, colour, points };
    let layers = vec![
        layer("support vector", Mark::Ring, [170; 3], rows(&|row| is_support[row])),
        layer("within the tube", Mark::Dot, [0, 114, 178], rows(&|row| !is_outside(row))),
        layer("outside the tube", Mark::Dot, [213, 94, 0], rows(&is_outside)),
        layer("prediction", Mark::ThickLine, INK, curve(0.0)),
        layer(&format!("tube, ± {tube:.3}"), Mark::ThinLine, INK, tube_lines),
    ];
    let mut subtitle = String::new();
    if is_projection {
        subtitle = format!("A projection of {} features onto the prediction", model.n_features());
    }
    Ok(Scene { subtitle, axes: [x, y], layers, ..Scene::default() })
}

fn target_name(model: &Model) -> String {
    let columns = if let Some(Schema::Table(columns)) = model.schema() { &columns[..] } else { &[] };
    let target = columns.iter().find(|column| matches!(column.role, Role::Target { .. }));
    target.and_then(|column| column.name.clone()).unwrap_or("target".into())
}
