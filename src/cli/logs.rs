//! `logs`: what a job's processes on YARN have written.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::time::Duration;

use grete_client::{LogFile, YarnLogs};
use grete_core::{Error, Result, tell};

use super::logging::LOG_FILE;

const FOLLOW_INTERVAL: Duration = Duration::from_secs(1);
/// How much of a file's end is fetched at first to find what is new in it.
const FOLLOW_WINDOW: usize = 64 << 10;

/// Prints the logs of a job on YARN, running or ended
#[derive(clap::Args)]
#[command(after_help = "Example:\n  grete logs clicks --container 0 --follow")]
pub struct Logs {
    /// A job's name, its NAME_ID, or an application id
    job: String,
    /// Only this container: its number, its YARN id, or `am`
    #[arg(long)]
    container: Option<String>,
    /// Goes on printing until the job ends
    #[arg(long, short)]
    follow: bool,
}

impl Logs {
    pub async fn run(self) -> Result<()> {
        let job = grete_client::find_job(&self.job).await?;
        let mut status = job.status().await?;
        let mut printer = Printer { logs: YarnLogs::of(&status.run)?, printed: BTreeMap::new(), last: None };
        loop {
            let is_last = !self.follow || status.result().is_some();
            let mut files = printer.logs.files().await?;
            files.retain(|file| {
                self.container.as_ref().is_none_or(|name| [&file.role, &file.allocation].contains(&name))
            });
            if files.is_empty() && is_last {
                return Err(Error::permanent(format!("{} has no such logs", status.job)).remedy("see `grete status`"));
            }
            for file in files {
                for name in ["stdout", "stderr", LOG_FILE] {
                    match printer.fetch(&file, name).await {
                        Ok(news) => printer.print(&file, name, &news)?,
                        // A container that is being started has no files yet.
                        Err(error) if is_last => tell!("warning: {}: {}", file.allocation, error.message()),
                        Err(_) => {}
                    }
                }
            }
            if is_last {
                return Ok(());
            }
            tokio::time::sleep(FOLLOW_INTERVAL).await;
            status = job.status().await?;
        }
    }
}

struct Printer {
    logs: YarnLogs,
    /// How many bytes of each file have been printed.
    printed: BTreeMap<(LogFile, &'static str), usize>,
    last: Option<(LogFile, &'static str)>,
}

impl Printer {
    async fn fetch(&mut self, file: &LogFile, name: &'static str) -> Result<Vec<u8>> {
        let is_new = !self.printed.contains_key(&(file.clone(), name));
        let (mut length, mut contents) = self.logs.read(file, name, Some(FOLLOW_WINDOW)).await?;
        let (printed, mut older) = (self.printed.entry((file.clone(), name)).or_default(), Vec::new());
        if is_new || length < *printed {
            // The file may have been rotated.
            older = self.logs.read(file, &format!("{name}.1"), None).await.unwrap_or_default().1;
            older.drain(..std::mem::take(printed).min(older.len()));
        }
        if length - *printed > contents.len() {
            (length, contents) = self.logs.read(file, name, None).await?;
        }
        let fresh = length.saturating_sub(std::mem::replace(printed, length));
        older.extend(&contents[contents.len().saturating_sub(fresh)..]);
        Ok(older)
    }

    fn print(&mut self, file: &LogFile, name: &'static str, news: &[u8]) -> io::Result<()> {
        let mut out = super::stdout::Stdout;
        if !news.is_empty() && self.last.replace((file.clone(), name)) != Some((file.clone(), name)) {
            writeln!(out, "==> {} {} {name} <==", file.role, file.allocation)?;
        }
        out.write_all(news)?;
        out.flush()
    }
}
