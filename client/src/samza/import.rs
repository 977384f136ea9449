//! Turns a stopped Samza job's checkpoints and changelogs into those of a Grete job. It writes nothing of Samza's.

use std::collections::BTreeMap;

use grete_am::stopped_job::{Checkpoints, read_checkpoints, rewrite_checkpoints};
use grete_connector::Systems;
use grete_connector::system::{At, Patience, Position, Purpose};
use grete_core::batch::{BATCH_BYTES, BatchBuilder, RawRecord};
use grete_core::settings::{STREAM_START, SYSTEM_START, Start};
use grete_core::{Config, Error, Result, Split, StreamName, TaskId, now_ms, setting};
use grete_plan::checkpoint::{ChangelogMark, Checkpoint, InputMark};
use grete_plan::graph::{Input, Stage, Store};
use grete_plan::{Grouping, JobModel, Plan};

use super::checkpoints::{self as samza, checkpoint_topic, read_changelog_mapping, scan};

setting! {
    /// Whether a job that has no checkpoint of its own continues from that of the Samza job with its name.
    pub FROM_SAMZA: bool = ["job.from.samza"];
}

/// Until then, Samza's changelogs keep the values that later, uncommitted ones have replaced.
const COMPACTION_LAG_MS: i64 = 4 * 60 * 60 * 1000;
/// Each of Samza's serde factories whose bytes differ from text, and the codecs that read them.
const SERDES: [(&str, &[&str]); 5] = [
    (".StringSerdeFactory", &["utf8", "json"]),
    (".IntegerSerdeFactory", &["i32", "u32"]),
    (".LongSerdeFactory", &["i64", "u64"]),
    (".DoubleSerdeFactory", &["f64"]),
    (".SerializableSerdeFactory", &[]),
];

/// Before a job's first run: imports what Samza left under its name, or insists on a choice if there is any.
pub async fn continue_if_asked(plan: &Plan, config: &Config, model: &JobModel) -> Result<()> {
    let (systems, topic) = (Systems::new(config, Patience::Brief), checkpoint_topic(&plan.job));
    let asked = config.optional(&FROM_SAMZA)?;
    if asked == Some(false) || asked.is_none() && plan.bounded {
        return Ok(());
    }
    // A job that was not asked to look may well lack the right to.
    let found = systems
        .log(&plan.log_system)?
        .describe(&topic)
        .await
        .or_else(|error| asked.map_or(Ok(None), |_| Err(error)))?;
    if found.is_none() && asked.is_none() || has_begun(&read_checkpoints(plan, &systems, model).await?) {
        return Ok(());
    }
    if asked.is_none() {
        return Err(Error::config(format!("Samza has run job {}, and left its checkpoint in {topic}", plan.job))
            .remedy(format!(
                "stop it and pass --from-samza to continue from there, or set {}=false to start afresh",
                FROM_SAMZA.key()
            )));
    }
    if found.is_none() {
        return Err(Error::config(format!("there is no Samza checkpoint {topic} in system {}", plan.log_system))
            .remedy("use the Samza job's job.name and job.id, and bind the outputs to Kafka"));
    }
    crate::directory::refuse_running_samza(&plan.job).await?;
    let import = async |model: &JobModel, checkpoints: &mut Checkpoints| match has_begun(checkpoints) {
        true => Ok(()),
        false => Import { plan, config, systems: &systems, model }.run(checkpoints).await,
    };
    rewrite_checkpoints(plan, config, &systems, async |model, checkpoints| {
        import(model, checkpoints).await.map(|()| Vec::new())
    })
    .await
    .map_err(|error| error.context("cannot continue from Samza"))
}

fn has_begun(checkpoints: &Checkpoints) -> bool {
    checkpoints.values().any(|checkpoint| *checkpoint != Checkpoint::default())
}

struct Import<'a> {
    plan: &'a Plan,
    config: &'a Config,
    systems: &'a Systems,
    model: &'a JobModel,
}

