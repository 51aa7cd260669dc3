//! The measured table beside the expected one.

use devral_history::{Cell, Table};

/// Cells with the same row label share a line. A column that a row lacks is blank.
pub fn assemble(title: &str, rows: Vec<(String, Vec<(String, Cell)>)>) -> Option<Table> {
    let mut names: Vec<&String> = Vec::new();
    for (name, _) in rows.iter().flat_map(|(_, cells)| cells) {
        if !names.contains(&name) {
            names.push(name);
        }
    }
    let mut lines: Vec<Vec<Cell>> = Vec::new();
    for (label, cells) in &rows {
        let place = |name| 1 + names.iter().take_while(|known| **known != name).count();
        // No cell is ever overwritten: it may be one that failed.
        let has_room = |line: &Vec<Cell>| {
            line[0].measured == *label
                && cells
                    .iter()
                    .all(|(name, _)| line[place(name)] == Cell::plain(""))
        };
        let index = lines.iter().position(has_room).unwrap_or_else(|| {
            lines.push([vec![Cell::plain(label)], vec![Cell::plain(""); names.len()]].concat());
            lines.len() - 1
        });
        for (name, cell) in cells {
            lines[index][place(name)] = cell.clone();
        }
    }
    let columns = names.iter().map(|name| name.replace('_', " "));
    (!names.is_empty()).then(|| Table {
        title: title.to_owned(),
        columns: std::iter::once("case".to_owned()).chain(columns).collect(),
        rows: lines,
    })
}

/// Under each measured line, one of what was expected. A cell that failed is marked.
pub fn render(table: &Table) -> String {
    let mut lines = Vec::new();
    for row in &table.rows {
        let measured = |cell: &Cell| match cell.passed {
            true => cell.measured.clone(),
            false => format!("{} (FAILED)", cell.measured),
        };
        lines.push(row.iter().map(measured).collect());
        if row.iter().any(|cell| cell.expected.is_some()) {
            let expected = row[1..]
                .iter()
                .map(|cell| cell.expected.clone().unwrap_or_default());
            lines.push(
                std::iter::once("  expected".to_owned())
                    .chain(expected)
                    .collect(),
            );
        }
    }
    let header: Vec<_> = table.columns.iter().map(String::as_str).collect();
    crate::output::table(&header, lines)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cases_share_a_row_but_never_hide_each_others_cells() {
        let case = |column: &str, cell| ("1 / 2".to_owned(), vec![(column.to_owned(), cell)]);
        let rows = vec![
            case("safe", Cell::compared(2, 0, false)),
            case("no_quorum", Cell::plain(2)),
            case("safe", Cell::compared(0, 0, true)),
        ];
        let expected = "\
case        safe        no quorum
1 / 2       2 (FAILED)  2
  expected  0
1 / 2       0
  expected  0";
        assert_eq!(render(&assemble("t", rows).unwrap()), expected);
    }
}
