//! Spark 2 and older Hives count the days before 15 October 1582 in the Julian calendar, and later releases can too.

use parquet::file::metadata::FileMetaData;

/// In days since 1970.
const REFORM: i128 = -141_427;
const JULIAN_MARCH_OF_YEAR_0: i128 = -719_470;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Calendar {
    #[default]
    Gregorian,
    JulianBeforeReform,
}

impl Calendar {
    /// By how many days a stored day is later than the Gregorian one with the same year, month and day.
    #[inline]
    pub fn lead(self, day: impl FnOnce() -> i128) -> i128 {
        let Some(day) = (self == Self::JulianBeforeReform).then(day).filter(|day| *day < REFORM) else { return 0 };
        // Years that start in March end with their leap day.
        let year = (4 * (day - JULIAN_MARCH_OF_YEAR_0) + 3).div_euclid(1461);
        year.div_euclid(100) - year.div_euclid(400) - 2
    }
}

/// What a file says of its calendars. One that says nothing follows the format, which is Gregorian.
#[derive(Clone, Copy, Default)]
pub struct Calendars {
    pub of_int96: Calendar,
    pub of_others: Calendar,
}

impl Calendars {
    pub fn of(file: &FileMetaData) -> Self {
        let note = |key: &str| file.key_value_metadata()?.iter().find(|note| note.key == key);
        let text = |key: &str| note(key)?.value.as_deref();
        let spark = text("org.apache.spark.version").and_then(|version| {
            let mut numbers = version.split('.').map(|number| number.parse::<u32>().ok());
            Some([numbers.next()??, numbers.next()??])
        });
        let calendar = |key: &str, gregorian_since: [u32; 2]| {
            let is_julian = note(key).is_some()
                || spark.is_some_and(|version| version < gregorian_since)
                || text("writer.date.proleptic") == Some("false");
            if is_julian { Calendar::JulianBeforeReform } else { Calendar::Gregorian }
        };
        Self {
            of_int96: calendar("org.apache.spark.legacyINT96", [3, 1]),
            of_others: calendar("org.apache.spark.legacyDateTime", [3, 0]),
        }
    }
}
