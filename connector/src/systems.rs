//! Opens the systems that a config declares, and turns stream URLs into such declarations.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use grete_core::settings::SYSTEM_FACTORY;
use grete_core::stream::{Capabilities, Extent};
use grete_core::{Config, Error, Result, StreamName};

use crate::delivery::Destination;
use crate::provider::Provider;
use crate::system::{Holdup, HoldupKind, Log, Patience, Sink, Source, System, SystemProvider};

/// One thread's systems, opened on first use.
pub struct Systems {
    config: Config,
    patience: Patience,
    open: RefCell<BTreeMap<String, Rc<dyn System>>>,
}

impl Systems {
    /// The systems of a config.
    pub fn new(config: &Config, patience: Patience) -> Self {
        Self { config: config.clone(), patience, open: RefCell::default() }
    }

    /// The config that declares them.
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// The system of that name. One that is named after a provider needs no `samza.factory`.
    pub fn get(&self, name: &str) -> Result<Rc<dyn System>> {
        if let Some(system) = self.open.borrow().get(name) {
            return Ok(system.clone());
        }
        let system = (provider_of(name, &self.config)?.open)(name, &self.config, self.patience)?;
        self.open.borrow_mut().insert(name.to_owned(), system.clone());
        Ok(system)
    }

    /// A system's reading side.
    pub fn source(&self, name: &str) -> Result<Rc<dyn Source>> {
        self.get(name)?.source().ok_or_else(|| Error::config(format!("system {name} cannot be read")))
    }

    /// A system's writing side.
    pub fn sink(&self, name: &str) -> Result<Rc<dyn Sink>> {
        self.get(name)?.sink().ok_or_else(|| Error::config(format!("system {name} cannot be written")))
    }

    /// A system's side that publishes committed records.
    pub fn destination(&self, name: &str) -> Result<Rc<dyn Destination>> {
        self.get(name)?.destination().ok_or_else(|| Error::config(format!("system {name} takes no deliveries")))
    }

    /// A system's transactional side.
    pub fn log(&self, name: &str) -> Result<Rc<dyn Log>> {
        self.get(name)?.log().ok_or_else(|| {
            Error::config(format!("system {name} has no transactions, so it cannot hold a job's own streams"))
                .remedy("set job.default.system to a Kafka system, or to embedded")
        })
    }

    /// The most pressing holdup of the open systems.
    pub fn trouble(&self) -> Option<Holdup> {
        self.open.borrow().values().filter_map(|system| system.trouble()).min_by_key(|holdup| holdup.kind)
    }

    /// The names of the open systems whose servers do not answer.
    pub fn unreachable(&self) -> Vec<String> {
        let is_away = |system: &dyn System| system.trouble().is_some_and(|it| it.kind == HoldupKind::Unreachable);
        self.open.borrow().iter().filter(|(_, system)| is_away(&***system)).map(|(name, _)| name.clone()).collect()
    }
}

impl Capabilities for Systems {
    fn extent(&self, stream: &StreamName) -> Result<Extent> {
        Ok(self.source(&stream.system)?.extent(&stream.name))
    }

    fn frees_space(&self, system: &str) -> Result<bool> {
        Ok(self.log(system)?.frees_space())
    }

    fn log_for_bounded_jobs(&self, system: &str) -> Option<&'static str> {
        self.get(system).ok()?.log_for_bounded_jobs()
    }

    fn makes_promises(&self, system: &str) -> Result<bool> {
        Ok(self.sink(system)?.makes_promises())
    }
}

fn provider_of(name: &str, config: &Config) -> Result<&'static SystemProvider> {
    let setting = SYSTEM_FACTORY.of(name);
    let factory = config.optional(&setting)?;
    SystemProvider::named(factory.as_deref().unwrap_or(name)).ok_or_else(|| {
        let problem =
            factory.as_ref().map_or("is not declared".into(), |factory| format!("has the unknown factory {factory}"));
        SystemProvider::unknown(format!("system {name} {problem}"), &setting.key())
    })
}

/// The stream that a URL names. Its system is declared here, unless one with the same settings is already.
/// The system that is named after its kind takes them if it has none, and so keeps its other settings.
pub fn locate(config: &mut Config, url: &str) -> Result<StreamName> {
    for provider in SystemProvider::all() {
        let (Some(location), Some(kind)) = ((provider.locate)(url)?, provider.factories.first()) else { continue };
        let keys_of = |system: &str| format!("systems.{system}.");
        let fits = |system: &&str| {
            provider_of(system, config).is_ok_and(|found| std::ptr::eq(found, provider))
                && location.settings.iter().all(|(key, value)| {
                    // Kafka's servers may be set for the producer or the consumer.
                    let (ending, prefix) = (key.split_once('.').map_or(&**key, |(_, ending)| ending), keys_of(system));
                    let given = Vec::from_iter(config.under(&prefix).filter(|(key, _)| key.ends_with(ending)));
                    given.iter().all(|(_, given)| given.trim() == value) && (system == kind || !given.is_empty())
                })
        };
        let declared = config.under("systems.").filter_map(|(key, _)| key.split('.').next());
        let found = [*kind].into_iter().chain(declared.filter(|_| !location.settings.is_empty())).find(fits);
        let system = found.map(str::to_owned).unwrap_or_else(|| {
            let names = (1..).map(|n| if n == 1 { (*kind).to_owned() } else { format!("{kind}-{n}") });
            names.into_iter().find(|name| config.under(&keys_of(name)).next().is_none()).unwrap_or_default()
        });
        config.set(&SYSTEM_FACTORY.of(&system), kind);
        config.extend(location.settings.into_iter().map(|(key, value)| (keys_of(&system) + &key, value)));
        return Ok(StreamName { system, name: location.stream });
    }
    for (scheme, feature) in [("postgres", "postgres"), ("jdbc:postgres", "postgres"), ("s3", "s3")] {
        if url.starts_with(scheme) && url.contains("://") && SystemProvider::named(feature).is_none() {
            return Err(Error::config(format!("this program was built without the system {feature}"))
                .remedy(format!("add {feature:?} to the features of grete in its Cargo.toml")));
        }
    }
    // A login may hold a password.
    let url = url.rsplit('@').next().unwrap_or(url);
    Err(Error::config(format!("no system understands the URL {url}"))
        .remedy("use a path, -, hdfs:///PATH, kafka://HOST:PORT/TOPIC or embedded:TOPIC"))
}
