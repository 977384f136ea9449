//! Puts the end of a container's process into words.

use grete_core::Error;
use grete_core::settings::CONTAINER_MEMORY_MB;
use nix::sys::signal::Signal;

use crate::machine::Exit;

/// `status` is a shell's (128 and a signal's number, for a signal) or one of YARN's negative codes.
pub fn explain(status: i32, details: &str) -> Exit {
    let because = |what: &str| match (details, status) {
        ("", _) => Error::transient(what),
        // These are YARN's or the launch script's words, and all others are the end of what the job has printed.
        (_, ..0 | 126 | 127) => Error::transient(details).context(what),
        _ => Error::transient(details).private().context(what),
    };
    match (status, Signal::try_from(status - 128)) {
        (_, Ok(Signal::SIGTERM)) => Exit::Clean,
        // A container that ends in order has said so in its last heartbeat.
        (0, _) => Exit::Crashed(because("it exited with status 0 in mid-work, as when the job's code calls exit")),
        (-100, _) => Exit::Taken(because("its node was lost")),
        (-101, _) => Exit::Taken(because("its node's disks failed")),
        (-102, _) => Exit::Taken(because("it was preempted")),
        (-108..=-105, _) => Exit::Taken(because("YARN killed it")),
        (-103 | -104, _) => Exit::Failed(
            because("it used more memory than it was given").remedy(format!("raise {}", CONTAINER_MEMORY_MB.key())),
        ),
        (-1000, _) => {
            Exit::Failed(because("its node could not start it").remedy("check that every node can read the package"))
        }
        (126 | 127, _) => {
            Exit::Failed(because("its node cannot execute the job's binary").remedy(crate::WRONG_BINARY_REMEDY))
        }
        (_, Ok(signal @ (Signal::SIGABRT | Signal::SIGSEGV | Signal::SIGBUS | Signal::SIGILL | Signal::SIGFPE))) => {
            Exit::Crashed(because(&format!("it crashed with {signal}")))
        }
        (_, Ok(signal)) => Exit::Failed(Error::transient(format!("it was killed by {signal}"))),
        _ => Exit::Failed(because(&format!("it exited with status {status}"))),
    }
}
