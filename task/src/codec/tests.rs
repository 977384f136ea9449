use grete_core::batch::HeaderList;
use grete_core::format::CSV_COLUMNS;
use serde::{Deserialize, Serialize};

use super::*;

fn bytes<C: Codec>(view: C::View<'_>) -> Option<Vec<u8>> {
    encoded::<C>(&view, false, &mut Vec::new()).unwrap().map(<[u8]>::to_vec)
}

#[test]
fn numbers_are_big_endian_and_refuse_other_sizes() {
    assert_eq!(bytes::<U64>(258).unwrap(), [0, 0, 0, 0, 0, 0, 1, 2]);
    assert_eq!(I32::decode(Field::of(&[255; 4])), Ok(-1));
    assert!(U64::decode(Field::of(b"42")).unwrap_err().message().contains("Text<u64>"));
}

#[test]
fn null_and_empty_stay_apart() {
    assert_eq!(bytes::<Option<Raw>>(None), None);
    assert_eq!(bytes::<Option<Raw>>(Some(b"")), Some(vec![]));
    assert!(Utf8::decode(Field::default()).is_err());
    let pair = bytes::<(Option<Utf8>, Option<Utf8>)>((None, Some(""))).unwrap();
    assert_eq!(<(Option<Utf8>, Option<Utf8>)>::decode(Field::of(&pair)), Ok((None, Some(""))));
    assert!(<(Raw, Raw)>::decode(Field::of(&[0, 0, 0, 9, 1])).is_err());
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Town {
    country_code: String,
    people: Option<u32>,
}

fn town(header: &str, row: &str) -> Result<Town> {
    let mut headers = HeaderList::default();
    headers.push(CSV_COLUMNS, Some(header.as_bytes()));
    Csv::<Town>::decode(Field { bytes: Some(row.as_bytes()), headers: headers.as_headers() })
}

#[test]
fn csv_columns_are_found_by_name() {
    let expected = || Town { country_code: "N,O".into(), people: Some(7) };
    assert_eq!(town("PEOPLE,name, Country Code", r#" 7,"a ""b""","N,O""#), Ok(expected()));
    assert_eq!(town("country_code,people", r#""N,O",7"#), Ok(expected()));
    assert_eq!(town("country_code,people", r#""N,O",7.0"#), Ok(expected()));
    assert_eq!(Csv::<Town>::decode(Field::of(&bytes::<Csv<Town>>(expected()).unwrap())), Ok(expected()));
}

#[test]
fn na_is_missing_only_where_text_is_not_wanted() {
    assert_eq!(town("country_code,people", "NA,NA"), Ok(Town { country_code: "NA".into(), people: None }));
}

#[test]
fn csv_faults_name_their_cause() {
    for (header, row, cause) in [
        ("country_code,peeple", "NO,1", "no column named people"),
        ("country_code,people,People", "NO,1,2", "more than one column named people"),
        ("country_code,people", "NO,1,000", "the row has 3 cells, but there are 2"),
        ("country_code,people", "", "the row has 0 cells"),
        ("country_code,people", "NO,1.000", "column people holds \"1.000\", whose point may mark thousands"),
        ("country_code,people", "NO,\"1,000\"", "whose comma may mark thousands"),
        ("country_code,people", "NO,(4)", "whose brackets"),
        ("country_code,people", "NO,1.23457E+09", "a spreadsheet may have dropped"),
        ("country_code,people", "NO,many", "column people holds \"many\""),
    ] {
        let error = town(header, row).unwrap_err();
        assert!(error.message().contains(cause), "{error}");
    }
}

#[test]
fn optional_text_stays_text_beside_a_missing_number() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Row(Option<String>, Option<i64>, Option<String>, Option<f64>, Option<String>);
    let text = || Some("NA".to_owned());
    assert_eq!(Csv::<Row>::decode(Field::of(b"NA,NA,NA,NA,NA")), Ok(Row(text(), None, text(), None, text())));
}

#[test]
fn whole_numbers_are_read_as_r_python_and_spark_write_them() {
    let people = |cell| town("country_code,people", &format!("NO,{cell}")).map(|town| town.people).ok();
    for (cell, expected) in [("NaN", None), ("1e+05", Some(100_000)), ("1.25E7", Some(12_500_000)), ("-0.0", Some(0))] {
        assert_eq!(people(cell), Some(expected), "{cell}");
    }
    for cell in ["1.5", "1e-1", "1.23457E+09", "1e99", "e5", ".", "1.-0"] {
        assert_eq!(people(cell), None, "{cell}");
    }
}

#[test]
fn numbers_are_read_as_spreadsheets_write_them_where_that_is_certain() {
    let read = |cell: &str| Csv::<(i64,)>::decode(Field::of(cell.as_bytes())).ok();
    for cell in ["-1.300E+03", "\u{2212}1300", "－１３００", "-1\u{a0}300", "-1 300.00"] {
        assert_eq!(read(cell), Some((-1300,)), "{cell}");
    }
    for cell in ["1.30E+03", "13 00", "1300 000", "1.0 0", "１.０００", "300-"] {
        assert_eq!(read(cell), None, "{cell}");
    }
    assert_eq!(Csv::<(f64, f64)>::decode(Field::of("\u{2212}1.125,1.30E+03".as_bytes())), Ok((-1.125, 1300.0)));
}

#[test]
fn json_numbers_that_are_none_are_named() {
    for word in ["NaN", "Infinity"] {
        let error = Json::<(i64,)>::decode(Field::of(format!("[{word}]").as_bytes())).unwrap_err();
        assert!(error.message().contains(word), "{error}");
    }
}

#[test]
fn json_numbers_are_made_plain_and_text_is_left_alone() {
    let read = |json: &str| Json::<Town>::decode(Field::of(json.as_bytes())).ok();
    let town = |people| Some(Town { country_code: r#"\" NaN 1.0\"#.into(), people });
    let code = r#""country_code":"\\\" NaN 1.0\\""#;
    assert_eq!(read(&format!(r#"{{{code},"people":1000.0,"a":NaN,"b":[-Infinity]}}"#)), town(Some(1000)));
    assert_eq!(read(&format!(r#"{{{code},"people":NaN}}"#)), town(None));
    for people in ["Infinity", "1.5", "1.0}"] {
        assert_eq!(read(&format!(r#"{{{code},"people":{people}}}"#)), None);
    }
    assert_eq!(
        [Json::<Town>::format(), Json::<Vec<Town>>::format()].map(|it| it.framing),
        [Framing::JsonLines, Framing::JsonArrayLines]
    );
}
