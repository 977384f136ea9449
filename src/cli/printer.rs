//! Prints a job's unbound outputs. They pass through the embedded log, so only committed records appear, each once.

use std::collections::BTreeMap;
use std::io::{BufWriter, Write};

use grete_connector::Systems;
use grete_connector::system::{At, Framing, Patience, Purpose, StreamSpec};
use grete_control::discovery;
use grete_core::settings::{DEFAULT_SYSTEM, JOB_ID, JOB_NAME, STREAM_SYSTEM, STREAM_TEXT, SYSTEM_FACTORY};
use grete_core::{Config, Result, ResultExt, Split, StreamName};
use grete_plan::Plan;
use tempfile::TempDir;

use super::job::Configured;

const LASTING: &str = "embedded";
const SCRATCH: &str = "scratch";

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
    pub fn attach(Configured { graph, config, .. }: &mut Configured) -> Result<Option<Self>> {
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

        print_to(LASTING, config);
        let plan = discovery::bind(graph.clone(), config)?;
        graph.inputs().iter().for_each(|input| config.bind(&input.id, &plan.streams[&input.id]));
        let scratch = plan
            .bounded
            .then(|| TempDir::with_prefix("grete-"))
            .transpose()
            .context(|| "cannot make a temporary folder")?;
        if let Some(folder) = &scratch {
            config.set(&SYSTEM_FACTORY.of(SCRATCH), LASTING);
            config.set(&grete_embedded::PATH.of(SCRATCH), folder.path().display());
            config.set(&grete_embedded::DURABLE.of(SCRATCH), false);
        }
        if config.optional(&STREAM_SYSTEM.of(Plan::DEAD_LETTERS))?.is_none() {
            config.set(&STREAM_SYSTEM.of(Plan::DEAD_LETTERS), LASTING);
        }
        let system = if scratch.is_some() { SCRATCH } else { LASTING };
        config.set(&DEFAULT_SYSTEM, system);
        Ok(Some(Self { stream: print_to(system, config), _scratch: scratch }))
    }

    /// Creates the stream with one partition, which keeps the records in the order of their commits.
    pub async fn create(&self, config: &Config) -> Result<()> {
        let spec = StreamSpec { name: self.stream.name.clone(), partitions: 1, purpose: Purpose::Repartition };
        Systems::new(config, Patience::Brief).log(&self.stream.system)?.create(&[spec]).await
    }

    /// Prints records as they are committed, until the job is `over` and all are printed.
    pub async fn print(&self, config: &Config, over: impl Future<Output = ()>) -> Result<()> {
        let log = Systems::new(config, Patience::Endless).log(&self.stream.system)?;
        let split = Split::new(self.stream.name.as_str(), 0);
        let locate =
            async |at| Result::<_>::Ok(log.locate(std::slice::from_ref(&split), at).await?.pop().unwrap_or_default());
        let start = locate(At::Oldest).await?;
        let (mut next, mut end) = (start.offset, None);
        let mut reader = log.reader();
        reader.subscribe(0, split.clone(), start, Framing::Lines);

        let mut stdout = BufWriter::with_capacity(64 << 10, std::io::stdout());
        let mut over = std::pin::pin!(over);
        while end.is_none_or(|end| next < end) {
            let chunk = tokio::select! {
                chunk = reader.next() => chunk?,
                () = &mut over, if end.is_none() => {
                    end = Some(locate(At::Newest).await?.offset);
                    continue;
                }
            };
            for record in chunk.batches.iter().flat_map(|batch| batch.records()) {
                record?.write_line(b"\t", &mut stdout)?;
            }
            stdout.flush()?;
            if std::mem::replace(&mut next, chunk.next) < next {
                log.trim(&BTreeMap::from([(split.clone(), next)])).await?;
            }
        }
        Ok(())
    }
}
