//! Class labels of any kind, and their numbering.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::numeric::simd::Real;

/// A class label whose type is known only at run time.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Label {
    /// True or false.
    Bool(bool),
    /// A whole number.
    Integer(i64),
    /// A whole number too large for `i64`.
    Unsigned(u64),
    /// Any other finite number.
    Number(f64),
    /// Text.
    Text(String),
}

impl Label {
    /// Reads a label as a person writes it: a number if it is one (`+1.0` is 1), and otherwise text.
    pub fn parse(text: &str) -> Self {
        if let Some(integer) = Self::parse_integer(text) {
            return integer;
        }
        match text.parse::<f64>() {
            Ok(number) if number.is_finite() => Self::Number(number),
            _ => Self::Text(text.to_owned()),
        }
    }

    /// Reads a whole number exactly, if it fits in 64 bits.
    pub(crate) fn parse_integer(text: &str) -> Option<Self> {
        text.parse().map(Self::Integer).or_else(|_| text.parse().map(Self::Unsigned)).ok()
    }

    /// The integer must fit in 64 bits, signed or not.
    fn of_integer(integer: i128) -> Self {
        i64::try_from(integer).map_or(Self::Unsigned(integer as u64), Self::Integer)
    }

    /// The label as a number, unless it is text.
    pub fn as_number(&self) -> Option<f64> {
        match *self {
            Self::Bool(flag) => Some(flag.into()),
            Self::Integer(integer) => Some(integer as f64),
            Self::Unsigned(integer) => Some(integer as f64),
            Self::Number(number) => Some(number),
            Self::Text(_) => None,
        }
    }

    fn sort_key(&self) -> SortKey<'_> {
        match self {
            Self::Bool(flag) => SortKey::Number((*flag).into(), (*flag).into()),
            Self::Integer(integer) => SortKey::Number(*integer as f64, (*integer).into()),
            Self::Unsigned(integer) => SortKey::Number(*integer as f64, (*integer).into()),
            // Adding zero turns -0 into 0.
            Self::Number(number) => SortKey::Number(number + 0.0, *number as i128),
            Self::Text(text) => SortKey::Text(text),
        }
    }
}

enum SortKey<'a> {
    /// The nearest float64, and the whole part, which separates integers past 2^53.
    Number(f64, i128),
    Text(&'a str),
}

/// Numbers compare by value, whatever their variant, and come before text.
impl Ord for Label {
    fn cmp(&self, other: &Self) -> Ordering {
        if let (Self::Integer(a), Self::Integer(b)) = (self, other) {
            return a.cmp(b);
        }
        match (self.sort_key(), other.sort_key()) {
            (SortKey::Number(a, a_whole), SortKey::Number(b, b_whole)) => {
                a.total_cmp(&b).then(a_whole.cmp(&b_whole))
            }
            (SortKey::Number(..), SortKey::Text(_)) => Ordering::Less,
            (SortKey::Text(_), SortKey::Number(..)) => Ordering::Greater,
            (SortKey::Text(a), SortKey::Text(b)) => a.cmp(b),
        }
    }
}

impl PartialOrd for Label {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Label {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Label {}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool(flag) => flag.fmt(f),
            Self::Integer(integer) => integer.fmt(f),
            Self::Unsigned(integer) => integer.fmt(f),
            Self::Number(number) => number.fmt(f),
            Self::Text(text) => text.fmt(f),
        }
    }
}

/// A type that can name classes. Implement it to classify into an enum of your own.
pub trait ClassLabel: Clone {
    /// The form that sorts the classes and goes into a model file.
    fn to_label(&self) -> Label;

    /// The inverse of `to_label`, for loading a model. `None` if this type cannot hold the label.
    fn from_label(label: &Label) -> Option<Self>;
}

macro_rules! class_labels {
    ($($($t:ty),+ => |$value:ident| $to:expr, |$label:ident| $from:expr;)+) => {$($(
        impl ClassLabel for $t {
            fn to_label(&self) -> Label {
                let $value = self;
                $to
            }

            fn from_label($label: &Label) -> Option<Self> {
                $from
            }
        }
    )+)+};
}

