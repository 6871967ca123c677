//! Tables: CSV and its kin as people save them, and NumPy arrays.

mod cells;
mod dialect;
mod encode;
mod number;
mod roles;

use std::collections::HashMap;
use std::io::Read;

use cells::Cells;
pub(super) use dialect::Dialect;
use ndarray::Array2;
pub use number::Decimal;

use super::libsvm::quoted;
use super::{Dataset, Reader};
use crate::data::{Column, Role, Schema, Targets};

/// The most columns that a table may have.
pub const MAX_COLUMNS: usize = 1 << 20;

/// A line, if there is one to blame, and what is wrong.
type Fault = (Option<u64>, String);
type Names = [Option<String>];

pub(super) fn read(reader: &Reader<'_>, dialect: &Dialect, text: impl Read) -> Result<Dataset, Fault> {
    let first = dialect.first_row();
    let known = reader
        .columns()
        .into_iter()
        .flatten()
        .filter_map(|column| column.name.as_deref())
        .chain(reader.target.as_deref());
    let headings: std::collections::HashSet<String> = first.iter().map(|heading| fold(heading)).collect();
    let is_named = known
        .filter(|name| !name.is_empty() && name.parse::<f64>().is_err())
        .any(|name| headings.contains(&fold(name)));
    let has_header = reader.header.unwrap_or_else(|| is_named || dialect.looks_headed());
    let name = |at: usize| {
        has_header
            .then(|| first.get(at).map_or("", |name| name.strip_prefix("# ").unwrap_or(name)).to_owned())
    };
    let names: Vec<Option<String>> = (0..dialect.width).map(name).collect();
    if has_header && first.len() < names.len() && first.len() + 1 != names.len() {
        return Err((
            None,
            format!("the header has {} cells, but the rows have {}", first.len(), names.len()),
        ));
    }
    // R leaves out the heading of its row names.
    let is_shifted = has_header && first.len() + 1 == names.len() && !dialect.has_trailing_separator();
    let names: Vec<_> = if is_shifted {
        [Some(String::new())].into_iter().chain(names).take(dialect.width).collect()
    } else {
        names
    };

    let last = dialect.width
        - 1
        - usize::from(
            dialect.has_trailing_separator() && names[dialect.width - 1].as_deref().is_none_or(str::is_empty),
        );
    let layout = Layout::new(reader, &names[..=last])?;
    let verbatim: Vec<usize> = layout.target.into_iter().chain(layout.categorical.iter().copied()).collect();
    let mut cells = Cells::new(names, &verbatim, reader.decimal)?;
    cells.read(dialect, dialect.titles + usize::from(has_header), text)?;
    let mut notes: Vec<String> = (dialect.titles > 0)
        .then(|| format!("{} title rows above the table are skipped", dialect.titles))
        .into_iter()
        .collect();
    notes.extend(
        (!has_header && reader.earlier.is_none())
            .then(|| "the table has no header, so its first row is data".to_owned()),
    );
    layout.apply(reader, &cells, notes)
}

pub(super) fn from_array(reader: &Reader<'_>, array: &Array2<f64>) -> Result<Dataset, Fault> {
    if array.is_empty() {
        return Err((None, "the array is empty".into()));
    }
    let mut cells = Cells::new(vec![None; array.ncols().min(MAX_COLUMNS + 1)], &[], None)?;
    let value = |((_, at), &value): ((usize, usize), &f64)| {
        if value.is_finite() { value } else { cells.columns[at].word(&value.to_string()) }
    };
    (cells.values, cells.lines) =
        (array.indexed_iter().map(value).collect(), (1..=array.nrows() as u64).collect());
    Layout::new(reader, &cells.names)?.apply(reader, &cells, Vec::new())
}

fn fold(name: &str) -> String {
    name.trim().to_lowercase()
}

/// Finds columns by their headings: exactly, or else in any letter case.
struct Headings<'a>(&'a Names, HashMap<String, Vec<usize>>);

impl<'a> Headings<'a> {
    fn new(names: &'a Names) -> Self {
        let mut folded = HashMap::<_, Vec<_>>::new();
        names
            .iter()
            .zip(0..)
            .filter_map(|(name, at)| Some((fold(name.as_ref()?), at)))
            .for_each(|(name, at)| folded.entry(name).or_default().push(at));
        Self(names, folded)
    }

    fn find(&self, name: &str) -> Result<Option<usize>, Fault> {
        let alike = self.1.get(&fold(name)).map_or(&[][..], Vec::as_slice);
        let exact: Vec<usize> =
            alike.iter().copied().filter(|&at| self.0[at].as_deref() == Some(name)).take(2).collect();
        match if exact.is_empty() { alike } else { &exact } {
            [] => Ok(None),
            [at] => Ok(Some(*at)),
            _ => Err((None, format!("more than one column is called {}", quoted(name)))),
        }
    }

    /// A heading, or a column's number from 1.
    fn require(&self, name: &str) -> Result<usize, Fault> {
        let numbered = name
            .parse::<usize>()
            .ok()
            .filter(|number| (1..=self.0.len()).contains(number))
            .map(|number| number - 1);
        self.find(name)?.or(numbered).ok_or_else(|| self.absent(name))
    }

    fn absent(&self, name: &str) -> Fault {
        let some: Vec<String> = self.0.iter().flatten().take(30).map(|name| quoted(name)).collect();
        let there = if some.is_empty() {
            format!("the table has {} columns and no header", self.0.len())
        } else {
            format!("the table has {}", some.join(", "))
        };
        (None, format!("there is no column {}; {there}", quoted(name)))
    }
}

