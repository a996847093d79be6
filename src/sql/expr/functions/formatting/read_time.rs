//! `to_timestamp` and `to_date`. Any separator matches any other, and the text may end early.

use super::template::{self, DAYS, MONTHS, Pattern, Piece, is_separator, is_space};
use crate::queue::job::{MICROS_PER_SECOND, Timestamp};
use crate::sql::expr::functions::datetime::{midnight, overflow};
use crate::sql::refusal::{Refusal, Result, SqlState, quoted};
use crate::sql::value::{Value, Zone};

const INVALID_ZONE_OFFSET: SqlState = SqlState("22009");

pub fn timestamp(text: &str, template: &str, zone: &Zone) -> Result<Value> {
    let (wall_clock, seconds_east) = read(text, template)?;
    let time = match seconds_east {
        Some(east) => Timestamp::checked(Some(wall_clock.0 - east * MICROS_PER_SECOND)),
        None => Zone::UTC.move_to(zone, wall_clock),
    };
    time.map(Value::Time)
}

pub fn date(text: &str, template: &str) -> Result<Value> {
    let Timestamp(micros) = read(text, template)?.0;
    Ok(Timestamp(micros - micros.rem_euclid(crate::queue::job::MICROS_PER_DAY)).into())
}

#[derive(Clone, Copy)]
enum Field {
    Year,
    Month,
    Day,
    Weekday,
    Hour,
    Afternoon,
    Minute,
    Second,
    Micros,
    ZoneHour,
    ZoneMinute,
}

#[derive(Default)]
struct Reader<'a> {
    text: &'a str,
    rest: &'a str,
    /// How many more characters than the template has were passed since the last field.
    surplus: isize,
    fields: [Option<i64>; Field::ZoneMinute as usize + 1],
    is_twelve_hour: bool,
    is_west: bool,
}

/// The wall clock as a `timestamp`, and its offset in seconds east if the text has one.
fn read(text: &str, template: &str) -> Result<(Timestamp, Option<i64>)> {
    let pieces = template::parse(template)?;
    let mut reader = Reader { text, rest: text, ..Reader::default() };
    reader.skip_spaces();
    for (index, &piece) in pieces.iter().enumerate() {
        if reader.rest.is_empty() && (index > 0 || text.is_empty()) {
            break;
        }
        match piece {
            Piece::Separator(_) if reader.rest.starts_with(is_separator) => reader.skip(),
            Piece::Separator(_) => reader.surplus -= 1,
            Piece::Literal(_) if reader.surplus > 0 => reader.surplus -= 1,
            Piece::Literal(_) => reader.skip(),
            Piece::Pattern(pattern) => {
                reader.skip_spaces();
                reader.field(pattern, pieces.get(index + 1).is_some_and(is_digits))?;
                reader.surplus = 0;
                reader.skip_spaces();
            }
        }
    }
    reader.finish()
}

/// Whether the piece is read as digits, so that a number just before it must keep to its width.
fn is_digits(piece: &Piece) -> bool {
    match piece {
        Piece::Pattern(pattern) => !matches!(
            pattern.key,
            "MONTH" | "MON" | "DAY" | "DY" | "AM" | "PM" | "A.M." | "P.M." | "TZH"
        ),
        Piece::Separator(c) | Piece::Literal(c) => c.is_ascii_digit(),
    }
}

fn unsupported(what: impl std::fmt::Display) -> Refusal {
    let hint = "Use each of YYYY, MM, Mon, DD, HH24, HH12, AM, MI, SS, MS, US, TZH and TZM at most once, and give the year.";
    Refusal::unsupported(what, hint)
}

