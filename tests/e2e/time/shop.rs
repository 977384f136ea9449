//! The lines that the guide's job reads and writes.

pub const MINUTE: i64 = 60_000;

pub fn order(id: &str, shop: &str, time: i64) -> String {
    format!("{}\n", serde_json::json!({"id": id, "shop": shop, "time": time}))
}

pub fn payment(order: &str, time: i64) -> String {
    format!("{}\n", serde_json::json!({"order": order, "time": time}))
}

/// The result for the minute that a time is in.
pub fn unpaid(time: i64, shop: &str, count: usize) -> String {
    let start = time / MINUTE * MINUTE;
    format!("{start}\t{}\t{shop}\t{count}", start + MINUTE)
}
