use super::Local;
use crate::support::browser::Browser;

#[test]
#[ignore = "needs Chromium"]
fn the_page_is_live_shows_text_as_text_and_fits_a_phone_at_a_thousand_partitions() {
    const MARKUP: &str = "<img id=injected src=x></td><script>document.title='injected'</script>";
    let mut job = Local::start("probe", 1000, &format!("motto={MARKUP}\ndb.password=hunter2\ntask.commit.ms=500"));
    let browser = Browser::start();
    browser.open(&job.url);
    for text in ["healthy — 1000 of 1000 tasks", "1000 partitions", "container 0 takes on 1000 tasks", MARKUP] {
        browser.await_text(text);
    }
    browser.await_text("db.password(secret)job.properties");
    browser.await_text("task.commit.ms500job.properties");
    browser.await_text("task.shutdown.ms30000default");
    assert_eq!(browser.evaluate("document.title + document.getElementById('injected')"), "seen_1 · Gretenull");
    let from_elsewhere = "performance.getEntriesByType('resource').filter(it => it.name != location.href).length";
    assert_eq!(browser.evaluate(from_elsewhere), 0);

    browser.evaluate("document.querySelector('details').open = true");
    let backgrounds = [(1280, "light"), (360, "dark")].map(|(width, scheme)| {
        browser.emulate(width, scheme);
        assert_eq!(browser.evaluate("document.documentElement.scrollWidth <= innerWidth"), true, "at {width}");
        browser.evaluate("getComputedStyle(document.body).backgroundColor")
    });
    assert_eq!(backgrounds, ["rgb(244, 245, 247)", "rgb(17, 20, 25)"]);

    job.sandbox.run("scale seen 2");
    browser.await_text("scaling from 1 to 2 containers");
    job.process.interrupt();
    crate::support::sandbox::until("it admits its age", || {
        browser.evaluate("document.getElementById('silent').hidden") == false
    });
}
