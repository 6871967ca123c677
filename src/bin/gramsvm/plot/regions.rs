//! The picture of a classifier or a novelty detector.

use anyhow::Result;
use gramsvm::io::Dataset;
use gramsvm::ndarray::{Array2, ArrayView1};
use gramsvm::{Label, Model, MultiClass, Task};

use super::canvas::{Colour, INK, Layer, Mark, Patch, Point, Scene};
use super::plane::Plane;
use crate::output;

/// The model is evaluated at the corners of so many cells across and up.
const CELLS_ACROSS: usize = 175;
const CELLS_UP: usize = 130;

/// Okabe and Ito's colours, which colour-blind readers can tell apart, and then shades of them.
fn colour(class: usize) -> Colour {
    let base = [
        [0, 114, 178],
        [230, 159, 0],
        [0, 158, 115],
        [204, 121, 167],
        [86, 180, 233],
        [213, 94, 0],
        [190, 180, 30],
    ][class % 7];
    base.map(|channel: u32| (channel * [100, 60, 80, 40][class / 7 % 4] / 100) as u8)
}

/// The model's prediction at a corner of the grid.
#[derive(Clone, Copy, Default)]
struct Prediction {
    class: usize,
    /// The class's least score against any other. It is 0 on the boundary, and 1 on the margin.
    lead: f64,
}

pub fn scene(model: &Model, data: &Dataset) -> Result<Scene> {
    let plane = Plane::new(model, &data.samples)?;
    let grid = predict_on_grid(model, &plane)?;
    let patches = regions(&grid, &plane);
    let boundary = contour(&grid, &plane, boundary_crossing);
    let margin =
        if model.task() == Task::OneClass { Vec::new() } else { contour(&grid, &plane, margin_crossing) };
    let mut layers = points(model, data, &plane.points)?;
    layers.push(Layer { name: "boundary".into(), mark: Mark::ThickLine, colour: INK, points: boundary });
    layers.push(Layer { name: "margin".into(), mark: Mark::ThinLine, colour: [120; 3], points: margin });
    let mut subtitle = String::new();
    if plane.is_projection {
        subtitle = format!(
            "A projection of {} features: regions are those of this plane, and errors those of the whole rows",
            model.n_features()
        );
    }
    Ok(Scene { subtitle, axes: plane.axes, patches, layers, ..Scene::default() })
}

/// The place in the picture of a position in the grid.
fn place(plane: &Plane, column: f64, row: f64) -> Point {
    (plane.axes[0].at(column / CELLS_ACROSS as f64), plane.axes[1].at(row / CELLS_UP as f64))
}

/// It takes one row of the grid at a time, since the samples are dense and may be wide.
fn predict_on_grid(model: &Model, plane: &Plane) -> Result<Array2<Prediction>> {
    let mut grid = Array2::default((CELLS_UP + 1, CELLS_ACROSS + 1));
    for row in 0..=CELLS_UP {
        let places: Vec<Point> =
            (0..=CELLS_ACROSS).map(|column| place(plane, column as f64, row as f64)).collect();
        let samples = plane.samples(&places);
        let scores = model.decision_function(&samples)?;
        let predicted = model.predict(&samples)?;
        for (column, &class) in predicted.to_labels()?.codes().iter().enumerate() {
            let class = class as usize;
            grid[[row, column]] = Prediction { class, lead: lead(model, class, scores.row(column)) };
        }
    }
    Ok(grid)
}

/// See [`Prediction::lead`].
fn lead(model: &Model, class: usize, scores: ArrayView1<'_, f64>) -> f64 {
    if scores.len() == 1 {
        return scores[0].abs();
    }
    if model.params().multi_class != MultiClass::OneVsOne {
        let others = (0..model.labels().len()).filter(|&other| other != class);
        return others.map(|other| scores[class] - scores[other]).fold(f64::INFINITY, f64::min);
    }
    let mut least = f64::INFINITY;
    for ((first, second), &score) in model.class_pairs().zip(scores) {
        if class == first {
            least = least.min(-score);
        } else if class == second {
            least = least.min(score);
        }
    }
    least
}

