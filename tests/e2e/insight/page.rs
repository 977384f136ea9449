use nix::sys::signal::Signal;

use super::Local;
use crate::support::browser::Browser;
use crate::support::sandbox::{Sandbox, example, signal, until};

fn opened(job: &Local) -> Browser {
    let browser = Browser::start();
    browser.open(&job.url);
    browser.await_verdict("healthy");
    browser
}

#[test]
#[ignore = "needs Chromium"]
fn the_page_is_live_shows_text_as_text_and_fits_a_phone_at_a_thousand_partitions() {
    const MARKUP: &str = "<img id=injected src=x></td><script>document.title='injected'</script>";
    let properties = format!("yarn.queue={MARKUP}\ndb.password=hunter2\ntask.commit.ms=500");
    let mut job = Local::start("probe", 1000, &properties);
    let browser = opened(&job);
    for text in ["healthy — 1000 of 1000 tasks", "1000 partitions", "container 0 takes on 1000 tasks", MARKUP] {
        browser.await_text(text);
    }
    browser.await_text("db.password(secret)job.properties");
    browser.await_text("task.commit.ms500job.properties");
    browser.await_text("task.shutdown.ms30000default");
    assert_eq!(
        browser.evaluate("document.title + document.getElementById('injected')"),
        "healthy · seen_1 · Gretenull"
    );
    let from_elsewhere = "performance.getEntriesByType('resource').filter(it => !it.name.startsWith(location)).length";
    assert_eq!(browser.evaluate(from_elsewhere), 0);

    browser.evaluate("document.querySelector('details').open = true");
    let backgrounds = [(1280, "light"), (360, "dark")].map(|(width, scheme)| {
        browser.emulate(width, scheme);
        assert_eq!(browser.evaluate("document.documentElement.scrollWidth <= innerWidth"), true, "at {width}");
        browser.evaluate("getComputedStyle(document.body).backgroundColor")
    });
    assert_eq!(backgrounds, ["rgb(244, 245, 247)", "rgb(17, 20, 25)"]);

    browser.evaluate("getSelection().selectAllChildren(document.querySelector('h1'))");
    browser.evaluate("document.getElementById('containers').scrollLeft = 40");
    job.sandbox.run("scale seen 2");
    browser.await_text("scaling from 1 to 2 containers");
    assert_eq!(
        browser.evaluate("getSelection() + ' ' + document.getElementById('containers').scrollLeft"),
        "seen_1 40"
    );
    job.process.interrupt();
    browser.await_verdict("stopped");
}

#[test]
#[ignore = "needs Chromium"]
fn the_verdict_gives_way_when_the_am_hangs_and_when_the_job_fails() {
    let job = Local::start("obey", 1, "");
    let browser = opened(&job);
    signal(job.process.child.id(), Signal::SIGSTOP);
    assert!(browser.await_verdict("unknown").contains("the AM does not answer"));
    signal(job.process.child.id(), Signal::SIGCONT);
    until("it is live again", || !browser.evaluate("document.title").as_str().unwrap().starts_with("unknown"));

    job.send("add a\nunmentionable a");
    let verdict = browser.await_verdict("failed");
    assert!(verdict.contains("partition 0, offset 1") && verdict.contains("streams.orders.on.error"), "{verdict}");
    assert!(!verdict.contains("unmentionable"), "{verdict}");
}

#[test]
#[ignore = "needs Chromium"]
fn the_graph_can_be_read_on_a_phone_and_no_edge_runs_behind_a_node() {
    let sandbox = Sandbox::new(example("cookbook"));
    for topic in ["views", "clicks"] {
        sandbox.run(&format!("produce embedded:{topic}"));
    }
    let job = Local::launch(sandbox, "stream-join --input views=embedded:views --input clicks=embedded:clicks");
    let browser = opened(&job);
    browser.emulate(390, "light");
    let all = |selector: &str| format!("[...document.querySelectorAll('.graph {selector}')]");
    let heights = format!("Math.min(...{}.map(it => it.getBoundingClientRect().height))", all("text"));
    assert!(browser.evaluate(&heights).as_f64().unwrap() >= 12.0);
    assert_eq!(browser.evaluate("document.querySelector('.graph').getBoundingClientRect().right <= 390"), true);
    let points = "Array.from({length: it.getTotalLength()}, (_, at) => it.getPointAtLength(at))";
    let is_within = "(box => at.x > box.x + 1 && at.x < box.x + box.width - 1 && \
                     at.y > box.y + 1 && at.y < box.y + box.height - 1)(node.getBBox())";
    let hidden =
        format!("{}.flatMap(it => {points}).filter(at => {}.some(node => {is_within}))", all("path"), all("rect"));
    assert!(browser.evaluate(&format!("{}.length", all("path"))).as_u64() >= Some(4));
    assert_eq!(browser.evaluate(&format!("{hidden}.length")), 0);
}
