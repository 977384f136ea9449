//! Small jobs over page views, one for each recipe in hello-samza's cookbook.
//!
//! ```sh
//! echo '{"user": "ada", "page": "/", "country": "GB"}' | cargo run --example cookbook -- run sessions --input -
//! ```

use std::time::Duration;

use grete::ErrorKind;
use grete::prelude::*;
use serde::{Deserialize, Serialize};

#[derive(Debug, Serialize, Deserialize)]
struct View {
    user: String,
    page: String,
    country: String,
}

const VIEWS: Topic<Unit, Json<View>> = Topic::new("views");
const COUNTS: Topic<Windowed<Utf8>, U64> = Topic::new("counts");
/// By page, the advertisement that was clicked.
const CLICKS: Topic<Utf8, Utf8> = Topic::new("clicks");
/// By user, their company.
const PROFILES: Topic<Utf8, Option<Utf8>> = Topic::new("profiles");
const PAIRS: Topic<Utf8, (Utf8, Utf8)> = Topic::new("pairs");
const SYMBOLS: Topic<Unit, Utf8> = Topic::new("symbols");
const NUMBERS: Topic<Utf8, F64> = Topic::new("numbers");
const MINUTE: Duration = Duration::from_secs(60);

fn filter(job: &Job) {
    job.read(VIEWS).filter(|(), view| view.user != "robot").write(Topic::new("real-views"));
}

fn by_user(job: &Job) -> Stream<Utf8, Json<View>> {
    job.read(VIEWS).key_by(|(), view| view.user.as_str())
}

fn tumbling(job: &Job) {
    by_user(job).window(Windows::tumbling(MINUTE)).count("views").write(COUNTS);
}

fn sessions(job: &Job) {
    by_user(job).window(Windows::session(MINUTE)).count("visits").write(COUNTS);
}

fn stream_join(job: &Job) {
    let views = job.read(VIEWS).key_by::<Utf8>(|(), view| &view.page);
    let pairs = views.join("clicked", &job.read(CLICKS), 3 * MINUTE, MINUTE);
    pairs.inner(|_, view, advertisement| (view.country.as_str(), *advertisement)).write(PAIRS);
}

fn table_join(job: &Job) {
    let known = by_user(job).join_table("companies", &job.read(PROFILES).table());
    known.inner(|_, view, company| (view.page.as_str(), *company)).write(PAIRS);
}

/// Asks a service for a number, and tries three times.
fn service(job: &Job) -> impl Fn(reqwest::Method, &str) -> Call + 'static {
    #[expect(deprecated, reason = "ring needs only a C compiler to build")]
    let _already_chosen = rustls::crypto::ring::default_provider().install_default();
    let (client, url) = (reqwest::Client::new(), job.setting("service.url", "http://127.0.0.1:8000/".to_owned()));
    move |method, name| {
        let (client, url, name) = (client.clone(), url.clone(), name.to_owned());
        Box::pin(async move {
            let url = reqwest::Url::parse_with_params(&url, [("name", name)])?;
            let ask =
                async || client.request(method.clone(), url.clone()).send().await?.error_for_status()?.json().await;
            for _ in 0..2 {
                match ask().await {
                    Ok(number) => return Ok(number),
                    Err(_) => tokio::time::sleep(Duration::from_secs(1)).await,
                }
            }
            ask().await.map_err(|error| Error::new(ErrorKind::Unavailable, error))
        })
    }
}

type Call = std::pin::Pin<Box<dyn Future<Output = Result<Option<f64>>>>>;

/// Gives each stock symbol its price, and remembers prices for a minute.
fn remote_join(job: &Job) {
    let (ask, symbols) = (service(job), job.read(SYMBOLS).key_by::<Utf8>(|(), symbol| symbol));
    let prices = symbols.lookup::<F64, _>("prices", MINUTE, move |symbol| ask(reqwest::Method::GET, symbol));
    prices.inner(|_, _, price| *price).write(NUMBERS);
}

/// Counts words in a remote store. `task.max.concurrency` limits its load. After a crash, calls are repeated.
fn remote_count(job: &Job) {
    let ask = service(job);
    job.read(SYMBOLS)
        .flat_map::<Utf8, Unit>(|(), line, out| line.split_whitespace().try_for_each(|word| out.send(word, ())))
        .map_async::<Option<F64>, _>(move |word, ()| ask(reqwest::Method::POST, word))
        .filter_map(|_, count| *count)
        .write(NUMBERS);
}

fn main() -> std::process::ExitCode {
    let app = grete::App::new().job("filter", filter).job("tumbling", tumbling).job("sessions", sessions);
    let app = app.job("stream-join", stream_join).job("table-join", table_join);
    app.job("remote-join", remote_join).job("remote-count", remote_count).main()
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Write};

    use super::*;

    fn viewed(declare: fn(&Job), views: &[(i64, &str)]) -> TestJob {
        let mut job = TestJob::new(declare).partitions(2);
        for &(second, user) in views {
            job.send_at(second * 1000, VIEWS, (), View { user: user.into(), page: "/".into(), country: "GB".into() });
        }
        job
    }

    #[test]
    fn robots_are_left_out() {
        let views = viewed(filter, &[(0, "robot"), (0, "ada")]).output(Topic::<Unit, Json<View>>::new("real-views"));
        assert_eq!(Vec::from_iter(views.iter().map(|view| view.value.user)), ["ada"]);
    }

    #[test]
    fn views_are_counted_by_minute_and_by_visit() {
        let count = |start, end, views| ((Window { start, end }, "ada"), views);
        let [mut minutes, mut visits] = [tumbling, sessions].map(|job| viewed(job, &[(50, "ada"), (70, "ada")]));
        minutes.end();
        minutes.expect(COUNTS, [count(0, 60_000, 1), count(60_000, 120_000, 1)]);
        visits.end();
        visits.expect(COUNTS, [count(50_000, 130_000, 2)]);
    }

    #[test]
    fn views_meet_clicks_and_profiles() {
        let mut job = viewed(stream_join, &[(0, "ada")]);
        job.send_at(1000, CLICKS, "/", "tea");
        job.expect(PAIRS, [("/", ("GB", "tea"))]);
        let mut job = viewed(table_join, &[(1, "ada"), (1, "bob")]);
        job.send(PROFILES, "ada", Some("Engines"));
        job.end();
        job.expect(PAIRS, [("ada", ("/", "Engines"))]);
    }

    #[test]
    fn a_service_is_asked() {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}/", listener.local_addr().unwrap());
        std::thread::spawn(move || {
            for mut client in listener.incoming().flatten() {
                let head = BufReader::new(&client).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
                let answer = if Vec::from_iter(head)[0].starts_with("GET /?name=a ") { 7 } else { 1 };
                write!(client, "HTTP/1.1 200 OK\r\nContent-Length: 1\r\nConnection: close\r\n\r\n{answer}").unwrap();
            }
        });
        for (declare, expected) in [(remote_join as fn(&Job), 7.0), (remote_count, 1.0)] {
            let mut job = TestJob::new(declare).config("service.url", &url);
            job.send(SYMBOLS, (), "a");
            job.expect(NUMBERS, [("a", expected)]);
        }
    }
}
