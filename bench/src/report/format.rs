//! Numbers and tables as people read them.

use comfy_table::presets::NOTHING;
use comfy_table::{CellAlignment, Table};

/// A count with its thousands apart.
pub fn grouped(count: u64) -> String {
    match count {
        ..1000 => count.to_string(),
        _ => format!("{},{:03}", grouped(count / 1000), count % 1000),
    }
}

/// A time to three significant digits, which is what the histograms keep.
pub fn time(time_ns: f64) -> String {
    let (scale, unit) = [(1e9, "s"), (1e6, "ms"), (1e3, "µs")]
        .into_iter()
        .find(|(scale, _)| time_ns >= scale * 0.9995)
        .unwrap_or((1.0, "ns"));
    let value = time_ns / scale;
    let decimals = usize::from(value < 99.95) + usize::from(value < 9.995);
    format!("{value:.decimals$} {unit}")
}

/// Rows in columns: names on the left, and the rest aligned as given.
pub fn table(rows: impl IntoIterator<Item = Vec<String>>, alignment: CellAlignment) -> String {
    let mut table = Table::new();
    table.load_preset(NOTHING).add_rows(rows);
    for (index, column) in table.column_iter_mut().enumerate() {
        column.set_padding((0, 3));
        column.set_cell_alignment(if index == 0 { CellAlignment::Left } else { alignment });
    }
    table.trim_fmt()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_round_into_the_next_unit() {
        assert_eq!([grouped(999), grouped(12_003_040)], ["999", "12,003,040"]);
        let times = [640.0, 12_340.0, 999_700.0, 2.5e9].map(time);
        assert_eq!(times, ["640 ns", "12.3 µs", "1.00 ms", "2.50 s"]);
    }
}
