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
    let predict = |x: &Array2<f64>| anyhow::Ok(model.predict(x)?.to_values()?.into_owned());
    let (truth, predicted) =
        (data.targets.to_values()?, model.predict(&data.samples)?.to_values()?.into_owned());
    let (is_plain, target) = (model.n_features() == 1, target_name(model));
    let across =
        if is_plain { dense(model, &data.samples)?.into_iter().collect() } else { predicted.clone() };
    let x = Axis::around(
        if is_plain { feature_name(model, 0) } else { format!("predicted {target}") },
        across.iter().copied(),
    );
    let places = Array2::from_shape_fn((STEPS + 1, 1), |(step, _)| x.at(step as f64 / STEPS as f64));
    let (heights, tube) = (
        if is_plain { predict(&places)? } else { places.iter().copied().collect() },
        model.report().tube.unwrap_or(0.0),
    );
    let y = Axis::around(
        target,
        truth.iter().copied().chain(heights.iter().flat_map(|height| [height - tube, height + tube])),
    );

    let curve = |offset: f64| {
        (0..STEPS)
            .flat_map(|step| [step, step + 1])
            .map(|step| (places[[step, 0]], heights[step] + offset))
            .collect::<Vec<Point>>()
    };
    let rows = |keep: &dyn Fn(usize) -> bool| {
        (0..across.len()).filter(|&row| keep(row)).map(|row| (across[row], truth[row])).collect()
    };
    let (is_support, is_outside) = (model.is_support_vector(&data.samples)?, |row: usize| {
        (truth[row] - predicted[row]).abs() > 1.01 * tube
    });
    let layer = |name: &str, mark, colour, points| Layer { name: name.into(), mark, colour, points };
    let layers = vec![
        layer("support vector", Mark::Ring, [170; 3], rows(&|row| is_support[row])),
        layer("within the tube", Mark::Dot, [0, 114, 178], rows(&|row| !is_outside(row))),
        layer("outside the tube", Mark::Dot, [213, 94, 0], rows(&is_outside)),
        layer("prediction", Mark::ThickLine, INK, curve(0.0)),
        layer(
            &format!("tube, ± {tube:.3}"),
            Mark::ThinLine,
            INK,
            if tube > 0.0 { [curve(-tube), curve(tube)].concat() } else { Vec::new() },
        ),
    ];
    let subtitle = if is_plain {
        String::new()
    } else {
        format!("A projection of {} features onto the prediction", model.n_features())
    };
    Ok(Scene { subtitle, axes: [x, y], layers, ..Scene::default() })
}

fn target_name(model: &Model) -> String {
    let columns = if let Some(Schema::Table(columns)) = model.schema() { &columns[..] } else { &[] };
    columns
        .iter()
        .find(|column| matches!(column.role, Role::Target { .. }))
        .and_then(|column| column.name.clone())
        .unwrap_or("target".into())
}
