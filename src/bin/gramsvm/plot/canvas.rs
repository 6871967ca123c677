//! Draws a scene as SVG or PNG. Only this file knows the drawing library.

use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, ensure};
use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use crate::output;

const WIDTH: u32 = 1000;
const HEIGHT: u32 = 660;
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
    pub patches: Vec<Patch>,
    pub layers: Vec<Layer>,
}

/// A filled rectangle.
pub struct Patch {
    /// Two opposite corners.
    pub corners: [Point; 2],
    pub colour: Colour,
    /// What is written in its middle, which may be empty.
    pub text: String,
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
        let room = if high > low { 0.08 * (high - low) } else { 1.0 + 0.1 * low.abs() };
        // The ends must stay apart when they are rounded.
        let room = room.max(1e-9 * high.abs());
        Self { title, range: low - room..high + room, names: Vec::new() }
    }

    /// The place that is this share of the way along.
    pub fn at(&self, share: f64) -> f64 {
        self.range.start + share * (self.range.end - self.range.start)
    }

    fn label(&self, value: f64) -> String {
        if self.names.is_empty() {
            // Adding zero turns -0 into 0.
            return (value as f32 + 0.0).to_string();
        }
        let is_whole = (value - value.round()).abs() < 1e-6;
        match self.names.get(value.round() as usize) {
            Some(name) if is_whole => name.clone(),
            _ => String::new(),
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
        draw(scene, &SVGBackend::with_string(&mut svg, (WIDTH, HEIGHT)).into_drawing_area())?;
        return output::write(Some(path), |out| Ok(out.write_all(svg.as_bytes())?));
    }
    let mut pixels = vec![0; 3 * (WIDTH * HEIGHT) as usize];
    draw(scene, &BitMapBackend::with_buffer(&mut pixels, (WIDTH, HEIGHT)).into_drawing_area())?;
    output::write(Some(path), |out| {
        let mut encoder = png::Encoder::new(out, WIDTH, HEIGHT);
        encoder.set_color(png::ColorType::Rgb);
        Ok(encoder.write_header()?.write_image_data(&pixels)?)
    })
}

/// Cuts text short, and blanks its control characters: the backend escapes markup, but XML cannot write those.
fn printable(text: &str, max_chars: usize) -> String {
    let blank = |c: char| if c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}') { ' ' } else { c };
    let mut shown: String = text.chars().take(max_chars).map(blank).collect();
    if text.chars().count() > max_chars {
        shown.push('…');
    }
    shown
}

fn rgb([red, green, blue]: Colour) -> RGBColor {
    RGBColor(red, green, blue)
}

fn draw<B: DrawingBackend<ErrorType: 'static>>(scene: &Scene, page: &DrawingArea<B, Shift>) -> Result<()> {
    page.fill(&WHITE)?;
    page.draw(&Text::new(printable(&scene.title, 80), (80, 14), (FONT, 22)))?;
    page.draw(&Text::new(printable(&scene.subtitle, 130), (80, 42), (FONT, 15)))?;
    let [x, y] = &scene.axes;
    let (main, legend) = page.split_horizontally(WIDTH - LEGEND_WIDTH);
    let mut builder = ChartBuilder::on(&main);
    let mut chart = builder
        .margin(10)
        .margin_top(68)
        .x_label_area_size(48)
        .y_label_area_size(78)
        .build_cartesian_2d(x.range.clone(), y.range.clone())?;
    let area = chart.plotting_area();
    for patch in &scene.patches {
        area.draw(&Rectangle::new(patch.corners, rgb(patch.colour).filled()))?;
    }
    let centred = TextStyle::from((FONT, 15)).pos(Pos::new(HPos::Center, VPos::Center));
    for Patch { corners: [a, b], text, .. } in scene.patches.iter().filter(|patch| !patch.text.is_empty()) {
        let middle = ((a.0 + b.0) / 2.0, (a.1 + b.1) / 2.0);
        area.draw(&Text::new(printable(text, 12), middle, &centred))?;
    }
    for layer in &scene.layers {
        let pixels: Vec<(i32, i32)> = layer.points.iter().map(|point| chart.backend_coord(point)).collect();
        draw_marks(page, layer, &pixels)?;
    }
    let mut mesh = chart.configure_mesh();
    mesh.disable_mesh()
        .label_style((FONT, 14))
        .axis_desc_style((FONT, 16))
        .x_desc(printable(&x.title, 80))
        .y_desc(printable(&y.title, 60));
    mesh.x_labels(x.names.len().max(7) + 1).y_labels(y.names.len().max(7) + 1);
    mesh.x_label_formatter(&|&value| x.label(value)).y_label_formatter(&|&value| y.label(value)).draw()?;
    draw_legend(&legend, &scene.layers)?;
    Ok(page.present()?)
}

/// Lists the layers that have points. Where there are too many, the last classes are left out.
fn draw_legend<B: DrawingBackend<ErrorType: 'static>>(
    area: &DrawingArea<B, Shift>,
    layers: &[Layer],
) -> Result<()> {
    let style = TextStyle::from((FONT, 15)).pos(Pos::new(HPos::Left, VPos::Center));
    let mut height = 78;
    for (position, layer) in layers.iter().filter(|layer| !layer.points.is_empty()).enumerate() {
        if layer.mark == Mark::Dot && position >= MOST_ENTRIES - 2 {
            continue;
        }
        match layer.mark {
            Mark::ThickLine | Mark::ThinLine => draw_marks(area, layer, &[(4, height), (24, height)])?,
            Mark::Dot | Mark::Ring | Mark::Cross => draw_marks(area, layer, &[(14, height)])?,
        }
        area.draw(&Text::new(printable(&layer.name, 22), (32, height), &style))?;
        height += 19;
    }
    Ok(())
}

fn draw_marks<B: DrawingBackend<ErrorType: 'static>>(
    area: &DrawingArea<B, Shift>,
    layer: &Layer,
    pixels: &[(i32, i32)],
) -> Result<()> {
    let colour = rgb(layer.colour);
    let is_line = matches!(layer.mark, Mark::ThickLine | Mark::ThinLine);
    for piece in pixels.chunks(if is_line { 2 } else { 1 }) {
        match layer.mark {
            Mark::Dot => area.draw(&Circle::new(piece[0], 3, colour.filled()))?,
            Mark::Ring => area.draw(&Circle::new(piece[0], 7, colour.stroke_width(1)))?,
            Mark::Cross => area.draw(&Cross::new(piece[0], 5, colour.stroke_width(2)))?,
            Mark::ThickLine | Mark::ThinLine if piece[0] == piece[1] => {}
            Mark::ThickLine => area.draw(&PathElement::new(piece, colour.stroke_width(2)))?,
            Mark::ThinLine => area.draw(&PathElement::new(piece, colour.stroke_width(1)))?,
        }
    }
    Ok(())
}
