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
    pub(in crate::io) fn parse(self, cell: &str) -> Option<f64> {
        let plain = if self == Self::Point { cell.parse().ok() } else { None };
        plain.or_else(|| self.parse_dressed(cell)).filter(|number: &f64| number.is_finite())
    }

    fn parse_dressed(self, cell: &str) -> Option<f64> {
        let (mark, grouper) = if self == Self::Point { ('.', ',') } else { (',', '.') };
        let is_dress = |c: char| c.is_whitespace() || "$€£¥".contains(c);
        let (cell, divisor) = cell.strip_suffix('%').map_or((cell, 1.0), |share| (share, 100.0));
        let cell = cell.trim_matches(is_dress);
        let in_brackets = cell.strip_prefix('(').and_then(|rest| rest.strip_suffix(')'));
        let (sign, cell) = in_brackets
            .or(cell.strip_prefix(['-', '−']))
            .map_or((1.0, cell.strip_prefix('+').unwrap_or(cell)), |rest| (-1.0, rest));
        let cell = cell.trim_matches(is_dress);
        if !cell.starts_with(|c: char| c.is_ascii_digit() || c == mark) {
            return None;
        }
        let (whole, decimals) = cell.split_once(mark).unwrap_or((cell, ""));
        let groups: Vec<&str> = whole.split([grouper, ' ', '\u{a0}', '\u{202f}', '\'', '’']).collect();
        let is_grouped = (1..=3).contains(&groups[0].len())
            && !whole.starts_with('0')
            && groups[1..].iter().all(|group| group.len() == 3);
        let digits =
            if cell.contains(mark) { format!("{}.{decimals}", groups.concat()) } else { groups.concat() };
        (groups.len() == 1 || is_grouped)
            .then(|| digits.parse::<f64>().ok())
            .flatten()
            .map(|number| sign * number / divisor)
    }
}
