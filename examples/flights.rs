//! Three jobs over the flights out of New York in 2013 (the `nycflights13` data set), as CSV files or Kafka lines.
//!
//! ```sh
//! cargo run --release --example flights -- run by-carrier --input flights.csv.gz
//! cargo run --release --example flights -- run in-rain --input flights=flights.csv.gz \
//!     --input weather=weather.csv.gz --input airlines=airlines.csv
//! ```

use std::time::Duration;

use grete::prelude::*;
use jiff::Timestamp;
use jiff::tz::Offset;
use serde::{Deserialize, Serialize};

const DAY: Duration = Duration::from_secs(24 * 60 * 60);
/// Flights are listed by actual departure, so a scheduled hour can be most of a day behind the newest.
const DISORDER: Duration = DAY;

// Lines in Kafka come without a header row.
const FLIGHT_COLUMNS: &str = "year,month,day,dep_time,sched_dep_time,dep_delay,arr_time,sched_arr_time,arr_delay,\
    carrier,flight,tailnum,origin,dest,air_time,distance,hour,minute,time_hour";
const WEATHER_COLUMNS: &str =
    "origin,year,month,day,hour,temp,dewp,humid,wind_dir,wind_speed,wind_gust,precip,pressure,visib,time_hour";

#[derive(Serialize, Deserialize)]
struct Departure {
    carrier: String,
    /// In minutes. A cancelled flight has none.
    dep_delay: Option<i64>,
}

#[derive(Serialize, Deserialize)]
struct Flight {
    carrier: String,
    origin: String,
    dep_delay: Option<i64>,
    time_hour: Timestamp,
}

#[derive(Serialize, Deserialize)]
struct Weather {
    origin: String,
    precip: Option<f64>,
    time_hour: Timestamp,
}

#[derive(Serialize, Deserialize)]
struct Airline {
    carrier: String,
    name: String,
}

#[derive(Default, Serialize, Deserialize)]
struct Delays {
    flights: u64,
    cancelled: u64,
    minutes: i64,
    worst: Option<i64>,
}

impl Delays {
    fn add(&mut self, delay: Option<i64>) {
        self.merge(Self { flights: 1, cancelled: delay.is_none().into(), minutes: delay.unwrap_or(0), worst: delay });
    }

    fn merge(&mut self, other: Self) {
        self.flights += other.flights;
        self.cancelled += other.cancelled;
        self.minutes += other.minutes;
        self.worst = self.worst.max(other.worst);
    }
}

/// Each carrier's flights, cancellations and minutes of delay.
fn by_carrier(job: &Job) {
    job.read(Input::<Unit, Csv<Departure>>::new(Topic::new("flights")).columns(FLIGHT_COLUMNS))
        .key_by::<Utf8>(|(), flight| &flight.carrier)
        .aggregate_merging::<Json<Delays>>("by-carrier", |sum, flight| sum.add(flight.dep_delay), Delays::merge)
        .flat_map::<Unit, Csv<_>>(|carrier, sum, out| {
            out.send((), (carrier.to_string(), sum.flights, sum.cancelled, sum.minutes))
        })
        .write(Topic::new("carriers"));
}

fn flights_by_origin(job: &Job) -> Stream<Utf8, Csv<Flight>> {
    let flights = Input::<Unit, Csv<Flight>>::new(Topic::new("flights")).columns(FLIGHT_COLUMNS);
    job.read(flights.event_time(|flight| Ok(flight.value.time_hour.as_millisecond())))
        .key_by(|(), flight| flight.origin.as_str())
}

/// Each airport's flights and worst delay, day by day.
fn by_origin_and_utc_day(job: &Job) {
    flights_by_origin(job)
        .window(Windows::tumbling(DAY).grace(DISORDER))
        .aggregate_merging::<Json<Delays>>("by-day", |sum, flight| sum.add(flight.dep_delay), Delays::merge)
        .flat_map::<Unit, Csv<_>>(|(window, origin), sum, out| {
            let day = Offset::UTC.to_datetime(Timestamp::from_millisecond(window.start)?).date();
            out.send((), (origin.to_string(), day, sum.flights, sum.worst))
        })
        .write(Topic::new("days"));
}

/// How many of each airline's flights were due to leave in an hour with rain.
fn in_rain(job: &Job) {
    let weather = Input::<Unit, Csv<Weather>>::new(Topic::new("weather")).columns(WEATHER_COLUMNS);
    let rain = job
        .read(weather.event_time(|hour| Ok(hour.value.time_hour.as_millisecond())))
        .filter(|(), hour| hour.precip > Some(0.0))
        .key_by::<Utf8>(|(), hour| &hour.origin)
        .map::<Unit>(|_, _| ());
    let airlines = Input::<Unit, Csv<Airline>>::new(Topic::new("airlines")).columns("carrier,name");
    flights_by_origin(job)
        .map::<Utf8>(|_, flight| &flight.carrier)
        .join("rain", &rain, Duration::ZERO, DISORDER)
        .inner::<Utf8>(|_, carrier, ()| carrier)
        .key_by::<Utf8>(|_, carrier| carrier)
        .count("by-carrier")
        .join_broadcast("airlines", airlines, |(), airline| &airline.carrier)
        .inner::<Csv<_>>(|_, flights, airline| (airline.name.clone(), *flights))
        .key_by::<Unit>(|_, _| ())
        .write(Topic::new("airlines-in-rain"));
}

fn main() -> std::process::ExitCode {
    grete::App::new()
        .job("by-carrier", by_carrier)
        .job("by-origin-and-utc-day", by_origin_and_utc_day)
        .job("in-rain", in_rain)
        .main()
}
