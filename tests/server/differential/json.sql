-- Extraction
select '{"a": {"bb":1,"c": 1e2}}'::jsonb->'a', '{"a": {"bb":1,"c": 1e2}}'::json->'a', '{"a":[1,2.50]}'::jsonb->>'a', '{"a":[1,2.50]}'::json->>'a', '{"a":null}'::jsonb->'a', '{"a":null}'::jsonb->>'a', '{"a":null}'::json->>'a';
select '{"a":1,"a":2}'::jsonb->'a', '{"a":1,"a":2}'::json->>'a', '{"\u0061":1}'::jsonb->'a', '{"a\\n":1,"a\n":2}'::jsonb->'a\n', '{"ab":1}'::jsonb->'a', '{"":1}'::jsonb->'', '["a"]'::jsonb->'a', '{"x":"}\"]","y":[{"a":"]"}],"a":3}'::jsonb->'a';
select '{"a":"\ud83d\ude00\t\/é and a longer text \\"}'::jsonb->>'a', '{"a":"\u00e9\/\u0001"}'::jsonb->'a', '{"a":"\u00e9\/"}'::json->'a', '{"a":true}'::jsonb->>'a';
select '[1,2,3]'::jsonb->0, '[1,2,3]'::jsonb->(-1), '[1,2,3]'::json->>(-3), '[1,2,3]'::jsonb->(-4), '[1]'::json->1, '{"0":1}'::jsonb->0, '1'::jsonb->0, '"a"'::jsonb->>(-1), '1'::json->0;
select '{"a":[1,{"b":"x"}]}'::jsonb#>'{a,1,b}', '{"a":[1,{"b":"x"}]}'::json#>>'{a,-1,b}', '"a"'::jsonb#>>'{}', ' [1] '::json#>'{}', '1'::jsonb#>'{0}', '[1]'::jsonb#>'{null}', '[1,2]'::jsonb#>'{" +1"}', '[1,2]'::jsonb#>'{"1 "}';
select '{"a":{"b":1},"a":2}'::json#>'{a,b}', '{"a":{"b":1},"a":2}'::jsonb#>'{a,b}', json_extract_path('{"a":[ 1 ]}', 'a'), jsonb_extract_path('{"a":[1]}', 'a', '0'), json_extract_path_text('{"a":"x"}', 'a'), jsonb_extract_path_text('{"a":1}', null);
select '[-0.0,0e5,1.50e1,1e-3,0.00e-2,-12E+3,-0.5,123456789012345678901234567890]'::jsonb#>>'{}';
select jsonb_typeof(' {}'), jsonb_typeof('[]'), json_typeof('"a"'), json_typeof('-1'), jsonb_typeof('false'), jsonb_typeof('null'), jsonb_array_length('[1,[2,3],"]"]'), json_array_length(' [ ] ');
select jsonb_array_length('{}');
-- Rows
select * from jsonb_object_keys('{"bb":1,"c":2,"a":3,"c":4}');
select * from json_object_keys('{"bb":1,"c":2,"a":3,"c":4}');
select * from jsonb_array_elements('[1e1,null,"a",{"b":1,"a":2}]');
select * from json_array_elements('[ 1e1 , null,"\u0000",{"b":1,"a":2}]');
select * from jsonb_array_elements_text('[1e1,null,"a\n",[1,2]]');
select * from json_array_elements_text('[1e1,null,"a\n",[1,2]]');
select * from jsonb_each('{"bb":[1,2],"a":null,"c":1,"c":"x"}');
select * from json_each('{"bb":[1,2],"a":null,"c":1,"c":"x"}');
select * from jsonb_each_text('{"bb":[1,2],"a":null,"c":"x"}');
select * from json_each_text('{"bb":[1,2],"a":null,"c":"x"}');
select * from jsonb_each('[]');
select * from json_array_elements('1');
-- Building
select json_build_object('a', 1, 2, true, false, null, 1.50, array[1,2]), jsonb_build_object('bb', 1, 'a', '{"y":1,"x":2}'::json, 'bb', 'x'), json_build_object(), json_build_array(), json_build_array(1, 'a', null, '{"b":1,"a":2}'::jsonb), jsonb_build_array(1e20::float8, array['a']);
select to_json(1::oid), to_json(1e20::float8), to_jsonb('-0'::float8), to_json('nan'::float8), to_json(1.50), to_json(E'a"\\\n\x01'::text), to_json(null::int), to_jsonb(array[1,null]), to_json(' [1] '::json);
select to_json('2026-01-02'::date), to_json('2026-01-02 03:04:05.5'::timestamp), to_json('2026-01-02 03:04:05+01'::timestamptz), to_json('infinity'::timestamptz), to_json('1 day 02:00'::interval), to_json('10:30'::time);
select array_to_json(array[1,2]), array_to_json(array['a','b'], true), row_to_json(t), row_to_json(t, true), to_jsonb(t) from (select 1 as bb, array[1,2] as a, null::text as c) t;
select json_agg(x), jsonb_agg(x), json_agg(t), json_object_agg(k, x), jsonb_object_agg(k, x) from (values ('b', array[1]), ('a', null), ('b', array[2])) t(k, x);
select json_build_object('a');
select jsonb_build_object(null, 1);
select json_build_object(array[1], 1);
-- Containment
select '{"a":1,"b":{"c":[1,2]}}'::jsonb @> '{"b":{"c":[2.0]}}', '{"a":[1]}'::jsonb @> '{"a":1}', '["a"]'::jsonb @> '"a"', '"a"'::jsonb @> '["a"]', '[["a"]]'::jsonb @> '["a"]', '[{"a":1,"b":2},3]'::jsonb @> '[3,3,{"a":1}]', '1'::jsonb @> '[]', '{}'::jsonb <@ '{"a":1}', '1'::jsonb <@ '1.0', '{"a":1,"a":2}'::jsonb @> '{"a":1}';
select '{"a":null}'::jsonb ? 'a', '["a",1]'::jsonb ? '1', '"a"'::jsonb ? 'a', '{"a":1}'::jsonb ?| array['b','a'], '{"a":1}'::jsonb ?& array['b','a'], '{}'::jsonb ?& '{null}', '{}'::jsonb ?| '{}', jsonb_exists('["a"]', 'a');
-- Changes
select '{"a":1,"b":2}'::jsonb || '{"a":3}', '[1]'::jsonb || '[2]', '1'::jsonb || '2', '{}'::jsonb || '[]', '[1]'::jsonb || '{"a":1}';
select '{"a":1,"b":2}'::jsonb - 'a', '["a",1,"a"]'::jsonb - 'a', '{"a":1,"b":2}'::jsonb - array['a',null,'b'], '[1,2]'::jsonb - (-1), '[1,2]'::jsonb - 2, '{"a":[1,2]}'::jsonb #- '{a,0}', '[]'::jsonb #- '{a}', '[1]'::jsonb #- '{-5}';
select jsonb_set('{"b":1}', '{a}', '[1,2]'), jsonb_set('{"b":1}', '{a}', '2', false), jsonb_set('{"a":[1]}', '{a,0}', '2'), jsonb_set('[1]', '{-5}', '2'), jsonb_set('[1]', '{5}', '2'), jsonb_set('{"a":1}', '{b,null}', '1'), jsonb_set('{"a":1}', '{a,b}', '2'), jsonb_set('[1]', '{}', '2');
select jsonb_insert('[1,2]', '{1}', '3'), jsonb_insert('[1,2]', '{-1}', '3', true), jsonb_insert('[1]', '{-5}', '2', true), jsonb_insert('[]', '{0}', '2'), jsonb_insert('{"b":1}', '{a}', '2');
select jsonb_pretty('{"a":[],"b":{},"c":[1,[2],{"x":1}]}'), jsonb_pretty('1'), json_strip_nulls(' {"a" : null, "b":[null, 1.0e1,"\u0041\/",{"c":null}],"b":1,"d":null}'), jsonb_strip_nulls('{"a":1,"a":null,"b":[null,{"c":null}]}');
select '1'::jsonb - 'a';
select '{}'::jsonb - 1;
select jsonb_set('1', '{a}', '1');
select jsonb_set('{"a":1}', '{a,null}', '1');
select jsonb_set('[1]', '{a}', '1');
select jsonb_insert('{"a":1}', '{a}', '1');
-- Order and equality
select '{"a":1,"b":2}'::jsonb = '{"b":2.0, "a":0,"a":1}', '"\u0061"'::jsonb = '"a"', '[1]'::jsonb = '1', '0'::jsonb = '-0.0', '[]'::jsonb < 'null', '[[]]'::jsonb > '[null]', '{"aa":1,"c":1}'::jsonb > '{"b":1,"d":1}';
select x::jsonb #> '{}' as sorted from (values ('{}'), ('{"b":1}'), ('{"aa":1}'), ('[0,0]'), ('[9]'), ('[]'), ('true'), ('false'), ('10'), ('9.5'), ('0.05'), ('0'), ('-1'), ('-1.5'), ('-1e3'), ('"b"'), ('"aa"'), ('""'), ('null')) t(x) order by 1;
select * from jsonb_to_recordset('[{"a": 1, "b": "x", "c": {"z": 1,"y": 2}}, {"b": [1,2], "c": null}]') as t(a int, b text, c jsonb);
select id, r.* from jobs, jsonb_to_record(payload) r(k text, n numeric, o json) order by 1;
select * from json_to_recordset('[{"a": "2026-01-01"}, 2]') t(a date);
select * from jsonb_to_record('[1]') t(a int);
select * from jsonb_to_record(null) t(a int);
select * from jsonb_to_recordset('[]');
select ('[10, 20]'::jsonb)[1.0];
select ('[10, 20]'::jsonb)[1::bigint];
select ('[10, 20]'::jsonb)[1::smallint], ('{"a": 1}'::jsonb)['a'::varchar];
SELECT jsonb_path_query('{"a": [1, 2.50, {"b": "x"}, [4]], "s": "Hi\nthere", "n": null, "o": {"k": -1.5, "t": true}}', '$', '{"min": 2}')
SELECT jsonb_path_query('{"a": [1, 2.50, {"b": "x"}, [4]], "s": "Hi\nthere", "n": null, "o": {"k": -1.5, "t": true}}', '$.a', '{"min": 2}')
SELECT jsonb_path_query('{"a": [1, 2.50, {"b": "x"}, [4]], "s": "Hi\nthere", "n": null, "o": {"k": -1.5, "t": true}}', '$.a[*]', '{"min": 2}')
SELECT jsonb_path_query('{"a": [1, 2.50, {"b": "x"}, [4]], "s": "Hi\nthere", "n": null, "o": {"k": -1.5, "t": true}}', '$.a.b', '{"min": 2}')
SELECT jsonb_path_query('{"a": [1, 2.50, {"b": "x"}, [4]], "s": "Hi\nthere", "n": null, "o": {"k": -1.5, "t": true}}', 'strict $.a.b', '{"min": 2}')
SELECT jsonb_path_query('{"a": [1, 2.50, {"b": "x"}, [4]], "s": "Hi\nthere", "n": null, "o": {"k": -1.5, "t": true}}', '$.missing', '{"min": 2}')
SELECT jsonb_path_query('{"a": [1, 2.50, {"b": "x"}, [4]], "s": "Hi\nthere", "n": null, "o": {"k": -1.5, "t": true}}', 'strict $.missing', '{"min": 2}')
SELECT jsonb_path_query('{"a": [1, 2.50, {"b": "x"}, [4]], "s": "Hi\nthere", "n": null, "o": {"k": -1.5, "t": true}}', '$."s"', '{"min": 2}')
SELECT jsonb_path_query('{"a": [1, 2.50, {"b": "x"}, [4]], "s": "Hi\nthere", "n": null, "o": {"k": -1.5, "t": true}}', '$.*', '{"min": 2}')
SELECT jsonb_path_query('{"a": [1, 2.50, {"b": "x"}, [4]], "s": "Hi\nthere", "n": null, "o": {"k": -1.5, "t": true}}', '$.a.*', '{"min": 2}')
SELECT jsonb_path_query('{"a": [1, 2.50, {"b": "x"}, [4]], "s": "Hi\nthere", "n": null, "o": {"k": -1.5, "t": true}}', 'strict $.a.*', '{"min": 2}')
SELECT jsonb_path_query('{"a": [1, 2.50, {"b": "x"}, [4]], "s": "Hi\nthere", "n": null, "o": {"k": -1.5, "t": true}}', '$.a[0, 2 to last]', '{"min": 2}')
SELECT jsonb_path_query('{"a": [1, 2.50, {"b": "x"}, [4]], "s": "Hi\nthere", "n": null, "o": {"k": -1.5, "t": true}}', '$.a[last - 1].b', '{"min": 2}')
SELECT jsonb_path_query('{"a": [1, 2.50, {"b": "x"}, [4]], "s": "Hi\nthere", "n": null, "o": {"k": -1.5, "t": true}}', '$.a[9]', '{"min": 2}')
SELECT jsonb_path_query('{"a": [1, 2.50, {"b": "x"}, [4]], "s": "Hi\nthere", "n": null, "o": {"k": -1.5, "t": true}}', 'strict $.a[9]', '{"min": 2}')
SELECT jsonb_path_query('{"a": [1, 2.50, {"b": "x"}, [4]], "s": "Hi\nthere", "n": null, "o": {"k": -1.5, "t": true}}', '$.a[1.9]', '{"min": 2}')
SELECT jsonb_path_query('{"a": [1, 2.50, {"b": "x"}, [4]], "s": "Hi\nthere", "n": null, "o": {"k": -1.5, "t": true}}', '$.a["x"]', '{"min": 2}')
SELECT jsonb_path_query('{"a": [1, 2.50, {"b": "x"}, [4]], "s": "Hi\nthere", "n": null, "o": {"k": -1.5, "t": true}}', '$.s[0]', '{"min": 2}')
SELECT jsonb_path_query('{"a": [1, 2.50, {"b": "x"}, [4]], "s": "Hi\nthere", "n": null, "o": {"k": -1.5, "t": true}}', 'strict $.s[*]', '{"min": 2}')
SELECT jsonb_path_query('{"a": [1, 2.50, {"b": "x"}, [4]], "s": "Hi\nthere", "n": null, "o": {"k": -1.5, "t": true}}', '$.**', '{"min": 2}')
SELECT jsonb_path_query('{"a": [1, 2.50, {"b": "x"}, [4]], "s": "Hi\nthere", "n": null, "o": {"k": -1.5, "t": true}}', '$.**{2}', '{"min": 2}')
SELECT jsonb_path_query('{"a": [1, 2.50, {"b": "x"}, [4]], "s": "Hi\nthere", "n": null, "o": {"k": -1.5, "t": true}}', '$.**{1 to 2}.b', '{"min": 2}')
SELECT jsonb_path_query('{"a": [1, 2.50, {"b": "x"}, [4]], "s": "Hi\nthere", "n": null, "o": {"k": -1.5, "t": true}}', 'strict $.**.b', '{"min": 2}')
SELECT jsonb_path_query('{"a": [1, 2.50, {"b": "x"}, [4]], "s": "Hi\nthere", "n": null, "o": {"k": -1.5, "t": true}}', '$.a ? (@ > 1)', '{"min": 2}')
SELECT jsonb_path_query('{"a": [1, 2.50, {"b": "x"}, [4]], "s": "Hi\nthere", "n": null, "o": {"k": -1.5, "t": true}}', 'strict $.a[*] ? (@ > 1)', '{"min": 2}')
SELECT jsonb_path_query('{"a": [1, 2.50, {"b": "x"}, [4]], "s": "Hi\nthere", "n": null, "o": {"k": -1.5, "t": true}}', '$.a[*] ? ((@ > 1) is unknown)', '{"min": 2}')
SELECT jsonb_path_query('{"a": [1, 2.50, {"b": "x"}, [4]], "s": "Hi\nthere", "n": null, "o": {"k": -1.5, "t": true}}', '$.* ? (@ == null)', '{"min": 2}')
SELECT jsonb_path_query('{"a": [1, 2.50, {"b": "x"}, [4]], "s": "Hi\nthere", "n": null, "o": {"k": -1.5, "t": true}}', '$.* ? (@ != null).type()', '{"min": 2}')
SELECT jsonb_path_query('{"a": [1, 2.50, {"b": "x"}, [4]], "s": "Hi\nthere", "n": null, "o": {"k": -1.5, "t": true}}', '$.o ? (@.k < 0 && @.t == true).k.abs()', '{"min": 2}')
SELECT jsonb_path_query('{"a": [1, 2.50, {"b": "x"}, [4]], "s": "Hi\nthere", "n": null, "o": {"k": -1.5, "t": true}}', '$.o ? (@.z == 1 || !(@.k > "a"))', '{"min": 2}')
SELECT jsonb_path_query('{"a": [1, 2.50, {"b": "x"}, [4]], "s": "Hi\nthere", "n": null, "o": {"k": -1.5, "t": true}}', '$.o ? (exists (@.t)).k.floor()', '{"min": 2}')
SELECT jsonb_path_query('{"a": [1, 2.50, {"b": "x"}, [4]], "s": "Hi\nthere", "n": null, "o": {"k": -1.5, "t": true}}', '$.o ? (!exists (@.z)).k.ceiling()', '{"min": 2}')
SELECT jsonb_path_query('{"a": [1, 2.50, {"b": "x"}, [4]], "s": "Hi\nthere", "n": null, "o": {"k": -1.5, "t": true}}', '$.s ? (@ starts with "Hi")', '{"min": 2}')
SELECT jsonb_path_query('{"a": [1, 2.50, {"b": "x"}, [4]], "s": "Hi\nthere", "n": null, "o": {"k": -1.5, "t": true}}', '$.s ? (@ like_regex "^there" flag "m")', '{"min": 2}')
SELECT jsonb_path_query('{"a": [1, 2.50, {"b": "x"}, [4]], "s": "Hi\nthere", "n": null, "o": {"k": -1.5, "t": true}}', '$.s ? (@ like_regex "i.t")', '{"min": 2}')
SELECT jsonb_path_query('{"a": [1, 2.50, {"b": "x"}, [4]], "s": "Hi\nthere", "n": null, "o": {"k": -1.5, "t": true}}', '$.s ? (@ like_regex "I.T" flag "is")', '{"min": 2}')
SELECT jsonb_path_query('{"a": [1, 2.50, {"b": "x"}, [4]], "s": "Hi\nthere", "n": null, "o": {"k": -1.5, "t": true}}', '$.a.size()', '{"min": 2}')
SELECT jsonb_path_query('{"a": [1, 2.50, {"b": "x"}, [4]], "s": "Hi\nthere", "n": null, "o": {"k": -1.5, "t": true}}', '$.s.size()', '{"min": 2}')
SELECT jsonb_path_query('{"a": [1, 2.50, {"b": "x"}, [4]], "s": "Hi\nthere", "n": null, "o": {"k": -1.5, "t": true}}', '$.s.abs()', '{"min": 2}')
SELECT jsonb_path_query('{"a": [1, 2.50, {"b": "x"}, [4]], "s": "Hi\nthere", "n": null, "o": {"k": -1.5, "t": true}}', '$.a[0] + $.a[1] * 2', '{"min": 2}')
SELECT jsonb_path_query('{"a": [1, 2.50, {"b": "x"}, [4]], "s": "Hi\nthere", "n": null, "o": {"k": -1.5, "t": true}}', '$.a[0] / 3', '{"min": 2}')
SELECT jsonb_path_query('{"a": [1, 2.50, {"b": "x"}, [4]], "s": "Hi\nthere", "n": null, "o": {"k": -1.5, "t": true}}', '$.a[0] % 0', '{"min": 2}')
SELECT jsonb_path_query('{"a": [1, 2.50, {"b": "x"}, [4]], "s": "Hi\nthere", "n": null, "o": {"k": -1.5, "t": true}}', '$.a + 1', '{"min": 2}')
SELECT jsonb_path_query('{"a": [1, 2.50, {"b": "x"}, [4]], "s": "Hi\nthere", "n": null, "o": {"k": -1.5, "t": true}}', '-$.a[0, 1]', '{"min": 2}')
SELECT jsonb_path_query('{"a": [1, 2.50, {"b": "x"}, [4]], "s": "Hi\nthere", "n": null, "o": {"k": -1.5, "t": true}}', '-$.s', '{"min": 2}')
SELECT jsonb_path_query('{"a": [1, 2.50, {"b": "x"}, [4]], "s": "Hi\nthere", "n": null, "o": {"k": -1.5, "t": true}}', '"1.50".double()', '{"min": 2}')
SELECT jsonb_path_query('{"a": [1, 2.50, {"b": "x"}, [4]], "s": "Hi\nthere", "n": null, "o": {"k": -1.5, "t": true}}', '$.a[*] > 2', '{"min": 2}')
SELECT jsonb_path_query('{"a": [1, 2.50, {"b": "x"}, [4]], "s": "Hi\nthere", "n": null, "o": {"k": -1.5, "t": true}}', 'strict $.a[*] > 2', '{"min": 2}')
SELECT jsonb_path_query('{"a": [1, 2.50, {"b": "x"}, [4]], "s": "Hi\nthere", "n": null, "o": {"k": -1.5, "t": true}}', '$.o.k == -1.50', '{"min": 2}')
SELECT jsonb_path_query('{"a": [1, 2.50, {"b": "x"}, [4]], "s": "Hi\nthere", "n": null, "o": {"k": -1.5, "t": true}}', '$min', '{"min": 2}')
SELECT jsonb_path_query('{"a": [1, 2.50, {"b": "x"}, [4]], "s": "Hi\nthere", "n": null, "o": {"k": -1.5, "t": true}}', '$other', '{"min": 2}')
SELECT jsonb_path_query('{"a": [1, 2.50, {"b": "x"}, [4]], "s": "Hi\nthere", "n": null, "o": {"k": -1.5, "t": true}}', '$.a[*] ? (@ >= $min)', '{"min": 2}')
SELECT jsonb_path_query('{"a": [1, 2.50, {"b": "x"}, [4]], "s": "Hi\nthere", "n": null, "o": {"k": -1.5, "t": true}}', '$.a ?', '{"min": 2}')
SELECT jsonb_path_query('{"a": [1, 2.50, {"b": "x"}, [4]], "s": "Hi\nthere", "n": null, "o": {"k": -1.5, "t": true}}', '@.a', '{"min": 2}')
SELECT jsonb_path_query('{"a": [1, 2.50, {"b": "x"}, [4]], "s": "Hi\nthere", "n": null, "o": {"k": -1.5, "t": true}}', '$.a[last] ? (1)', '{"min": 2}')
SELECT d @? '$.a[*]', d @@ '$.a[*]', jsonb_path_query_array(d, '$.a[*]', '{}', true), jsonb_path_query_first(d, '$.a[*]', '{}', true) FROM (VALUES ('{"a": [1, 2.50, {"b": "x"}, [4]], "s": "Hi\nthere", "n": null, "o": {"k": -1.5, "t": true}}'::jsonb)) v(d)
SELECT d @? 'strict $.a[*].abs()', d @@ 'strict $.a[*].abs()', jsonb_path_query_array(d, 'strict $.a[*].abs()', '{}', true), jsonb_path_query_first(d, 'strict $.a[*].abs()', '{}', true) FROM (VALUES ('{"a": [1, 2.50, {"b": "x"}, [4]], "s": "Hi\nthere", "n": null, "o": {"k": -1.5, "t": true}}'::jsonb)) v(d)
SELECT d @? '$.a[*].abs()', d @@ '$.a[*].abs()', jsonb_path_query_array(d, '$.a[*].abs()', '{}', true), jsonb_path_query_first(d, '$.a[*].abs()', '{}', true) FROM (VALUES ('{"a": [1, 2.50, {"b": "x"}, [4]], "s": "Hi\nthere", "n": null, "o": {"k": -1.5, "t": true}}'::jsonb)) v(d)
SELECT d @? '$.o.t', d @@ '$.o.t', jsonb_path_query_array(d, '$.o.t', '{}', true), jsonb_path_query_first(d, '$.o.t', '{}', true) FROM (VALUES ('{"a": [1, 2.50, {"b": "x"}, [4]], "s": "Hi\nthere", "n": null, "o": {"k": -1.5, "t": true}}'::jsonb)) v(d)
SELECT d @? '$.z', d @@ '$.z', jsonb_path_query_array(d, '$.z', '{}', true), jsonb_path_query_first(d, '$.z', '{}', true) FROM (VALUES ('{"a": [1, 2.50, {"b": "x"}, [4]], "s": "Hi\nthere", "n": null, "o": {"k": -1.5, "t": true}}'::jsonb)) v(d)
SELECT d @? '$.o.k < 0', d @@ '$.o.k < 0', jsonb_path_query_array(d, '$.o.k < 0', '{}', true), jsonb_path_query_first(d, '$.o.k < 0', '{}', true) FROM (VALUES ('{"a": [1, 2.50, {"b": "x"}, [4]], "s": "Hi\nthere", "n": null, "o": {"k": -1.5, "t": true}}'::jsonb)) v(d)
SELECT d @? '$.n', d @@ '$.n', jsonb_path_query_array(d, '$.n', '{}', true), jsonb_path_query_first(d, '$.n', '{}', true) FROM (VALUES ('{"a": [1, 2.50, {"b": "x"}, [4]], "s": "Hi\nthere", "n": null, "o": {"k": -1.5, "t": true}}'::jsonb)) v(d)
SELECT jsonb_path_exists('{"a": 1}', 'strict $.b')
SELECT jsonb_path_match('{"a": 1}', '$.a')
SELECT jsonb_path_query_first('{"a": 1, "a": 2}', $1) -- parameters: ["$.a"]
SELECT pg_column_size(d::jsonb) FROM unnest(ARRAY['{"u": 7}', '0', '"abc"', '[]', '[1.5, "a", {"bb": [null, 12345678]}, 0.00001]']) d
select w, p, w::jsonb @> p::jsonb from (values ('{"a": 1, "a": 2}'), ('{"\u0061": 2.0}'), ('{"a": "\u0078"}'), ('{"a": [2]}'), ('{"a": null}'), ('{"b": 2}'), ('[{"a": 2}]')) x(w), (values ('{"a": 2}'), ('{"a": 2, "a": 1}'), ('{"\u0061": 20e-1}'), ('{"a": "x"}'), ('{"a": "2"}'), ('{"a": null}'), ('{"a": []}'), ('{}')) y(p);
