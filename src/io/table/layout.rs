//! Finds which column of a file is which.

use std::collections::HashMap;

use super::{Fault, MAX_COLUMNS};
use crate::data::{Column, Role};
use crate::io::Reader;
use crate::io::libsvm::quoted;

type Names = [Option<String>];

pub fn fold(name: &str) -> String {
    name.trim().to_lowercase()
}

/// Finds columns by their headings: exactly, or else in any letter case.
pub struct Headings<'a>(&'a Names, HashMap<String, Vec<usize>>);

impl<'a> Headings<'a> {
    pub fn new(names: &'a Names) -> Self {
        let mut folded = HashMap::<_, Vec<_>>::new();
        names
            .iter()
            .zip(0..)
            .filter_map(|(name, at)| Some((fold(name.as_ref()?), at)))
            .for_each(|(name, at)| folded.entry(name).or_default().push(at));
        Self(names, folded)
    }

    pub fn find(&self, name: &str) -> Result<Option<usize>, Fault> {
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
pub struct Layout {
    pub target: Option<usize>,
    /// In training, the columns that the user singled out.
    pub categorical: Vec<usize>,
    pub ignored: Vec<usize>,
    /// In prediction, the model's features: each column here, and its role.
    pub features: Vec<(usize, Role)>,
    /// Whether the first column is a feature only because the table has room for a target.
    pub may_have_index: bool,
}

impl Layout {
    pub fn new(reader: &Reader<'_>, names: &Names) -> Result<Self, Fault> {
        let headings = Headings::new(names);
        let all =
            |given: &[String]| given.iter().map(|name| headings.require(name)).collect::<Result<Vec<_>, _>>();
        let asked = reader.target.as_deref().map(|name| headings.require(name)).transpose()?;
        let Some(earlier) = reader.earlier else {
            let (categorical, ignored) = (all(&reader.categorical)?, all(&reader.ignored)?);
            let last = (0..names.len()).rfind(|at| !reader.is_unlabelled && !ignored.contains(at));
            return Ok(Self { target: asked.or(last), categorical, ignored, ..Self::default() });
        };
        let plain = || {
            vec![
                Column { name: None, role: Role::Number { fill: None } };
                earlier.n_features.min(MAX_COLUMNS)
            ]
        };
        let columns = reader.columns().map_or_else(plain, <[Column]>::to_vec);
        // A column without a heading, in a table that has them, is the row numbers of pandas or R.
        let mut unused: Vec<usize> =
            (0..names.len()).filter(|&at| names[at].as_deref() != Some("")).collect();
        let by_name = names.iter().chain(columns.iter().map(|column| &column.name)).all(Option::is_some);
        let places =
            if by_name { by_heading(&headings, &columns) } else { by_position(&unused, &columns, asked) }?;

        let mut layout = Self { target: asked, ..Self::default() };
        for (column, at) in columns.iter().zip(&places) {
            match (&column.role, *at) {
                (Role::Target { .. }, at) => layout.target = layout.target.or(at),
                (Role::Ignored, _) | (_, None) => {}
                (role, Some(at)) => layout.features.push((at, role.clone())),
            }
        }
        // Where the model knows of no target column, it is the one that is left over.
        if !columns.iter().any(is_target) && unused.len() == places.iter().flatten().count() + 1 {
            let used: std::collections::HashSet<_> = places.iter().flatten().collect();
            unused.retain(|at| !used.contains(at));
            layout.target = layout.target.or(unused.pop());
        }
        let starts_with_feature = layout.features.first().is_some_and(|&(at, _)| at == 0);
        layout.may_have_index = !by_name && asked.is_none() && layout.target.is_some() && starts_with_feature;
        Ok(layout)
    }
}

fn is_target(column: &Column) -> bool {
    matches!(column.role, Role::Target { .. })
}

/// Where each of the model's columns is. Only its features must be there.
fn by_heading(headings: &Headings<'_>, columns: &[Column]) -> Result<Vec<Option<usize>>, Fault> {
    let place = |column: &Column| match (column.name.as_deref().unwrap_or_default(), &column.role) {
        (name, Role::Ignored) => Ok(headings.find(name).unwrap_or(None).filter(|_| !name.is_empty())),
        (name, Role::Target { .. }) => headings.find(name),
        (name, _) => headings.find(name)?.ok_or_else(|| headings.absent(name)).map(Some),
    };
    columns.iter().map(place).collect()
}

/// The same, for `given` columns in the model's order, with the target or without.
fn by_position(
    given: &[usize],
    columns: &[Column],
    asked: Option<usize>,
) -> Result<Vec<Option<usize>>, Fault> {
    // A separator at the end of each training row made a last column that other files need not have.
    let is_padding =
        |column: &Column| column.role == Role::Ignored && column.name.as_deref().is_none_or(str::is_empty);
    let columns = &columns[..columns.iter().rposition(|column| !is_padding(column)).map_or(0, |at| at + 1)];
    let needed = columns.iter().filter(|column| !is_target(column)).count();
    if given.len() != needed + 1 && (given.len() != needed || asked.is_some()) {
        return Err((
            None,
            format!(
                "the table has {} columns, but the model needs {needed}, or one more with the target",
                given.len()
            ),
        ));
    }
    let (has_own_target, mut rest) =
        (asked.is_none() && given.len() > needed, given.iter().copied().filter(|&at| Some(at) != asked));
    Ok(columns
        .iter()
        .map(|column| if is_target(column) && !has_own_target { None } else { rest.next() })
        .collect())
}
