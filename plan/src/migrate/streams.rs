//! Repartition streams: kept, or made anew with their unread records.

use super::{Cargo, Fate, Route, Transfer, Work};
use crate::graph::Routing;
use crate::{StreamModel, named_in};

const DRAIN: &str = "run the job as it was, and end it with `grete stop --drain`";

impl Work<'_> {
    pub(super) fn carry_streams(&mut self) {
        let repartitions = |stream: &(&String, &StreamModel)| stream.1.is_repartition();
        for (id, old) in self.old.model.streams.iter().filter(repartitions) {
            match self.model().streams.get(id).cloned() {
                Some(new) if new.format == old.format => self.carry_stream(id, old, new.partitions),
                Some(new) if new.is_repartition() => {
                    self.renew_stream(id);
                    self.leave_unread(id, "its records have another format now");
                }
                _ => self.leave_unread(id, "the job has no such stream any more"),
            }
        }
        let is_new = |id: &&String| self.old.model.streams.get(*id).is_none_or(|old| old.is_input());
        let ids = self.model().streams.iter().filter(repartitions).map(|(id, _)| id);
        for id in Vec::from_iter(ids.filter(is_new).cloned()) {
            self.renew_stream(&id);
        }
    }

    fn carry_stream(&mut self, id: &str, old: &StreamModel, partitions: u32) {
        let mut inputs = self.plan.graph.stages.iter().flat_map(|stage| stage.inputs.iter().map(move |it| (stage, it)));
        let (reader, input) = inputs.find(|(_, input)| input.stream.id == id).expect("a repartition stream is read");
        let is_import = self.circumstances.is_import;
        let delivered = reader.outputs.first().filter(|_| reader.delivers && !is_import).map(|output| &output.id);
        let meant_for =
            delivered.and_then(|id| self.old.model.outputs.get(id).filter(|it| **it != self.plan.streams[id]));
        if partitions == old.partitions && !is_import && meant_for.is_none() {
            self.stream(id).name = old.name.clone();
            return;
        }
        self.renew_stream(id);
        if let Some(output) = meant_for {
            return self.leave_unread(id, &format!("they are meant for {output}"));
        }
        let route = match partitions == old.partitions {
            true => Route::Fold,
            false if reader.delivers => return self.leave_unread(id, "some of them may have been delivered"),
            false if input.is_by_key() => {
                Route::ByKey { routing: Routing::WHOLE, has_null_keys: false, is_checked: false }
            }
            false => return self.leave_unread(id, "they have no key that could lead them to other tasks"),
        };
        if self.circumstances.unread.as_ref().is_none_or(|unread| unread.contains(id)) {
            let cargo = Cargo::Unread(id.to_owned());
            self.migration.transfers.push(Transfer { cargo, from: old.partitions, to: partitions, route });
            self.note(format!("stream {id}"), Fate::Moved, "with its unread records");
        }
    }

    fn stream(&mut self, id: &str) -> &mut StreamModel {
        self.migration.after.model.streams.get_mut(id).expect("the new model has the stream")
    }

    fn renew_stream(&mut self, id: &str) {
        let name = named_in(self.generation, self.plan.repartition_stream(id));
        self.stream(id).name.name = name.clone();
        self.migration.fresh_streams.insert(name);
    }

    fn leave_unread(&mut self, id: &str, why: &str) {
        match &self.circumstances.unread {
            Some(unread) if unread.contains(id) => {
                self.abandon(("stream", id), &format!("has unread records, and {why}"), DRAIN);
            }
            Some(_) => {}
            None => {
                self.migration.needs_drain = true;
                self.note(format!("stream {id}"), Fate::Kept, "until the running job has emptied it");
            }
        }
    }
}