class_labels! {
    Label => |label| label.clone(), |label| Some(label.clone());
    bool => |flag| Label::Bool(*flag), |label| [false, true].into_iter().find(|flag| flag.to_label() == *label);
    f32, f64 => |number| Label::Number(Real::wide(*number)), |label| label.as_number().map(|number| number as Self);
    String, char => |text| Label::Text(text.to_string()), |label| label.to_string().parse().ok();
    &str => |text| Label::Text((*text).to_owned()), |_label| None;
    i8, i16, i32, i64, isize, u8, u16, u32, u64, usize =>
        |integer| Label::of_integer(*integer as i128),
        |label| label.to_string().parse().ok();
}

/// The class of each sample, as a position in a sorted list of classes.
#[derive(Clone, Debug, PartialEq)]
pub struct Labels {
    classes: Vec<Label>,
    codes: Vec<u32>,
}

impl Labels {
    /// Finds the classes, and numbers the samples by them.
    pub fn new<'a, L: ClassLabel + 'a>(labels: impl IntoIterator<Item = &'a L>) -> Result<Self> {
        let mut first_seen = BTreeMap::new();
        let mut codes = Vec::new();
        for (row, label) in labels.into_iter().map(L::to_label).enumerate() {
            if label.as_number().is_some_and(|number| !number.is_finite()) {
                return Err(Error::Data(format!(
                    "the label of row {row} (counted from 0) is {label}, but must be finite"
                )));
            }
            let next = first_seen.len();
            codes.push(*first_seen.entry(label).or_insert(next) as u32);
        }
        // The codes are in order of first appearance so far, and must be in order of the labels.
        let mut rank = vec![0; first_seen.len()];
        for (position, &code) in (0..).zip(first_seen.values()) {
            rank[code] = position;
        }
        codes.iter_mut().for_each(|code| *code = rank[*code as usize]);
        Ok(Self { classes: first_seen.into_keys().collect(), codes })
    }

    /// Takes labels that are numbered already. `classes` must ascend.
    pub fn from_codes(classes: Vec<Label>, codes: Vec<u32>) -> Result<Self> {
        let are_finite = classes.iter().all(|class| class.as_number().is_none_or(f64::is_finite));
        let are_ascending = classes.is_sorted_by(|a, b| a < b);
        let codes_name_classes = codes.iter().all(|&code| (code as usize) < classes.len());
        if !(are_finite && are_ascending && codes_name_classes) {
            return Err(Error::Data(
                "the classes must be finite and ascending, and each code must name one".into(),
            ));
        }
        Ok(Self { classes, codes })
    }

    /// The classes, ascending.
    pub fn classes(&self) -> &[Label] {
        &self.classes
    }

    /// For each sample, the position of its class.
    pub fn codes(&self) -> &[u32] {
        &self.codes
    }

    /// Each sample's label.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &Label> {
        self.codes.iter().map(|&code| &self.classes[code as usize])
    }

    /// These labels and then the others, over the classes of both.
    pub(crate) fn chain(&self, other: &Self) -> Self {
        let mut classes = [&self.classes[..], &other.classes].concat();
        classes.sort();
        classes.dedup();
        let mut codes = Vec::with_capacity(self.codes.len() + other.codes.len());
        for labels in [self, other] {
            let ranks: Vec<u32> = labels
                .classes
                .iter()
                .map(|label| classes.partition_point(|class| class < label) as u32)
                .collect();
            codes.extend(labels.codes.iter().map(|&code| ranks[code as usize]));
        }
        Self { classes, codes }
    }

    /// The labels of these rows, with all the classes.
    pub(crate) fn select_with_classes(&self, rows: &[usize]) -> Self {
        Self { classes: self.classes.clone(), codes: rows.iter().map(|&row| self.codes[row]).collect() }
    }

    /// The total weight of each class.
    pub(crate) fn totals(&self, weights: &[f64]) -> Vec<f64> {
        let mut totals = vec![0.0; self.classes.len()];
        self.codes.iter().zip(weights).for_each(|(&code, weight)| totals[code as usize] += weight);
        totals
    }

    /// The labels of these rows, with only the classes that they have.
    pub(crate) fn select(&self, rows: &[usize]) -> Self {
        let mut present = vec![false; self.classes.len()];
        rows.iter().for_each(|&row| present[self.codes[row] as usize] = true);
        let mut classes = Vec::new();
        let mut rank = Vec::new();
        for (class, present) in self.classes.iter().zip(present) {
            rank.push(classes.len() as u32);
            if present {
                classes.push(class.clone());
            }
        }
        Self { classes, codes: rows.iter().map(|&row| rank[self.codes[row] as usize]).collect() }
    }
}
