//! A real Chromium, driven over WebDriver.

use std::process::Command;

use serde_json::{Value, json};

use super::kafka::output;
use super::sandbox::{Running, free_address, until};

pub struct Browser {
    session: String,
    _driver: Running,
}

fn call(method: &str, url: &str, body: &Value) -> Value {
    let mut curl = Command::new("curl");
    let answer =
        output(curl.args(["-sS", "--noproxy", "*", "-X", method, "--json", "@-", url]), body.to_string().as_bytes());
    let value = serde_json::from_str::<Value>(&answer).unwrap()["value"].take();
    assert!(value["error"].is_null(), "{value}");
    value
}

impl Browser {
    pub fn start() -> Self {
        let (address, mut command) = (free_address(), Command::new("chromedriver"));
        command.arg(address.replace("127.0.0.1:", "--port="));
        let driver = Running::new(command);
        until("the driver listens", || std::net::TcpStream::connect(&address).is_ok());
        let quiet =
            ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-proxy-server"];
        let mut arguments = [&["--headless", "--disable-gpu", "--disable-dev-shm-usage"][..], &quiet].concat();
        arguments.push("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.*");
        arguments.extend(nix::unistd::geteuid().is_root().then_some("--no-sandbox"));
        let options = json!({"capabilities": {"alwaysMatch": {"goog:chromeOptions": {"args": arguments}}}});
        let session = call("POST", &format!("http://{address}/session"), &options)["sessionId"].take();
        Self { session: format!("http://{address}/session/{}", session.as_str().unwrap()), _driver: driver }
    }

    fn post(&self, path: &str, body: &Value) -> Value {
        call("POST", &format!("{}/{path}", self.session), body)
    }

    pub fn open(&self, url: &str) {
        self.post("url", &json!({ "url": url }));
    }

    pub fn emulate(&self, width: u32, scheme: &str) {
        let screen = json!({"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": false});
        let colours = json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]});
        for (command, parameters) in [("setDeviceMetricsOverride", screen), ("setEmulatedMedia", colours)] {
            self.post("goog/cdp/execute", &json!({"cmd": format!("Emulation.{command}"), "params": parameters}));
        }
    }

    pub fn evaluate(&self, expression: &str) -> Value {
        self.post("execute/sync", &json!({"script": format!("return {expression}"), "args": []}))
    }

    /// Waits, without reloading, until the page's verdict and its title start with this word. Gives the verdict.
    #[track_caller]
    pub fn await_verdict(&self, word: &str) -> String {
        let mut texts = [String::new(), String::new()];
        until(word, || {
            let both = self.evaluate("[document.getElementById('verdict').textContent, document.title]");
            texts = serde_json::from_value(both).unwrap();
            texts.iter().all(|text| text.starts_with(word))
        });
        texts[0].clone()
    }

    /// Waits, without reloading, until the page says this.
    #[track_caller]
    pub fn await_text(&self, text: &str) {
        until(text, || self.evaluate("document.body.textContent").as_str().unwrap().contains(text));
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ = Command::new("curl").args(["-s", "--noproxy", "*", "-X", "DELETE", &self.session]).output();
    }
}
