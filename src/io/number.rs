//! Numbers as spreadsheets write them.

use crate::choice::choice;

choice! {
    /// The mark before a number's decimals. The other of the two may group its thousands.
    Decimal as "decimal" {
        /// 1,234.5
        Point = "point",
        /// 1.234,5
        Comma = "comma",
    }
}

/// Whether a cell of a numeric column says that it has no value.
pub fn is_missing(cell: &str) -> bool {
    ["", "?", "-", "na", "n/a", "#n/a", "nan", "null", "none"]
        .iter()
        .any(|word| cell.eq_ignore_ascii_case(word))
}

impl Decimal {
    /// A finite number, perhaps with grouped thousands, a currency sign or a percent sign.
    #[inline]
    pub(super) fn parse(self, cell: &str) -> Option<f64> {
        let plain = if self == Self::Point { cell.parse().ok() } else { None };
        plain.or_else(|| self.parse_formatted(cell)).filter(|number: &f64| number.is_finite())
    }

    /// A finite number with either decimal mark.
    pub(super) fn parse_either(cell: &str) -> Option<f64> {
        Self::Point.parse(cell).or_else(|| Self::Comma.parse(cell))
    }

    fn parse_formatted(self, cell: &str) -> Option<f64> {
        let is_currency_or_space = |c: char| c.is_whitespace() || "$€£¥".contains(c);
        let divisor = if cell.ends_with('%') { 100.0 } else { 1.0 };
        let cell = cell.strip_suffix('%').unwrap_or(cell);
        let (sign, magnitude) = split_sign(cell.trim_matches(is_currency_or_space));
        let magnitude = self.parse_grouped(magnitude.trim_matches(is_currency_or_space))?;
        Some(sign * magnitude / divisor)
    }

    /// A number without a sign, whose thousands may be grouped.
    fn parse_grouped(self, text: &str) -> Option<f64> {
        let decimal_mark = if self == Self::Point { '.' } else { ',' };
        let other_mark = if self == Self::Point { ',' } else { '.' };
        if !text.starts_with(|c: char| c.is_ascii_digit() || c == decimal_mark) {
            return None;
        }
        let (whole, decimals) = text.split_once(decimal_mark).unwrap_or((text, ""));
        let groups: Vec<&str> = whole.split([other_mark, ' ', '\u{a0}', '\u{202f}', '\'', '’']).collect();
        let are_thousands = (1..=3).contains(&groups[0].len())
            && !whole.starts_with('0')
            && groups[1..].iter().all(|group| group.len() == 3);
        if groups.len() > 1 && !are_thousands {
            return None;
        }
        let mut digits = groups.concat();
        if text.contains(decimal_mark) {
            digits.push('.');
            digits.push_str(decimals);
        }
        digits.parse().ok()
    }
}

/// The sign as 1 or -1, and the rest. Accountants write a negative number in brackets.
fn split_sign(text: &str) -> (f64, &str) {
    let in_brackets = text.strip_prefix('(').and_then(|rest| rest.strip_suffix(')'));
    match in_brackets.or(text.strip_prefix(['-', '−'])) {
        Some(rest) => (-1.0, rest),
        None => (1.0, text.strip_prefix('+').unwrap_or(text)),
    }
}
