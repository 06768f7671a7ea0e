//! Columns aligned as kubectl aligns them.

use anstyle::Style;
use holdfast_core::text::one_line;

use super::{BOLD, PLAIN, paint};

const GAP: usize = 3;
const LONGEST_CELL: usize = 512;

pub(crate) struct Cell {
    text: String,
    style: Style,
}

impl Cell {
    pub(crate) fn new(text: impl ToString) -> Self {
        Self { text: one_line(&text.to_string(), LONGEST_CELL).into_owned(), style: PLAIN }
    }

    pub(crate) fn optional(text: Option<impl ToString>) -> Self {
        text.map_or_else(|| Self::new("-"), Self::new)
    }

    pub(crate) fn styled(self, style: Style) -> Self {
        Self { style, ..self }
    }

    fn width(&self) -> usize {
        self.text.chars().count()
    }
}

/// It keeps its widths from one [`Self::render`] to the next, so that the rows of a watch line up.
pub(crate) struct Table {
    widths: Vec<usize>,
    rows: Vec<Vec<Cell>>,
}

impl Table {
    pub(crate) fn new(headings: &[&str]) -> Self {
        let mut table = Self { widths: vec![0; headings.len()], rows: Vec::new() };
        table.push(headings.iter().map(|heading| Cell::new(heading).styled(BOLD)));
        table
    }

    pub(crate) fn push(&mut self, row: impl IntoIterator<Item = Cell>) {
        let row = Vec::from_iter(row);
        for (width, cell) in self.widths.iter_mut().zip(&row) {
            *width = cell.width().max(*width);
        }
        self.rows.push(row);
    }

    /// The rows that have not been rendered yet.
    pub(crate) fn render(&mut self) -> String {
        let mut text = String::new();
        for row in self.rows.drain(..) {
            let mut padding = 0;
            for (cell, width) in row.iter().zip(&self.widths) {
                text += &" ".repeat(padding);
                text += &paint(cell.style, &cell.text);
                padding = width - cell.width() + GAP;
            }
            text.push('\n');
        }
        text
    }
}
