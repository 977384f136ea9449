//! Counts each user's clicks.

use grete::prelude::*;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
struct Click {
    user: String,
    page: String,
}

const CLICKS: Topic<Unit, Json<Click>> = Topic::new("clicks");
const BY_USER: Topic<Utf8, Unit> = Topic::repartition("by-user");
const COUNTS: Topic<Utf8, Text<u64>> = Topic::new("click-counts");

fn count_clicks(job: &Job) {
    job.task(CLICKS, |stage| Route { by_user: stage.output(BY_USER) });
    job.task(BY_USER, |stage| Count {
        totals: stage.keyed_by(KeyedBy::Key, stage.store("totals")),
        counts: stage.output(COUNTS),
    });
}

/// Sends all of a user's clicks to one task.
#[derive(Clone)]
struct Route {
    by_user: Output<Utf8, Unit>,
}

impl Task<Unit, Json<Click>> for Route {
    fn process(&mut self, click: Record<'_, Unit, Json<Click>>, cx: &mut Context) -> Result<()> {
        cx.out.send(self.by_user, &click.value.user, ())
    }
}

/// Sends a user's new total after each click.
#[derive(Clone)]
struct Count {
    totals: Store<Utf8, U64>,
    counts: Output<Utf8, Text<u64>>,
}

impl Task<Utf8, Unit> for Count {
    fn process(&mut self, click: Record<'_, Utf8, Unit>, cx: &mut Context) -> Result<()> {
        let total = cx.state.update(self.totals, click.key, |total| *total += 1)?;
        cx.out.send(self.counts, click.key, total)
    }
}

fn main() -> std::process::ExitCode {
    grete::main("package-template", count_clicks)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn click(user: &str) -> Click {
        Click { user: user.into(), page: "/home".into() }
    }

    #[test]
    fn counts_survive_a_crash() {
        let mut job = TestJob::new(count_clicks).partitions(4);
        job.send(CLICKS, (), click("ada"));
        job.commit();
        job.send(CLICKS, (), click("ada"));
        job.send(CLICKS, (), click("bob"));
        job.crash_and_restart();
        job.expect(COUNTS, [("ada", 1), ("ada", 2), ("bob", 1)]);
    }
}