/// Where things are in this file.
#[derive(Default)]
struct Layout {
    target: Option<usize>,
    /// In training, the columns that the user singled out.
    categorical: Vec<usize>,
    ignored: Vec<usize>,
    /// In prediction, the model's features: each column here, and its role.
    features: Vec<(usize, Role)>,
}

impl Layout {
    fn new(reader: &Reader<'_>, names: &Names) -> Result<Self, Fault> {
        let headings = Headings::new(names);
        let all =
            |given: &[String]| given.iter().map(|name| headings.require(name)).collect::<Result<Vec<_>, _>>();
        let asked = reader.target.as_deref().map(|name| headings.require(name)).transpose()?;
        let Some(earlier) = reader.earlier else {
            let target =
                asked.or((reader.target.is_some() || !reader.is_unlabelled).then_some(names.len() - 1));
            return Ok(Self {
                target,
                categorical: all(&reader.categorical)?,
                ignored: all(&reader.ignored)?,
                features: Vec::new(),
            });
        };
        let plain: Vec<Column>;
        let columns = match reader.columns() {
            Some(columns) => columns,
            None => {
                let mut roles = vec![Role::Number { fill: None }; earlier.n_features.min(MAX_COLUMNS)];
                roles.insert(asked.unwrap_or(roles.len()).min(roles.len()), Role::Target { is_text: false });
                plain = roles.into_iter().map(|role| Column { name: None, role }).collect();
                &plain
            }
        };
        let is_target = |column: &Column| matches!(column.role, Role::Target { .. });
        let by_name = names.iter().chain(columns.iter().map(|column| &column.name)).all(Option::is_some);
        let width = columns
            .iter()
            .rposition(|column| {
                column.role != Role::Ignored || column.name.as_deref().is_some_and(|name| !name.is_empty())
            })
            .map_or(0, |at| at + 1);
        let (without, mut layout, mut next) = (
            width - usize::from(columns.iter().any(is_target)),
            Self { target: asked, ..Self::default() },
            0..,
        );
        if !by_name && names.len() != without && names.len() != without + 1 {
            return Err((
                None,
                format!(
                    "the table has {} columns, but the model needs {without}, or one more with the target",
                    names.len()
                ),
            ));
        }
        for column in
            columns[..width].iter().filter(|column| by_name || names.len() > without || !is_target(column))
        {
            let at = if !by_name {
                next.next()
            } else if column.role == Role::Ignored {
                None
            } else {
                headings.find(column.name.as_deref().unwrap_or_default())?
            };
            match (&column.role, at) {
                (Role::Ignored, _) => {}
                (Role::Target { .. }, at) => layout.target = layout.target.or(at),
                (role, Some(at)) => layout.features.push((at, role.clone())),
                (_, None) => return Err(headings.absent(column.name.as_deref().unwrap_or_default())),
            }
        }
        // A model that was not fitted to a file has no name for its target, so it is the one column left over.
        if !columns.iter().any(is_target) && names.len() == width + 1 {
            layout.target = layout
                .target
                .or((0..names.len()).find(|at| layout.features.iter().all(|(used, _)| used != at)));
        }
        Ok(layout)
    }

    fn apply(self, reader: &Reader<'_>, cells: &Cells, mut notes: Vec<String>) -> Result<Dataset, Fault> {
        if cells.n_rows() == 0 {
            return Err((None, "the table has no rows of data".into()));
        }
        if let Some(earlier) = reader.earlier {
            let samples = encode::samples(
                cells,
                &self.features.iter().map(|(at, role)| (*at, role)).collect::<Vec<_>>(),
                &mut notes,
            )?;
            let is_text = earlier
                .labels
                .iter()
                .any(|label| matches!(label, crate::Label::Text(_) | crate::Label::Bool(_)));
            // Prediction needs no targets, so faults among them wait for whoever does.
            let targets = self.target.map(|at| encode::targets(cells, at, is_text)).transpose();
            let target_fault =
                targets.as_ref().err().map(|(line, cause)| format!("line {}: {cause}", line.unwrap_or(1)));
            return Ok(Dataset {
                samples,
                targets: targets.ok().flatten().unwrap_or(Targets::None),
                schema: earlier.schema.cloned(),
                notes,
                target_fault,
            });
        }
        let (mut columns, headings, mut targets) = (Vec::new(), Headings::new(&cells.names), Targets::None);
        for (at, name) in cells.names.iter().enumerate() {
            let role = match at {
                _ if Some(at) == self.target => roles::target(cells, at),
                _ if self.ignored.contains(&at) => Role::Ignored,
                _ if self.categorical.contains(&at) => roles::categories(cells, at, &mut notes),
                _ => roles::feature(cells, at, &mut notes)?,
            };
            if let Role::Target { is_text } = role {
                targets = encode::targets(cells, at, is_text)?;
                notes.extend(reader.target.is_none().then(|| {
                    format!("the target is the last {}", cells.title(at).replace("column \"", "column, \""))
                }));
            }
            // Later files are matched by heading, so each one that is used must name one column.
            name.iter()
                .filter(|_| role != Role::Ignored)
                .try_for_each(|name| headings.find(name).map(drop))?;
            columns.push(Column { name: name.clone(), role });
        }
        let features: Vec<(usize, &Role)> = columns
            .iter()
            .map(|column| &column.role)
            .enumerate()
            .filter(|(_, role)| role.n_features() > 0)
            .collect();
        if features.is_empty() {
            return Err((
                None,
                format!(
                    "no column is left as a feature{}",
                    notes.iter().map(|note| format!("; {note}")).collect::<String>()
                ),
            ));
        }
        Ok(Dataset {
            samples: encode::samples(cells, &features, &mut notes)?,
            targets,
            schema: Some(Schema::Table(columns)),
            notes,
            target_fault: None,
        })
    }
}
