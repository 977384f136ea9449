//! One suite per system trait, each run over every system that implements it.

mod deliveries;
mod destination;
mod log;
mod sink;
mod source;

use std::rc::Rc;

use grete_connector::Systems;
use grete_connector::system::{Log, Patience, Purpose, Sink, Source};
use grete_core::{Config, Result, Split};
use tempfile::TempDir;

use self::deliveries::database::Database;
use self::deliveries::lake::{Store, duckdb};
use crate::support::hdfs::{self, HdfsFolder};
use crate::support::kafka::{self, unique};
use crate::support::proxy::Proxy;
use crate::support::sandbox::{GRETE, Sandbox};
use crate::support::streams::{self, kafka_config};

/// A system under test, and the ways to fill and read it that its traits leave open.
pub struct Subject {
    config: Config,
    system: &'static str,
    folder: TempDir,
    hdfs: Option<HdfsFolder>,
    store: Option<Store>,
    database: Option<Database>,
    is_parquet: bool,
    _proxy: Option<Proxy>,
}

impl Subject {
    fn new(system: &'static str, mut config: Config, proxy: Option<Proxy>) -> Self {
        let folder = TempDir::new().unwrap();
        config.set(&grete_embedded::PATH.of("embedded"), folder.path().display());
        config.extend([("systems.folder-log.folder", folder.path().to_str().unwrap()), ("job.name", "test")]);
        Self { config, system, folder, hdfs: None, store: None, database: None, is_parquet: false, _proxy: proxy }
    }

    fn embedded() -> Self {
        Self::new("embedded", Config::default(), None)
    }

    fn files() -> Self {
        Self::new("files", Config::default(), None)
    }

    fn hdfs() -> Self {
        Self {
            hdfs: Some(HdfsFolder::new()),
            ..Self::new("hdfs", Config::from_iter([("systems.hdfs.namenode", hdfs::ROOT)]), None)
        }
    }

    fn parquet() -> Self {
        Self { is_parquet: true, ..Self::files() }
    }

    fn s3() -> Self {
        let store = Store::start();
        let subject = Self::new("s3", store.config(), None);
        Self { store: Some(store), ..subject }
    }

    fn postgres() -> Self {
        let database = Database::start();
        let mut config = Config::default();
        grete_connector::locate(&mut config, &database.url("any")).unwrap();
        Self { database: Some(database), ..Self::new("postgres", config, None) }
    }

    fn folder_log() -> Self {
        Self::new("folder-log", Config::default(), None)
    }

    fn folder_log_on_hdfs() -> Self {
        let mut subject = Self { system: "folder-log", ..Self::hdfs() };
        subject.config.insert("systems.folder-log.folder", subject.hdfs.as_ref().unwrap().url("logs"));
        subject
    }

    fn kafka() -> Self {
        Self::new("kafka", kafka_config(&format!("127.0.0.1:{}", kafka::port()), &[]), None)
    }

    fn kafka_with_v1_transactions() -> Self {
        let proxy = Proxy::new(&[kafka::port()]).hide_v2();
        Self::new("kafka", kafka_config(&proxy.bootstrap(), &[]), Some(proxy))
    }

    /// Each call opens the system anew, as another container would.
    fn open(&self) -> Systems {
        Systems::new(&self.config, Patience::Brief)
    }

    fn source(&self) -> Rc<dyn Source> {
        self.open().source(self.system).unwrap()
    }

    fn sink(&self) -> Rc<dyn Sink> {
        self.open().sink(self.system).unwrap()
    }

    fn log(&self) -> Rc<dyn Log> {
        self.open().log(self.system).unwrap()
    }

    fn is_log(&self) -> bool {
        self.open().log(self.system).is_ok()
    }

    fn new_name(&self) -> String {
        let folder = self.hdfs.as_ref().map_or(self.folder.path().to_str().unwrap(), |hdfs| &hdfs.path);
        let name = unique("stream");
        match self.system {
            "s3" => format!("/lake/{name}"),
            _ if self.is_log() || self.database.is_some() => name,
            _ if self.is_parquet => format!("{folder}/{name}.parquet"),
            _ => format!("{folder}/{name}"),
        }
    }

    /// The names in a folder, in order.
    fn names(&self, folder: &str) -> Vec<String> {
        if let Some(store) = &self.store {
            let keys = store.keys(folder.trim_start_matches("/lake/"));
            return keys.iter().map(|key| key.rsplit('/').next().unwrap().into()).collect();
        }
        let here = || {
            std::fs::read_dir(folder).unwrap().flatten().map(|file| file.file_name().into_string().unwrap()).collect()
        };
        let mut names = self.hdfs.as_ref().map_or_else(here, |hdfs| hdfs.names(folder));
        names.sort();
        names
    }

