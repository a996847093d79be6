-- Integers
select 1 + 2, 7 - 9, 6 * 7, -7 / 2, -7 % 2, mod(7, -2), abs(-3), +(4), 1::int2 + 1::int2, 1::int2 * 2, 1 + 2::int8, (-9223372036854775807 - 1) % -1;
select 12 & 10, 12 | 10, 12 # 10, 1 << 31, 1 << 33, -8 >> 1, 1::int8 << 40, 1::int2 << 15, 3::int2 & 1::int2;
select 2147483647 + 1;
select 32767::int2 * 2::int2;
select (-9223372036854775807 - 1) / -1;
select 1 % 0;
select pg_size_pretty(10239::int8), pg_size_pretty(10240::int8), pg_size_pretty(-10752::int8), pg_size_pretty(10485247::int8), pg_size_pretty(10485248::int8), pg_size_pretty(9223372036854775807);
select * from generate_series(10, 1, -4);
select * from generate_series(9223372036854775806, 9223372036854775807);
select * from generate_series(1, 2, 0.25);
select * from generate_series(1, 2, 0);
-- Floats
select 0.1::float8 + 0.2, 0.1::float4 + 0.2::float4, 0.1::float4 * 3, 1 / 3::float8, 'inf'::float8 - 1, 'nan'::float8 / 0, -(0::float8), 1 / 'inf'::float8;
select round(2.5::float8), round(3.5::float8), ceil(-0.5::float8), floor(-0.5::float8), trunc(-1.9::float8), sign(-3), sign('nan'::float8), abs(-1.5::float4), round(5);
select 2 ^ 10, power(2, -1), pow(-8, 3), sqrt(2), cbrt(8), exp(1), ln(10), log(1000), log10(100), pi(), 'nan'::float8 ^ 0;
select 1e308::float8 * 10;
select 1e-30::float4 * 1e-30::float4;
select 1::float8 / 0;
select ln(0);
select sqrt(-1);
select (-8)::float8 ^ 0.5;
-- Numerics
select 1.50 + 1, 0.00 - 5, 5 - 0.00, 1.00 * 2.5, 0.0 * 1.23, -5.5 % 2, mod(5, 0.30), div(-7.9, 2), abs(-1.50), sign(-0.1), sign(0.00), -(1.0 + 1);
select 1 / 3.0, 2 / 3.0, 10 / 4.0, 0 / 7.0, 100000 / 3.0, 1 / 30000.0, -2 / 0.0003, 1e30 / 7, 1.000000000000000000005 / 1, 9999 / 9999.0;
select round(2.5), round(-2.5), round(1.005, 2), round(1.5, 4), round(1250, -2), round(49, -2), round(5, -9), trunc(-1.99), trunc(1.999, 2), ceil(-0.5), ceiling(0.001), floor(-0.001);
select sqrt(2.0), sqrt(0.0), sqrt(1e20), sqrt(0.00002), sqrt(12345.678);
select width_bucket(5.35, 0.024, 10.06, 5), width_bucket(-1.0, 0, 10, 5), width_bucket(0.0, 10, 0, 5), width_bucket(2, 0, 10, 5), width_bucket(2::float8, 10, 0, 5);
select 1.0 / 0;
select 0.0 ^ (-1);
select width_bucket(1, 2, 2, 5);
-- Text
select 'a' || 'b', 'a' || 1, 'a' || null, 'abc' ^@ 'ab', starts_with('abc', 'b'), length('héé'), char_length(''), character_length('ab'), octet_length('héé');
select lower('ÀBİΣ'), upper('àbßᾳ'), initcap('hELLO wo_rld 1st a²b'), reverse('héllo'), repeat('ab', 3), repeat('ab', -1);
select btrim('  a '), btrim('xyaxy', 'yx'), ltrim('  a '), rtrim('aéé', 'é'), lpad('é', 6, 'xy'), rpad('a', 3), lpad('hello', 2), lpad('a', 5, ''), rpad('a', -1);
select left('héllo', 2), left('hello', -2), left('a', -5), right('héllo', 4), right('hello', -2), right('a', 5), substr('héllo', 2), substr('hello', -1, 4), substring('hello', 2, 2147483647), substr('a', 5, 1);
select strpos('héllo', 'l'), strpos('a', ''), strpos('a', 'b'), replace('aaa', 'aa', 'b'), replace('a', '', 'b'), translate('abcd', 'abac', 'xé'), split_part('a,b,c', ',', 2), split_part('aaab', 'aa', -1), split_part('a', '', 1), split_part('a', ',', 2);
select chr(233), ascii('é'), ascii(''), md5('abc'), to_hex(-1), to_hex(-1::int8), to_hex(255);
select concat('a', null, 1, true, 1.50, array[1, 2]), concat(null), concat_ws(',', null, 'a', '', 2), concat_ws(null, 'a');
select format('%s %I %L %%', 'a', 'B c', 'it''s'), format('%2$s %1$s %s', 'a', 'b'), format('%5s|%-5s|%*s|', 'é', 'b', -4, 'c'), format('%1$*2$s', 'a', 3), format('%s%L%L', null, null, true), format('x'), format(null);
select quote_ident('a_1'), quote_ident('user'), quote_ident('name'), quote_ident('a"B'), quote_ident(''), quote_literal('a\''b'), quote_literal(true), quote_literal(null), quote_nullable(null), quote_nullable(1.5);
select parse_ident('A . "b""C".d$'), parse_ident('a.b()', false), string_to_array('a,,b', ','), string_to_array('a,,b', ',', ''), string_to_array('hé', null), string_to_array('ab', ''), string_to_array('', ',');
select substr('a', 1, -1);
select split_part('a', ',', 0);
select chr(0);
select repeat('ab', 2000000000);
select format('%s %s', 1);
select format('%d', 1);
select format('%I', null);
select parse_ident('a.');
-- Patterns
select 'héllo' like 'h_l%', 'abcabd' like '%ab_', 'ab' like '%a', '' like '%', '' like '_', 'a' like '%_', 'ab' like '%_', 'a%' like 'a\%', 'É' ilike 'é', 'a' not like 'A', 'a' not ilike 'A', 'a' like 'a\';
select 'a%' like 'a#%' escape '#', like_escape('a\#%##', '#'), like_escape('a\', ''), 'abc' similar to '%(b|d)_', similar_to_escape('a%_(b)[%_].\"x\"$\d'), similar_to_escape('#%\', '#');
select 'ab' like 'a\';
select like_escape('a', 'xy');
select 'abc' ~ '^a.c$', E'a\nb' ~ 'a.b', E'a\nb' ~ '^b', E'a\nb' ~ '(?n)^b', 'É' ~* 'é', 'a' !~ 'b', 'a' !~* '[A-C]', 'a b' ~ '\mb\M', 'ab' ~ 'a\yb', 'a{' ~ 'a{', 'ab' ~ '^(a|ab)$';
select ']' ~ '[]a]', '-' ~ '[\w-]', '&' ~ '[a&&b]', '[' ~ '[[]', 'é' ~ '[[:alpha:]]', '٣' ~ '\d', '$' ~ '[[:punct:]]', 'a' ~ '[^\d\s]', 'A' ~ '\x41', regexp_like('A', 'a', 'i'), regexp_like('a', '.', 'q');
select substring('foobar', 'o.b'), substring('foobar', 'o(.)b'), substring('a', 'b'), regexp_match('a@b@c', '(.*)@(.*)'), regexp_match('12', '(\d+)(\.\d+)?'), regexp_match('<a><b>', '<(.*?)>'), regexp_match('a', 'b'), regexp_match('a far', 'foo|far');
select regexp_replace('abc', 'b*', 'X', 'g'), regexp_replace('abab', '(a)(b)', '\2\1[\&]\\\x$1'), regexp_replace(' a ', '^\s+|\s+$', '', 'g'), regexp_replace('aaaa', 'A', 'x', 2, 2, 'i'), regexp_count('abc', 'b*'), regexp_count('éaéa', 'é', 2), regexp_count('a', '', 3);
select regexp_split_to_array('a, b,c', ',\s*'), regexp_split_to_array('abbc', 'b*'), regexp_split_to_array('hé', ''), regexp_split_to_array('', ','), regexp_split_to_array(',a,', ',');
select * from regexp_matches('a1 b c3', '([a-z])(\d)?', 'g');
select * from regexp_split_to_table('a b  c', '\s+');
select 'a' ~ '(a';
select 'a' ~ 'a**';
select 'a' ~ '[z-a]';
select regexp_match('a', 'a', 'g');
select regexp_replace('a', 'a', 'b', 'z');
-- Arrays
select array[1] || array[2], array[1] || 2, 0 || array[1], array_append(null::int[], 1), array_prepend(null, array[1]), array_cat(null::int[], null), array_cat(array[1], null);
select array[1, 2] @> array[2, 2], array[1, null] @> array[null::int], array[1] @> '{}', array[1.0] <@ array[1.00, 2], array['a'] && array['b', 'a'], array[null::int] && array[null::int], array[1] && null;
select array_length(array[4, 5], 1), array_length(array[4], 2), array_length('{}'::int[], 1), array_lower(array[4], 1), array_upper(array[4, 5], 1), array_ndims(array[4]), array_ndims('{}'::int[]), cardinality('{}'::int[]);
select array_position(array[4, 5, 4], 4, 2), array_position(array[1, null], null), array_position(array[1], 2), array_remove(array[1, null, 1], 1), array_remove(array[1, null], null), array_replace(array[1, null], null, 2);
select array_to_string(array[1, null, 2], ','), array_to_string(array[true, null], ',', '*'), array_to_string(array[1], null), num_nulls(1, null, 'a'), num_nonnulls(1, null, 'a');
select * from unnest(array['a', null, 'b']);
select * from generate_subscripts(array[7, 8, 9], 1, true);
select array_position(array[1], 1, null);
select stddev(n::smallint), var_pop(n::smallint), bit_and(n::smallint), bit_or(n::smallint) from (values (1), (2), (4)) v(n);
select '1e-999'::float8;
select '1e-50'::float4;
select '0.0e-999'::float8, '4e-320'::float8 > 0;
select 1 is unknown;
select 1e-50::float4;
select char 'abc', char(2) 'abc' as b;
select 490409.125::real, 33554450::real, 1e23::float8, 9007199791611905::int8::real, 0.1::real, 123456.7::real, 0.000123::float8, 0::float8, 100::real;
select nullif(16777217, 16777216::real), 0.1::real in (0.1), 'ab'::char(2) = 'ab '::text, 'a'::"char" = 'abc'::text, length(repeat('a', 70)::name), true::name;
select case when false then 1e20::int2 end;
select variance(x) from (values (0.5::float8), (1e308)) as t (x);
select 'a-0eebc999c0b4ef8bb6d6bb9bd380a11'::uuid;
select regexp_replace(repeat('ab', 300000) || 'c', 'c{1,100}', 'x') = repeat('ab', 300000) || 'x', regexp_match(repeat('a', 600000) || 'bbc', '(b{1,60})c'), repeat('a', 600000) ~ 'a{50}b', regexp_count(repeat('ab ', 200000), 'b{1,40}');
SELECT ~5, ~(5 + 1), 3 & ~1 FROM (VALUES (1)) v(n) WHERE 'a' ~ 'a' AND ~n < 0
SELECT ln(x), log(x), log(2, x), log(0.999, x) FROM unnest(ARRAY[1, 2, 0.5, 1.0001, 0.95, 90.000000, 100, 1e40, 1e-30, 123456.789]) x
SELECT ln(0.0)
SELECT log(1, 5)
SELECT width_bucket(x, ARRAY[1, 10, 100]) FROM unnest(ARRAY[0, 1, 42, 100, NULL]) x
SELECT regexp_substr('a1 b22 c333', '([a-z])(\d+)'), regexp_substr('a1 b22 c333', '([A-Z])(\d+)', 2, 2, 'i', 2), regexp_substr('a', 'b'), regexp_substr('ab', 'b', 1, 1, '', 1)
SELECT regexp_replace('a: b: c', '^(.*?):.*$', '\1'), regexp_match('a: b: c', '(.*?):(.*)$'), regexp_match('aaabbb', '^(a*)(a*?)(b+?)(b*)$'), regexp_match('x=1;y=2;', '(.*)=(.*?);.*$')
SELECT convert_from(decode('aGk=', 'base64'), 'UTF8'), decode('00ff 10', 'hex'), encode('a\\b\001\377'::bytea, 'escape'), encode(convert_to(repeat('é', 57), 'UTF8'), 'base64')
SELECT length('\x0102'::bytea), md5('a'::bytea), encode(sha256('a'), 'hex'), 'a'::bytea || 'b', '\x01'::bytea < '\x0100', to_json('a'::bytea)
SELECT convert_from('\xff', 'UTF8')
SELECT decode('abc', 'hex')
SELECT pg_column_size(1), pg_column_size(now()), pg_column_size(12345.678), pg_column_size('abc'::text)
