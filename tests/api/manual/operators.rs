use std::sync::atomic::{AtomicUsize, Ordering};

use super::*;

const LATE: Topic<Utf8, Json<Order>> = Topic::new("late");

/// Runs operators on the three orders, and gives their results as a terminal shows them, sorted.
fn printed<K: Codec, V: Codec>(operators: fn(Stream<Utf8, Json<Order>>) -> Stream<K, V>) -> Vec<String> {
    let mut job = after_three_orders(move |job| operators(job.read(ORDERS)).write(Topic::new("out")));
    let line = |(key, value)| {
        let mut line = Vec::new();
        <(K, V)>::encode_text(&(key, value), &mut line).unwrap();
        String::from_utf8(line).unwrap()
    };
    let mut lines = Vec::from_iter(job.output(Topic::<K, V>::new("out")).pairs().into_iter().map(line));
    lines.sort();
    lines
}

#[test]
fn records_are_filtered_mapped_split_and_merged() {
    fn large_orders(job: &Job) {
        let orders = job.read(ORDERS);
        let large = orders.filter(|_customer, order| order.cents >= 1000);
        large.map::<Utf8>(|_customer, order| &order.item).write(Topic::new("large"));
    }
    after_three_orders(large_orders).expect(Topic::<Utf8, Utf8>::new("large"), [("ada", "pot")]);

    let all = printed(|orders| {
        let (tea, other) = orders.branch(|_, order| order.item == "tea");
        let cheaper = tea.map::<I64>(|_, order| order.cents - 100);
        let prices = cheaper.merge(&other.map::<I64>(|_, order| order.cents));
        prices.filter(|_, cents| *cents > 0)
    });
    assert_eq!(all, ["ada\t200", "ada\t2000", "bob\t400"]);
}

#[test]
fn a_peek_sees_every_record_and_passes_it_on() {
    static SEEN: AtomicUsize = AtomicUsize::new(0);
    assert_eq!(printed(|orders| orders.peek(|_, _| _ = SEEN.fetch_add(1, Ordering::Relaxed))).len(), 3);
    assert_eq!(SEEN.load(Ordering::Relaxed), 3);
}

#[test]
fn keys_are_borrowed_built_paired_or_structs() {
    #[derive(Serialize, Deserialize)]
    struct Shelf {
        shop: String,
        item: String,
    }

    let counts = printed(|orders| {
        let by_shop = orders.key_by::<Utf8>(|_, order| &order.shop);
        let by_label = orders.key_by::<String>(|_, order| format!("{}/{}", order.shop, order.item));
        let by_pair = orders.key_by::<(Utf8, Utf8)>(|_, order| (&order.shop, &order.item));
        let by_shelf = orders.key_by::<Json<Shelf>>(|_, it| Shelf { shop: it.shop.clone(), item: it.item.clone() });
        let labels = by_label.count("labels").key_by::<Utf8>(|label, _| label);
        let pairs = by_pair.count("pairs").key_by::<Utf8>(|(_, item), _| item);
        let shelves = by_shelf.count("shelves").key_by::<Utf8>(|shelf, _| &shelf.item);
        by_shop.count("shops").merge(&labels).merge(&pairs).merge(&shelves).filter(|_, count| *count == 2)
    });
    assert_eq!(counts, ["north\t2", "north/tea\t2", "tea\t2", "tea\t2"]);
}

#[test]
fn folds_count_reduce_and_aggregate() {
    #[derive(Default, Serialize, Deserialize)]
    struct Basket {
        items: Vec<String>,
        cents: i64,
    }

    let spent = printed(|orders| orders.map::<I64>(|_, order| order.cents).reduce("spent", |a, b| a + b));
    assert_eq!(spent, ["ada\t2300", "bob\t500"]);
    let first = printed(|orders| orders.map::<Utf8>(|_, order| &order.item).reduce("first", String::min));
    assert_eq!(first, ["ada\tpot", "bob\ttea"]);
    let dearest = printed(|orders| orders.top("dearest", 1, |order| order.cents).map::<I64>(|_, top| top[0].cents));
    assert_eq!(dearest, ["ada\t2000", "bob\t500"]);
    let baskets = printed(|orders| {
        orders.aggregate::<Json<Basket>>("baskets", |basket, order| {
            basket.items.push(order.item.clone());
            basket.cents += order.cents;
        })
    });
    assert_eq!(baskets[0], "ada\t{\"items\":[\"tea\",\"pot\"],\"cents\":2300}");
}

#[test]
fn a_fold_of_a_fold_goes_through_a_table() {
    let shops = printed(|orders| {
        let pairs = orders.key_by::<(Utf8, Utf8)>(|_, order| (&order.shop, &order.item)).count("pairs");
        let items_per_shop = pairs.latest().group_by::<Utf8>("items", |(shop, _), _| shop).count();
        items_per_shop.changes()
    });
    assert_eq!(shops, ["north\t1", "south\t1"]);
}

#[test]
fn a_windows_key_is_printed_or_taken_apart() {
    fn per_minute(orders: Stream<Utf8, Json<Order>>) -> Stream<Windowed<Utf8>, U64> {
        orders.window(Windows::tumbling(MINUTE)).count("per-minute")
    }
    assert_eq!(printed(per_minute), ["0\t60000\tada\t1", "0\t60000\tbob\t1", "60000\t120000\tada\t1"]);
    let labelled = printed(|orders| {
        per_minute(orders).key_by::<String>(|(window, customer), _| format!("{customer}@{}", window.start))
    });
    assert_eq!(labelled, ["ada@0\t1", "ada@60000\t1", "bob@0\t1"]);
}

