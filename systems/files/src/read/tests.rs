use std::io::{Cursor as Memory, Write};

use grete_connector::system::CSV_COLUMNS;
use grete_core::Config;

use super::*;
use crate::file_system::{Entry, Kind};

/// Each record as text, after its columns and a colon if it has any.
fn read_with(bytes: &[u8], framing: Framing, settings: &[(&str, &str)]) -> Result<Vec<String>> {
    let bytes = bytes.to_vec();
    let input =
        Input { name: "the file".into(), start: Start::File, open: Box::new(|| Ok(Box::new(Memory::new(bytes)))) };
    let config = Config::from_iter(settings.iter().copied());
    let csv = CsvSettings { columns: config.optional(&COLUMNS.of("in"))?, ..CsvSettings::of("files", &config)? };
    let mut cursor = Cursor::new(0, vec![input], 0..0, Cutting { framing, csv });
    let mut records = Vec::new();
    loop {
        let chunk = cursor.read()?;
        for record in chunk.batches.iter().flat_map(|batch| batch.records()) {
            let record = record?;
            let parts: Vec<_> = record.headers.get(CSV_COLUMNS).into_iter().chain(record.value).collect();
            records.push(String::from_utf8_lossy(&parts.join(&b':')).into_owned());
        }
        if chunk.last {
            return Ok(records);
        }
    }
}

fn lines(bytes: &[u8]) -> Result<Vec<String>> {
    read_with(bytes, Framing::Lines, &[])
}

fn csv(text: &str) -> Result<Vec<String>> {
    read_with(text.as_bytes(), Framing::CsvRows, &[])
}

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn lines_are_the_same_however_they_were_saved() {
    let utf16: Vec<u8> = "\u{feff} é\r\n\r\nb\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let joined = [gzip(" é\n"), gzip("\nb\n")].concat();
    let zstd = zstd::encode_all(" é\n\nb".as_bytes(), 1).unwrap();
    for saved in [
        " é\n\nb\n".as_bytes(),
        "\u{feff} é\r\n\r\nb".as_bytes(),
        &utf16,
        &joined,
        &zstd,
        " é\r\r\u{feff}b\r\n".as_bytes(),
    ] {
        assert_eq!(lines(saved).unwrap(), [" é", "", "b"], "{saved:?}");
    }
    assert_eq!(read_with(b"```json\n# note\n1\n \r\n\n2\r3\n```", Framing::JsonLines, &[]).unwrap(), ["1", "2", "3"]);
    assert_eq!(lines(b"").unwrap(), [""; 0]);
}

#[test]
fn a_line_may_span_reads_up_to_the_limit() {
    let long = "x".repeat(1_000_000);
    assert_eq!(lines(format!("a\n{long}\r\nb").as_bytes()).unwrap(), ["a", &long, "b"]);
    let endless = [b"a\n".to_vec(), vec![b'x'; framer::LONGEST_RECORD + 1]].concat();
    assert!(lines(&endless).unwrap_err().message().contains("line 2 is longer than 64 MiB"));
}

#[test]
fn a_cut_off_archive_is_an_error() {
    let whole = gzip(&"a line\n".repeat(1000));
    assert!(lines(&whole[..whole.len() - 5]).unwrap_err().message().starts_with("cannot read the file"));
}

#[test]
fn csv_rows_are_the_same_however_they_were_saved() {
    for saved in [
        "id,name,note\n1,\"Li, \"\"B\"\"\",\n2,Al,x\n",
        "\u{feff}id,name,note\r\n1,\"Li, \"\"B\"\"\",\r\n2,Al,x",
        "id,name,note\r1,\"Li, \"\"B\"\"\",\r2,Al,x\r",
        "```csv\nid,name,note\n1,\"Li, \"\"B\"\"\",\n2,Al,x\n```\n",
        "id;name;note\n1;\"Li, \"\"B\"\"\";\n2;Al;x\n",
        "id\tname\tnote\n1\tLi, \"B\"\t\n2\tAl\tx\n",
        "sep=|\r\nid|name|note\n1|Li, \"B\"|\n2|Al|x\n",
        "Staff list\n\nid, name ,note\n\n1,\"Li, \"\"B\"\"\",\n,,\n\"2\",\"Al\",\"x\"\n \n",
        "Staff list,,,,\r\n,,,,\r\nid,name,note,,\r\n1,\"Li, \"\"B\"\"\",,,\r\n2,Al,x,,\r\n",
        "# made by a tool, version 2, today\nid,name,note\n# more\n1, \"Li, \"\"B\"\"\" ,\n\u{feff}id,name,note\n2,Al,x\n",
        "id,name,note\n1,\"Li, \\\"B\\\"\",\n2,Al,x\n",
        "id,name,note\n1,\"Li, \"\"B\"\"\",\nid,name,note\n2,Al,x\n",
    ] {
        assert_eq!(csv(saved).unwrap(), ["id,name,note:1,\"Li, \"\"B\"\"\",", "id,name,note:2,Al,x"], "{saved:?}");
    }
}

