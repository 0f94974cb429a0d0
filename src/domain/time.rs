//! Timestamps: their stored form, and the forms that users and other programs write.

use std::{
    fmt,
    ops::{Add, Range, Sub},
    str::FromStr,
    time::Duration,
};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};
use time::{UtcDateTime, format_description::well_known::Rfc3339};

/// One second.
pub const SECOND: Duration = Duration::from_secs(1);
/// 60 seconds.
pub const MINUTE: Duration = Duration::from_mins(1);
/// 60 minutes.
pub const HOUR: Duration = Duration::from_hours(1);
/// 24 hours, as every UTC day has.
pub const DAY: Duration = Duration::from_hours(24);
/// Seven days.
pub const WEEK: Duration = Duration::from_hours(7 * 24);

/// An epoch time in milliseconds is at least this since 1973, and one in seconds never is.
const MIN_EPOCH_MILLISECONDS: f64 = 1e11;
/// Numbers that are read as epoch times. A smaller one could be a count of days, a year or a date.
const PLAUSIBLE_EPOCHS: Range<f64> = 1e8..1e14;

/// Whole seconds since 1970. It is displayed in UTC, in the format that jq's `fromdate` parses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(test, derive(ts_rs::TS), ts(type = "string"))]
pub struct Time(pub i64);

impl Time {
    /// Returns the start of its UTC day.
    pub fn truncate_to_day(self) -> Self {
        self.round_down(DAY)
    }

    /// Returns the start of its week, which is a Monday.
    pub fn truncate_to_week(self) -> Self {
        // 1970 began on a Thursday.
        let first_monday = 4 * DAY;
        (self - first_monday).round_down(WEEK) + first_monday
    }

    fn round_down(self, unit: Duration) -> Self {
        Self(self.0 - self.0.rem_euclid(count_seconds(unit)))
    }

    /// Returns the time since `earlier`, or zero if `earlier` is later.
    pub fn duration_since(self, earlier: Self) -> Duration {
        Duration::from_secs(self.0.saturating_sub(earlier.0).try_into().unwrap_or_default())
    }

    /// Returns its date as `2027-01-02`.
    pub fn format_date(self) -> String {
        self.to_utc().date().to_string()
    }

    /// Converts seconds or milliseconds since 1970.
    pub fn from_epoch(number: f64) -> Self {
        Self(if number >= MIN_EPOCH_MILLISECONDS { number / 1000.0 } else { number } as i64)
    }

    /// Parses `2027-01-02`, `2027-01-02 14:30`, `today` or `7d` (ago) into the first and last second that it covers.
    pub fn parse_range(input: &str, now: Self) -> Result<(Self, Self), String> {
        let input = input.trim().to_uppercase();
        let epoch = input.parse().ok().filter(|number| PLAUSIBLE_EPOCHS.contains(number)).map(Self::from_epoch);
        let instant = epoch.or(parse_duration(&input).map(|length| now - length));
        let start_and_length = match input.as_str() {
            "TODAY" => Some((now.truncate_to_day(), DAY)),
            "YESTERDAY" => Some((now.truncate_to_day() - DAY, DAY)),
            _ => instant.map(|instant| (instant, SECOND)).or_else(|| parse_calendar_range(&input)),
        };
        let (start, length) =
            start_and_length.ok_or("expected a time such as 2027-01-02, 2027-01-02T14:30, today, 12h or 7d")?;
        Ok((start, start + length - SECOND))
    }

    /// Parses `2027-01-02` or `7d` (from `now`). Fails unless the result is after `now`.
    pub fn parse_future(input: &str, now: Self) -> Result<Self, String> {
        let input = input.trim().to_uppercase();
        let time = parse_duration(&input).map(|length| now + length).or_else(|| Some(parse_calendar_range(&input)?.0));
        time.filter(|time| *time > now)
            .ok_or("expected a future date such as 2027-03-01, or a duration such as 7d".into())
    }

    fn to_utc(self) -> UtcDateTime {
        UtcDateTime::from_unix_timestamp(self.0.max(0)).unwrap_or(UtcDateTime::MAX)
    }
}