/// A pale patch for each stretch of one class along a row of the grid.
fn regions(grid: &Array2<Prediction>, plane: &Plane) -> Vec<Patch> {
    // A corner's colour reaches halfway to its neighbours.
    let border_before = |corner: usize, n_cells: usize| (corner as f64 - 0.5).clamp(0.0, n_cells as f64);
    let corner_before =
        |column, row| place(plane, border_before(column, CELLS_ACROSS), border_before(row, CELLS_UP));
    let mut patches = Vec::new();
    for (row, predictions) in grid.rows().into_iter().enumerate() {
        let mut start = 0;
        for stretch in predictions.to_vec().chunk_by(|a, b| a.class == b.class) {
            let end = start + stretch.len();
            patches.push(Patch {
                corners: [corner_before(start, row), corner_before(end, row + 1)],
                colour: colour(stretch[0].class).map(|channel| 204 + channel / 5),
                text: String::new(),
            });
            start = end;
        }
    }
    patches
}

fn boundary_crossing(from: Prediction, to: Prediction) -> Option<f64> {
    if from.class == to.class {
        return None;
    }
    // The tiny terms put the line halfway if both leads are zero.
    Some((from.lead.abs() + 1e-300) / (from.lead.abs() + to.lead.abs() + 2e-300))
}

fn margin_crossing(from: Prediction, to: Prediction) -> Option<f64> {
    if (from.lead < 1.0) == (to.lead < 1.0) {
        return None;
    }
    Some((1.0 - from.lead) / (to.lead - from.lead))
}

/// Marching squares. `crossing` says how far from one corner towards the next a line passes, if one does.
fn contour(
    grid: &Array2<Prediction>,
    plane: &Plane,
    crossing: fn(Prediction, Prediction) -> Option<f64>,
) -> Vec<Point> {
    let crossing_point = |edge: &[(usize, usize)]| {
        let share = crossing(grid[edge[0]], grid[edge[1]])?;
        let between = |from: usize, to: usize| from as f64 + share * (to as f64 - from as f64);
        Some(place(plane, between(edge[0].1, edge[1].1), between(edge[0].0, edge[1].0)))
    };
    let mut ends = Vec::new();
    for row in 0..CELLS_UP {
        for column in 0..CELLS_ACROSS {
            let corners =
                [(row, column), (row, column + 1), (row + 1, column + 1), (row + 1, column), (row, column)];
            let crossings: Vec<Point> = corners.windows(2).filter_map(crossing_point).collect();
            ends.extend(crossings.windows(2).flatten());
        }
    }
    ends
}

/// Rows are coloured by their true class if the file gives it, and otherwise by the prediction.
fn points(model: &Model, data: &Dataset, places: &[Point]) -> Result<Vec<Layer>> {
    let predicted = model.predict(&data.samples)?.to_labels()?.into_owned();
    let given = data.targets.to_labels().ok().filter(|_| model.task() != Task::OneClass);
    let truth: Vec<&Label> = given.as_deref().unwrap_or(&predicted).iter().collect();
    let found: Vec<&Label> = predicted.iter().collect();
    let is_support = model.is_support_vector(&data.samples)?;
    let layer = |name: &str, mark, colour, keep: &dyn Fn(usize) -> bool| Layer {
        name: name.into(),
        mark,
        colour,
        points: (0..places.len()).filter(|&row| keep(row)).map(|row| places[row]).collect(),
    };
    let names = if model.task() == Task::OneClass {
        vec!["outlier".into(), "inlier".into()]
    } else {
        output::class_names(model, predicted.classes())
    };
    let mut layers = Vec::new();
    for (class, label) in predicted.classes().iter().enumerate() {
        layers.push(layer(&names[class], Mark::Dot, colour(class), &|row| truth[row] == label));
    }
    layers.push(layer("unknown class", Mark::Dot, [130; 3], &|row| {
        predicted.classes().binary_search(truth[row]).is_err()
    }));
    layers.push(layer("support vector", Mark::Ring, INK, &|row| is_support[row]));
    layers.push(layer("error", Mark::Cross, [200, 0, 0], &|row| truth[row] != found[row]));
    Ok(layers)
}
