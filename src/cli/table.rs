//! Output for people and for programs.

use std::io::{self, Write};
use std::time::Duration;

use grete_core::Result;
use serde::Serialize;

use super::stdout::Stdout;

/// Writes rows in aligned columns, the first being their titles.
pub fn write_table<const N: usize>(
    out: &mut impl Write,
    titles: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> io::Result<()> {
    let rows: Vec<_> = [titles.map(String::from)].into_iter().chain(rows).collect();
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    for row in rows {
        let cells: Vec<_> = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}")).collect();
        writeln!(out, "{}", cells.join("  ").trim_end())?;
    }
    Ok(())
}

pub fn print_json(value: &impl Serialize) -> Result<()> {
    Ok(writeln!(Stdout, "{}", serde_json::to_string_pretty(value)?)?)
}

/// How long ago a time in epoch milliseconds is.
pub fn age(ms: i64) -> String {
    let age = Duration::from_millis(grete_core::now_ms().saturating_sub(ms).max(0) as u64);
    format!("{} ago", indicatif::HumanDuration(age))
}
