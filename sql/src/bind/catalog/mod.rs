//! What a script has declared so far.

pub mod table;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use grete_core::Config;

use self::table::Table;
use crate::fingerprint::fingerprint;
use crate::functions::Function;
use crate::options::Given;
use crate::plan::{Plan, Site};
use crate::problem::{At, Checked, problem, suggestion};
use crate::settings::Settings;
use crate::syntax::ast::{Definition, Name, Property, Statement, TableName};

pub enum Entry {
    Table(Rc<Table>),
    View(Plan),
}

#[derive(Default)]
pub struct Catalog {
    pub settings: Settings,
    pub entries: BTreeMap<String, Entry>,
    pub functions: Vec<Function>,
    /// The job's config, to which what is inferred is added, so that containers need not look again.
    pub config: RefCell<Config>,
    /// The options that have no effect.
    pub idle: RefCell<BTreeSet<String>>,
    /// The ids of the tables that are read without DDL.
    undeclared: RefCell<BTreeSet<String>>,
    /// The ids of streams, each with the name or URL that it was made for.
    ids: RefCell<Vec<(String, String)>>,
}

/// The key under which the config has a text whose references the client has replaced, if it has any.
pub fn reference_key(text: &str) -> Option<String> {
    (text.contains("${env:") || text.contains("${file:")).then(|| format!("sql.secret.{:016x}", fingerprint(text)))
}

impl Catalog {
    /// Whether a plan gives what a database would, not what a stream that happens to end does.
    pub fn is_batch(&self, plan: &Plan) -> bool {
        let sources = plan.sources();
        let has_undeclared = sources.iter().any(|source| self.undeclared.borrow().contains(&source.id));
        self.settings.is_batch || has_undeclared && sources.iter().all(|source| source.connection.is_bounded)
    }

    pub fn new(functions: &[Function], config: &Config) -> Self {
        Self { functions: functions.into(), config: config.clone().into(), ..Self::default() }
    }

    /// Those of its tables and views, and of their columns.
    pub fn names(&self) -> Vec<String> {
        let columns = self.entries.values().flat_map(|entry| match entry {
            Entry::Table(table) => Vec::from_iter(table.definition.columns.iter().map(|column| &column.name.text)),
            Entry::View(plan) => Vec::from_iter(plan.fields.iter().map(|field| &field.name)),
        });
        self.entries.keys().chain(columns).cloned().collect()
    }

    pub fn function(&self, name: &str) -> Option<&Function> {
        self.functions.iter().rfind(|function| function.name == name)
    }

    /// Gives one of the program's functions another name, by the last part of a Java class's.
    pub fn name_function(&mut self, name: &Name, class: &Name) -> Checked<()> {
        let plain = |name: &str| name.rsplit(['.', '$']).next().unwrap_or_default().replace('_', "").to_uppercase();
        let found = self
            .functions
            .iter()
            .find(|known| plain(&known.name) == plain(&class.text))
            .or(self.function(&name.text.to_uppercase()));
        let remedy = "write it in Rust, and add it with App::function in a job's crate";
        let mut function = found
            .cloned()
            .ok_or_else(|| problem(class.at, format!("this program has no function {}", class.text), remedy))?;
        function.name = name.text.to_uppercase();
        self.functions.push(function);
        Ok(())
    }

    pub fn resolve(&self, property: &Property) -> Checked<Given> {
        let Some(key) = reference_key(&property.value) else {
            return Ok(Given { property: property.clone(), has_reference: false });
        };
        let value = self.config.borrow().text(&key).map(String::from);
        let value = value.ok_or_else(|| {
            problem(property.at, "this reference was not replaced", "run the script with the grete command")
        })?;
        Ok(Given { property: Property { value, ..property.clone() }, has_reference: true })
    }

    /// An id like a name, which no other stream has.
    pub fn new_id(&self, name: &str, owner: &str) -> String {
        let mut ids = self.ids.borrow_mut();
        let plain = crate::identifier(name);
        let candidates = [plain.clone()].into_iter().chain((2..).map(|number| format!("{plain}-{number}")));
        let is_free = |id: &String| ids.iter().all(|(known, _)| known != id) && id != "dead-letters";
        let id = candidates.into_iter().find(is_free).unwrap_or_default();
        ids.push((id.clone(), owner.into()));
        id
    }

    pub fn add(&mut self, name: &Name, if_absent: bool, entry: Entry) -> Checked<()> {
        if !self.entries.contains_key(&name.text) {
            self.entries.insert(name.text.clone(), entry);
        } else if !if_absent {
            return Err(problem(
                name.at,
                format!("there is a table or view {} already", name.text),
                "DROP it first, or choose another name",
            ));
        }
        Ok(())
    }

    pub fn entry(&self, name: &Name) -> Checked<&Entry> {
        self.entries.get(&name.text).ok_or_else(|| {
            let remedy = match self.entries.is_empty() {
                true => "declare it with CREATE TABLE, or name a file or URL in 'single quotes'".into(),
                false => suggestion(&name.text, self.entries.keys().map(|name| &**name)),
            };
            problem(name.at, format!("there is no table {}", name.text), remedy)
        })
    }

    pub fn table(&self, name: &Name) -> Checked<Rc<Table>> {
        match self.entry(name)? {
            Entry::Table(table) => Ok(table.clone()),
            Entry::View(_) => {
                Err(problem(name.at, format!("{} is a view, and a table is needed here", name.text), "name a table"))
            }
        }
    }

    pub fn read(&self, TableName { name, is_url }: &TableName, hints: &[Property]) -> Checked<Plan> {
        let site = Site { at: name.at, time_to_live: self.settings.time_to_live };
        match is_url {
            true => self.inferred(name)?.read(hints, self, &site).inspect(|plan| {
                self.undeclared.borrow_mut().extend(plan.sources().iter().map(|source| source.id.clone()));
            }),
            false => match self.entry(name)? {
                Entry::View(plan) if hints.is_empty() => Ok(plan.clone()),
                _ => self.table(name)?.read(hints, self, &site),
            },
        }
    }

    /// The table at a URL, with the columns that its first records had when the job was submitted.
    pub fn inferred(&self, url: &Name) -> Checked<Table> {
        let key = format!("sql.inferred.{:016x}", fingerprint(&url.text));
        let known = self.config.borrow().text(&key).map(String::from);
        let text = known.map_or_else(|| crate::infer::definition(&url.text, &self.config.borrow()), Ok).at(url.at)?;
        self.config.borrow_mut().insert(key, &text);
        let Some(Statement::CreateTable(create)) = crate::syntax::parse(&text).ok().and_then(|mut all| all.pop())
        else {
            return Err(problem(url.at, "no table can be made of these records", "declare it with CREATE TABLE"));
        };
        let options =
            create.definition.options.into_iter().map(|property| Property { at: url.at, ..property }).collect();
        let id = self.ids.borrow().iter().find(|(_, owner)| *owner == url.text).map(|(id, _)| id.clone());
        let name = url.text.rsplit(['/', ':']).find(|part| part.starts_with(char::is_alphanumeric)).unwrap_or("input");
        let id = id.unwrap_or_else(|| self.new_id(name.split('.').next().unwrap_or(name), &url.text));
        Ok(Table { id, at: url.at, definition: Definition { options, ..create.definition } })
    }
}
