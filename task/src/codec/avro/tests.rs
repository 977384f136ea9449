use std::sync::{Arc, Mutex};

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::{Json, Router};
use grete_connector::block_on;
use grete_core::{Config, ErrorKind};
use serde::Deserialize;
use serde_json::{Value, json};

use super::*;
use crate::codec::encode;

#[derive(Debug, PartialEq, Serialize, Deserialize, AvroSchema)]
struct Visit {
    page: String,
    #[avro(default = "1")]
    seconds: i64,
}

/// An older writer's: it lacks one of the reader's fields, and has another.
const OLD_SCHEMA: &str =
    r#"{"type":"record","name":"Visit","fields":[{"name":"user","type":"int"},{"name":"page","type":"string"}]}"#;

/// By id, each schema with its subject.
type Schemas = Arc<Mutex<Vec<(String, String)>>>;

fn start_registry() -> (String, Schemas) {
    let schemas = Schemas::new(Mutex::new(vec![("old".into(), OLD_SCHEMA.into())]));
    let fetch = async |State(schemas): State<Schemas>, Path(id): Path<usize>| match schemas.lock().unwrap().get(id) {
        Some((_, schema)) => (StatusCode::OK, Json(json!({ "schema": schema }))),
        None if id == 500 => (StatusCode::INTERNAL_SERVER_ERROR, Json(Value::Null)),
        None => (StatusCode::NOT_FOUND, Json(json!({ "error_code": 40403, "message": "Schema not found" }))),
    };
    let register = async |State(schemas): State<Schemas>, Path(subject): Path<String>, Json(body): Json<Value>| {
        let mut schemas = schemas.lock().unwrap();
        schemas.push((subject, body["schema"].as_str().unwrap().into()));
        Json(json!({ "id": schemas.len() - 1 }))
    };
    let look_up = async |State(schemas): State<Schemas>, Path(subject): Path<String>, Json(body): Json<Value>| {
        let wanted = (subject, body["schema"].as_str().unwrap().to_owned());
        match schemas.lock().unwrap().iter().position(|known| *known == wanted) {
            Some(id) => (StatusCode::OK, Json(json!({ "id": id }))),
            None => (StatusCode::NOT_FOUND, Json(json!({ "error_code": 40401, "message": "Subject not found" }))),
        }
    };
    let routes = Router::new().route("/schemas/ids/{id}", get(fetch)).route("/subjects/{subject}", post(look_up));
    let routes = routes.route("/subjects/{subject}/versions", post(register)).with_state(schemas.clone());
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    listener.set_nonblocking(true).unwrap();
    std::thread::spawn(|| {
        block_on(async { Ok(axum::serve(tokio::net::TcpListener::from_std(listener)?, routes).await?) })
    });
    (url, schemas)
}

fn prepare(url: &str) -> Result<()> {
    let config = Config::from_iter([("schema.registry.url", url), ("streams.out.samza.physical.name", "visits")]);
    Avro::<Visit>::prepare(&Usage { config: &config, output: Some("out"), is_key: false })
}

fn decode(bytes: &[u8]) -> Result<Visit> {
    Avro::decode(Field::of(bytes))
}

#[test]
fn a_schema_is_registered_once_under_its_topic_and_its_id_leads_the_datum() {
    let (url, schemas) = start_registry();
    prepare(&url).unwrap();
    let (visit, bytes) = (Visit { page: "foo".into(), seconds: 64 }, b"\0\0\0\0\x01\x06foo\x80\x01");
    for _ in 0..2 {
        assert_eq!(encode::<Avro<Visit>>(&visit, &mut Vec::new()), Ok(Some(&bytes[..])));
    }
    assert_eq!(Vec::from_iter(schemas.lock().unwrap().iter().map(|(subject, _)| subject)), ["old", "visits-value"]);
    assert_eq!(decode(bytes), Ok(visit));
}

#[test]
fn a_schema_that_is_known_needs_no_right_to_register() {
    let (url, schemas) = start_registry();
    schemas.lock().unwrap().push(("visits-value".into(), serde_json::to_string(&Visit::get_schema()).unwrap()));
    prepare(&url).unwrap();
    let visit = Visit { page: String::new(), seconds: 0 };
    assert_eq!(encode::<Avro<Visit>>(&visit, &mut Vec::new()), Ok(Some(&b"\0\0\0\0\x01\0\0"[..])));
    assert_eq!(schemas.lock().unwrap().len(), 2);
}

#[test]
fn a_record_of_another_schema_is_resolved_to_the_type() {
    prepare(&start_registry().0).unwrap();
    assert_eq!(decode(b"\0\0\0\0\0\x0e\x06foo"), Ok(Visit { page: "foo".into(), seconds: 1 }));
}

#[test]
fn a_bad_record_is_told_from_a_failing_registry() {
    prepare(&start_registry().0).unwrap();
    assert_eq!(decode(b"{}").unwrap_err().kind(), ErrorKind::Permanent);
    assert_eq!(decode(b"\0\0\0\0\x07").unwrap_err().kind(), ErrorKind::Permanent);
    assert_eq!(decode(b"\0\0\0\x01\xf4").unwrap_err().kind(), ErrorKind::Unavailable);
    assert!(decode(b"\0\0\0\0\0\x0e\xfe\xff\xff\xff\x0f").is_err());
}

#[test]
fn a_password_in_the_url_is_refused_without_being_shown() {
    let error = prepare("http://me:hunter2@127.0.0.1/").unwrap_err().to_string();
    assert!(error.contains("schema.registry.basic.auth.user.info") && !error.contains("hunter2"), "{error}");
}