#[test]
fn grace_keeps_a_window_open() {
    let mut job = TestJob::new(|job| {
        let orders = job.read(ORDERS);
        let windows = orders.window(Windows::tumbling(MINUTE).grace(Duration::from_secs(10)));
        windows.on_late(|late| late.write(LATE)).count("per-minute").write(Topic::new("counts"));
    });
    for second in [65, 1, 75, 2] {
        job.send_at(second * 1000, ORDERS, "ada", order("north", "tea", second));
    }
    assert_eq!(Vec::from_iter(job.output(LATE).iter().map(|late| late.value.cents)), [2]);
}

#[test]
fn each_record_sees_those_before_it() {
    let sums = printed(|orders| {
        orders.over_rows::<I64>("last-three", 2, MINUTE, |_, last| last.iter().map(|order| order.cents).sum())
    });
    assert_eq!(sums, ["ada\t2300", "ada\t300", "bob\t500"]);
}

#[test]
fn orders_meet_refunds_and_customers() {
    const REFUNDS: Topic<Utf8, I64> = Topic::new("refunds");
    let mut job = TestJob::new(|job| {
        let orders = job.read(ORDERS);

        let pairs = orders.join("refunded", &job.read(REFUNDS), 10 * MINUTE, MINUTE);
        let kept = pairs.left::<I64>(|_customer, order, refund| order.cents - refund.unwrap_or(&0));
        kept.write(Topic::new("kept"));

        let customers = job.read(CUSTOMERS).table();
        let known = orders.join_table("countries", &customers);
        let sales = known.inner::<(Utf8, I64)>(|_customer, order, country| (country, order.cents));
        sales.write(Topic::new("sales"));
    });
    job.send_at(0, CUSTOMERS, "ada", Some("GB"));
    job.send_at(1, ORDERS, "ada", order("north", "tea", 300));
    job.send_at(2, ORDERS, "bob", order("north", "tea", 500));
    job.send_at(3, REFUNDS, "ada", 100);
    job.end();
    job.expect(Topic::<Utf8, I64>::new("kept"), [("ada", 200), ("bob", 500)]);
    job.expect(Topic::<Utf8, (Utf8, I64)>::new("sales"), [("ada", ("GB", 300))]);
}

#[test]
fn a_customer_who_moves_leaves_the_old_countrys_count() {
    const PER_COUNTRY: Topic<Utf8, Option<I64>> = Topic::new("per-country");
    let mut job = TestJob::new(|job| {
        let customers = job.read(CUSTOMERS).table();
        let per_country = customers.group_by::<Utf8>("residents", |_customer, country| country).count();
        per_country.changes().write(Topic::new("per-country"));
    });
    job.send(CUSTOMERS, "ada", Some("GB"));
    job.expect(PER_COUNTRY, [("GB", Some(1))]);
    job.send(CUSTOMERS, "ada", Some("NO"));
    job.expect(PER_COUNTRY, [("GB", None), ("NO", Some(1))]);
}

#[test]
fn an_operator_keeps_a_store_of_its_own() {
    let moves = printed(|orders| {
        let stage = orders.stage();
        let last_shop = stage.keyed_by(KeyedBy::Key, stage.store::<Utf8, Utf8>("last-shop"));
        orders.flat_map::<Utf8, Utf8>(move |customer, order, out| {
            let has_moved = out.cx.state.get(last_shop, customer)?.is_some_and(|shop| shop != order.shop);
            out.cx.state.put(last_shop, customer, &order.shop)?;
            if has_moved { out.send(customer, &order.shop) } else { Ok(()) }
        })
    });
    assert_eq!(moves, ["ada\tsouth"]);
}

#[test]
fn a_reducer_gets_all_of_a_keys_values() {
    let totals = printed(|orders| {
        orders.reduce_groups::<Utf8, I64>("totals", |customer, group| {
            let mut cents = 0;
            while let Some(order) = group.next_value()? {
                cents += order.cents;
            }
            group.send(customer, cents)
        })
    });
    assert_eq!(totals, ["ada\t2300", "bob\t500"]);
}

#[test]
fn words_are_counted_as_in_kafka_streams() {
    fn word_count(job: &Job) {
        job.read(Topic::<Unit, String>::new("lines"))
            .map::<String>(|_, line| line.to_lowercase())
            .flat_map::<Utf8, Unit>(|_, line, out| line.split_whitespace().try_for_each(|word| out.send(word, ())))
            .count("counts")
            .write(Topic::new("word-counts"));
    }
    let mut job = TestJob::new(word_count).partitions(2);
    job.send(Topic::<Unit, Utf8>::new("lines"), (), "Tea for tea");
    job.expect(Topic::<Utf8, U64>::new("word-counts"), [("for", 1), ("tea", 2)]);
}

#[test]
#[expect(deprecated, reason = "the warnings give Grete's own names")]
fn the_names_of_kafka_streams_work() {
    let mut job = after_three_orders(|job| {
        let orders = job.read(ORDERS);
        let items = orders.select_key::<Utf8>(|_, order| &order.shop).map_values::<Utf8>(|order| &order.item);
        items.group_by_key().reduce("items", |a, b| a + &b).to_stream().to(Topic::new("items"));
        orders.group_by::<Utf8>(|_, order| &order.item).count("sold").to(Topic::new("sold"));
    });
    job.expect(Topic::<Utf8, Utf8>::new("items"), [("north", "teatea"), ("south", "pot")]);
    job.expect(Topic::<Utf8, U64>::new("sold"), [("pot", 1), ("tea", 2)]);

    let mut job = TestJob::new(|job| job.read(CUSTOMERS).to_table().to_stream().to(Topic::new("rows")));
    job.send(CUSTOMERS, "ada", None);
    job.expect(Topic::<Utf8, Option<Utf8>>::new("rows"), [("ada", None)]);
}
