//! How the training file became features.

use serde::{Deserialize, Serialize};

use super::labels::Label;

/// How the training file's fields became features. A model keeps it, so that later files are read alike.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Schema {
    /// LIBSVM text.
    Libsvm {
        /// Whether the first feature has index 0, not 1.
        zero_based: bool,
        /// See [`Schema::spell`].
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        spellings: Vec<String>,
        /// With a precomputed kernel, the index that holds each training row's kernel values. It is empty
        /// if those are 1, 2, 3 and so on, and the file has no others.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        serial_numbers: Vec<u32>,
    },
    /// A table, with all its columns in order.
    Table(Vec<Column>),
}

/// A column of a table.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Column {
    /// Its heading, if the table had a header.
    pub name: Option<String>,
    /// What became of it.
    pub role: Role,
}

/// What becomes of a table's column.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// One feature.
    Number {
        /// What an empty cell stands for: the training median. Without it, such a cell is an error.
        fill: Option<f64>,
    },
    /// A feature for each of these values, which is 1 where the cell has it.
    Categories(Vec<String>),
    /// The target.
    Target {
        /// Whether its labels are text, even those that look like numbers.
        is_text: bool,
        /// See [`Schema::spell`].
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        spellings: Vec<String>,
    },
    /// Nothing.
    Ignored,
}

impl Role {
    pub(crate) fn is_feature(&self) -> bool {
        matches!(self, Self::Number { .. } | Self::Categories(_))
    }

    /// The features that the column gives.
    pub fn n_features(&self) -> usize {
        match self {
            Self::Number { .. } => 1,
            Self::Categories(values) => values.len(),
            Self::Target { .. } | Self::Ignored => 0,
        }
    }
}

impl Schema {
    /// A class as the training file typed it. A class such as `+1` or `2.50` is a number, which would print
    /// otherwise, so the schema keeps its spelling.
    pub fn spell(&self, class: &Label) -> String {
        let spellings = match self {
            Self::Libsvm { spellings, .. } => Some(spellings),
            Self::Table(columns) => columns.iter().find_map(|column| match &column.role {
                Role::Target { spellings, .. } => Some(spellings),
                _ => None,
            }),
        };
        let typed = spellings.into_iter().flatten().find(|text| Label::parse(text) == *class);
        typed.cloned().unwrap_or_else(|| class.to_string())
    }

    pub(crate) fn serial_numbers(&self) -> &[u32] {
        if let Self::Libsvm { serial_numbers, .. } = self { serial_numbers } else { &[] }
    }

    /// The same schema, with the spellings of more classes.
    pub(crate) fn with_spellings(mut self, more: Vec<String>) -> Self {
        let spellings = match &mut self {
            Self::Libsvm { spellings, .. } => Some(spellings),
            Self::Table(columns) => columns.iter_mut().find_map(|column| match &mut column.role {
                Role::Target { spellings, .. } => Some(spellings),
                _ => None,
            }),
        };
        if let Some(spellings) = spellings {
            spellings.extend(more);
        }
        self
    }

    /// A name for each feature, if the table had a header.
    pub fn feature_names(&self) -> Option<Vec<String>> {
        let Self::Table(columns) = self else { return None };
        let names = |Column { name, role }: &Column| {
            let name = name.clone()?;
            Some(match role {
                Role::Categories(values) => values.iter().map(|value| format!("{name}={value}")).collect(),
                _ => vec![name; role.n_features()],
            })
        };
        let names_by_column: Vec<Vec<String>> = columns.iter().map(names).collect::<Option<_>>()?;
        Some(names_by_column.concat())
    }
}
