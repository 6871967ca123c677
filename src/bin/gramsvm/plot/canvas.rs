//! Draws a scene as SVG or PNG. Only this file knows the drawing library.

use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, ensure};
use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use crate::output;

const SIZE: (u32, u32) = (1000, 660);
const LEGEND_WIDTH: u32 = 210;
/// The entries that the legend has room for.
const MOST_ENTRIES: usize = 30;
const FONT: &str = "sans-serif";

pub type Point = (f64, f64);
pub type Colour = [u8; 3];
pub const INK: Colour = [30, 30, 30];

#[derive(Default)]
pub struct Scene {
    pub title: String,
    pub subtitle: String,
    pub axes: [Axis; 2],
    /// Two opposite corners of each rectangle, its colour, and any text in its middle.
    pub patches: Vec<([Point; 2], Colour, String)>,
    pub layers: Vec<Layer>,
}

#[derive(Default)]
pub struct Axis {
    pub title: String,
    pub range: Range<f64>,
    /// Names for the whole numbers from 0, in place of a scale.
    pub names: Vec<String>,
}

/// One entry of the legend, and what it stands for.
pub struct Layer {
    pub name: String,
    pub mark: Mark,
    pub colour: Colour,
    /// For a line, the two ends of each piece.
    pub points: Vec<Point>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Mark {
    Dot,
    Ring,
    Cross,
    ThickLine,
    ThinLine,
}

impl Axis {
    /// An axis with some room around these values.
    pub fn around(title: String, values: impl Iterator<Item = f64>) -> Self {
        let (low, high) = values
            .fold((f64::INFINITY, f64::NEG_INFINITY), |(low, high), value| (low.min(value), high.max(value)));
        let room =
            if high > low { 0.08 * (high - low) } else { 1.0 + 0.1 * low.abs() }.max(1e-9 * high.abs());
        Self { title, range: low - room..high + room, names: Vec::new() }
    }

    /// The place that is this share of the way along.
    pub fn at(&self, share: f64) -> f64 {
        self.range.start + share * (self.range.end - self.range.start)
    }

    fn label(&self, value: f64) -> String {
        let name = self.names.get(value.round() as usize).filter(|_| (value - value.round()).abs() < 1e-6);
        if self.names.is_empty() {
            (value as f32 + 0.0).to_string()
        } else {
            name.cloned().unwrap_or_default()
        }
    }
}

pub fn picture_path(text: &str) -> Result<PathBuf> {
    ensure!(
        [".svg", ".png"].iter().any(|ending| text.to_lowercase().ends_with(ending)),
        "the name must end with .svg or .png"
    );
    Ok(text.into())
}

pub fn save(path: &Path, scene: &Scene) -> Result<()> {
    ensure!(
        scene.axes.iter().all(|axis| (axis.range.end - axis.range.start).is_normal()),
        "the values are too large or too small to draw"
    );
    plotters::style::register_font(FONT, FontStyle::Normal, dejavu::sans::regular())
        .map_err(|_| anyhow!("the font is damaged"))?;
    if path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("svg")) {
        let mut svg = String::new();
        draw(scene, &SVGBackend::with_string(&mut svg, SIZE).into_drawing_area())?;
        return output::write(Some(path), |out| Ok(out.write_all(svg.as_bytes())?));
    }
    let mut pixels = vec![0; 3 * (SIZE.0 * SIZE.1) as usize];
    draw(scene, &BitMapBackend::with_buffer(&mut pixels, SIZE).into_drawing_area())?;
    output::write(Some(path), |out| {
        let mut encoder = png::Encoder::new(out, SIZE.0, SIZE.1);
        encoder.set_color(png::ColorType::Rgb);
        Ok(encoder.write_header()?.write_image_data(&pixels)?)
    })
}

/// The backend escapes markup, but XML has no way to write control characters.
fn printable(text: &str, most: usize) -> String {
    let shown = text
        .chars()
        .take(most)
        .map(|c| if c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}') { ' ' } else { c });
    shown.chain(text.chars().nth(most).map(|_| '…')).collect()
}

