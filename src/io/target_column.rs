//! Turns a file's targets, as they were typed, into classes or numbers.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap, HashSet};

use super::fault::quoted;
use super::number::Decimal;
use super::options::{Reader, TargetKind};
use crate::data::{Label, Labels, Targets};
use crate::error::Result;
use crate::model::MAX_CLASSES;

/// More warnings of one kind would bury the others.
const MAX_WARNINGS: usize = 5;

/// One row's target, as it was typed.
#[derive(Clone)]
pub(super) struct RawTarget<'a> {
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
        rows: impl Iterator<Item = RawTarget<'a>> + Clone,
        is_text: bool,
    ) -> Result<Self> {
        let known = reader.reference.map_or(&[][..], |reference| reference.labels);
        if is_text || has_text(known) {
            return Self::of_text(rows, known);
        }
        let mut column = Self { targets: numbers(rows.clone())?, ..Self::default() };
        let may_be_classes = match reader.reference {
            Some(_) => !known.is_empty(),
            None => reader.target_kind != TargetKind::Numbers,
        };
        if !may_be_classes {
            return Ok(column);
        }
        let distinct = distinct(rows.clone());
        // `1` prints as it was typed, and `+1` does not.
        let is_printed_alike = |target: &RawTarget<'_>| {
            target.number.as_ref().is_some_and(|number| number.to_string() == target.text)
        };
        if distinct.len() > MAX_CLASSES || distinct.iter().all(is_printed_alike) {
            return Ok(column);
        }
        // A plain number is one that Rust can parse: not `10%` or `(1)`.
        let is_plain = |target: &RawTarget<'_>| target.number == Some(Label::parse(&target.text));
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
        let is_new =
            |target: &RawTarget<'_>| target.number.as_ref().is_some_and(|number| !known.contains(number));
        column.spellings = distinct
            .iter()
            .filter(|target| is_new(target) && is_plain(target) && !is_printed_alike(target))
            .map(|target| target.text.to_string())
            .collect();
        column.warnings = synonyms
            .iter()
            .map(|list| format!("{list} are one class, as the model's classes are numbers"))
            .collect();
        Ok(column)
    }

    fn of_text<'a>(rows: impl Iterator<Item = RawTarget<'a>> + Clone, known: &[Label]) -> Result<Self> {
        let finder = ClassFinder::new(known);
        let mut classes = HashMap::new();
        for target in rows.clone() {
            classes.entry(target.text).or_insert_with_key(|text| finder.class(text, target.number));
        }
        let labels = Labels::new(rows.clone().map(|target| &classes[&target.text]))?;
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

fn numbers<'a>(rows: impl Iterator<Item = RawTarget<'a>>) -> Result<Targets> {
    let labels: Vec<Label> = rows.filter_map(|target| target.number).collect();
    let values = labels.iter().filter_map(Label::as_number);
    if values.clone().any(|value| value.fract() != 0.0) {
        return Ok(Targets::Values(values.collect()));
    }
    Labels::new(&labels).map(Targets::Labels)
}

/// The first row of each spelling, up to one more than a model can have classes.
fn distinct<'a>(rows: impl Iterator<Item = RawTarget<'a>>) -> Vec<RawTarget<'a>> {
    let mut seen = HashSet::new();
    rows.filter(|target| seen.insert(target.text.clone())).take(MAX_CLASSES + 1).collect()
}

/// For each number that has several spellings, a list of them for a message.
fn synonyms(distinct: &[RawTarget<'_>]) -> Vec<String> {
    let mut by_number = BTreeMap::<&Label, Vec<String>>::new();
    for target in distinct {
        if let Some(number) = &target.number {
            by_number.entry(number).or_default().push(quoted(&target.text));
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
    Decimal::parse_either(text).map(Label::Number)
}

/// Finds which of a model's classes a label names.
pub(super) struct ClassFinder<'a> {
    classes: Vec<KnownClass<'a>>,
}

struct KnownClass<'a> {
    label: &'a Label,
    text: String,
    number: Option<Label>,
}

impl<'a> ClassFinder<'a> {
    pub fn new(classes: &'a [Label]) -> Self {
        let describe = |label: &'a Label| match label {
            Label::Text(text) => KnownClass { label, text: text.clone(), number: number(text) },
            _ => KnownClass { label, text: label.to_string(), number: Some(label.clone()) },
        };
        Self { classes: classes.iter().map(describe).collect() }
    }

    /// The class with this text, or else with it in another letter case, or else the only one with this value.
    pub fn find(&self, text: &str, number: Option<&Label>) -> Option<&'a Label> {
        let classes = || self.classes.iter();
        let exact = classes().find(|class| class.text == text);
        if let Some(class) = exact.or_else(|| classes().find(|class| class.text.eq_ignore_ascii_case(text))) {
            return Some(class.label);
        }
        let number = number?;
        let mut by_value = classes().filter(|class| class.number.as_ref() == Some(number));
        let class = by_value.next()?;
        let is_unique = by_value.next().is_none();
        is_unique.then_some(class.label)
    }

    /// A label that names no class is a new one.
    fn class(&self, text: &str, number: Option<Label>) -> Label {
        self.find(text, number.as_ref()).cloned().unwrap_or_else(|| Label::Text(text.to_owned()))
    }
}
