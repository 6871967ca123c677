//! The picture of a classifier or a novelty detector.

use anyhow::Result;
use gramsvm::io::Dataset;
use gramsvm::ndarray::{Array2, ArrayView1};
use gramsvm::{Label, Model, MultiClass, Task};

use super::canvas::{Colour, INK, Layer, Mark, Point, Scene};
use super::plane::Plane;

/// The model is evaluated at the corners of so many cells across and up.
const CELLS: (usize, usize) = (175, 130);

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

/// The model's verdict at a place: its class, and how far that class leads, where 1 is the margin.
#[derive(Clone, Copy, Default)]
struct Verdict {
    class: usize,
    lead: f64,
}

pub fn scene(model: &Model, data: &Dataset) -> Result<Scene> {
    let plane = Plane::new(model, &data.samples)?;
    let place = |column: f64, row: f64| {
        (plane.axes[0].at(column / CELLS.0 as f64), plane.axes[1].at(row / CELLS.1 as f64))
    };
    let mut verdicts = Array2::<Verdict>::default((CELLS.1 + 1, CELLS.0 + 1));
    for (row, mut verdicts) in verdicts.rows_mut().into_iter().enumerate() {
        let samples =
            plane.samples(&(0..=CELLS.0).map(|column| place(column as f64, row as f64)).collect::<Vec<_>>());
        let (scores, classes) =
            (model.decision_function(&samples)?, model.predict(&samples)?.to_labels()?.into_owned());
        for ((verdict, scores), &class) in verdicts.iter_mut().zip(scores.rows()).zip(classes.codes()) {
            *verdict = Verdict { class: class as usize, lead: lead(model, class as usize, scores) };
        }
    }

    let mut patches = Vec::new();
    for (row, verdicts) in verdicts.rows().into_iter().enumerate() {
        let (mut first, edge) = (0, |at: usize, most: usize| (at as f64 - 0.5).clamp(0.0, most as f64));
        for run in verdicts.to_vec().chunk_by(|a, b| a.class == b.class) {
            let corners = [
                place(edge(first, CELLS.0), edge(row, CELLS.1)),
                place(edge(first + run.len(), CELLS.0), edge(row + 1, CELLS.1)),
            ];
            patches.push((corners, colour(run[0].class).map(|channel| 204 + channel / 5), String::new()));
            first += run.len();
        }
    }
    let boundary = contour(&verdicts, &place, |a, b| {
        (a.class != b.class).then(|| (a.lead.abs() + 1e-300) / (a.lead.abs() + b.lead.abs() + 2e-300))
    });
    let margin = contour(&verdicts, &place, |a, b| {
        ((a.lead < 1.0) != (b.lead < 1.0) && model.task() != Task::OneClass)
            .then(|| (1.0 - a.lead) / (b.lead - a.lead))
    });
    let mut layers = points(model, data, &plane.points)?;
    layers.push(Layer { name: "boundary".into(), mark: Mark::ThickLine, colour: INK, points: boundary });
    layers.push(Layer { name: "margin".into(), mark: Mark::ThinLine, colour: [120; 3], points: margin });
    let subtitle = match plane.is_projection {
        true => format!(
            "A projection of {} features: regions are those of this plane, and errors those of the whole rows",
            model.n_features()
        ),
        false => String::new(),
    };
    Ok(Scene { subtitle, axes: plane.axes, patches, layers, ..Scene::default() })
}

/// The class's least score against any other.
fn lead(model: &Model, class: usize, scores: ArrayView1<'_, f64>) -> f64 {
    let count = model.labels().len();
    if scores.len() == 1 {
        return scores[0].abs();
    } else if model.params().multi_class != MultiClass::OneVsOne {
        return (0..count)
            .filter(|&other| other != class)
            .map(|other| scores[class] - scores[other])
            .fold(f64::INFINITY, f64::min);
    }
    let pairs = model.class_pairs().zip(scores);
    pairs
        .filter_map(|((first, second), &score)| {
            (class == first).then_some(-score).or((class == second).then_some(score))
        })
        .fold(f64::INFINITY, f64::min)
}

/// Marching squares. `crossing` says how far from one corner towards the next a line passes, if one does.
fn contour(
    verdicts: &Array2<Verdict>,
    place: &impl Fn(f64, f64) -> Point,
    crossing: impl Fn(Verdict, Verdict) -> Option<f64>,
) -> Vec<Point> {
    let mut ends = Vec::new();
    for (row, column) in (0..CELLS.1).flat_map(|row| (0..CELLS.0).map(move |column| (row, column))) {
        let corners =
            [(row, column), (row, column + 1), (row + 1, column + 1), (row + 1, column), (row, column)];
        let on_edge = |edge: &[(usize, usize)]| {
            let share = crossing(verdicts[edge[0]], verdicts[edge[1]])?;
            let between = |from: usize, to: usize| from as f64 + share * (to as f64 - from as f64);
            Some(place(between(edge[0].1, edge[1].1), between(edge[0].0, edge[1].0)))
        };
        ends.extend(corners.windows(2).filter_map(on_edge).collect::<Vec<_>>().windows(2).flatten());
    }
    ends
}

/// Rows are coloured by their true class if the file gives it, and otherwise by the prediction.
fn points(model: &Model, data: &Dataset, places: &[Point]) -> Result<Vec<Layer>> {
    let predicted = model.predict(&data.samples)?.to_labels()?.into_owned();
    let given = data.targets.to_labels().ok().filter(|_| model.task() != Task::OneClass);
    let (truth, found): (Vec<&Label>, Vec<&Label>) =
        given.as_deref().unwrap_or(&predicted).iter().zip(predicted.iter()).unzip();
    let is_support = model.is_support_vector(&data.samples)?;
    let layer = |name: &str, mark, colour, keep: &dyn Fn(usize) -> bool| Layer {
        name: name.into(),
        mark,
        colour,
        points: (0..places.len()).filter(|&row| keep(row)).map(|row| places[row]).collect(),
    };
    let names = crate::output::class_names(model, predicted.classes());
    let name = |class: usize| {
        if model.task() == Task::OneClass {
            ["outlier", "inlier"][class].into()
        } else {
            names[class].clone()
        }
    };
    let classes = predicted.classes().iter().enumerate();
    let mut layers: Vec<Layer> = classes
        .map(|(class, label)| layer(&name(class), Mark::Dot, colour(class), &|row| truth[row] == label))
        .collect();
    layers.push(layer("unknown class", Mark::Dot, [130; 3], &|row| {
        predicted.classes().binary_search(truth[row]).is_err()
    }));
    layers.push(layer("support vector", Mark::Ring, INK, &|row| is_support[row]));
    layers.push(layer("error", Mark::Cross, [200, 0, 0], &|row| truth[row] != found[row]));
    Ok(layers)
}
