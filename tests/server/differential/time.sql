-- Operators.
select timestamptz '2026-01-31 10:00Z' + interval '1 mon 1 day 1s', interval '1h' + timestamptz '2026-01-01', timestamptz '2026-03-31' - interval '1 mon', timestamptz '2026-01-01' - timestamptz '2026-03-01 01:00', timestamptz 'infinity' - interval '1 day';
select timestamp '2024-02-29' + interval '1 year', interval '1h' + timestamp '2026-01-01', timestamp '2026-01-01' - interval '1 us', timestamp '2026-01-02 03:00' - date '2026-01-01';
select date '2026-01-31' + 30, 1 + date '2026-12-31', date '2026-03-01' - 1, date '2026-03-01' - date '2024-03-01', date 'infinity' + 1, date '2026-01-01' + interval '1h', date '2026-01-01' - interval '1h', date '2026-01-01' + time '10:30', time '10:30' + date '2026-01-01';
select time '23:30' + interval '1 day 1h', interval '1h' + time '01:00', time '00:30' - interval '25h', time '01:00' - time '02:30';
select interval '1 mon' + interval '-1 day', interval '1 day' - interval '25h', -interval '1 mon -2 days 3s', interval '1 mon 1 day 1s' * 1.5, 0.3 * interval '41 mon 12 days 360:00', interval '1 mon 1 day' / 7, interval '-4 mon 4 days 1s' / 3;
select justify_days(interval '1 mon -65 days 30h'), justify_hours(interval '1 day -49h'), justify_interval(interval '1 mon -1h'), justify_interval(interval '-35 days 100h');
select timestamptz 'infinity' - timestamptz '2026-01-01';
select date 'infinity' - date '2026-01-01';
select interval '1 day' / 0;
select interval '1 day' * 1e300::float8;
select interval '2000000000 days' + interval '2000000000 days';
select timestamp '2026-01-01' + interval '2000000000 days';
select age(timestamp '2026-03-01', timestamp '1990-01-31 12:00'), age(timestamp '2024-02-29', timestamp '2026-02-28 01:00'), age(timestamptz '2026-01-01', timestamptz '2026-01-01');
-- Fields.
select extract(epoch from t), extract(second from t), extract(milliseconds from t), extract(microseconds from t), extract(minute from t), extract(hour from t), extract(day from t), extract(month from t), extract(year from t) from (values (timestamptz '2027-01-01 10:20:30.456789Z'), (timestamptz '1970-01-01')) v(t);
select extract(week from t), extract(isoyear from t), extract(dow from t), extract(isodow from t), extract(doy from t), extract(quarter from t), extract(decade from t), extract(century from t), extract(millennium from t), date_part('julian', t), date_part('second', t), date_part('epoch', t) from (values (timestamp '2027-01-03 10:20:30.456789'), (timestamp '2000-12-31')) v(t);
select extract(epoch from date '1969-12-31'), extract(julian from date '2026-01-01'), date_part('hour', date '2026-01-01'), extract(epoch from time '01:02:03.5'), date_part('ms', time '01:02:03.5');
select extract(epoch from i), date_part('epoch', i), extract(year from i), extract(month from i), extract(day from i), extract(hour from i), extract(second from i) from (values (interval '14 mon 3 days 100:05:06.7'), (interval '-17 mon -1.5s')) v(i);
select extract(day from timestamp 'infinity'), date_part('epoch', timestamptz '-infinity'), date_part('year', date 'infinity'), isfinite(date 'infinity'), isfinite(timestamp '2026-01-01'), isfinite(interval '1s');
select extract(hour from date '2026-01-01');
select extract(timezone from timestamp '2026-01-01');
select date_part('fortnight', interval '1 day');
-- Truncation.
select u, date_trunc(u, timestamp '2026-08-19 10:20:30.456789'), date_trunc(u, timestamptz '2000-01-01 00:20:30.5Z', 'Asia/Kolkata') from unnest(array['milliseconds', 'second', 'minute', 'HOUR', 'day', 'week', 'month', 'quarter', 'year', 'decade', 'century', 'millennium']) u;
select date_trunc('quarter', interval '17 mon 3 days'), date_trunc('hour', interval '-1 day -02:30'), date_trunc('day', interval '1 day 30h'), date_trunc('day', timestamptz 'infinity'), date_trunc('month', date '2026-02-03');
select date_trunc('week', interval '8 days');
select date_trunc('dow', timestamp '2026-01-01');
select date_bin('15 min', timestamp '2026-01-01 10:20', timestamp '2000-01-01 00:01'), date_bin('1 day', timestamptz '1999-01-01 10:20Z', timestamptz '2000-01-01 12:00Z');
select date_bin('0s', timestamp '2026-01-01', timestamp '2000-01-01');
-- Construction and zones.
select make_date(2024, 2, 29), make_time(24, 0, 0), make_time(1, 2, 3.4567891), make_timestamp(2026, 1, 2, 3, 4, 60), make_timestamptz(2026, 7, 1, 0, 0, 0, '+02'), make_timestamptz(2026, 7, 1, 0, 0, 0, 'America/New_York');
select make_interval(1, 2, 3, 4, 5, 6, 7.5), make_interval(1, 2), make_interval(secs => 1.5), make_interval(days => 2, mins => -3);
select to_timestamp(0), to_timestamp(1767225600.1234567), to_timestamp(-1.5), to_timestamp('infinity'::float8);
select make_date(2026, 2, 29);
select make_time(24, 0, 1);
select to_timestamp('nan'::float8);
select z, timestamptz '2026-07-01 12:00Z' at time zone z, timestamp '2026-07-01 12:00' at time zone z from unnest(array['utc', 'europe/paris', 'CET', 'pst', '+02', '2', 'UTC+3', '-05:30', 'EST5EDT', '<+03>-3']) z;
select timezone(interval '-05:30', timestamptz '2026-01-01 00:00Z'), timezone(interval '2h', timestamp '2026-01-01'), timezone('Europe/Paris', timestamp '2026-03-29 02:30'), timezone('Europe/Paris', timestamp '2026-10-25 02:30');
select timezone('Mars/Olympus', timestamp '2026-01-01');
select timezone(interval '1 day', timestamp '2026-01-01');
select generate_series(timestamp '2026-01-31', timestamp '2026-05-01', interval '1 mon');
select * from generate_series(timestamptz '2026-01-02', timestamptz '2026-01-01', interval '-12h');
select generate_series(timestamp '2026-01-01', timestamp '2026-01-02', interval '0s');
-- Templates.
select to_char(timestamp '2026-03-01 00:01:02.345678', f) from unnest(array['YYYY-MM-DD"T"HH24:MI:SS.US', 'Day, Month DDth, HH12 am', 'FMDay FMMONTH FMDDTH FMHH P.M.', 'dy mon Y,YYY YYY YY Y BC', 'IYYY IW ID IDDD DDD D W WW Q CC J RM', 'MS FF2 SSSS TZ|OF tzh tzm of', '\"a\" "x\"y"', '']) f;
select to_char(interval '14 mon 3 days 100:05:06.7', 'YYYY MM DD DDD HH HH24:MI:SS.MS'), to_char(interval '-14 mon -3 days -04:05:06.7', 'YYYY MM DD HH24:MI:SS.MS'), to_char(timestamp 'infinity', 'YYYY'), to_char(time '13:05', 'HH:MI PM');
select to_char(interval '1 day', 'Month');
select f, to_char(0, f), to_char(12::int8, f), to_char(-0.004, f), to_char(0.5, f), to_char(-1234.565, f), to_char(123456.0, f), to_char(-0.004::float8, f), to_char(2.5::float8, f) from unnest(array['9999', '0000', '9,999.99', 'FM9,999.99', 'FM9G990D00', 'FM9999.09', 'S9999.9', '9999S', '9999.9S', 'MI9999', '9999.9MI', 'FM9099MI', '$9999.0%']) f;
select to_timestamp('2026-03-01 13:04:05.25', 'YYYY-MM-DD HH24:MI:SS.MS'), to_timestamp('20260301T1304', 'YYYYMMDD"T"HH24MI'), to_timestamp('1 mar 26 12:30 am', 'DD Mon YY HH:MI AM'), to_timestamp('2026-03-01 10:00 -05:30', 'YYYY-MM-DD HH24:MI TZH:TZM'), to_date('March  3rd, 2026', 'Month DDth, YYYY'), to_date('2026', 'YYYY-MM-DD'), to_date('2026/3/1', 'YYYY-MM-DD');
select to_date('2026-02-30', 'YYYY-MM-DD');
select to_date('2026-x', 'YYYY-MM');
select to_timestamp('2026 13', 'YYYY HH');
-- Across DST.
set time zone 'Europe/Paris';
select timestamptz '2026-03-28 12:00' + interval '1 day', timestamptz '2026-03-28 12:00' + interval '24h', timestamptz '2026-03-30' - timestamptz '2026-03-29', age(timestamptz '2026-03-30', timestamptz '2026-03-29'), make_timestamptz(2026, 3, 29, 2, 30, 0);
select date_trunc('hour', t), date_trunc('day', t), extract(timezone from t), extract(timezone_hour from t), to_char(t, 'HH24:MI TZ tz OF TZH:TZM') from generate_series(timestamptz '2026-10-25 00:30Z', timestamptz '2026-10-25 02:30Z', interval '1h') t;
select generate_series(date '2026-03-28', date '2026-03-30', interval '1 day'), to_timestamp('2026-07-01', 'YYYY-MM-DD');
set time zone '-05:30';
select timestamptz '2026-01-01 00:00Z', to_char(timestamptz '2026-01-01 00:00Z', 'TZ|OF'), extract(timezone_minute from timestamptz '2026-01-01 00:00Z');
set time zone 'UTC+3';
select timestamptz '2026-01-01 00:00Z', to_char(timestamptz '2026-01-01 00:00Z', 'TZ|FMOF');
set time zone 'UTC';
select count(*), '9999-12-31'::date, '9999-12-31 23:59:59'::timestamp, '9999-12-31'::timestamptz from jobs where coalesce(finished_at, '9999-12-31') > now();
select '2026-01-05 10:00 EST'::timestamptz, '2026-07-05 10:00 CET'::timestamptz, 'Jan 5 2026'::date, 'January 5, 2026 10:30 pm'::timestamp, '05-Feb-2026'::date;
select '2026-01-05 10:00:00.5'::timestamp(0), '1999-01-05 10:00:00.5Z'::timestamptz(0), '-1.2345s'::interval(3), '10:00:00.55'::time(1), 'infinity'::timestamp(0);
select interval(1) '1.55 s', - interval(0) '1.55 s' * 2 as b, timestamp(0) '2027-01-01 00:00:00.6';
select '1 year -0.5 mon'::interval, '1 week -0.5 days'::interval, '3000000:00:00.000001'::interval, '1.5us'::interval, '0.1 mon'::interval, '-1.7 weeks 2.25 hours'::interval, 'P-1.5DT0.5S'::interval;
select '2024-01-02 24:00'::date, '2024-01-02 23:59:60'::date;
select '30 s 1:00'::interval;
select '1.5 s 3 ms'::interval;
SELECT make_interval(mins := 5), make_interval(days:=1, secs => 2)
SELECT timestamptz 'Sat, 02 Jan 2027 03:04:05 GMT', date 'Saturday, January 2, 2027', timestamp 'yesterday 09:00' - current_date, timestamptz 'Tomorrow 9:30 pm' - current_date
SELECT (a, b) OVERLAPS (c, d) FROM unnest('{2027-01-01,2027-01-03,NULL}'::date[]) a, unnest('{2027-01-01,2027-01-05,NULL}'::date[]) b, unnest('{2027-01-01,2027-01-03,NULL}'::date[]) c, unnest('{2027-01-02,2027-01-05,NULL}'::date[]) d ORDER BY a, b, c, d
SELECT (timestamptz '2027-01-01', interval '1 day') OVERLAPS (timestamptz '2027-01-02', interval '-1 min'), (time '01:00', time '02:00') OVERLAPS (time '02:00', time '03:00')
SET IntervalStyle = iso_8601
SELECT i, i::text, to_json(i), ARRAY[i] FROM unnest('{0,1 sec,-1 sec,1.5 sec,-1 day,1 year 2 mons,-14 mons,1 day 02:03:04.5,-1 day +02:03:04,1 mon -1 day -00:00:01,-1 2:03:04,1-2,-1-2 3 4:05:06,100:00:00}'::interval[]) i
SELECT interval '-1 2:03:04', (interval '90 min')::text
SET IntervalStyle = postgres_verbose
SELECT i, i::text, to_json(i), ARRAY[i] FROM unnest('{0,1 sec,-1 sec,1.5 sec,-1 day,1 year 2 mons,-14 mons,1 day 02:03:04.5,-1 day +02:03:04,1 mon -1 day -00:00:01,-1 2:03:04,1-2,-1-2 3 4:05:06,100:00:00}'::interval[]) i
SELECT interval '-1 2:03:04', (interval '90 min')::text
SET IntervalStyle = sql_standard
SELECT i, i::text, to_json(i), ARRAY[i] FROM unnest('{0,1 sec,-1 sec,1.5 sec,-1 day,1 year 2 mons,-14 mons,1 day 02:03:04.5,-1 day +02:03:04,1 mon -1 day -00:00:01,-1 2:03:04,1-2,-1-2 3 4:05:06,100:00:00}'::interval[]) i
SELECT interval '-1 2:03:04', (interval '90 min')::text
SET IntervalStyle = postgres
SELECT i, i::text, to_json(i), ARRAY[i] FROM unnest('{0,1 sec,-1 sec,1.5 sec,-1 day,1 year 2 mons,-14 mons,1 day 02:03:04.5,-1 day +02:03:04,1 mon -1 day -00:00:01,-1 2:03:04,1-2,-1-2 3 4:05:06,100:00:00}'::interval[]) i
SELECT interval '-1 2:03:04', (interval '90 min')::text
SET TIME ZONE INTERVAL '-05:30' HOUR TO MINUTE
SELECT timestamptz '2027-01-01 00:00+00', current_setting('TimeZone')
SET TIME ZONE INTERVAL '+00:00' HOUR TO MINUTE
SELECT timestamptz '2027-01-01 00:00+00', current_setting('TimeZone')
RESET TimeZone