#[test]
fn other_separators_within_cells_do_not_mislead() {
    assert_eq!(csv("a;b\n1,5;2,5\n3,5;4,5\n").unwrap(), ["a,b:\"1,5\",\"2,5\"", "a,b:\"3,5\",\"4,5\""]);
    assert_eq!(csv("id,tags\n1,a;b;c\n2,d;e;f\n").unwrap(), ["id,tags:1,a;b;c", "id,tags:2,d;e;f"]);
    assert_eq!(csv("word\nword\na|b\nc\nd\n").unwrap(), ["word:word", "word:a|b", "word:c", "word:d"]);
    assert_eq!(csv("a,b\n1,\"two\nlines\"").unwrap(), ["a,b:1,\"two\nlines\""]);
    assert!(csv("").unwrap().is_empty() && csv("a,b\n").unwrap().is_empty());
}

#[test]
fn an_unclear_header_is_refused_until_it_is_named() {
    let text = "Staff, 2024\nid,name,note\n1,Li,x\n2,Al,y\n";
    assert!(csv(text).unwrap_err().message().contains("line 1 names 2 columns, but most rows have 3"));
    let named = read_with(text.as_bytes(), Framing::CsvRows, &[("systems.files.csv.header.line", "2")]);
    assert_eq!(named.unwrap(), ["id,name,note:1,Li,x", "id,name,note:2,Al,y"]);
}

#[test]
fn an_open_quote_is_refused_with_its_line() {
    let error = csv("Title\na,b\n1,x\n2,\"y\n3,z\n").unwrap_err();
    assert!(error.message().contains("the row at line 4 opens a quote that is never closed"), "{error}");
}

#[test]
fn units_and_totals_are_not_taken_for_records_unasked() {
    let text = "shop,sold,weight\n,pieces,kg\nTotal,1,2.5\nb,NA,3\nc,3,4\nd,4,5\nTotal:,8,14.5\n,,\n";
    let read =
        |notes| read_with(text.as_bytes(), Framing::CsvRows, &[("systems.files.csv.notes", notes)]).unwrap().len();
    assert_eq!((read("keep"), read("skip")), (6, 4));
    assert!(csv(text).unwrap_err().message().contains("line 2 looks like the columns' units"));
    assert!(
        csv(&text.replace(",pieces,kg\n", "")).unwrap_err().message().contains("line 6 looks like the table's totals")
    );
    assert_eq!(csv("shop,sold,weight\na,NA,NA\nb,1,2\nc,3,4\nd,4,5\n").unwrap().len(), 4);
}

#[test]
fn totals_above_a_footnote_are_no_record() {
    let text = "shop,sold\na,3\nb,4\nTotal,7\nCounted by hand,\n";
    assert!(csv(text).unwrap_err().message().contains("line 4 looks like the table's totals"));
    assert!(
        csv("shop,sold\na,3\nSource: own count,\n").unwrap_err().message().contains("line 3 looks like a footnote")
    );
    assert_eq!(csv(&format!("{text}c,5\n")).unwrap().len(), 5);
}

