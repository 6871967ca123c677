//! Finds which column of a file is which.

use std::collections::{HashMap, HashSet};

use super::cells::MAX_COLUMNS;
use crate::data::{Column, Role};
use crate::io::fault::{Fault, quoted};
use crate::io::options::{Reader, Reference};

/// A message lists at most this many headings.
const MAX_LISTED_HEADINGS: usize = 30;

type Names = [Option<String>];

pub fn fold_case(name: &str) -> String {
    name.trim().to_lowercase()
}

/// Finds columns by their headings: exactly, or else in any letter case.
pub struct Headings<'a> {
    names: &'a Names,
    columns_by_folded_name: HashMap<String, Vec<usize>>,
}

impl<'a> Headings<'a> {
    pub fn new(names: &'a Names) -> Self {
        let mut columns_by_folded_name = HashMap::<_, Vec<_>>::new();
        for (column, name) in names.iter().enumerate() {
            if let Some(name) = name {
                columns_by_folded_name.entry(fold_case(name)).or_default().push(column);
            }
        }
        Self { names, columns_by_folded_name }
    }

    /// It is a fault if several columns match equally well.
    pub fn find(&self, name: &str) -> Result<Option<usize>, Fault> {
        let Some(alike) = self.columns_by_folded_name.get(&fold_case(name)) else { return Ok(None) };
        let is_exact = |&column: &usize| self.names[column].as_deref() == Some(name);
        let exact: Vec<usize> = alike.iter().copied().filter(is_exact).take(2).collect();
        let best = if exact.is_empty() { alike } else { &exact };
        match best[..] {
            [column] => Ok(Some(column)),
            _ => Err(Fault::new(format!("more than one column is called {}", quoted(name)))),
        }
    }

    /// Finds a column by its heading, or by its number from 1.
    fn require(&self, name: &str) -> Result<usize, Fault> {
        if let Some(column) = self.find(name)? {
            return Ok(column);
        }
        match name.parse::<usize>() {
            Ok(number) if (1..=self.names.len()).contains(&number) => Ok(number - 1),
            _ => Err(self.no_such_column(name)),
        }
    }

    fn require_all(&self, names: &[String]) -> Result<Vec<usize>, Fault> {
        names.iter().map(|name| self.require(name)).collect()
    }

    fn no_such_column(&self, name: &str) -> Fault {
        let listed: Vec<String> =
            self.names.iter().flatten().take(MAX_LISTED_HEADINGS).map(|name| quoted(name)).collect();
        let contents = if listed.is_empty() {
            format!("{} columns and no header", self.names.len())
        } else {
            listed.join(", ")
        };
        Fault::new(format!("there is no column {}; the table has {contents}", quoted(name)))
    }
}

/// What the columns of this file are for. They are counted from 0.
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
        let named_target = reader.target.as_deref().map(|name| headings.require(name)).transpose()?;
        match reader.reference {
            Some(reference) => {
                let columns = reader.columns().map_or_else(|| plain_columns(reference), <[Column]>::to_vec);
                Self::for_prediction(&headings, &columns, named_target)
            }
            None => Self::for_training(reader, &headings, named_target),
        }
    }

    fn for_training(
        reader: &Reader<'_>,
        headings: &Headings<'_>,
        named_target: Option<usize>,
    ) -> Result<Self, Fault> {
        let categorical = headings.require_all(&reader.categorical)?;
        let ignored = headings.require_all(&reader.ignored)?;
        let mut target = named_target;
        if target.is_none() && reader.expects_target() {
            target = (0..headings.names.len()).rfind(|column| !ignored.contains(column));
        }
        Ok(Self { target, categorical, ignored, ..Self::default() })
    }

    /// Finds the model's `columns` in this file.
    fn for_prediction(
        headings: &Headings<'_>,
        columns: &[Column],
        named_target: Option<usize>,
    ) -> Result<Self, Fault> {
        let names = headings.names;
        // A column without a heading, in a table that has them, is the row numbers of pandas or R.
        let available: Vec<usize> =
            (0..names.len()).filter(|&column| names[column].as_deref() != Some("")).collect();
        let both_have_headers =
            names.iter().all(Option::is_some) && columns.iter().all(|column| column.name.is_some());
        let places = if both_have_headers {
            by_heading(headings, columns)?
        } else {
            by_position(&available, columns, named_target)?
        };

        let mut target = named_target;
        let mut features = Vec::new();
        for (column, &place) in columns.iter().zip(&places) {
            match (&column.role, place) {
                (Role::Target { .. }, _) => target = target.or(place),
                (Role::Ignored, _) | (_, None) => {}
                (role, Some(place)) => features.push((place, role.clone())),
            }
        }
        // Where the model knows of no target column, it is the one that is left over.
        let has_one_left_over = available.len() == places.iter().flatten().count() + 1;
        if target.is_none() && has_one_left_over && !columns.iter().any(is_target) {
            let used: HashSet<usize> = places.iter().flatten().copied().collect();
            target = available.into_iter().rfind(|column| !used.contains(column));
        }
        let starts_with_feature = matches!(features.first(), Some((0, _)));
        let may_have_index =
            !both_have_headers && named_target.is_none() && target.is_some() && starts_with_feature;
        Ok(Self { target, features, may_have_index, ..Self::default() })
    }
}

/// A column of numbers for each feature of a reference that did not come from a table.
fn plain_columns(reference: Reference<'_>) -> Vec<Column> {
    let column = Column { name: None, role: Role::Number { fill: None } };
    vec![column; reference.n_features.min(MAX_COLUMNS)]
}

fn is_target(column: &Column) -> bool {
    matches!(column.role, Role::Target { .. })
}

/// Where each of the model's columns is. Only its features must be there.
fn by_heading(headings: &Headings<'_>, columns: &[Column]) -> Result<Vec<Option<usize>>, Fault> {
    let place = |column: &Column| match (column.name.as_deref().unwrap_or_default(), &column.role) {
        (name, Role::Ignored) => Ok(headings.find(name).unwrap_or(None).filter(|_| !name.is_empty())),
        (name, Role::Target { .. }) => headings.find(name),
        (name, _) => headings.find(name)?.ok_or_else(|| headings.no_such_column(name)).map(Some),
    };
    columns.iter().map(place).collect()
}

/// The same, where the `available` columns are in the model's order, with the target or without.
fn by_position(
    available: &[usize],
    columns: &[Column],
    named_target: Option<usize>,
) -> Result<Vec<Option<usize>>, Fault> {
    // A separator at the end of each training row made a last column that other files need not have.
    let is_padding =
        |column: &&Column| column.role == Role::Ignored && column.name.as_deref().is_none_or(str::is_empty);
    let n_padding = columns.iter().rev().take_while(is_padding).count();
    let columns = &columns[..columns.len() - n_padding];
    let needed = columns.iter().filter(|column| !is_target(column)).count();
    let has_target = available.len() == needed + 1;
    let lacks_target = available.len() == needed && named_target.is_none();
    if !has_target && !lacks_target {
        return Err(Fault::new(format!(
            "the table has {} columns, but the model needs {needed}, or one more with the target",
            available.len()
        )));
    }
    let is_target_in_place = has_target && named_target.is_none();
    let mut remaining = available.iter().copied().filter(|&column| Some(column) != named_target);
    let place =
        |column: &Column| if is_target(column) && !is_target_in_place { None } else { remaining.next() };
    Ok(columns.iter().map(place).collect())
}