    /// Replaces a stream with one that has these values in its partitions. For a database, each is a table.
    async fn fill(&self, name: &str, partitions: &[Vec<String>]) -> Result<Vec<Split>> {
        if let Some(database) = &self.database {
            let splits = Vec::from_iter((0..partitions.len()).map(|at| Split::new(format!("{name}-{at}").as_str(), 0)));
            let create = |(Split { stream, .. }, rows): (&Split, &Vec<String>)| {
                let rows = rows.join(",");
                format!(
                    r#"CREATE TABLE "{stream}" (v text COLLATE "C" PRIMARY KEY);
                    INSERT INTO "{stream}" SELECT * FROM json_to_recordset('[{rows}]') r(v text);"#
                )
            };
            database.own(&String::from_iter(splits.iter().zip(partitions).map(create)));
            return Ok(splits);
        }
        let splits: Vec<_> = (0..partitions.len() as u32).map(|partition| Split::new(name, partition)).collect();
        let spec = grete_connector::system::StreamSpec {
            name: name.into(),
            partitions: splits.len() as u32,
            purpose: Purpose::Data,
        };
        if self.is_log() {
            self.log().delete(&[name.into()]).await?;
        }
        self.sink().create(&[spec]).await?;
        if !self.is_log() {
            return self.put_files(name, partitions).map(|()| splits);
        }
        let mut writer = self.sink().writer().await?;
        for (split, values) in splits.iter().zip(partitions) {
            streams::write_texts(&mut *writer, split, values).await?;
        }
        writer.commit().await?;
        Ok(splits)
    }

    fn put_files(&self, folder: &str, files: &[Vec<String>]) -> Result<()> {
        let mut conversions = String::new();
        for (number, values) in files.iter().enumerate() {
            let lines: String = values.iter().map(|value| format!("{value}\n")).collect();
            let path = format!("{folder}/{number:03}");
            if let Some(hdfs) = &self.hdfs {
                hdfs.write(&path, lines);
            } else if let Some(store) = &self.store {
                store.call("PUT", path.trim_start_matches("/lake"), lines.as_bytes());
            } else {
                std::fs::write(&path, lines)?;
                let rows = format!("read_json('{path}', format = 'newline_delimited', columns = {{v: 'TEXT'}})");
                conversions += &format!("COPY (FROM {rows}) TO '{path}' (FORMAT parquet, ROW_GROUP_SIZE 4096);");
            }
        }
        if self.is_parquet {
            duckdb(&Sandbox::new(GRETE), &conversions);
        }
        Ok(())
    }

    /// The values that others can see in a partition that was written.
    async fn visible(&self, split: &Split) -> Result<Vec<String>> {
        if self.is_log() {
            return streams::read_texts(&*self.source(), split).await;
        }
        if let Some(database) = &self.database {
            let rows = database.sql(&format!(r#"SELECT row_to_json(t) FROM "{}" t ORDER BY ctid"#, split.stream));
            return Ok(rows.lines().map(str::to_owned).collect());
        }
        let prefix = format!("part-{:05}-", split.partition);
        let parts = self.names(&split.stream).into_iter().filter(|name| name.starts_with(&prefix));
        let read = |path: String| match (&self.hdfs, &self.store) {
            (Some(hdfs), _) => hdfs.read(&path),
            (_, Some(store)) => store.call("GET", path.trim_start_matches("/lake"), b""),
            _ if self.is_parquet => duckdb(&Sandbox::new(GRETE), &format!("SELECT to_json(t) FROM '{path}' t")) + "\n",
            _ => std::fs::read_to_string(&path).unwrap(),
        };
        let text: String = parts.map(|name| read(format!("{}/{name}", split.stream))).collect();
        Ok(text.lines().map(str::to_owned).collect())
    }
}

/// Makes a test of each case for each subject.
macro_rules! suite {
    ($($(#[$attribute:meta])* $subject:ident),+ => $cases:tt) => {
        $(suite!(@subject [$(#[$attribute])*] $subject $cases);)+
    };
    (@subject $attributes:tt $subject:ident [$($case:ident),+ $(,)?]) => {
        mod $subject {
            $(super::suite!(@case $attributes $subject $case);)+
        }
    };
    (@case [$($attribute:tt)*] $subject:ident $case:ident) => {
        #[test]
        $($attribute)*
        fn $case() {
            $crate::support::streams::run(super::$case(&super::Subject::$subject()));
        }
    };
}
use suite;

fn numbered(prefix: &str, count: usize) -> Vec<String> {
    (0..count).map(|number| format!("{prefix}-{number:0100}")).collect()
}

/// The same as rows, which every system can hold.
fn rows(prefix: &str, count: usize) -> Vec<String> {
    numbered(prefix, count).iter().map(|text| format!(r#"{{"v":"{text}"}}"#)).collect()
}
