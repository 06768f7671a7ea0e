//! Statistics, and Markdown tables of them.

use std::fmt;

/// The value that this share of `values` does not exceed.
pub(crate) fn quantile(values: impl IntoIterator<Item = f64>, share: f64) -> f64 {
    let mut values: Vec<_> = values.into_iter().collect();
    let rank = ((values.len() as f64 * share).ceil() as usize).saturating_sub(1);
    *values.select_nth_unstable_by(rank, f64::total_cmp).1
}

pub(crate) fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    quantile(values, 0.5)
}

pub(crate) struct Table<const COLUMNS: usize> {
    head: [&'static str; COLUMNS],
    rows: Vec<[String; COLUMNS]>,
}

impl<const COLUMNS: usize> Table<COLUMNS> {
    pub(crate) fn new(head: [&'static str; COLUMNS]) -> Self {
        Self { head, rows: Vec::new() }
    }

    pub(crate) fn row(&mut self, cells: [String; COLUMNS]) {
        self.rows.push(cells);
    }
}

impl<const COLUMNS: usize> fmt::Display for Table<COLUMNS> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "| {} |\n|{}", self.head.join(" | "), "---|".repeat(COLUMNS))?;
        self.rows.iter().try_for_each(|row| writeln!(f, "| {} |", row.join(" | ")))
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Limit {
    AtMost(f64),
    AtLeast(f64),
    Under(f64),
}

pub(crate) struct Targets(Table<4>);

impl Default for Targets {
    fn default() -> Self {
        Self(Table::new(["Measure", "Result", "Target", "Met"]))
    }
}

impl Targets {
    pub(crate) fn check(&mut self, measure: impl Into<String>, result: f64, unit: &str, limit: Limit) {
        let (words, bound, is_met) = match limit {
            Limit::AtMost(bound) => ("at most", bound, result <= bound),
            Limit::AtLeast(bound) => ("at least", bound, result >= bound),
            Limit::Under(bound) => ("under", bound, result < bound),
        };
        let result = (result * 100.0).round() / 100.0;
        let met = if is_met { "yes" } else { "**no**" };
        self.0.row([measure.into(), format!("{result}{unit}"), format!("{words} {bound}{unit}"), met.into()]);
    }

    /// That `large` is less than a tenth above `small`.
    pub(crate) fn check_flat(&mut self, measure: &str, small: f64, large: f64) {
        self.check(measure, (large / small - 1.0) * 100.0, "%", Limit::Under(10.0));
    }
}

impl fmt::Display for Targets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
