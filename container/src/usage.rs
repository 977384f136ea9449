//! Measures the memory and processor time of this process.

use std::time::{Duration, Instant};

use grete_control::Usage;
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;

const SPAN: Duration = Duration::from_secs(1);

pub struct UsageMeter {
    last: Usage,
    at: Instant,
}

impl UsageMeter {
    pub fn new() -> Self {
        Self { last: Usage::default(), at: Instant::now() }
    }

    /// Nothing, where there is no `/proc`.
    pub fn read(&mut self) -> Option<Usage> {
        let status = std::fs::read_to_string("/proc/self/status").ok()?;
        let kibibytes: u64 = status.split_once("VmRSS:")?.1.split_whitespace().next()?.parse().ok()?;
        let times = getrusage(UsageWho::RUSAGE_SELF).ok()?;
        let cpu_seconds = (times.user_time() + times.system_time()).num_microseconds() as f64 / 1e6;
        let mut usage = Usage { memory_bytes: kibibytes << 10, cpu_seconds, ..self.last };
        if self.at.elapsed() >= SPAN {
            usage.cores = (cpu_seconds - self.last.cpu_seconds) / self.at.elapsed().as_secs_f64();
            (self.last, self.at) = (usage, Instant::now());
        }
        Some(usage)
    }
}