impl Reader<'_> {
    fn skip(&mut self) {
        self.rest = &self.rest[self.rest.ceil_char_boundary(1)..];
    }

    fn skip_spaces(&mut self) {
        while self.rest.starts_with(is_space) {
            self.skip();
            self.surplus += 1;
        }
    }

    fn invalid(&self, pattern: Pattern) -> Refusal {
        let message = format!("invalid value {} for \"{}\"", quoted(self.rest), pattern.key);
        Refusal::new(SqlState::INVALID_DATETIME, message, "Make the text match the template.")
    }

    fn out_of_range(&self) -> Refusal {
        let message = format!("date/time field value out of range: {}", quoted(self.text));
        overflow(message, "Check that the template has the fields in the text's order.")
    }

    /// A number and its count of digits, which is `width` if another number follows at once.
    fn number(&mut self, pattern: Pattern, width: usize, is_joined: bool) -> Result<(i64, usize)> {
        if self.rest.starts_with(|c| is_space(c) || c == '+' || c == '-') {
            return Err(unsupported(format!("a sign in the value for {}", pattern.key)));
        }
        let is_fixed = is_joined && !pattern.is_unpadded && pattern.ordinal.is_none();
        let most = if is_fixed { width } else { usize::MAX };
        let count = self.rest.bytes().take(most).take_while(u8::is_ascii_digit).count();
        if count == 0 || (is_fixed && count < width) {
            return Err(self.invalid(pattern));
        }
        let number = self.rest[..count].parse::<i32>().map_err(|_| self.out_of_range())?;
        self.rest = &self.rest[count..];
        if pattern.ordinal.is_some() && pattern.key != "TZH" && pattern.key != "TZM" {
            self.skip();
            self.skip();
        }
        Ok((number.into(), count))
    }

    /// The index of the word that comes next, comparing at most `letters` of each.
    fn word(&mut self, pattern: Pattern, words: &[&str], letters: usize) -> Result<i64> {
        for (index, word) in words.iter().enumerate() {
            let word = &word[..word.len().min(letters)];
            if self.rest.get(..word.len()).is_some_and(|front| front.eq_ignore_ascii_case(word)) {
                self.rest = &self.rest[word.len()..];
                return Ok(index as i64);
            }
        }
        Err(self.invalid(pattern))
    }

    fn field(&mut self, pattern: Pattern, is_joined: bool) -> Result<()> {
        self.is_twelve_hour |= matches!(pattern.key, "HH" | "HH12" | "AM" | "PM" | "A.M." | "P.M.");
        let (field, value) = match pattern.key {
            "YYYY" => (Field::Year, self.number(pattern, 4, is_joined)?.0),
            "YY" => {
                let (year, count) = self.number(pattern, 2, is_joined)?;
                if count > 2 {
                    return Err(unsupported("a year of more than two digits for YY"));
                }
                (Field::Year, year + if year < 70 { 2000 } else { 1900 })
            }
            "MM" => (Field::Month, self.number(pattern, 2, is_joined)?.0),
            "MONTH" => (Field::Month, self.word(pattern, &MONTHS, usize::MAX)? + 1),
            "MON" => (Field::Month, self.word(pattern, &MONTHS, 3)? + 1),
            "DD" => (Field::Day, self.number(pattern, 2, is_joined)?.0),
            "DAY" => (Field::Weekday, self.word(pattern, &DAYS, usize::MAX)?),
            "DY" => (Field::Weekday, self.word(pattern, &DAYS, 3)?),
            "HH" | "HH12" | "HH24" => (Field::Hour, self.number(pattern, 2, is_joined)?.0),
            "AM" | "PM" => (Field::Afternoon, self.word(pattern, &["am", "pm"], 2)?),
            "A.M." | "P.M." => (Field::Afternoon, self.word(pattern, &["a.m.", "p.m."], 4)?),
            "MI" => (Field::Minute, self.number(pattern, 2, is_joined)?.0),
            "SS" => (Field::Second, self.number(pattern, 2, is_joined)?.0),
            "MS" | "US" => {
                let width = if pattern.key == "MS" { 3 } else { 6 };
                let (number, count) = self.number(pattern, width, is_joined)?;
                (Field::Micros, number * 10_i64.pow(6 - count.min(width) as u32))
            }
            "TZH" => {
                if self.rest.starts_with(['+', '-']) {
                    self.is_west = self.rest.starts_with('-');
                    self.skip();
                } else {
                    // A separator in the template may have taken the minus sign.
                    let before = &self.text[..self.text.len() - self.rest.len()];
                    self.is_west = self.surplus > 0 && before.ends_with('-');
                }
                (Field::ZoneHour, self.number(pattern, 2, is_joined)?.0)
            }
            "TZM" => (Field::ZoneMinute, self.number(pattern, 2, is_joined)?.0),
            key => return Err(unsupported(format!("reading the pattern {key}"))),
        };
        match self.fields[field as usize].replace(value) {
            Some(_) => Err(unsupported("a template with the same field twice")),
            None => Ok(()),
        }
    }

    fn finish(&self) -> Result<(Timestamp, Option<i64>)> {
        let has = |field: Field| self.fields[field as usize].is_some();
        let get = |field: Field| self.fields[field as usize].unwrap_or(0);
        let mut hour = get(Field::Hour);
        if self.is_twelve_hour {
            if !(1..=12).contains(&hour) {
                let message = format!("hour \"{hour}\" is invalid for the 12-hour clock");
                let hint = "Use HH24, or give an hour from 1 to 12.";
                return Err(Refusal::new(SqlState::INVALID_DATETIME, message, hint));
            }
            hour = hour % 12 + 12 * get(Field::Afternoon);
        }
        let (minute, second, micros) = (get(Field::Minute), get(Field::Second), get(Field::Micros));
        if hour >= 24 || minute >= 60 || second >= 60 || micros >= MICROS_PER_SECOND {
            return Err(self.out_of_range());
        }
        if get(Field::Year) == 0 {
            return Err(unsupported("a date without a year"));
        }
        let day = midnight(get(Field::Year), get(Field::Month).max(1), get(Field::Day).max(1))?;
        if get(Field::ZoneHour) > 15 || get(Field::ZoneMinute) >= 60 {
            let message = format!("time zone displacement out of range: {}", quoted(self.text));
            return Err(Refusal::new(INVALID_ZONE_OFFSET, message, "Give an offset below 16:00."));
        }
        let offset = get(Field::ZoneHour) * 3600 + get(Field::ZoneMinute) * 60;
        let east = if self.is_west { -offset } else { offset };
        let time = day.0 + (hour * 3600 + minute * 60 + second) * MICROS_PER_SECOND + micros;
        Ok((Timestamp(time), (has(Field::ZoneHour) || has(Field::ZoneMinute)).then_some(east)))
    }
}
