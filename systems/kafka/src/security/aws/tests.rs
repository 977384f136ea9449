use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use grete_connector::block_on;

use super::*;

const TIME: Timestamp = Timestamp::constant(1_369_353_600, 0);

/// The keys in AWS's documentation.
fn example_keys(session: Option<&str>) -> Keys {
    let secret = "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY".into();
    Keys { id: "AKIAIOSFODNN7EXAMPLE".into(), secret, session: session.map(Into::into) }
}

#[test]
fn the_signature_is_the_one_that_aws_publishes_for_a_presigned_url() {
    let request = Request {
        service: "s3",
        region: "us-east-1",
        host: "examplebucket.s3.amazonaws.com",
        path: "/test.txt",
        parameters: &[("X-Amz-Expires", "86400")],
        payload_hash: "UNSIGNED-PAYLOAD",
    };
    let signature = &request.sign(&example_keys(None), TIME)["X-Amz-Signature"];
    assert_eq!(signature, "aeeed9bbccd4d02ee5c0109b86d86835f995330da4c265957d157751f604d404");
}

#[test]
fn the_message_is_signed_as_botocore_signs_it() {
    let host = "b-1.demo.c2.kafka.eu-west-1.amazonaws.com";
    let message = message(host, region_in(host).unwrap(), &example_keys(Some("a/b+c=")), TIME);
    assert_eq!(message["x-amz-signature"], "2bfec83871185fe9599e110aec1dfc6590af3a53a9e58b96094ce838147f184e");
    assert_eq!(message["x-amz-credential"], "AKIAIOSFODNN7EXAMPLE/20130524/eu-west-1/kafka-cluster/aws4_request");
    assert_eq!(message["x-amz-security-token"], "a/b+c=");
    assert_eq!(message["action"], "kafka-cluster:Connect");
}

#[test]
fn without_given_keys_the_instance_is_asked_once() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let endpoint = format!("http://{}/", listener.local_addr().unwrap());
    let server = std::thread::spawn(move || {
        let answers = ["pass", "worker\n", r#"{"AccessKeyId":"id","SecretAccessKey":"secret","Token":"session"}"#];
        answers.map(|answer| {
            let mut client = listener.accept().unwrap().0;
            let head = BufReader::new(&client).lines().map(Result::unwrap).take_while(|line| !line.is_empty());
            let head = Vec::from_iter(head).join("\n");
            write!(client, "HTTP/1.1 200 OK\r\nconnection: close\r\n\r\n{answer}").unwrap();
            head
        })
    });
    let variable = |name: &str| (name == "AWS_EC2_METADATA_SERVICE_ENDPOINT").then(|| endpoint.clone());
    let source = Source::choose(&Jaas::default(), variable).unwrap();
    assert!(matches!(&source, Source::Instance { endpoint: chosen, .. } if *chosen == endpoint));
    for _ in 0..2 {
        assert_eq!(block_on(source.keys()).unwrap().session.as_deref(), Some("session"));
    }
    let [session, _, keys] = server.join().unwrap();
    assert!(session.starts_with("PUT /latest/api/token "), "{session}");
    assert!(keys.contains("/security-credentials/worker ") && keys.contains("metadata-token: pass"), "{keys}");
}
