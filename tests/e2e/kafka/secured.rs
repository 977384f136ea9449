//! TLS, SASL and ACLs, against a broker that demands them.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};

use crate::support::hadoop::{self, package};
use crate::support::kafka::{Brokers, unique};
use crate::support::sandbox::{Sandbox, example, until};

const PASSWORD: &str = "grid-secret";
/// How far each listener's port lies from the plain one.
const TLS: u16 = 2;
const MUTUAL: u16 = 3;
const SASL_TLS: u16 = 4;
const SASL: u16 = 5;
const TRUST: &str = "security.protocol=SSL\nssl.truststore.location=keys/ca.pem\n";

/// One cluster serves all, because starting it takes longer than they do.
#[test]
#[ignore = "needs Java, Maven, OpenSSL, a KDC and YARN"]
fn a_secured_cluster() {
    let brokers = Brokers::start(1, &[("KAFKA_SECURE", "1")]);
    let keys = PathBuf::from(brokers.grid("keys").trim());
    std::thread::scope(|scope| {
        for check in [
            stores_of_every_kind,
            mechanisms,
            sessions_end_and_tickets_expire,
            least_rights,
            idle_connections_are_closed,
            nodes_need_no_files,
        ] {
            let sandbox =
                hadoop::client(example("trials")).with("KRB5_CONFIG", keys.join("krb5.conf").to_str().unwrap());
            let sandbox = sandbox.with("KRB5CCNAME", "FILE:tickets").with("NO_PROXY", "*");
            std::os::unix::fs::symlink(&keys, sandbox.path("keys")).unwrap();
            let brokers = &brokers;
            scope.spawn(move || check(&Client { brokers, sandbox }));
        }
    });
}

struct Client<'a> {
    brokers: &'a Brokers,
    sandbox: Sandbox,
}

impl Client<'_> {
    fn url(&self, listener: u16, topic: &str) -> String {
        format!("kafka://127.0.0.1:{}/{topic}", self.brokers.ports[0] + listener)
    }

    /// Writes lines of Java's properties into a file, and gives the option that names it.
    fn config(&self, properties: &str) -> String {
        let (name, lines) = (unique("config"), properties.lines().filter(|line| !line.trim().is_empty()));
        self.sandbox
            .write(&name, lines.map(|line| format!("systems.kafka.producer.{}\n", line.trim())).collect::<String>());
        format!("--config-path {name}")
    }

    fn key(&self, name: &str) -> String {
        std::fs::read_to_string(self.sandbox.path(&format!("keys/{name}"))).unwrap()
    }

    #[track_caller]
    fn works(&self, listener: u16, properties: &str) {
        let (topic, lines) = (unique("topic"), format!("{}\n", "x".repeat(999)).repeat(1000));
        let arguments = format!("{} {}", self.url(listener, &topic), self.config(properties));
        self.sandbox.feed(&format!("produce {arguments}"), &lines);
        assert!(
            self.sandbox.run(&format!("consume {arguments}")) == lines && self.brokers.read(&topic, "%o").len() == 1000
        );
    }

    #[track_caller]
    fn refused(&self, url: &str, properties: &str, words: &[&str]) {
        let output = self.sandbox.output(&format!("consume {url} {}", self.config(properties)), "");
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && words.iter().all(|word| said.contains(word)), "{said}");
        assert!(!said.contains(PASSWORD), "{said}");
    }
}

