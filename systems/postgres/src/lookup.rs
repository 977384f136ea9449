//! Finds rows by their keys, many in one query.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::rc::Rc;

use futures_util::future::LocalBoxFuture;
use grete_connector::lookup::{Finder, Found};
use grete_connector::system::{Patience, async_trait};
use grete_core::{Config, Error, ErrorKind, Result, StreamName};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::{Mutex, oneshot};
use tokio_postgres::Client;
use tokio_postgres::types::{ToSql, Type};

use crate::connection::{Connection, Database, explain};
use crate::table::{Column, Table};

/// The rows of a table, for `Stream::lookup`, which caches them. Keys that are asked for together share a query.
///
/// ```no_run
/// # async fn example(config: &grete_core::Config) -> grete_core::Result<()> {
/// #[derive(serde::Deserialize)]
/// struct Customer {
///     name: String,
/// }
///
/// let customers = grete_postgres::Rows::<Customer>::of("postgresql://grete@db/shop/customers", config)?;
/// let customer: Option<Customer> = customers.get(&7).await?;
/// # Ok(()) }
/// ```
pub struct Rows<T> {
    search: Search,
    row: PhantomData<T>,
}

pub struct Search(Rc<Shared>);

struct Shared {
    name: String,
    /// The columns of a key, if not those of the primary key.
    by: Option<Vec<String>>,
    place: String,
    asked: RefCell<Vec<Question>>,
    link: Mutex<Link>,
}

struct Link {
    connection: Connection,
    table: Option<Table>,
}

struct Question {
    key: Vec<Option<String>>,
    answer: oneshot::Sender<Result<Vec<String>>>,
}

impl<T: DeserializeOwned + 'static> Rows<T> {
    /// The table at a URL. The config gives what the URL does not, such as the password. It does no I/O.
    pub fn of(url: &str, config: &Config) -> Result<Self> {
        let mut config = config.clone();
        let name = grete_connector::locate(&mut config, url)?;
        Ok(Self { search: Search::new(&name, None, &config)?, row: PhantomData })
    }

    /// The row with a primary key, which is a tuple if it has several columns.
    pub fn get<K: Serialize + ?Sized>(&self, key: &K) -> LocalBoxFuture<'static, Result<Option<T>>> {
        let key = serde_json::to_value(key);
        let shared = self.search.0.clone();
        Box::pin(async move {
            let text = |part: Value| match part {
                Value::Null => None,
                Value::String(text) => Some(text),
                other => Some(other.to_string()),
            };
            let key = match key? {
                Value::Array(parts) => parts.into_iter().map(text).collect(),
                only => vec![text(only)],
            };
            let unfit = |cause| Error::permanent(cause).context(format!("a row of table {}", shared.name));
            shared.clone().ask(key).await?.pop().map(|row| serde_json::from_str(&row).map_err(unfit)).transpose()
        })
    }
}

impl Search {
    pub fn new(table: &StreamName, by: Option<Vec<String>>, config: &Config) -> Result<Self> {
        let database = Database::new(&table.system, config, Patience::Brief)?;
        let link = Mutex::new(Link { connection: Connection::new(&database), table: None });
        let place = database.settings.place.clone();
        Ok(Self(Rc::new(Shared { name: table.name.clone(), by, place, asked: RefCell::default(), link })))
    }
}

#[async_trait(?Send)]
impl Finder for Search {
    async fn check(&self, columns: &[String]) -> Result<()> {
        let check = async |client: &Client| {
            let table = Table::get(client, &self.0.name).await?;
            for name in columns {
                let known = &table.columns[table.place(name)?].name;
                if known != name {
                    return Err(Error::config(format!("table {} spells its column {known}", table.name))
                        .remedy(format!("write that for {name}")));
                }
            }
            self.0.query(client, &table, &[]).await.map(drop)
        };
        self.0.link.lock().await.connection.persist(check).await
    }

    fn find(&self, key: Vec<String>) -> Found {
        Box::pin(self.0.clone().ask(key.into_iter().map(Some).collect()))
    }
}