#[test]
fn a_stray_quote_between_tabs_is_text() {
    let rows = csv("a\tb\n\"late\t3\nsnow 5\"\t4\n\"Al\" Y\t\"two\nlines\"\n5\t\"last").unwrap();
    assert_eq!(
        rows,
        [r#"a,b:"""late",3"#, r#"a,b:"snow 5""",4"#, "a,b:\"\"\"Al\"\" Y\",\"two\nlines\"", r#"a,b:5,"""last""#]
    );
}

#[test]
fn a_first_row_that_is_a_record_is_kept() {
    let named =
        |text: &str| read_with(text.as_bytes(), Framing::CsvRows, &[("streams.in.csv.columns", "code,name")]).unwrap();
    assert_eq!(named("UA,United"), ["code,name:UA,United"]);
    assert_eq!(named("UA,\nAA,American\nDL,Delta\n").len(), 3);
    assert_eq!(named("Name,Code\nUnited,UA\n"), ["Name,Code:United,UA"]);
    assert_eq!(named("# name,code\nUnited,UA\n"), ["# name,code:United,UA"]);
    assert_eq!(csv("1,2\n3,4\n").unwrap(), ["1,2", "3,4"]);
    assert_eq!(csv("land,2019,2020\nNO,3,4\n").unwrap(), ["land,2019,2020:NO,3,4"]);
    assert!(csv("0,1\n3,4\n").unwrap_err().message().contains("may number the columns"));
    assert_eq!(read_with(b"a,b\n", Framing::CsvRows, &[("systems.files.csv.header.line", "0")]).unwrap(), ["a,b"]);
}

#[test]
fn a_named_spelling_of_null_empties_its_cells() {
    let rows = read_with(b"a,b\nNA,-\nNAB,x\n", Framing::CsvRows, &[("systems.files.csv.null", "NA, -")]);
    assert_eq!(rows.unwrap(), ["a,b:,", "a,b:NAB,x"]);
}

#[test]
fn json_records_are_the_same_however_they_were_saved() {
    let json = |text: &str| read_with(text.as_bytes(), Framing::JsonLines, &[]);
    let expected = [r#"{"a":["]\" }"]}"#, r#"{"b":{}}"#];
    let values = expected.map(|text| serde_json::from_str::<serde_json::Value>(text).unwrap());
    let array = serde_json::to_string(&values).unwrap();
    let objects = values.each_ref().map(|value| format!("{value:#}\r\n")).concat();
    for saved in [&array, &serde_json::to_string_pretty(&values).unwrap(), &objects] {
        assert_eq!(json(saved).unwrap(), expected, "{saved}");
    }
    assert!(json("[]").unwrap().is_empty());
    assert!(json(array.trim_end_matches(']')).unwrap_err().message().contains("breaks off"));
    assert_eq!(json("{\"a\":\n{}\n").unwrap(), ["{\"a\":", "{}"]);
    assert_eq!(read_with(array.as_bytes(), Framing::JsonArrayLines, &[]).unwrap(), [array]);
}

#[test]
fn a_watched_folders_position_of_version_1_is_read() {
    let file = Entry { path: "in/a".into(), kind: Kind::File, bytes: 2, modified_ns: 1_000_000_000_000_000_000 };
    // As release 0.1.0 wrote it after it had read that file.
    let stored = r#"{"version":1,"done":{"f4e49ec579eb0866":"58dd33ba59834321"},"current":null,"base":1}"#;
    let mark = bookmark::Mark::of(&file);
    assert!(bookmark::Bookmark::parse(stored).unwrap().done.into_values().eq([mark]));
}

#[test]
fn a_huge_line_of_words_comes_in_fragments() {
    let line = "seven words of different lengths, again and ".repeat(100_000);
    let fragments = read_with(format!("a\n{line}\nb").as_bytes(), Framing::Words, &[]).unwrap();
    assert!(fragments.iter().all(|fragment| fragment.len() < 600_000));
    assert!(fragments.join(" ").split_whitespace().eq(format!("a {line} b").split_whitespace()));
}

#[test]
fn text_that_starts_like_a_binary_format_is_text() {
    assert_eq!(lines(b"SEQUENCE\nBZh9\nPAR1\n").unwrap().len(), 3);
    assert!(lines(b"SEQ\x06\x19org.apache.hadoop.io.Text\0\0").unwrap_err().message().contains("a SequenceFile"));
    let zip = |name: &str| lines(&[&b"PK\x03\x04"[..], &[0; 26], name.as_bytes()].concat()).unwrap_err().to_string();
    assert!(zip("rows.csv").contains("it is a zip archive") && zip("rows.csv").contains("`unzip`"));
    assert!(zip("[Content_Types].xml").contains("an Excel or Word document"));
    assert!(lines(b"a\0b\0c\0\n\0").unwrap_err().message().contains("UTF-16 without"));
}
