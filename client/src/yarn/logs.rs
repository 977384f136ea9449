//! Reads the logs of a job's containers, running or ended, from their NodeManagers.

use std::time::Duration;

use grete_core::{Error, Result, ResultExt, http_client};
use grete_hadoop::Site;
use serde::Deserialize;

const TIMEOUT: Duration = Duration::from_secs(30);
const REMEDY: &str = "if the cluster has aggregated or guards its logs, use `yarn logs -applicationId`";

/// The logs of one application.
pub struct YarnLogs {
    site: Site,
    client: reqwest::Client,
    application: String,
}

/// The logs of one process.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LogFile {
    /// `am`, or the container's number.
    pub role: String,
    /// Its YARN container id.
    pub allocation: String,
    node: String,
}

impl YarnLogs {
    /// The logs of a run, which must be one on YARN.
    pub fn of(run: &str) -> Result<Self> {
        if run.parse::<grete_hadoop::ApplicationId>().is_err() {
            return Err(Error::config("a local job keeps no logs").remedy("see the terminal that it runs in"));
        }
        let site = super::site()?;
        let client = if site.web_scheme() == "http" { http_client().tls_certs_only([]) } else { http_client() };
        Ok(Self { site, client: client.timeout(TIMEOUT).build()?, application: run.to_owned() })
    }

    /// Each AM attempt, followed by the containers that it started.
    pub async fn files(&self) -> Result<Vec<LogFile>> {
        let mut files = Vec::new();
        for master in self.masters().await? {
            // An attempt that started no container has no list.
            let list = self.read(&master, grete_am::yarn::CONTAINER_LIST, None).await.unwrap_or_default().1;
            files.push(master);
            for line in String::from_utf8_lossy(&list).lines() {
                if let [allocation, seat, node] = line.split('\t').collect::<Vec<_>>()[..] {
                    files.push(LogFile { role: seat.into(), allocation: allocation.into(), node: node.into() });
                }
            }
        }
        Ok(files)
    }

    /// The length of a file such as `stdout`, and its contents, or their last so many bytes.
    pub async fn read(&self, file: &LogFile, name: &str, tail: Option<usize>) -> Result<(usize, Vec<u8>)> {
        let query = tail.map(|bytes| format!("?size=-{bytes}")).unwrap_or_default();
        let page = self.get(&file.node, &format!("node/containers/{}/logs/{name}{query}", file.allocation)).await?;
        // The NodeManager puts the file between a header and a footer.
        let unwrap = || {
            const START: &[u8] = b"\nLogContents:\n";
            let start = page.windows(START.len()).position(|window| window == START)?;
            let length: usize =
                str::from_utf8(&page[..start]).ok()?.rsplit_once("LogLength:")?.1.trim().parse().ok()?;
            Some((length, page[start + START.len()..].get(..length.min(tail.unwrap_or(length)))?.to_vec()))
        };
        unwrap().ok_or_else(|| {
            Error::transient(format!("{} no longer has the logs of {}", file.node, file.allocation)).remedy(REMEDY)
        })
    }

    async fn masters(&self) -> Result<Vec<LogFile>> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Attempt {
            container_id: String,
            node_http_address: String,
        }
        let mut page = Err(Error::config("yarn-site.xml names no ResourceManager"));
        for address in self.site.web_addresses()? {
            if page.is_err() {
                page = self.get(&address, &format!("cluster/apps/{}/appattempts", self.application)).await;
            }
        }
        let mut page: serde_json::Value = serde_json::from_slice(&page?)?;
        let attempts = page.pointer_mut("/appAttempts/appAttempt").map(serde_json::Value::take);
        let attempts: Vec<Attempt> = attempts.map(serde_json::from_value).transpose()?.unwrap_or_default();
        let started = attempts.into_iter().filter(|attempt| !attempt.container_id.is_empty());
        Ok(started
            .map(|attempt| LogFile {
                role: "am".into(),
                allocation: attempt.container_id,
                node: attempt.node_http_address,
            })
            .collect())
    }

    async fn get(&self, address: &str, path: &str) -> Result<Vec<u8>> {
        let request = self.client.get(format!("{}://{address}/ws/v1/{path}", self.site.web_scheme()));
        let response = async {
            request.header("accept", "application/json, text/plain").send().await?.error_for_status()?.bytes().await
        };
        Ok(response.await.context(|| "cannot fetch the logs").map_err(|error| error.remedy(REMEDY))?.into())
    }
}
