use grete::ErrorKind;

use super::*;

const SPENT: Topic<Utf8, I64> = Topic::new("spent");

#[derive(Clone)]
struct Spending {
    totals: Store<Utf8, I64>,
    spent: Output<Utf8, I64>,
}

impl Task<Utf8, Json<Order>> for Spending {
    fn process(&mut self, order: Record<'_, Utf8, Json<Order>>, cx: &mut Context) -> Result<()> {
        let total = cx.state.update(self.totals, order.key, |total| *total += order.value.cents)?;
        cx.out.send(self.spent, order.key, total)
    }
}

fn spending(job: &Job) {
    job.task(ORDERS, |stage| Spending { totals: stage.store("totals"), spent: stage.output(SPENT) });
}

#[test]
fn a_total_survives_a_crash() {
    let mut job = TestJob::new(spending).partitions(2);
    job.send(ORDERS, "ada", order("north", "tea", 300));
    job.commit();
    job.send(ORDERS, "ada", order("south", "pot", 2000));
    job.crash_and_restart();
    job.expect(SPENT, [("ada", 300), ("ada", 2300)]);
}

fn history(job: &Job) {
    let stage = job.stage();
    let items = stage.keyed_by(KeyedBy::FirstOfPair, stage.store::<(Utf8, I64), Utf8>("items"));
    let recent = stage.output(Topic::<Utf8, U64>::new("recent"));
    stage.on_record(ORDERS, move |order, cx| {
        let (customer, time) = (order.key, order.timestamp);
        cx.state.put(items, (customer, time), &order.value.item)?;
        let last_hour = (customer, (time - 3_600_000).max(0))..=(customer, time);
        let count = cx.state.range(items, last_hour)?.count();
        cx.out.send(recent, customer, count as u64)
    });
}

#[expect(dead_code, reason = "it would read the tests' arguments")]
fn main() -> std::process::ExitCode {
    grete::App::new().job("spending", spending).job("history", history).main()
}

#[test]
fn a_store_with_composite_keys_is_scanned() {
    let mut job = TestJob::new(history).partitions(2);
    for minute in [0, 30, 80] {
        job.send_at(minute * 60_000, ORDERS, "ada", order("north", "tea", 300));
    }
    job.expect(Topic::<Utf8, U64>::new("recent"), [("ada", 1), ("ada", 2), ("ada", 2)]);
}

#[test]
fn a_timer_fires_a_minute_after_its_order() {
    let mut job = TestJob::new(|job| {
        let stage = job.stage();
        let due = stage.timers::<Utf8>("due", Clock::Processing);
        let surveys = stage.output(Topic::<Utf8, Unit>::new("surveys"));
        stage.on_record(ORDERS, move |order, cx| cx.state.set_timer(due, order.key, cx.now() + 60_000));
        stage.on_timer(due, move |customer, _time, cx| cx.out.send(surveys, customer, ()));
    });
    job.send(ORDERS, "ada", order("north", "tea", 300));
    job.advance_clock(MINUTE / 2);
    job.expect(Topic::<Utf8, Unit>::new("surveys"), []);
    job.advance_clock(MINUTE);
    job.expect(Topic::<Utf8, Unit>::new("surveys"), [("ada", ())]);
}

async fn in_euros(cents: i64) -> Result<i64> {
    if cents == 0 {
        return Err(Error::new(ErrorKind::Unavailable, "the rates service is in maintenance"));
    }
    Ok(2 * cents)
}

#[test]
fn a_service_is_called_and_orders_are_counted() {
    let mut job = after_three_orders(|job| {
        let stage = job.stage();
        let spent = stage.output(SPENT);
        stage.on_record(ORDERS, move |order, cx| {
            let customer = order.key.to_owned();
            cx.call(in_euros(order.value.cents), move |euros, cx| cx.out.send(spent, &customer, euros?));
            Ok(())
        });
    });
    job.expect(SPENT, [("ada", 600), ("ada", 4000), ("bob", 1000)]);

    let mut job = after_three_orders(|job| {
        let stage = job.stage();
        let limit = job.setting("shop.large.cents", 1000_i64);
        let large = stage.counter("large-orders");
        stage.on_record(ORDERS, move |order, cx| {
            large.add(u64::from(order.value.cents >= limit), cx);
            Ok(())
        });
    });
    assert_eq!(job.counter("large-orders"), 1);
}

#[test]
fn a_paused_partition_holds_a_window_open() {
    const COUNTS: Topic<Windowed<Utf8>, U64> = Topic::new("counts");
    fn per_minute(job: &Job) {
        job.read(ORDERS).window(Windows::tumbling(MINUTE)).count("per-minute").write(COUNTS);
    }

    let mut job = TestJob::new(per_minute);
    job.send_at(0, ORDERS, "ada", order("north", "tea", 300));
    job.commit();
    job.pause(ORDERS, 0); // What is sent to partition 0 is now held back.
    job.send_at(70_000, ORDERS, "ada", order("south", "pot", 2000));
    job.advance_clock(60 * MINUTE);
    job.expect(COUNTS, []);
    job.resume(ORDERS, 0);
    job.expect(COUNTS, [((Window { start: 0, end: 60_000 }, "ada"), 1)]);
}

#[test]
fn an_edit_that_would_lose_a_store_is_refused() {
    fn without_totals(job: &Job) {
        job.read(ORDERS).map(|_, order| order.cents).write(SPENT);
    }

    let mut job = TestJob::new(spending);
    job.send(ORDERS, "ada", order("north", "tea", 300));
    job.commit();
    assert!(job.change(without_totals, &[]).is_err());
    assert!(job.change(without_totals, &[("job.drop", "totals")]).is_ok());
}