impl Shared {
    async fn ask(self: Rc<Self>, key: Vec<Option<String>>) -> Result<Vec<String>> {
        let (answer, answered) = oneshot::channel();
        if self.asked.borrow().is_empty() {
            tokio::task::spawn_local(self.clone().answer_all());
        }
        self.asked.borrow_mut().push(Question { key, answer });
        answered.await?
    }

    /// More questions gather while it waits for its turn.
    async fn answer_all(self: Rc<Self>) {
        let mut link = self.link.lock().await;
        let mut groups = vec![self.asked.take()];
        while let Some(mut questions) = groups.pop() {
            questions.retain(|question| !question.answer.is_closed());
            let Link { connection, table } = &mut *link;
            let query = async |client: &Client| {
                let known = match table.take() {
                    Some(known) => known,
                    None => Table::get(client, &self.name).await?,
                };
                let rows = self.query(client, &known, &questions).await?;
                *table = Some(known);
                Ok(rows)
            };
            match connection.persist(query).await {
                Ok(rows) => questions.into_iter().zip(rows).for_each(|(it, row)| drop(it.answer.send(Ok(row)))),
                // A key that its column cannot hold fails only its own record.
                Err(error) if error.kind() == ErrorKind::Permanent && questions.len() > 1 => {
                    groups.push(questions.split_off(questions.len() / 2));
                    groups.push(questions);
                }
                Err(error) => {
                    let is_away = error.kind() == ErrorKind::Transient;
                    let error = if is_away { error.with_kind(ErrorKind::Unavailable) } else { error };
                    let error = error.context(format!("cannot look up a row of {} in {}", self.name, self.place));
                    questions.into_iter().for_each(|question| drop(question.answer.send(Err(error.clone()))));
                }
            }
        }
    }

    async fn query(&self, client: &Client, table: &Table, questions: &[Question]) -> Result<Vec<Vec<String>>> {
        table.check_readable()?;
        let key = self.by.as_ref().map_or(Ok(table.primary_key.clone()), |names| table.places(names))?;
        let width = key.len();
        if width == 0 || questions.iter().any(|question| question.key.len() != width) {
            return Err(Error::config(format!("the primary key of table {} has {width} columns", table.name))
                .remedy("look rows up by the whole primary key, as a tuple if it has several columns"));
        }
        let parts = Vec::from_iter((0..width).map(|part| Vec::from_iter(questions.iter().map(|it| &it.key[part]))));
        let arrays = Vec::from_iter((1..=width).map(|number| format!("${number}::text[]"))).join(", ");
        let names = Vec::from_iter((0..width).map(|part| format!("k{part}"))).join(", ");
        let key = key.iter().map(|place| &table.columns[*place]).enumerate();
        let equal = Vec::from_iter(key.map(|(part, it)| format!("t.{} = asked.k{part}::{}", it.quoted, key_type(it))));
        let query = format!(
            "SELECT asked.place, {} FROM unnest({arrays}) WITH ORDINALITY asked({names}, place) JOIN {} t ON {}",
            table.row_as_json(),
            table.name,
            equal.join(" AND ")
        );
        let values = Vec::from_iter(parts.iter().map(|part| (part as &(dyn ToSql + Sync), Type::TEXT_ARRAY)));
        // Only a key's own fault may reach the job's policy for bad records.
        let blame = |error| match crate::connection::fault_of_row(&error) {
            Some(reason) => Error::permanent(reason),
            None => match explain(error) {
                error if error.kind() == ErrorKind::Permanent => error.with_kind(ErrorKind::Config),
                error => error,
            },
        };
        let mut rows = vec![Vec::new(); questions.len()];
        for row in client.query_typed(&query, &values).await.map_err(blame)? {
            rows[usize::try_from(row.try_get::<_, i64>(0)? - 1)?].push(row.try_get(1)?);
        }
        Ok(rows)
    }
}

/// A number that is too large for a column is no mistake. It finds nothing.
fn key_type(column: &Column) -> &str {
    if ["int2out", "int4out"].contains(&&*column.family) { "bigint" } else { &column.bare_type }
}