impl Import<'_> {
    async fn run(&self, checkpoints: &mut Checkpoints) -> Result<()> {
        let (log, changelogs) = (self.systems.log(&self.plan.log_system)?, self.changelogs()?);
        let mut theirs = samza::read_checkpoints(&*log, &self.plan.job).await?;
        let mapping = read_changelog_mapping(&*log, &self.plan.job).await?;
        // An import that was interrupted has left part of the state behind.
        let mut ours = self.model.own_streams(self.plan);
        ours.retain(|stream| stream.purpose == Purpose::Changelog);
        log.delete(&Vec::from_iter(ours.iter().map(|stream| stream.name.clone()))).await?;
        log.create(&ours).await?;

        for (task, checkpoint) in checkpoints {
            let stage = self.plan.graph.stages.iter().find(|stage| *stage.name == *task.stage);
            let Some(stage) = stage.filter(|stage| reads_from_outside(stage)) else { continue };
            let name = self.samzas_name(task);
            let Some(their) = theirs.get_mut(&name) else { continue };
            for (input, stream, partition) in self.model.partitions_of(stage, task) {
                let last = their.offsets.remove(&(stream.name.clone(), partition)).flatten();
                let position = self.position(&stage.inputs[input], stream, partition, last, their.time).await?;
                let stream = stream.clone();
                checkpoint.inputs.push(InputMark { stream, partition, position, time: None, timestamp: None });
            }
            for (store, from) in
                stage.stores.iter().filter_map(|store| Some((&store.name, changelogs.get(&store.name)?)))
            {
                let marked = their.offsets.extract_if(.., |(stream, _), _| *stream == from.name).next();
                // Without a mark, Samza too restores the whole changelog.
                let marked = marked.map(|((_, partition), last)| (partition, last.unwrap_or(-1)));
                let (partition, last) =
                    marked.or(mapping.get(&name).map(|partition| (*partition, i64::MAX))).ok_or_else(|| {
                        Error::config(format!(
                            "neither its checkpoint nor its coordinator stream says where the state of {name} is"
                        ))
                    })?;
                let (_, modelled) = self.model.store(store).expect("the model has the code's stores");
                let to = Split::new(modelled.changelog(self.plan), task.partition);
                let end = self.copy((from, partition), (last, their.time), &to).await?;
                checkpoint
                    .changelogs
                    .insert(store.clone(), ChangelogMark { end, lineage: format!("samza-{:x}", now_ms()) });
            }
        }
        match theirs.iter().find_map(|(task, checkpoint)| Some((task, checkpoint.offsets.keys().next()?))) {
            None => super::outputs::record(self.plan, self.config, self.systems).await,
            Some((task, (stream, partition))) => Err(Error::config(format!(
                "its task {task} used {stream}, partition {partition}, and no task here takes that over"
            ))
            .remedy(
                "read the same inputs with the same grouper, and name each store's topic in stores.NAME.changelog",
            )),
        }
    }

    fn samzas_name(&self, task: &TaskId) -> String {
        match self.model.stage(&task.stage).map(|stage| &stage.grouping) {
            Some(Grouping::BySplit(splits)) if let Some((stream, partition)) = splits.get(task.partition as usize) => {
                format!("SystemStreamPartition [{}, {}, {partition}]", stream.system, stream.name)
            }
            Some(Grouping::All) => format!("Task-{}", task.partition),
            _ => format!("Partition {}", task.partition),
        }
    }

    /// By store, Samza's changelog.
    fn changelogs(&self) -> Result<BTreeMap<String, StreamName>> {
        let mut changelogs = BTreeMap::new();
        for (name, topic) in self
            .config
            .under("stores.")
            .filter_map(|(key, topic)| Some((key.strip_suffix(".changelog")?, topic.trim())))
        {
            let stages = self.plan.graph.stages.iter().filter(|stage| reads_from_outside(stage));
            let store = stages.flat_map(|stage| &stage.stores).find(|store| store.name == name).ok_or_else(|| {
                Error::config(format!("no stage that reads the job's inputs has a store {name}"))
                    .remedy("give the store the name that it has in Samza")
            })?;
            self.check_serdes(store)?;
            let (system, topic) = topic.split_once('.').unwrap_or((&self.plan.log_system, topic));
            changelogs.insert(name.into(), StreamName { system: system.into(), name: topic.into() });
        }
        Ok(changelogs)
    }

    fn check_serdes(&self, Store { name, format, .. }: &Store) -> Result<()> {
        let (key, value) = format.split_once(" to ").unwrap_or_default();
        for (part, codec) in [("key", key), ("msg", value)] {
            let serde = self.config.text(&format!("stores.{name}.{part}.serde")).unwrap_or_default().trim();
            let class = self.config.text(&format!("serializers.registry.{serde}.class")).unwrap_or_default().trim();
            let fits = SERDES.iter().all(|(factory, codecs)| !class.ends_with(factory) || codecs.contains(&codec));
            // Timers and expiring stores put words before the key's codec, and a time before what they store.
            if !fits && codec != "bytes" || part == "key" && codec.contains(' ') && !codec.starts_with('(') {
                return Err(Error::config(format!(
                    "store {name} holds {format}, and would misread what the serde {serde} wrote"
                ))
                .remedy("declare it as a plain store with the matching codecs"));
            }
        }
        Ok(())
    }

    async fn position(
        &self,
        input: &Input,
        stream: &StreamName,
        partition: u32,
        last: Option<i64>,
        time: i64,
    ) -> Result<Position> {
        let id = &input.stream.id;
        let start =
            self.config.optional(&STREAM_START.of(id))?.or(self.config.optional(&SYSTEM_START.of(&stream.system))?);
        // Samza had read nothing here. By default it had also skipped what was there when it began.
        let is_table = self.is_read_whole_at_each_start(input, stream);
        let last = last.filter(|_| !is_table);
        let at = if last.is_some() || is_table || input.bootstrap || start == Some(Start::Oldest) {
            At::Oldest
        } else {
            At::Time(time)
        };
        let found =
            self.systems.source(&stream.system)?.locate(&[Split::new(stream.name.as_str(), partition)], at).await?;
        let found = found.into_iter().next().unwrap_or_default();
        Ok(Position { offset: last.map_or(found.offset, |last| last + 1), epoch: None, ..found })
    }

    /// Whether what Samza makes of an input is in no changelog, because it reads all of that input again.
    fn is_read_whole_at_each_start(&self, input: &Input, StreamName { system, name }: &StreamName) -> bool {
        let id = &input.stream.id;
        let lists = self.config.under("stores.").filter(|(key, _)| key.ends_with(".side.inputs"));
        let mut side_inputs = lists.flat_map(|(_, list)| list.split(',')).map(str::trim);
        let scopes = [
            format!("streams.{id}"),
            format!("streams.{name}"),
            format!("systems.{system}.streams.{name}"),
            format!("systems.{system}.default.stream"),
        ];
        let is_set = |key: &str| {
            let value = scopes.iter().find_map(|scope| self.config.text(&format!("{scope}.samza.{key}")));
            value.is_some_and(|value| value.trim().eq_ignore_ascii_case("true"))
        };
        side_inputs.any(|side| [id, name, &format!("{system}.{name}")].iter().any(|ours| *ours == side))
            || is_set("reset.offset") && (input.bootstrap || is_set("bootstrap"))
    }

    /// Copies a changelog partition up to the offset that was its last at a time, and gives the end of the copy.
    async fn copy(
        &self,
        (from, partition): (&StreamName, u32),
        (last, time): (i64, i64),
        to: &Split,
    ) -> Result<Position> {
        let (log, split) = (self.systems.log(&self.plan.log_system)?, Split::new(from.name.as_str(), partition));
        let limit = log.target(&to.stream).await?.map_or(BATCH_BYTES, |target| target.max_batch_bytes.min(BATCH_BYTES));
        let (mut writer, mut batch) = (log.writer().await?, BatchBuilder::default());
        let (timestamp, mut copied, mut has_tail) = (now_ms(), 0, false);
        scan(&*self.systems.source(&from.system)?, &split, async |RawRecord { offset, key, value, .. }| {
            has_tail |= offset > last;
            if offset <= last {
                copied += 1;
                if let Some(full) = batch.push(&RawRecord { timestamp, key, value, ..RawRecord::default() }, limit) {
                    writer.write(to, full).await?;
                }
            }
            Ok(())
        })
        .await?;
        if has_tail && copied <= last && now_ms() > time + COMPACTION_LAG_MS {
            return Err(Error::permanent(format!("{split} may have lost its checkpointed values to compaction"))
                .remedy("run the Samza job again, stop it, and continue within four hours"));
        }
        if let Some(rest) = batch.finish() {
            writer.write(to, rest).await?;
        }
        writer.commit().await?;
        Ok(log.locate(std::slice::from_ref(to), At::Newest).await?.pop().unwrap_or_default())
    }
}

fn reads_from_outside(stage: &Stage) -> bool {
    stage.inputs.iter().all(|input| !input.stream.repartition)
}