fn draw<B: DrawingBackend<ErrorType: 'static>>(scene: &Scene, page: &DrawingArea<B, Shift>) -> Result<()> {
    page.fill(&WHITE)?;
    page.draw(&Text::new(printable(&scene.title, 80), (80, 14), (FONT, 22)))?;
    page.draw(&Text::new(printable(&scene.subtitle, 130), (80, 42), (FONT, 15)))?;
    let ([x, y], (main, legend)) = (&scene.axes, page.split_horizontally(SIZE.0 - LEGEND_WIDTH));
    let mut builder = ChartBuilder::on(&main);
    let mut chart = builder
        .margin(10)
        .margin_top(68)
        .x_label_area_size(48)
        .y_label_area_size(78)
        .build_cartesian_2d(x.range.clone(), y.range.clone())?;
    let (centred, area) = (Pos::new(HPos::Center, VPos::Center), chart.plotting_area());
    for (corners, [r, g, b], _) in &scene.patches {
        area.draw(&Rectangle::new(*corners, RGBColor(*r, *g, *b).filled()))?;
    }
    for ([a, b], _, text) in scene.patches.iter().filter(|patch| !patch.2.is_empty()) {
        area.draw(&Text::new(
            printable(text, 12),
            ((a.0 + b.0) / 2.0, (a.1 + b.1) / 2.0),
            TextStyle::from((FONT, 15)).pos(centred),
        ))?;
    }
    for layer in &scene.layers {
        let pixels: Vec<(i32, i32)> = layer.points.iter().map(|point| chart.backend_coord(point)).collect();
        mark(page, layer, &pixels)?;
    }
    let mut mesh = chart.configure_mesh();
    mesh.disable_mesh()
        .label_style((FONT, 14))
        .axis_desc_style((FONT, 16))
        .x_desc(printable(&x.title, 80))
        .y_desc(printable(&y.title, 60));
    mesh.x_labels(x.names.len().max(7) + 1).y_labels(y.names.len().max(7) + 1);
    mesh.x_label_formatter(&|&value| x.label(value)).y_label_formatter(&|&value| y.label(value)).draw()?;

    let listed: Vec<&Layer> = scene.layers.iter().filter(|layer| !layer.points.is_empty()).collect();
    let is_listed = |&(at, layer): &(usize, &&Layer)| layer.mark != Mark::Dot || at < MOST_ENTRIES - 2;
    for (place, (_, layer)) in (0..).zip(listed.iter().enumerate().filter(is_listed)) {
        let (height, is_line) = (78 + 19 * place, matches!(layer.mark, Mark::ThickLine | Mark::ThinLine));
        mark(&legend, layer, &if is_line { vec![(4, height), (24, height)] } else { vec![(14, height)] })?;
        legend.draw(&Text::new(
            printable(&layer.name, 22),
            (32, height),
            TextStyle::from((FONT, 15)).pos(Pos::new(HPos::Left, VPos::Center)),
        ))?;
    }
    Ok(page.present()?)
}

fn mark<B: DrawingBackend<ErrorType: 'static>>(
    area: &DrawingArea<B, Shift>,
    layer: &Layer,
    pixels: &[(i32, i32)],
) -> Result<()> {
    let colour = RGBColor(layer.colour[0], layer.colour[1], layer.colour[2]);
    let lines = |width| {
        pixels
            .chunks(2)
            .filter(|ends| ends[0] != ends[1])
            .try_for_each(|ends| area.draw(&PathElement::new(ends, colour.stroke_width(width))))
    };
    Ok(match layer.mark {
        Mark::Dot => pixels.iter().try_for_each(|&at| area.draw(&Circle::new(at, 3, colour.filled()))),
        Mark::Ring => {
            pixels.iter().try_for_each(|&at| area.draw(&Circle::new(at, 7, colour.stroke_width(1))))
        }
        Mark::Cross => {
            pixels.iter().try_for_each(|&at| area.draw(&Cross::new(at, 5, colour.stroke_width(2))))
        }
        Mark::ThickLine => lines(2),
        Mark::ThinLine => lines(1),
    }?)
}
