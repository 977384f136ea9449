//! Rows in outputs: only the query that wrote them knows which to replace or delete.

use super::Work;

const START_AFRESH: &str =
    "for a table that is right, stop the job, empty the table, and start afresh with `grete reset`";

impl Work<'_> {
    pub(super) fn carry_queries(&mut self) {
        let marks = self.old.checkpoints.values().flat_map(|checkpoint| &checkpoint.inputs);
        let mut marks = marks.chain(self.old.unbound.stages.values().flatten());
        // A running job may write a row at any moment.
        if self.circumstances.unread.is_some() && marks.all(|mark| mark.position.offset == 0) {
            return;
        }
        for (id, queries) in &self.old.model.queries {
            let Some(stream) = self.old.model.outputs.get(id) else { continue };
            let outputs = self.model().outputs.iter().filter(|(_, now)| *now == stream);
            let heirs = Vec::from_iter(outputs.map(|(id, _)| self.plan.graph.queries.get(id)));
            // Nobody expects a table to follow a job that no longer writes it.
            if heirs.is_empty() {
                continue;
            }
            for query in queries.iter().filter(|query| heirs.iter().flatten().all(|heir| !heir.contains(*query))) {
                let why = format!("has changed, and the rows that it wrote to {stream} would stay as they are");
                self.abandon(("query", &format!("{id}-{query}")), &why, START_AFRESH);
            }
        }
    }
}
