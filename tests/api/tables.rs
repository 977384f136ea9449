//! Tables that change, against a plain model.

use std::collections::BTreeMap;

use grete::prelude::*;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

/// By its id, an order's customer and amount.
const ORDERS: Topic<U64, Option<(U64, I64)>> = Topic::new("orders");
/// By its id, a customer's country.
const CUSTOMERS: Topic<U64, Option<U64>> = Topic::new("customers");
const REVENUE: Topic<U64, Option<I64>> = Topic::new("revenue");
const COUNTRIES: Topic<U64, Option<U64>> = Topic::new("countries");
const PAIRS: Topic<(Option<U64>, Option<U64>), Option<I64>> = Topic::new("pairs");
const LARGEST: Topic<(U64, U64), Option<(U64, I64)>> = Topic::new("largest");
const MOVES: Topic<U64, (Option<U64>, Option<U64>)> = Topic::new("moves");

fn shop(job: &Job) {
    let orders = job.read(ORDERS).table();
    let customers = job.read(CUSTOMERS).table();
    orders
        .filter(|_, (_, amount)| *amount != 0)
        .join_foreign("sales", &customers, |_, (customer, _)| *customer)
        .inner::<(U64, I64)>(|(_, amount), country| (*country, *amount))
        .group_by::<U64>("revenue-by-country", |_, (country, _)| *country)
        .sum(|(_, amount)| *amount)
        .changes()
        .write(REVENUE);
    let buyers = orders.map::<U64>(|_, (customer, _)| *customer);
    let countries = buyers.join_foreign("buyers", &customers, |_, customer| *customer);
    countries.left::<U64>(|_, country| country.copied().unwrap_or(99)).changes().write(COUNTRIES);
    let pairs = orders.join_on::<U64, _, _>("alike", &customers, |_, (customer, _)| *customer, |_, country| *country);
    pairs.outer::<I64>(|order, _| order.map_or(-99, |(_, amount)| *amount)).changes().write(PAIRS);
    orders.group_by::<U64>("top", |_, (customer, _)| *customer).top(2, |(_, amount)| *amount).changes().write(LARGEST);
    customers.changes_with_old("old").write(MOVES);
}

fn settled<K: Ord, V>(upserts: Vec<(K, Option<V>)>) -> BTreeMap<K, V> {
    BTreeMap::from_iter(upserts).into_iter().filter_map(|(key, row)| Some((key, row?))).collect()
}

#[test]
fn joins_groups_and_tops_follow_updates_deletes_and_crashes() {
    for seed in 0..2 {
        println!("seed {seed}");
        let mut random = StdRng::seed_from_u64(seed);
        let mut job = TestJob::new(shop).partitions(2);
        let mut orders = Vec::new();
        let mut customers = Vec::new();
        for _ in 0..150 {
            let is_there = random.random_ratio(3, 4);
            if random.random_ratio(2, 3) {
                let order = (
                    random.random_range(0..15),
                    is_there.then(|| (random.random_range(0..6), random.random_range(-2..6))),
                );
                job.send(ORDERS, order.0, order.1);
                orders.push(order);
            } else {
                let customer = (random.random_range(0..6), is_there.then(|| random.random_range(0..3)));
                job.send(CUSTOMERS, customer.0, customer.1);
                customers.push(customer);
            }
            match random.random_range(0..40) {
                0 => job.crash_and_restart(),
                1..5 => job.commit(),
                _ => {}
            }
        }
        let orders: BTreeMap<u64, (u64, i64)> = settled(orders);
        let customers: BTreeMap<u64, u64> = settled(customers);

        let mut revenue = BTreeMap::new();
        let mut pairs = BTreeMap::new();
        let mut largest = BTreeMap::new();
        for (&id, &(customer, amount)) in &orders {
            if let Some(country) = customers.get(&customer).filter(|_| amount != 0) {
                *revenue.entry(*country).or_default() += amount;
            }
            let alike =
                Vec::from_iter(customers.iter().filter(|(_, country)| **country == customer).map(|(id, _)| Some(*id)));
            pairs.extend(
                if alike.is_empty() { vec![None] } else { alike }.into_iter().map(|other| ((Some(id), other), amount)),
            );
            let ahead =
                orders.iter().filter(|(other, row)| row.0 == customer && (-row.1, **other) < (-amount, id)).count();
            largest.extend((ahead < 2).then_some(((customer, ahead as u64 + 1), (customer, amount))));
        }
        let alone = customers.iter().filter(|(_, country)| orders.values().all(|(customer, _)| customer != *country));
        pairs.extend(alone.map(|(id, _)| ((None, Some(*id)), -99)));
        let countries = orders.iter().map(|(id, (customer, _))| (*id, customers.get(customer).copied().unwrap_or(99)));

        assert_eq!(settled(job.output(REVENUE).pairs()), revenue);
        assert_eq!(settled(job.output(COUNTRIES).pairs()), countries.collect());
        assert_eq!(settled(job.output(PAIRS).pairs()), pairs);
        assert_eq!(settled(job.output(LARGEST).pairs()), largest);
        let mut replayed = BTreeMap::new();
        for (id, (old, new)) in job.output(MOVES).pairs() {
            assert!(old != new && replayed.insert(id, new).flatten() == old);
        }
        assert_eq!(settled(replayed.into_iter().collect()), customers);
    }
}
