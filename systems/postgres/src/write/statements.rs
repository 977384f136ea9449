//! The SQL that applies rows. Values reach the server only through COPY.

use super::mapping::Mapping;
use crate::table::Column;

/// How rows with one set of columns are written.
pub struct Statements {
    pub copy: String,
    /// Absent if rows are copied straight into the table.
    pub staging: Option<Staging>,
}

/// Upserts and deletions go into temporary tables, each with its place in the batch. The last one of a key counts.
pub struct Staging {
    pub create: String,
    pub empty: String,
    pub copy_deletions: String,
    pub delete: String,
    pub upsert: String,
}

impl Statements {
    /// The statements for the shape with a number, whose rows leave some fields out.
    pub fn new(mapping: &Mapping, shape: usize, left_out: &[usize]) -> Self {
        let table = &mapping.table.name;
        let list = |fields: &[usize], each: &dyn Fn(&Column) -> String| {
            mapping.table.list(fields.iter().map(|field| mapping.targets[*field].column), each)
        };
        let fields = Vec::from_iter((0..mapping.targets.len()).filter(|field| !left_out.contains(field)));
        let columns = list(&fields, &|column| column.quoted.clone());
        if mapping.key.is_empty() || mapping.key.iter().any(|field| left_out.contains(field)) {
            return Self { copy: format!("COPY {table} ({columns}) FROM STDIN"), staging: None };
        }

        let rows = format!("pg_temp.grete_rows_{shape}");
        let deletions = "pg_temp.grete_deletions";
        let create = |name: &str, fields: &[usize]| {
            let declare = |field: &usize| {
                let Column { quoted, declared_type, .. } = &mapping.table.columns[mapping.targets[*field].column];
                // A null equals no other, so a row with one in its key could never be replaced.
                format!(", {quoted} {declared_type} {}", if mapping.key.contains(field) { "NOT NULL" } else { "" })
            };
            let columns = String::from_iter(fields.iter().map(declare));
            format!("CREATE TEMPORARY TABLE IF NOT EXISTS {name} (grete_place integer{columns}) ON COMMIT DELETE ROWS")
        };
        let key = list(&mapping.key, &|column| column.quoted.clone());
        let key_of = |alias: &str| list(&mapping.key, &|column| format!("{alias}.{}", column.quoted));
        let others = Vec::from_iter(fields.iter().copied().filter(|field| !mapping.key.contains(field)));
        let update = match list(&others, &|Column { quoted, .. }| format!("{quoted} = excluded.{quoted}")) {
            assignments if assignments.is_empty() => "NOTHING".to_owned(),
            assignments => format!("UPDATE SET {assignments}"),
        };
        let staging = Staging {
            create: format!("{}; {}", create(&rows, &fields), create(deletions, &mapping.key)),
            empty: format!("TRUNCATE {rows}, {deletions}"),
            copy_deletions: format!("COPY {deletions} FROM STDIN"),
            delete: format!("DELETE FROM {table} t USING {deletions} d WHERE ({}) = ({})", key_of("t"), key_of("d")),
            upsert: format!(
                "INSERT INTO {table} ({columns}) OVERRIDING SYSTEM VALUE SELECT {columns} \
                 FROM (SELECT DISTINCT ON ({key}) * FROM {rows} ORDER BY {key}, grete_place DESC) r \
                 WHERE NOT EXISTS (SELECT FROM {deletions} d WHERE ({}) = ({}) AND d.grete_place > r.grete_place) \
                 ON CONFLICT ({key}) DO {update}",
                key_of("d"),
                key_of("r")
            ),
        };
        Self { copy: format!("COPY {rows} FROM STDIN"), staging: Some(staging) }
    }
}
