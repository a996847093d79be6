//! Each expected text is what PostgreSQL gives.

use super::text::{Shown, parse};
use super::*;
use bytes::BytesMut;

/// Reads text, sends the value through its binary form, and writes it. An error gives its SQLSTATE.
fn round_trip(text: &str, ty: Type) -> String {
    let style = &Style { zone: super::Zone::named("Europe/Paris").unwrap(), ..Style::DEFAULT };
    let value = match parse(text, ty, style, Timestamp(0)) {
        Ok(value) => value,
        Err(refusal) => return refusal.state.0.into(),
    };
    let mut bytes = BytesMut::new();
    value.write_field(ty, None, &mut bytes);
    Shown { value: &read_binary(&bytes[4..], ty).unwrap(), ty, style }.to_string()
}

fn check(ty: Type, cases: &[(&str, &str)]) {
    for (text, expected) in cases {
        assert_eq!(round_trip(text, ty), *expected, "{text:?} as {ty}");
    }
}

#[test]
fn timestamps_read_as_drivers_and_people_write_them() {
    check(
        Type::TIMESTAMPTZ,
        &[
            ("2026-12-25T10:21:52.190053+00:00", "2026-12-25 11:21:52.190053+01"),
            ("2026-12-25T10:24:32.188Z", "2026-12-25 11:24:32.188+01"),
            ("2026-12-25 10:22:14.999999999Z", "2026-12-25 11:22:15+01"),
            ("2026-7-4 9:05 pm -0330", "2026-07-05 02:35:00+02"),
            (" 20260704 ", "2026-07-04 00:00:00+02"),
            ("2026-01-01 12:00 Asia/Tokyo", "2026-01-01 04:00:00+01"),
            ("2026-03-29 02:30", "2026-03-29 03:30:00+02"),
            ("2026-10-25 02:30", "2026-10-25 02:30:00+01"),
            ("1900-01-01", "1900-01-01 00:00:00+00:09:21"),
            ("-infinity", "-infinity"),
            ("2026-02-30", "22008"),
            ("2026-01-01 25:00", "22008"),
            ("soon", "22007"),
        ],
    );
    check(Type::DATE, &[("1999-12-31 23:00+00", "1999-12-31"), ("infinity", "infinity")]);
}

#[test]
fn a_date_with_two_readings_is_refused() {
    check(Type::TIMESTAMPTZ, &[("01/02/2026", "22007")]);
}

#[test]
fn intervals_keep_their_parts() {
    check(
        Type::INTERVAL,
        &[
            ("5", "00:00:05"),
            ("1h30m", "01:30:00"),
            ("0 days 30.500000 seconds", "00:00:30.5"),
            ("1 02:03:04", "1 day 02:03:04"),
            ("1.5 months", "1 mon 15 days"),
            ("@ 14 mons 36 hours ago", "-1 years -2 mons -36:00:00"),
            ("-1 day +250ms", "-1 days +00:00:00.25"),
            ("P1Y2M3DT4H5M6.5S", "1 year 2 mons 3 days 04:05:06.5"),
            ("1 hour 1 hour", "22007"),
            ("5 parsecs", "22007"),
            ("", "22007"),
        ],
    );
}

#[test]
fn numbers_are_exact_or_refused() {
    check(
        Type::INT4,
        &[(" -42 ", "-42"), ("2147483648", "22003"), ("1.5", "22P02"), ("", "22P02")],
    );
    check(
        Type::FLOAT8,
        &[
            ("0.1", "0.1"),
            ("1e15", "1e+15"),
            ("-0.00001", "-1e-05"),
            ("nan", "NaN"),
            ("1e999", "22003"),
        ],
    );
    check(
        Type::NUMERIC,
        &[
            ("1.50", "1.50"),
            ("-0.00012", "-0.00012"),
            ("1e5", "100000"),
            ("0.0", "0.0"),
            ("1e999999999", "22003"),
        ],
    );
}

#[test]
fn arrays_quote_what_needs_it() {
    check(
        Type::TEXT.array(),
        &[
            (r#"{ a b , "c,\"d" ,NULL,"null",""}"#, r#"{"a b","c,\"d",NULL,"null",""}"#),
            ("{}", "{}"),
            ("{a,}", "22P02"),
            ("{\"a}", "22P02"),
            ("a,b", "22P02"),
        ],
    );
}

#[test]
fn binary_that_is_cut_short_or_too_long_is_refused() {
    for (bytes, ty) in [
        (&[0_u8; 3][..], Type::INT4),
        (&[0; 9], Type::INT8),
        (b"{}", Type::JSONB),
        (&[0xff; 20], Type::TEXT.array()),
    ] {
        assert_eq!(read_binary(bytes, ty).unwrap_err().state.0, "22P03", "{ty}");
    }
}

#[test]
fn a_binary_time_is_within_one_day() {
    let read =
        |micros: i64| read_binary(&micros.to_be_bytes(), Type::TIME).map_err(|it| it.state.0);
    assert_eq!(read(86_400_000_000), Ok(Value::Int(86_400_000_000)));
    assert_eq!([read(-1), read(86_400_000_001)], [Err("22008"), Err("22008")]);
}
