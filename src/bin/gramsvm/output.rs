//! Where results and remarks go.

use std::fmt::Display;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use gramsvm::{Label, Model};

/// Writes to a file, whole or not at all, or else to standard output.
pub fn write(path: Option<&Path>, fill: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let buffered = |out: &mut dyn Write| {
        let mut out = BufWriter::new(out);
        fill(&mut out)?;
        Ok(out.flush()?)
    };
    match path.filter(|path| *path != "-") {
        Some(path) => gramsvm::io::write_atomically(path, |file| buffered(file)),
        None => buffered(&mut std::io::stdout().lock()),
    }
}

pub fn print(text: impl Display) -> Result<()> {
    write(None, |out| Ok(write!(out, "{text}")?))
}

pub fn print_json(value: &serde_json::Value) -> Result<()> {
    print(format_args!("{value:#}\n"))
}

/// The options that the library's messages name, each with the flag that sets it.
const FLAGS: [(&str, &str); 6] = [
    ("`Reader::target`", "--target"),
    ("`Reader::labels`", "--labels"),
    ("`Reader::categorical`", "--categorical"),
    ("`Reader::ignored`", "--ignore"),
    ("`Reader::decimal`", "--decimal"),
    ("`Reader::zero_based`", "--index-base"),
];

/// Writes to standard error, which may be closed. Flags take the place of the library's options.
pub fn remark(kind: &str, text: impl Display) {
    let mut text = text.to_string();
    for (option, flag) in FLAGS {
        text = text.replace(option, flag);
    }
    _ = writeln!(std::io::stderr(), "{kind}: {text}");
}

pub fn remark_all(kind: &str, texts: &[String]) {
    for text in texts {
        remark(kind, text);
    }
}

/// Passes on the warnings from reading a file.
pub fn warn_about(path: &Path, warnings: &[String]) {
    for warning in warnings {
        remark("warning", format_args!("{}: {warning}", path.display()));
    }
}

/// These classes as the model's training file typed them.
pub fn class_names(model: &Model, classes: &[Label]) -> Vec<String> {
    let name = |class: &Label| model.schema().map_or_else(|| class.to_string(), |schema| schema.spell(class));
    classes.iter().map(name).collect()
}

/// Refuses, before any work is done, an output that has no folder or would replace an input.
pub fn check_destination<'a>(path: &Path, inputs: impl IntoIterator<Item = &'a PathBuf>) -> Result<()> {
    let absolute = std::path::absolute(path)?;
    ensure!(!absolute.is_dir(), "{} is a folder, and the output needs a file name", path.display());
    ensure!(absolute.parent().is_some_and(Path::is_dir), "{}: its folder does not exist", path.display());
    let resolve = |path: &Path| path.canonicalize().or_else(|_| std::path::absolute(path)).ok();
    let target = resolve(path).filter(|target| target.is_file() || !target.exists());
    if let Some(input) = inputs.into_iter().find(|input| target.is_some() && resolve(input) == target) {
        bail!("the output would replace the input {}; choose another name", input.display());
    }
    Ok(())
}

/// Lines of a name and a value.
#[derive(Default)]
pub struct Fields(String);

impl Fields {
    pub fn add(&mut self, name: &str, value: impl Display) {
        self.0 += &format!("{name:<17} {value}\n");
    }
}

impl Display for Fields {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

/// Aligns cells in columns: the first to the left, and the others to the right.
pub fn table(rows: &[Vec<String>]) -> String {
    let width = |column: usize| {
        rows.iter().filter_map(|row| row.get(column)).map(|cell| cell.chars().count()).max().unwrap_or(0)
    };
    let widths: Vec<usize> = (0..rows.first().map_or(0, Vec::len)).map(width).collect();
    let mut text = String::new();
    for row in rows {
        let mut line = String::new();
        for (column, (cell, &width)) in row.iter().zip(&widths).enumerate() {
            line += &if column == 0 { format!("{cell:<width$}") } else { format!("  {cell:>width$}") };
        }
        text += line.trim_end();
        text.push('\n');
    }
    text
}