fn stores_of_every_kind(client: &Client<'_>) {
    let inline = |name| client.key(name).replace('\n', " ");
    for (kind, key_password) in
        [("pem", String::new()), ("p12", String::new()), ("jks", format!("ssl.key.password=key-{PASSWORD}"))]
    {
        let stores = format!(
            "security.protocol=ssl\nssl.truststore.location=keys/ca.{kind}\nssl.truststore.password={PASSWORD}
             ssl.keystore.location=keys/alice.{kind}\nssl.keystore.password={PASSWORD}\n{key_password}"
        );
        client.works(MUTUAL, &stores);
        if kind != "pem" {
            client.refused(
                &client.url(MUTUAL, "t"),
                &stores.replace(PASSWORD, "wrong"),
                &[&format!("keys/ca.{kind}"), "password is wrong"],
            );
        }
    }
    let (authority, key, chain) = (inline("ca.pem"), inline("alice.encrypted"), inline("alice.crt"));
    client.works(
        MUTUAL,
        &format!(
            "security.protocol=SSL\nssl.truststore.certificates={authority}\nssl.keystore.key={key}
             ssl.keystore.certificate.chain={chain}\nssl.key.password={PASSWORD}"
        ),
    );
    let by_system =
        Sandbox::new(example("trials")).with("SSL_CERT_FILE", client.sandbox.path("keys/ca.pem").to_str().unwrap());
    Client { sandbox: by_system, ..*client }.works(TLS, "security.protocol=SSL");

    let (url, misnamed) = (client.url(TLS, "t"), client.url(TLS, "t").replace("127.0.0.1", "localhost"));
    let any_name = "ssl.endpoint.identification.algorithm=";
    client.refused(&url, "security.protocol=SSL", &["UnknownIssuer", "ssl.truststore.location"]);
    client.refused(&misnamed, TRUST, &["not valid for name", "localhost"]);
    client.refused(&misnamed, &format!("{TRUST}{any_name}"), &["does not exist"]);
    client.refused(&misnamed, &format!("security.protocol=SSL\n{any_name}"), &["UnknownIssuer"]);
    client.refused(&client.url(MUTUAL, "t"), TRUST, &["ssl.keystore.location"]);
    client.refused(&url, "", &["security.protocol"]);
    client.refused(&client.url(0, "t"), TRUST, &["security.protocol"]);
    client.refused(
        &url,
        "security.protocol=SSL\nssl.truststore.location=keys/krb5.conf",
        &["krb5.conf", "no certificate"],
    );
}

fn login(mechanism: &str, options: &str) -> String {
    format!(
        "{TRUST}security.protocol=SASL_SSL\nsasl.mechanism={mechanism}\nsasl.jaas.config=some.Module required {options};\n"
    )
}

