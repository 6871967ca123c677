//! Turns a file's targets, as they were typed, into classes or numbers.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap, HashSet};

use super::libsvm::quoted;
use super::{Decimal, Reader};
use crate::data::{Label, Labels, Targets};
use crate::error::Result;
use crate::train::MAX_CLASSES;

/// More warnings of one kind would bury the others.
const MAX_WARNINGS: usize = 5;

/// What a training file's targets stand for, where they look like numbers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum TargetKind {
    /// Numbers if they [are continuous](Targets::is_continuous), and otherwise classes.
    #[default]
    Auto,
    /// Each spelling is a class, so `1.1` and `1.10` are two, and `10%` stays `10%`.
    Classes,
    /// Only the value counts, as in regression.
    Numbers,
}

/// One row's target.
#[derive(Clone)]
pub(super) struct Typed<'a> {
    pub text: Cow<'a, str>,
    /// Its value, if it is a number in any notation.
    pub number: Option<Label>,
}

pub(super) struct TargetColumn {
    pub targets: Targets,
    /// See [`Schema::spell`](crate::io::Schema::spell).
    pub spellings: Vec<String>,
    pub warnings: Vec<String>,
}

impl Default for TargetColumn {
    fn default() -> Self {
        Self { targets: Targets::None, spellings: Vec::new(), warnings: Vec::new() }
    }
}

impl TargetColumn {
    /// Unless `is_text`, every row must have a number.
    pub fn new<'a>(
        reader: &Reader<'_>,
        rows: impl Iterator<Item = Typed<'a>> + Clone,
        is_text: bool,
    ) -> Result<Self> {
        let known = reader.earlier.map_or(&[][..], |earlier| earlier.labels);
        if is_text || has_text(known) {
            return Self::of_text(rows, known);
        }
        let mut column = Self { targets: numbers(rows.clone())?, ..Self::default() };
        let may_be_classes = match reader.earlier {
            Some(_) => !known.is_empty(),
            None => reader.target_kind != TargetKind::Numbers,
        };
        if !may_be_classes {
            return Ok(column);
        }
        let distinct = distinct(rows.clone());
        let is_printed_alike =
            |typed: &Typed<'_>| typed.number.as_ref().is_some_and(|number| number.to_string() == typed.text);
        if distinct.len() > MAX_CLASSES || distinct.iter().all(is_printed_alike) {
            return Ok(column);
        }
        let is_plain = |typed: &Typed<'_>| typed.number == Some(Label::parse(&typed.text));
        let synonyms = synonyms(&distinct);
        if reader.is_training() {
            if reader.target_kind == TargetKind::Auto && column.targets.is_continuous() {
                return Ok(column);
            }
            if !synonyms.is_empty() || !distinct.iter().all(is_plain) {
                return Self::of_text(rows, &[]);
            }
        }
        // Classes such as +1 and -1.0 stay numbers, which sort by value and which LIBSVM and Python expect.
        let is_new = |typed: &Typed<'_>| typed.number.as_ref().is_some_and(|number| !known.contains(number));
        column.spellings = distinct
            .iter()
            .filter(|typed| is_new(typed) && is_plain(typed) && !is_printed_alike(typed))
            .map(|typed| typed.text.to_string())
            .collect();
        column.warnings = synonyms
            .iter()
            .map(|list| format!("{list} are one class, as the model's classes are numbers"))
            .collect();
        Ok(column)
    }

    fn of_text<'a>(rows: impl Iterator<Item = Typed<'a>> + Clone, known: &[Label]) -> Result<Self> {
        let finder = ClassFinder::new(known);
        let mut classes = HashMap::new();
        for typed in rows.clone() {
            classes.entry(typed.text).or_insert_with_key(|text| finder.class(text, typed.number));
        }
        let labels = Labels::new(rows.clone().map(|typed| &classes[&typed.text]))?;
        let mut column = Self { targets: Targets::Labels(labels), ..Self::default() };
        if known.is_empty() {
            column.warnings = synonyms(&distinct(rows))
                .iter()
                .map(|list| {
                    format!(
                        "{list} are one number, but separate classes; spell them alike if they are one class"
                    )
                })
                .collect();
        }
        Ok(column)
    }
}

/// Whether these classes are matched as text.
pub(super) fn has_text(classes: &[Label]) -> bool {
    classes.iter().any(|label| matches!(label, Label::Text(_) | Label::Bool(_)))
}

fn numbers<'a>(rows: impl Iterator<Item = Typed<'a>>) -> Result<Targets> {
    let labels: Vec<Label> = rows.filter_map(|typed| typed.number).collect();
    let values = labels.iter().filter_map(Label::as_number);
    if values.clone().any(|value| value.fract() != 0.0) {
        return Ok(Targets::Values(values.collect()));
    }
    Labels::new(&labels).map(Targets::Labels)
}

/// The first row of each spelling, up to one more than a model can have classes.
fn distinct<'a>(rows: impl Iterator<Item = Typed<'a>>) -> Vec<Typed<'a>> {
    let mut seen = HashSet::new();
    rows.filter(|typed| seen.insert(typed.text.clone())).take(MAX_CLASSES + 1).collect()
}

/// For each number that has several spellings, a list of them for a message.
fn synonyms(distinct: &[Typed<'_>]) -> Vec<String> {
    let mut by_number = BTreeMap::<&Label, Vec<String>>::new();
    for typed in distinct {
        if let Some(number) = &typed.number {
            by_number.entry(number).or_default().push(quoted(&typed.text));
        }
    }
    by_number
        .into_values()
        .filter(|list| list.len() > 1)
        .map(|list| list.join(" and "))
        .take(MAX_WARNINGS)
        .collect()
}

/// The value of a label in any notation, such as `(1)` or `10%`.
pub(super) fn number(text: &str) -> Option<Label> {
    if let Some(integer) = Label::parse_integer(text) {
        return Some(integer);
    }
    Decimal::Point.parse(text).or_else(|| Decimal::Comma.parse(text)).map(Label::Number)
}

/// Finds which of a model's classes a label names.
pub(super) struct ClassFinder<'a> {
    /// Each class, its text and its value.
    classes: Vec<(&'a Label, String, Option<Label>)>,
}

impl<'a> ClassFinder<'a> {
    pub fn new(classes: &'a [Label]) -> Self {
        let describe = |class: &'a Label| match class {
            Label::Text(text) => (class, text.clone(), number(text)),
            _ => (class, class.to_string(), Some(class.clone())),
        };
        Self { classes: classes.iter().map(describe).collect() }
    }

    /// The class with this text, or else with it in another letter case, or else the only one with this value.
    pub fn find(&self, text: &str, number: Option<&Label>) -> Option<&'a Label> {
        let classes = || self.classes.iter();
        let exact = classes().find(|(_, own, _)| own == text);
        let by_text = exact.or_else(|| classes().find(|(_, own, _)| own.eq_ignore_ascii_case(text)));
        let mut by_value = classes().filter(|(_, _, own)| number.is_some() && own.as_ref() == number);
        let found = by_text.or_else(|| by_value.next().filter(|_| by_value.next().is_none()));
        found.map(|&(class, ..)| class)
    }

    /// A label that names no class is a new one.
    fn class(&self, text: &str, number: Option<Label>) -> Label {
        self.find(text, number.as_ref()).cloned().unwrap_or_else(|| Label::Text(text.to_owned()))
    }
}
