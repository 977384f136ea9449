//! Prints a job's unbound outputs. They pass through the embedded log, so only committed records appear.

use std::collections::BTreeMap;
use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use grete_connector::Systems;
use grete_connector::system::{At, Framing, Patience, Purpose, StreamSpec};
use grete_control::discovery;
use grete_core::batch::Batch;
use grete_core::settings::{
    DEFAULT_SYSTEM, EMBEDDED_SYSTEM, JOB_ID, JOB_NAME, STREAM_SYSTEM, STREAM_TEXT, SYSTEM_FACTORY,
};
use grete_core::{Config, Error, Result, ResultExt, Split, StreamName};
use grete_plan::Plan;
use tempfile::TempDir;

use super::interrupts::Interrupts;
use super::job::Configured;

const SCRATCH: &str = "scratch";
const PIECE_BYTES: usize = 64 << 10;
/// After Ctrl-C, how long the reader of the standard output may take over one piece.
const PATIENCE: Duration = Duration::from_secs(2);

/// Its sender is dropped when the job has ended.
pub type Over = tokio::sync::oneshot::Receiver<()>;

pub struct Printer {
    /// The stream that all printed outputs are bound to.
    pub stream: StreamName,
    /// The log of a bounded job, which cannot resume what it has printed.
    _scratch: Option<TempDir>,
}

impl Printer {
    /// Takes over the outputs that are unbound or bound to `-`, if there are any.
    ///
    /// The job then keeps its own streams here, so that looking at data never moves a real checkpoint.
    pub fn attach(configured: &mut Configured) -> Result<Option<Self>> {
        Self::attach_for(configured, false)
    }

    /// The same, where `one_run` says that the job leaves nothing to resume from, although its input may never end.
    pub fn attach_for(Configured { graph, config, .. }: &mut Configured, one_run: bool) -> Result<Option<Self>> {
        let console = grete_connector::locate(config, "-")?;
        let mut printed = Vec::new();
        for output in graph.outputs() {
            match Plan::binding(graph, &output.id, config)?.filter(|name| *name != console) {
                Some(name) => config.bind(&output.id, &name),
                None => printed.push(&output.id),
            }
        }
        if printed.is_empty() {
            return Ok(None);
        }
        let name = format!("grete.{}.{}.printed", config.get(&JOB_NAME)?.trim(), config.get(&JOB_ID)?.trim());
        let print_to = |system: &str, config: &mut Config| {
            let stream = StreamName { system: system.into(), name: name.clone() };
            for id in &printed {
                config.bind(id, &stream);
                config.set(&STREAM_TEXT.of(id), true);
            }
            stream
        };

        print_to(EMBEDDED_SYSTEM, config);
        let plan = discovery::bind(graph.clone(), config)?;
        graph.inputs().iter().for_each(|input| config.bind(&input.id, &plan.streams[&input.id]));
        let scratch = (plan.bounded || one_run)
            .then(|| tempfile::Builder::new().prefix("grete-").permissions(Permissions::from_mode(0o700)).tempdir())
            .transpose()
            .context(|| "cannot make a temporary folder")?;
        if let Some(folder) = &scratch {
            config.set(&SYSTEM_FACTORY.of(SCRATCH), EMBEDDED_SYSTEM);
            config.set(&grete_embedded::PATH.of(SCRATCH), folder.path().display());
            config.set(&grete_embedded::DURABLE.of(SCRATCH), false);
        }
        if config.optional(&STREAM_SYSTEM.of(Plan::DEAD_LETTERS))?.is_none() {
            config.set(&STREAM_SYSTEM.of(Plan::DEAD_LETTERS), EMBEDDED_SYSTEM);
        }
        let system = if scratch.is_some() { SCRATCH } else { EMBEDDED_SYSTEM };
        config.set(&DEFAULT_SYSTEM, system);
        Ok(Some(Self { stream: print_to(system, config), _scratch: scratch }))
    }

    /// Creates the stream with one partition, which keeps the records in the order of their commits.
    pub async fn create(&self, config: &Config) -> Result<()> {
        let spec = StreamSpec { name: self.stream.name.clone(), partitions: 1, purpose: Purpose::Repartition };
        Systems::new(config, Patience::Brief).log(&self.stream.system)?.create(&[spec]).await
    }

    /// Prints records as they are committed, until the job is `over` and all are printed.
    pub async fn print(&self, config: &Config, over: Over) -> Result<()> {
        let mut out = Output { interrupts: Interrupts::new()?, is_interrupted: false };
        let print = async |batches: &[Batch]| {
            let mut lines = Vec::new();
            for record in batches.iter().flat_map(|batch| batch.records()) {
                record?.write_line(b"\t", &mut lines)?;
                if lines.len() >= PIECE_BYTES {
                    out.write(std::mem::take(&mut lines)).await?;
                }
            }
            out.write(lines).await
        };
        self.read(config, over, print).await
    }

    /// Hands over the same records.
    pub async fn read(
        &self,
        config: &Config,
        mut over: Over,
        mut take: impl AsyncFnMut(&[Batch]) -> Result<()>,
    ) -> Result<()> {
        let log = Systems::new(config, Patience::Endless).log(&self.stream.system)?;
        let split = Split::new(self.stream.name.as_str(), 0);
        let locate =
            async |at| Result::<_>::Ok(log.locate(std::slice::from_ref(&split), at).await?.pop().unwrap_or_default());
        let start = locate(At::Oldest).await?;
        let (mut next, mut end) = (start.offset, None);
        let mut reader = log.reader();
        reader.subscribe(0, split.clone(), start, Framing::Lines);

        while end.is_none_or(|end| next < end) {
            let chunk = tokio::select! {
                chunk = reader.next() => chunk?,
                _ = &mut over, if end.is_none() => {
                    end = Some(locate(At::Newest).await?.offset);
                    continue;
                }
            };
            take(&chunk.batches).await?;
            if std::mem::replace(&mut next, chunk.next) < next {
                log.trim(&BTreeMap::from([(split.clone(), next)])).await?;
            }
        }
        Ok(())
    }
}

/// Writes from another thread, so that a reader who has stopped reading does not make this one deaf to Ctrl-C.
struct Output {
    interrupts: Interrupts,
    is_interrupted: bool,
}

impl Output {
    async fn write(&mut self, lines: Vec<u8>) -> Result<()> {
        let give_up = async {
            if !self.is_interrupted {
                self.interrupts.next().await;
                self.is_interrupted = true;
            }
            tokio::time::sleep(PATIENCE).await;
        };
        tokio::select! {
            written = tokio::task::spawn_blocking(move || grete_files::print(&lines)) => written?,
            () = give_up => Err(Error::permanent("nothing reads the standard output, so some records were not printed")),
        }
    }
}