fn account(mechanism: &str, user: &str) -> String {
    login(mechanism, &format!(r#"username="{user}" password="{PASSWORD}""#))
}

const KEYTAB: &str = r#"useKeyTab=true keyTab="keys/alice.keytab" principal="alice@KAFKA.TEST""#;

/// A token that the broker's validator for tests takes.
fn token(seconds: i64) -> String {
    let claims = format!(r#"{{"sub":"alice","exp":{}}}"#, grete_core::now_ms() / 1000 + seconds);
    format!("{}.{}.", BASE64_URL_SAFE_NO_PAD.encode(r#"{"alg":"none"}"#), BASE64_URL_SAFE_NO_PAD.encode(claims))
}

/// Serves tokens that last for eight seconds. Gives the settings that use it, and how many it has served.
fn token_endpoint() -> (String, Arc<AtomicU32>) {
    let (listener, served) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::<AtomicU32>::default());
    let options = format!(r#"clientId="job" clientSecret="{PASSWORD}" scope="a b""#);
    let settings = format!(
        "{}sasl.oauthbearer.token.endpoint.url=http://{}/",
        login("OAUTHBEARER", &options),
        listener.local_addr().unwrap()
    );
    let count = served.clone();
    std::thread::spawn(move || {
        const FORM: &str = "grant_type=client_credentials&scope=a+b";
        for mut client in listener.incoming().flatten().map(BufReader::new) {
            let head: String =
                client.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
            let form = std::io::read_to_string(client.by_ref().take(FORM.len() as u64)).unwrap();
            let answer = match head.contains(&BASE64_STANDARD.encode(format!("job:{PASSWORD}"))) && form == FORM {
                true => format!("200 OK\r\n\r\n{{\"access_token\":\"{}\",\"expires_in\":8}}", token(8)),
                false => "401 Unauthorized\r\n\r\n{\"error\":\"invalid_client\"}".into(),
            };
            count.fetch_add(1, Relaxed);
            let _ = write!(client.get_mut(), "HTTP/1.0 {answer}");
        }
    });
    (settings, served)
}

fn mechanisms(client: &Client<'_>) {
    let (secure, plain) = (client.url(SASL_TLS, "t"), client.url(SASL, "t"));
    for mechanism in ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] {
        client.works(SASL_TLS, &account(mechanism, "alice"));
        client.refused(
            &secure,
            &account(mechanism, "alice").replace(PASSWORD, "wrong"),
            &["cannot log in", "sasl.jaas.config"],
        );
    }
    let unencrypted = "security.protocol=SASL_PLAINTEXT\n";
    client.works(SASL, &(account("PLAIN", "alice") + unencrypted));
    client.refused(
        &plain,
        &(account("SCRAM-SHA-256", "alice") + unencrypted),
        &["does not take SCRAM-SHA-256", "PLAIN"],
    );
    client.refused(&plain, "", &["security.protocol"]);
    client.refused(&secure, &login("PLAIN", &format!("password=\"{PASSWORD}")), &["sasl.jaas.config is not valid"]);

    let (endpoint, _) = token_endpoint();
    client.works(SASL_TLS, &endpoint);
    client.refused(&secure, &endpoint.replace(PASSWORD, "wrong"), &["401", "invalid_client"]);
    let from_file = format!(
        "{}sasl.oauthbearer.token.endpoint.url=file://{}",
        login("OAUTHBEARER", ""),
        client.sandbox.path("token").display()
    );
    client.sandbox.write("token", token(600) + "\n");
    client.works(SASL_TLS, &from_file);
    client.sandbox.write("token", token(-600));
    client.refused(&secure, &from_file, &["invalid_token"]);

    client.works(SASL_TLS, &login("GSSAPI", KEYTAB));
    client.refused(&plain, unencrypted, &["with Kerberos", "kinit"]);
    let mut kinit = Command::new("kinit");
    kinit.args(["-kt", "keys/alice.keytab", "-c", "tickets", "alice"]).env("KRB5_CONFIG", "keys/krb5.conf");
    assert!(kinit.current_dir(client.sandbox.path("")).status().unwrap().success());
    client.refused(&plain, unencrypted, &["does not exist"]);
}

fn sessions_end_and_tickets_expire(client: &Client<'_>) {
    let (endpoint, served) = token_endpoint();
    // The keytab comes as a container gets it.
    let keytab = BASE64_STANDARD.encode(std::fs::read(client.sandbox.path("keys/alice.keytab")).unwrap());
    let kerberos = client.config(&login("GSSAPI", &KEYTAB.replace("keys/", "elsewhere/")));
    let mut jobs = [client.config(&endpoint), format!("{kerberos} --config systems.kafka.secret.keytab={keytab}")].map(
        |options| {
            let name = unique("obey");
            let (orders, answers) = (client.url(SASL_TLS, &format!("{name}-in")), client.url(SASL_TLS, &name));
            client.sandbox.run(&format!("produce {orders} {options}"));
            (
                client.sandbox.start(&format!("run obey --name {name} --input {orders} --output {answers} {options}")),
                name,
            )
        },
    );
    let (began, mut sent) = (Instant::now(), 0);
    while began.elapsed() < Duration::from_secs(18) {
        jobs.iter().for_each(|(_, name)| drop(client.brokers.kcat(&format!("-P -t {name}-in"), b"add a\n")));
        sent += 1;
        std::thread::sleep(Duration::from_millis(500));
    }
    for (job, name) in &mut jobs {
        until("all are answered", || client.brokers.read(name, "%s").len() >= sent || job.has_ended());
        job.interrupt();
        assert!(client.brokers.read(name, "%s").into_iter().eq((1..=sent).map(|count| format!("a={count}"))));
    }
    assert!(served.load(Relaxed) > 4);
}

fn idle_connections_are_closed(client: &Client<'_>) {
    let topic = unique("topic");
    let mut produce = client.sandbox.command(&format!("produce {} {}", client.url(TLS, &topic), client.config(TRUST)));
    let mut produce = produce.stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    produce.stdin.as_mut().unwrap().write_all(b"before\n").unwrap();
    std::thread::sleep(Duration::from_secs(12));
    produce.stdin.as_mut().unwrap().write_all(b"after\n").unwrap();
    assert_eq!(String::from_utf8(produce.wait_with_output().unwrap().stderr).unwrap(), "");
    assert_eq!(client.brokers.read(&topic, "%s"), ["before", "after"]);
}

/// These are the rights that docs/kafka-security.md lists.
fn least_rights(client: &Client<'_>) {
    let (name, bob) = (unique("tally"), client.config(&account("PLAIN", "bob")));
    let [numbers, tallies] = ["numbers", "tallies"].map(|topic| format!("{topic}-{name}"));
    client.sandbox.feed(&format!("produce {}", client.url(0, &numbers)), "1\n2\n");
    client.sandbox.run(&format!("produce {}", client.url(0, &tallies)));
    let run = format!(
        "run tally --name {name} --input {} --output {} --until-caught-up {bob}",
        client.url(SASL_TLS, &numbers),
        client.url(SASL_TLS, &tallies)
    );
    let own = format!("grete.{name}. --resource-pattern-type prefixed");
    let operations =
        "--operation Read --operation Write --operation Create --operation Delete --operation DescribeConfigs";
    for (acl, missing) in [
        (format!("--topic {own} {operations}"), [&*format!("topic grete.{name}."), "Describe"]),
        (
            format!("--topic {numbers} --topic {tallies} --operation Describe"),
            [&*format!("topic {numbers}"), "Describe"],
        ),
        (format!("--transactional-id {own} --operation Write"), [&*format!("transactional id grete.{name}."), "Write"]),
        (format!("--topic {numbers} --operation Read"), [&*format!("stream {numbers}"), "Read"]),
        (format!("--topic {tallies} --operation Write"), [&*format!("stream {tallies}"), "Write"]),
    ] {
        // The broker learns of the last ACL a moment after the tool has ended.
        until(&format!("it misses {missing:?}"), || {
            let said = String::from_utf8(client.sandbox.output(&run, "").stderr).unwrap();
            said.contains(missing[0]) && said.contains(&format!("allows {}", missing[1]))
        });
        client.brokers.grid(&format!("acls --add --allow-principal User:bob {acl}"));
    }
    until("it runs", || client.sandbox.output(&run, "").status.success());
    assert_eq!(client.brokers.read(&tallies, "%k").len(), 2);
}

fn nodes_need_no_files(client: &Client<'_>) {
    let name = unique("obey");
    let (orders, answers) = (client.url(MUTUAL, &format!("{name}-in")), client.url(MUTUAL, &name));
    let keys = client.config(&format!("{TRUST}ssl.keystore.location=keys/alice.p12\nssl.keystore.password={PASSWORD}"));
    client.sandbox.feed(&format!("produce {orders} {keys}"), "add a\n");
    let submit = format!(
        "submit obey --follow --until-caught-up --name {name} --input {orders} --output {answers} --config job.factory.class=yarn \
         --config yarn.package.path={} --config yarn.container.memory.mb=512",
        package("trials").display()
    );
    assert!(client.sandbox.start(&format!("{submit} {keys}")).wait().success());
    assert_eq!(client.brokers.read(&name, "%s"), ["a=1"]);
    client.sandbox.fails(
        &format!("{submit} {}", client.config(&login("GSSAPI", "useTicketCache=true"))),
        2,
        &["keyTab"],
    );
}
