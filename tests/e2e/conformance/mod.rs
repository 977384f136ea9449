//! One suite per system trait, each run over every system that implements it.

mod deliveries;
mod log;
mod sink;
mod source;

use std::rc::Rc;

use grete_connector::Systems;
use grete_connector::system::{Log, Patience, Purpose, Sink, Source};
use grete_core::{Config, Result, Split};
use tempfile::TempDir;

use crate::support::hdfs::{self, HdfsFolder};
use crate::support::kafka::{self, unique};
use crate::support::proxy::Proxy;
use crate::support::streams::{self, kafka_config};

/// A system under test, and the ways to fill and read it that its traits leave open.
pub struct Subject {
    config: Config,
    system: &'static str,
    folder: TempDir,
    hdfs: Option<HdfsFolder>,
    _proxy: Option<Proxy>,
}

impl Subject {
    fn new(system: &'static str, mut config: Config, proxy: Option<Proxy>) -> Self {
        let folder = TempDir::new().unwrap();
        config.set(&grete_embedded::PATH.of("embedded"), folder.path().display());
        config.extend([("systems.folder-log.folder", folder.path().to_str().unwrap()), ("job.name", "test")]);
        Self { config, system, folder, hdfs: None, _proxy: proxy }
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
        if self.is_log() { unique("stream") } else { format!("{folder}/{}", unique("stream")) }
    }

    /// The names in a folder, in order.
    fn names(&self, folder: &str) -> Vec<String> {
        let here = || {
            std::fs::read_dir(folder).unwrap().flatten().map(|file| file.file_name().into_string().unwrap()).collect()
        };
        let mut names = self.hdfs.as_ref().map_or_else(here, |hdfs| hdfs.names(folder));
        names.sort();
        names
    }

    /// Replaces a stream with one that has these values in its partitions.
    async fn fill(&self, name: &str, partitions: &[Vec<String>]) -> Result<Vec<Split>> {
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
        let mut writer = self.sink().writer().await?;
        for (split, values) in splits.iter().zip(partitions) {
            if self.is_log() {
                streams::write_texts(&mut *writer, split, values).await?;
            } else {
                let lines: String = values.iter().map(|value| format!("{value}\n")).collect();
                let path = format!("{name}/{:03}.txt", split.partition);
                match &self.hdfs {
                    Some(hdfs) => hdfs.write(&path, lines),
                    None => std::fs::write(path, lines)?,
                }
            }
        }
        writer.commit().await?;
        Ok(splits)
    }

    /// The values that others can see in a partition that was written.
    async fn visible(&self, split: &Split) -> Result<Vec<String>> {
        if self.is_log() {
            return streams::read_texts(&*self.source(), split).await;
        }
        let prefix = format!("part-{:05}-", split.partition);
        let parts = self.names(&split.stream).into_iter().filter(|name| name.starts_with(&prefix));
        let read = |path: String| {
            self.hdfs.as_ref().map_or_else(|| std::fs::read_to_string(&path).unwrap(), |hdfs| hdfs.read(&path))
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
