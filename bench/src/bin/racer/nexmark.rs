//! The Nexmark queries. Each result is a JSON array, without a key.

use std::cmp::Reverse;
use std::time::Duration;

use grete::prelude::*;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::tasks::{input, output};

const TEN_SECONDS: Duration = Duration::from_secs(10);
/// No auction lasts longer.
const LONGEST_AUCTION: Duration = Duration::from_millis(1001);

/// A query names the fields that it needs as `B`, so that the others are skipped.
#[derive(Serialize, Deserialize)]
enum Event<B = Bid> {
    Person(Person),
    Auction(Auction),
    Bid(B),
}

#[derive(Serialize, Deserialize)]
struct Person {
    id: u64,
    name: String,
    city: String,
    state: String,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Auction {
    id: u64,
    seller: u64,
    category: u64,
    date_time: u64,
    expires: u64,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Bid {
    auction: u64,
    bidder: u64,
    price: u64,
    date_time: u64,
}

#[derive(Serialize, Deserialize)]
struct WholeBid {
    auction: u64,
    bidder: u64,
    price: u64,
    date_time: u64,
    extra: String,
}

trait Data: Serialize + DeserializeOwned + 'static {}

impl<T: Serialize + DeserializeOwned + 'static> Data for T {}

pub fn query(name: &str) -> Option<fn(&Job)> {
    Some(match name {
        "q0" => |job| convert(job, 1000),
        "q1" => |job| convert(job, 908),
        "q2" => selection,
        "q3" => local_items,
        "q4" => category_prices,
        "q5" => hot_items,
        "q7" => highest_bid,
        "q8" => new_sellers,
        "q11" => user_sessions,
        _ => return None,
    })
}

fn events<B: Data>(job: &Job) -> Stream<Unit, Json<Event<B>>> {
    job.read(input())
}

/// The bids, each as a key and a value.
fn bids<K: Owned, V: Owned>(
    events: &Stream<Unit, Json<Event>>,
    entry: impl Fn(&Bid) -> (K::Value, V::Value) + 'static,
) -> Stream<K, V> {
    events.flat_map(move |(), event, out| {
        let Event::Bid(bid) = event else { return Ok(()) };
        let (key, value) = entry(bid);
        out.send(key, value)
    })
}

fn write<K: Codec, V: Codec, T: Data>(
    stream: &Stream<K, V>,
    result: impl Fn(&K::View<'_>, &V::View<'_>) -> Option<T> + 'static,
) {
    stream
        .flat_map::<Unit, Json<T>>(move |key, value, out| result(key, value).map_or(Ok(()), |row| out.send((), row)))
        .write(output());
}

fn convert(job: &Job, per_mille: u64) {
    write(&events::<WholeBid>(job), move |(), event| {
        let Event::Bid(bid) = event else { return None };
        Some((bid.auction, bid.bidder, bid.price * per_mille / 1000, bid.date_time, bid.extra.clone()))
    });
}

fn selection(job: &Job) {
    write(&events::<Bid>(job), |(), event| match event {
        Event::Bid(bid) if bid.auction.is_multiple_of(123) => Some((bid.auction, bid.price)),
        _ => None,
    });
}

fn local_items(job: &Job) {
    let events = events::<Bid>(job);
    let sellers = events.flat_map::<U64, (Utf8, (Utf8, Utf8))>(|(), event, out| match event {
        Event::Person(Person { id, name, city, state }) if matches!(state.as_str(), "or" | "id" | "ca") => {
            out.send(*id, (name, (city, state)))
        }
        _ => Ok(()),
    });
    let items = events.flat_map::<U64, U64>(|(), event, out| match event {
        Event::Auction(auction) if auction.category == 10 => out.send(auction.seller, auction.id),
        _ => Ok(()),
    });
    let pairs = sellers.join("items", &items, Duration::from_secs(24 * 60 * 60), Duration::ZERO);
    let rows = pairs.inner::<Json<_>>(|_, (name, (city, state)), item| {
        (name.to_string(), city.to_string(), state.to_string(), *item)
    });
    rows.key_by::<Unit>(|_, _| ()).write(output());
}

fn category_prices(job: &Job) {
    let events = events(job);
    let auctions = events.flat_map::<U64, (U64, (U64, U64))>(|(), event, out| match event {
        Event::Auction(auction) => out.send(auction.id, (auction.category, (auction.date_time, auction.expires))),
        _ => Ok(()),
    });
    let bids = bids::<U64, (U64, U64)>(&events, |bid| (bid.auction, (bid.date_time, bid.price)));
    let averages = auctions
        .join("bids", &bids, LONGEST_AUCTION, Duration::ZERO)
        .inner::<Option<(U64, U64)>>(|_, (category, (from, to)), (time, price)| {
            (from..=to).contains(&time).then_some((*category, *price))
        })
        .filter_map::<(U64, U64)>(|_, valid| *valid)
        .window(Windows::session(LONGEST_AUCTION))
        .reduce("winners", Ord::max)
        .flat_map::<U64, (U64, U64)>(|_, &(category, price), out| out.send(category, (price, 1)))
        .window(Windows::tumbling(TEN_SECONDS))
        .reduce("sums", |a, b| (a.0 + b.0, a.1 + b.1));
    write(&averages, |(window, category), (sum, count)| Some((window.start, *category, sum / count)));
}

fn hot_items(job: &Job) {
    let step = Duration::from_secs(2);
    let hottest = bids::<U64, Unit>(&events(job), |bid| (bid.auction, ()))
        .window(Windows::hopping(TEN_SECONDS, step))
        .count("bids")
        .flat_map::<I64, (U64, U64)>(|&(window, auction), &bids, out| out.send(window.start, (auction, bids)))
        .window(Windows::tumbling(step))
        .reduce("hottest", |a, b| std::cmp::max_by_key(a, b, |&(auction, bids)| (bids, Reverse(auction))));
    write(&hottest, |(_, start), (auction, bids)| Some((*start, *auction, *bids)));
}

fn highest_bid(job: &Job) {
    let highest = bids::<Unit, (U64, (U64, U64))>(&events(job), |bid| ((), (bid.price, (bid.auction, bid.bidder))))
        .window(Windows::tumbling(TEN_SECONDS))
        .reduce("highest", Ord::max);
    write(&highest, |(window, ()), (price, (auction, bidder))| Some((window.start, *price, *auction, *bidder)));
}

fn new_sellers(job: &Job) {
    let seen = events::<Bid>(job)
        .flat_map::<U64, (Option<Text<String>>, U32)>(|(), event, out| match event {
            Event::Person(person) => out.send(person.id, (Some(person.name.clone()), 0)),
            Event::Auction(auction) => out.send(auction.seller, (None, 1)),
            Event::Bid(_) => Ok(()),
        })
        .window(Windows::tumbling(TEN_SECONDS))
        .reduce("seen", |a, b| (a.0.or(b.0), a.1 + b.1));
    write(&seen, |(window, id), (name, auctions)| Some((*id, name.clone().filter(|_| *auctions > 0)?, window.start)));
}

fn user_sessions(job: &Job) {
    let sessions = bids::<U64, Unit>(&events(job), |bid| (bid.bidder, ()))
        .window(Windows::session(Duration::from_millis(10_001)))
        .count("sessions");
    write(&sessions, |(window, bidder), bids| Some((*bidder, *bids, window.start, window.end)));
}
