//! What others on the machine and on the network can learn of a job.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::mpsc::{self, Receiver};

use super::Local;
use crate::support::hadoop::{fetch, files};
use crate::support::sandbox::{GRETE, Sandbox, until};

/// Relays connections one at a time, and gives what each has carried to the server and back.
fn recording_relay(server: String) -> (String, Receiver<[Vec<u8>; 2]>) {
    let pass = |mut from: &TcpStream, mut to: &TcpStream| {
        let (mut seen, mut buffer) = (Vec::new(), [0; 4096]);
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            seen.extend(&buffer[..length]);
            let _ = to.write_all(&buffer[..length]);
        }
        let _ = to.shutdown(Shutdown::Write);
        seen
    };
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let (recordings, recorded) = mpsc::channel();
    std::thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let server = TcpStream::connect(&server).unwrap();
            std::thread::scope(|scope| {
                let answers = scope.spawn(|| pass(&server, &client));
                let _ = recordings.send([pass(&client, &server), answers.join().unwrap()]);
            });
        }
    });
    (address, recorded)
}

#[test]
fn calls_cannot_be_read_on_the_way_or_repeated() {
    let job = Local::start("obey", 2, "");
    job.send("add unmentionable");
    until("it is stored", || job.sandbox.output("state seen counts unmentionable", "").status.success());
    let entry = job.sandbox.path(&format!(".state/grete/runs/{}", job.run()));
    let (relay, recorded) = recording_relay(job.address().into());
    let direct = std::fs::read_to_string(&entry).unwrap();
    std::fs::write(&entry, direct.replace(job.address(), &relay)).unwrap();

    assert!(job.sandbox.run("state seen counts unmentionable").starts_with("unmentionable\t1"));
    let query = recorded.recv().unwrap().concat();
    assert!(query.len() > 500 && !String::from_utf8_lossy(&query).contains("unmentionable"));
    job.sandbox.run("scale seen 2");
    let [command, _] = recorded.recv().unwrap();
    std::fs::write(&entry, direct).unwrap();
    job.sandbox.run("scale seen 1");

    let mut again = TcpStream::connect(job.address()).unwrap();
    again.write_all(&command).unwrap();
    let _ = again.read_to_end(&mut Vec::new());
    job.send("add later");
    until("the page is newer than that", || fetch(&job.url).contains("<b>2</b> in"));
    assert_eq!(fetch(&job.url).matches("to 2 containers").count(), 1);
}

#[test]
fn the_page_shows_no_value_but_those_of_gretes_plain_settings() {
    let private = "notify=https://hooks.example.com/tulip\ndoor.code=tulip\ntask.opts=-Dx=tulip\n";
    let job = Local::start("obey", 1, &format!("{private}task.commit.ms=987\nyarn.queue=night"));
    let page = fetch(&job.url);
    assert!(!page.contains("tulip"), "{page}");
    assert!(["door.code", ">987<", ">night<"].iter().all(|text| page.contains(text)), "{page}");
}

/// The files under a folder that another user could open.
fn readable_by_others(path: &Path) -> Vec<String> {
    match path.metadata() {
        Ok(found) if found.permissions().mode() & 0o077 == 0 => Vec::new(),
        Ok(found) if found.is_dir() => {
            path.read_dir().unwrap().flatten().flat_map(|entry| readable_by_others(&entry.path())).collect()
        }
        Ok(_) => vec![path.display().to_string()],
        Err(_) => Vec::new(),
    }
}

#[test]
fn the_embedded_log_is_its_owners_even_in_an_open_folder() {
    let sandbox = Sandbox::new(GRETE);
    sandbox.feed("produce embedded:in", "x");
    assert_eq!(sandbox.path(".grete").metadata().unwrap().permissions().mode() & 0o777, 0o700);
    for (path, mode) in [(".grete", 0o755), (".grete/log.sqlite", 0o644)] {
        std::fs::set_permissions(sandbox.path(path), std::fs::Permissions::from_mode(mode)).unwrap();
    }
    assert_eq!(readable_by_others(&sandbox.path(".grete")).len(), 1);
    let _job = sandbox.start("run copy --name copy --input embedded:in --output embedded:out");
    sandbox.await_healthy("copy");
    assert!(sandbox.path(".grete/log.sqlite-wal").exists());
    assert_eq!(readable_by_others(&sandbox.path(".grete")), [""; 0]);
}

#[test]
fn local_state_is_its_owners_even_in_an_open_folder() {
    let mut job = Local::start("obey", 1, "job.logged.store.base.dir=state");
    job.send("add a");
    job.await_status(|status| status["records"]["records_in"] == 1);
    job.process.interrupt();
    assert!(!files(&job.sandbox.path("state")).is_empty());
    assert_eq!(readable_by_others(&job.sandbox.path("state")), [""; 0]);
}
