//! What the catalog says of a table. Every name that goes into a statement is quoted by the server.

use grete_core::{Error, Result};
use tokio_postgres::Client;

use crate::connection::explain;

const TABLE: &str = "
    SELECT c.oid, format('%I.%I', n.nspname, c.relname), quote_ident(n.nspname), c.relkind IN ('r', 'p'),
           has_table_privilege(c.oid, 'DELETE'), row_security_active(c.oid)
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE c.oid = coalesce(to_regclass(quote_ident($1)), to_regclass($1))";
const COLUMNS: &str = "
    SELECT a.attname::text, quote_ident(a.attname), format_type(a.atttypid, a.atttypmod), format_type(a.atttypid, -1),
           t.typoutput::text, e.typoutput::text, a.attnotnull,
           a.atthasdef OR a.attidentity <> '' OR t.typdefault IS NOT NULL, a.attgenerated <> '',
           has_column_privilege($1::oid, a.attnum, 'SELECT'), has_column_privilege($1::oid, a.attnum, 'INSERT'),
           has_column_privilege($1::oid, a.attnum, 'UPDATE')
    FROM pg_attribute a JOIN pg_type t ON t.oid = a.atttypid LEFT JOIN pg_type e ON e.oid = t.typelem
    WHERE a.attrelid = $1::oid AND a.attnum > 0 AND NOT a.attisdropped ORDER BY a.attnum";
const KEYS: &str = "
    SELECT i.indisprimary, i.indimmediate, ARRAY(
        SELECT a.attname::text FROM unnest(i.indkey) WITH ORDINALITY k(number, place)
        JOIN pg_attribute a ON a.attrelid = i.indrelid AND a.attnum = k.number
        WHERE k.place <= i.indnkeyatts ORDER BY k.place)
    FROM pg_index i
    WHERE i.indrelid = $1::oid AND i.indisunique AND i.indisvalid AND i.indpred IS NULL AND i.indexprs IS NULL";

#[derive(Clone)]
pub struct Table {
    pub oid: u32,
    /// Quoted, with its schema.
    pub name: String,
    /// Quoted.
    pub schema: String,
    /// Whether it is no view or the like.
    pub is_plain: bool,
    pub may_delete: bool,
    pub has_row_security: bool,
    pub columns: Vec<Column>,
    /// The places of its columns.
    pub primary_key: Vec<usize>,
    /// The sets of columns by which a row can be upserted.
    pub keys: Vec<Vec<usize>>,
}

#[derive(Clone)]
pub struct Column {
    pub name: String,
    pub quoted: String,
    /// As in `CREATE TABLE`.
    pub declared_type: String,
    /// Without a length, to which a cast would cut a value.
    pub bare_type: String,
    /// The type's output function, which a domain shares with its base.
    pub family: String,
    /// That of its elements.
    pub element_family: Option<String>,
    pub is_required: bool,
    pub has_default: bool,
    pub is_generated: bool,
    pub may_select: bool,
    pub may_insert: bool,
    pub may_update: bool,
}

impl Table {
    /// The table with exactly this name, or else the one that the name means in SQL.
    pub async fn find(client: &Client, name: &str) -> Result<Option<Self>> {
        let Some(table) = client.query_opt(TABLE, &[&name]).await.map_err(explain)? else { return Ok(None) };
        let oid: u32 = table.try_get(0)?;
        let mut columns = Vec::new();
        for row in client.query(COLUMNS, &[&oid]).await.map_err(explain)? {
            columns.push(Column {
                name: row.try_get(0)?,
                quoted: row.try_get(1)?,
                declared_type: row.try_get(2)?,
                bare_type: row.try_get(3)?,
                family: row.try_get(4)?,
                element_family: row.try_get(5)?,
                is_required: row.try_get(6)?,
                has_default: row.try_get(7)?,
                is_generated: row.try_get(8)?,
                may_select: row.try_get(9)?,
                may_insert: row.try_get(10)?,
                may_update: row.try_get(11)?,
            });
        }
        let mut table = Self {
            oid,
            name: table.try_get(1)?,
            schema: table.try_get(2)?,
            is_plain: table.try_get(3)?,
            may_delete: table.try_get(4)?,
            has_row_security: table.try_get(5)?,
            columns,
            primary_key: Vec::new(),
            keys: Vec::new(),
        };
        for row in client.query(KEYS, &[&oid]).await.map_err(explain)? {
            let key = table.places(&row.try_get::<_, Vec<String>>(2)?)?;
            if row.try_get(0)? {
                table.primary_key.clone_from(&key);
            }
            table.keys.extend(row.try_get::<_, bool>(1)?.then_some(key));
        }
        Ok(Some(table))
    }

    pub async fn get(client: &Client, name: &str) -> Result<Self> {
        let missing = || Error::config(format!("there is no table {name}")).remedy("check the name, or create it");
        Self::find(client, name).await?.ok_or_else(missing)
    }

    /// The place of the column with a name, or with that name as SQL folds it.
    pub fn place(&self, name: &str) -> Result<usize> {
        let find = |name: &str| self.columns.iter().position(|column| column.name == name);
        find(name).or_else(|| find(&name.to_ascii_lowercase())).ok_or_else(|| {
            Error::config(format!("table {} has no column {name}", self.name))
                .remedy(format!("add it, or use one of {}", self.list(0..self.columns.len(), |it| it.name.clone())))
        })
    }

    pub fn places(&self, names: &[String]) -> Result<Vec<usize>> {
        names.iter().map(|name| self.place(name)).collect()
    }

    /// Something for each of some columns, between commas.
    pub fn list(&self, places: impl IntoIterator<Item = usize>, each: impl FnMut(&Column) -> String) -> String {
        Vec::from_iter(places.into_iter().map(|place| &self.columns[place]).map(each)).join(", ")
    }

    pub fn check_readable(&self) -> Result<()> {
        self.check_privilege("SELECT", self.columns.iter().all(|column| column.may_select))
    }

    pub fn check_privilege(&self, privilege: &str, is_held: bool) -> Result<()> {
        let lacking = || Error::config(format!("the user lacks the privilege {privilege} on table {}", self.name));
        is_held.then_some(()).ok_or_else(|| lacking().remedy(format!("GRANT {privilege} ON {} TO the user", self.name)))
    }

    /// An expression for the row `t` as a JSON object, with bytes in Base64.
    pub fn row_as_json(&self) -> String {
        let values = self.list(0..self.columns.len(), |Column { quoted, family, .. }| match family.as_str() {
            "byteaout" => format!("translate(encode(t.{quoted}, 'base64'), chr(10), '') AS {quoted}"),
            _ => format!("t.{quoted}"),
        });
        // A value of type json keeps its line breaks, which can stand only between its parts.
        format!("(SELECT translate(row_to_json(r.*)::text, chr(10) || chr(13), '  ') FROM (SELECT {values}) r)")
    }
}