/// Parses `12H` or `7D`.
fn parse_duration(input: &str) -> Option<Duration> {
    let units = [('S', SECOND), ('M', MINUTE), ('H', HOUR), ('D', DAY), ('W', WEEK)];
    let (count, unit) = units.into_iter().find_map(|(letter, unit)| Some((input.strip_suffix(letter)?, unit)))?;
    Some(unit * count.parse::<u32>().ok()?)
}

/// Parses a date, a minute or a second into its start and its duration.
fn parse_calendar_range(input: &str) -> Option<(Time, Duration)> {
    let input = input.replace('/', "-").replacen(' ', "T", 1).replace(' ', "").replace("UTC", "Z");
    let Some((date, clock)) = input.split_once('T') else {
        return Some((format!("{input}T00:00:00Z").parse().ok()?, DAY));
    };
    let (clock, offset) = clock.split_at(clock.find(['Z', '+', '-']).unwrap_or(clock.len()));
    let offset = match offset.len() {
        0 => "Z".into(),
        3 => format!("{offset}:00"),
        5 => format!("{}:{}", offset.get(..3)?, offset.get(3..)?),
        _ => offset.into(),
    };
    let (seconds, length) = if clock.len() == "14:30".len() { (":00", MINUTE) } else { ("", SECOND) };
    Some((format!("{date}T{}{seconds}{offset}", clock.replace(',', ".")).parse().ok()?, length))
}

fn count_seconds(duration: Duration) -> i64 {
    duration.as_secs().try_into().unwrap_or(i64::MAX)
}

/// Ignores a fraction of a second, and saturates.
impl Add<Duration> for Time {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(count_seconds(duration)))
    }
}

/// Ignores a fraction of a second, and saturates.
impl Sub<Duration> for Time {
    type Output = Self;

    fn sub(self, duration: Duration) -> Self {
        Self(self.0.saturating_sub(count_seconds(duration)))
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.to_utc().truncate_to_second().format(&Rfc3339).or(Err(fmt::Error))?)
    }
}

impl FromStr for Time {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match UtcDateTime::parse(text, &Rfc3339) {
            Ok(time) => Ok(Self(time.unix_timestamp())),
            Err(_) => Err(format!("{text:?} is not a time such as 2027-01-02T14:30:00Z")),
        }
    }
}

/// Text in JSON, and a number in the cache's binary files.
impl Serialize for Time {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        if to.is_human_readable() { to.collect_str(self) } else { to.serialize_i64(self.0) }
    }
}

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        if !from.is_human_readable() {
            return i64::deserialize(from).map(Self);
        }
        let text = String::deserialize(from)?;
        text.parse()
            .or_else(|error| parse_calendar_range(&text).map(|(start, _)| start).ok_or_else(|| Error::custom(error)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn common_time_formats_are_parsed() {
        let now = "2027-01-09T12:00:00Z".parse().unwrap();
        for (input, first, last) in [
            ("2027-01-02", "2027-01-02T00:00:00Z", "2027-01-02T23:59:59Z"),
            ("2027/01/02 14:30", "2027-01-02T14:30:00Z", "2027-01-02T14:30:59Z"),
            ("2027-01-02T14:30:05+01:00", "2027-01-02T13:30:05Z", "2027-01-02T13:30:05Z"),
            ("2027-01-02 14:30:05.250 +0100", "2027-01-02T13:30:05Z", "2027-01-02T13:30:05Z"),
            ("1798900205250", "2027-01-02T14:30:05Z", "2027-01-02T14:30:05Z"),
            ("7d", "2027-01-02T12:00:00Z", "2027-01-02T12:00:00Z"),
            ("Yesterday", "2027-01-08T00:00:00Z", "2027-01-08T23:59:59Z"),
        ] {
            let (from, to) = Time::parse_range(input, now).unwrap();
            assert_eq!((from.to_string().as_str(), to.to_string().as_str()), (first, last));
        }
        for invalid in ["01/02/2027", "2027-13-01", "7", "20270102", "-1d", ""] {
            assert!(Time::parse_range(invalid, now).is_err(), "{invalid}");
        }
    }
}
