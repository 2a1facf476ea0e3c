package engine_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
)

func TestTypesSurviveAShuffle(t *testing.T) {
	d := newDriver(t)
	for _, value := range []string{
		"170141183460469231731687303715884105727::HUGEINT", "340282366920938463463374607431768211455::UHUGEINT",
		"-INTERVAL '1 month 2 days 3 microseconds'", "'01:02:03+04:30'::TIMETZ", "{a: [9007199254740993::HUGEINT]}",
		"MAP {9007199254740993::HUGEINT: INTERVAL '-1 day'}", "'b'::ENUM('b', 'a''')", "'0101'::BIT",
		"'123456789012345678901234567890123456789012345'::BIGNUM", "[1, 2]::INTEGER[2]", "[1, 2]::HUGEINT[2]",
		"'2026-01-02 03:04:05'::TIMESTAMP_S", "'2026-01-02 03:04:05.678'::TIMESTAMP_MS", "'2026-01-02 03:04:05.123456789'::TIMESTAMP_NS",
		"'03:04:05.123456789'::TIME_NS", "'24:00:00'::TIME", "'infinity'::TIMESTAMP", "'-infinity'::TIMESTAMP_NS", "'infinity'::DATE",
		"TIMESTAMPTZ '2026-01-02 03:04:05+02'", "(1, 9007199254740993::HUGEINT)", "NULL", "[]", "'{\"a\": 1}'::JSON", "'\\x00\\xFF'::BLOB",
		"'00000000-0000-0000-0000-000000000001'::UUID", "18446744073709551615::UBIGINT", "'nan'::FLOAT", "-0.0::DOUBLE",
		"0.12345678901234567890123456789012345678::DECIMAL(38,38)", "[{e: 'a'::ENUM('a')}, NULL]", "chr(0) || 'a'",
	} {
		start := "\n- {range: 2, partitions: 2}\n- select: " + strconv.Quote(value+" AS v")
		show := "\n- select: typeof(v) AS t, v::VARCHAR AS v"
		d.expect(t, start+"\n- repartition: 2"+show, d.rows(t, start+show))
	}
}

func TestTypesThatABlockWouldChangeAreRefused(t *testing.T) {
	d := newDriver(t)
	d.refuse(t, "\n- range: 2\n- select: union_value(a := n) AS u\n- repartition: 2", `"u"`, "UNION", "line 5")
	d.refuse(t, "\n- range: 2\n- select: n::VARIANT AS u\n- repartition: 2", "VARIANT")
	d.refuse(t, "\n- rows: [{s: a}]\n- select: s COLLATE nocase AS s", "COLLATE")
	d.refuse(t, "\n- rows: [{s: a}]\n- {aggregate: count(*), by: s COLLATE nocase}", "COLLATE")
	d.refuse(t, "\n- rows: [{s: a}]\n- sql: SELECT lower(s COLLATE nocase) FROM input", "COLLATE")
	d.expect(t, `
- {rows: [{s: b}, {s: C}, {s: A}, {s: d}], partitions: 4}
- filter: s COLLATE nocase <> 'D'
- {sort: s COLLATE nocase, partitions: 2}`, `{"s":"A"} {"s":"b"} {"s":"C"}`)
}

func TestAggregatesGiveTheOneMachineAnswer(t *testing.T) {
	d := newDriver(t)
	for combined, values := range map[bool][]string{
		true: {
			"count(*)", "count(i)", "count_if(i > 2)", "sum(i)", "sum(9007199254740993::BIGINT + i)", "sum(i::HUGEINT << 100)", "sum(i / 4)",
			"sum(i::FLOAT)", "sum(i::DECIMAL(9,2))", "sum(i > 1)", "avg(i)", "mean(i::DECIMAL(9,2))", "avg(i) FILTER (n > 3)",
			"min(i)", "max(i::VARCHAR)", "max(to_days(i))", "bool_and(i > 0)", "bool_or(i > 3)", "bit_and(i)", "bit_or(i)", "bit_xor(i)",
			"product(i + 1)", "arg_max(i, n)", "arg_min(i, n)", "max_by(i, n) FILTER (n < 9)", "min_by(n, -n)",
			"stddev(i)", "stddev_samp(i)", "stddev_pop(i)", "variance(i)", "var_samp(i)", "var_pop(i)",
			"corr(i, n)", "covar_pop(i, n)", "covar_samp(i, n)", "sum(i) / count(*) + 1", "count(*) FILTER (false)", "sum(i) FILTER (false)",
		},
		false: {
			"count(DISTINCT i)", "sum(DISTINCT i)", "string_agg('x', ';')", "median(i)", "list(i ORDER BY n)", "geomean(i + 1)",
			"min(i, 2)", "avg(to_days(i))", "list_transform([1], lambda x: x + sum(i))", "sum(i) + (SELECT 1)",
		},
	} {
		for _, value := range values {
			document := func(rows, partitions int, by string) string {
				return fmt.Sprintf("\n- {range: %d, partitions: %d}\n- select: n, nullif(n %% 5, 0)::INTEGER AS i\n- {aggregate: %q%s}"+
					"\n- select: typeof(v) AS t, if(t = 'DOUBLE', round(try_cast(v::VARCHAR AS DOUBLE), 9)::VARCHAR, v::VARCHAR) AS v\n- sort: v", rows, partitions, value+" AS v", by)
			}
			d.expect(t, document(13, 3, ", by: n % 2"), d.rows(t, document(13, 1, ", by: n % 2")))
			d.expect(t, document(0, 2, ""), d.rows(t, document(0, 1, "")))
			if got := strings.Contains(d.explain(t, document(13, 3, "")), "aggregates each"); got != combined {
				t.Errorf("%s: combined is %v", value, got)
			}
		}
	}
}

func TestRowsThatOnlyLookAlikeAllCount(t *testing.T) {
	d := newDriver(t)
	const rows = "\n- {range: 12, partitions: 2}\n- select: n // 6 AS v, if(n % 2 = 0, INTERVAL 1 MONTH, INTERVAL 30 DAY) AS i, (n % 2 - 0.5) * 0e0 AS z\n- "
	for steps, want := range map[string]string{
		"aggregate: max(v, 3) AS m":                                              `{"m":[1,1,1]}`,
		"aggregate: count(DISTINCT i::VARCHAR) AS c":                             `{"c":2}`,
		"aggregate: min(signbit(z)) AS a, max(signbit(z)) AS b":                  `{"a":false,"b":true}`,
		"{aggregate: count(*) AS c, by: i}\n- filter: month(i) = 1\n- select: c": `{"c":12}`,
	} {
		d.expect(t, rows+steps, want)
	}
}

func TestOneDrawIsNotMadeInEachTask(t *testing.T) {
	d := newDriver(t)
	const rows = "\n- {range: 4, partitions: 2}\n- "
	for _, step := range []string{
		"select: (SELECT uuid()) AS batch", "filter: n IN (FROM range(4) USING SAMPLE 1)",
		"{sql: 'FROM input, (SELECT random())', by: n}", "{sql: 'SELECT n, (SELECT uuid()) FROM input', by: n}",
		"{sql: 'FROM input, range(9) TABLESAMPLE 1 ROWS', by: n}",
	} {
		d.refuse(t, rows+step, "each task would draw")
	}
	d.expect(t, rows+"select: (SELECT x FROM unnest([n, n]) t(x) ORDER BY random() LIMIT 1) AS x\n- aggregate: sum(x) AS s", `{"s":6}`)
}

func TestColumnsMayBeNamedLikeClocks(t *testing.T) {
	d := newDriver(t)
	for _, steps := range []string{
		"select: n AS \"localtime\", n\n- repartition: 2\n- filter: (localtime::VARCHAR = '3' AND n > 0)\n- select: n",
		"filter: n = 2\n- select: n AS \"localtime\", localtime + 1 AS n\n- select: n",
		"sql: SELECT localtime AS n FROM (SELECT n AS \"localtime\" FROM input WHERE n = 3)",
	} {
		d.expect(t, "\n- {range: 4, partitions: 2}\n- "+steps, `{"n":3}`)
	}
}

func TestAggregateKeys(t *testing.T) {
	d := newDriver(t)
	const words = "\n- {rows: [{w: A}, {w: a}, {w: b}], partitions: 3}\n"
	d.expect(t, words+"- {aggregate: 'w || count(*) AS a, lower(w) AS b, min(w) AS c', by: lower(w) AS w}\n- sort: w",
		`{"w":"a","a":"a2","b":"a","c":"A"} {"w":"b","a":"b1","b":"b","c":"b"}`)
	d.expect(t, words+"- {aggregate: count(*), by: 'unnest([1, 2]) AS k'}\n- sort: k", `{"k":1,"count_star()":3} {"k":2,"count_star()":3}`)
	d.expect(t, words+"- sort: w DESC\n  partitions: 2\n- aggregate: string_agg(w) AS s", `{"s":"b,a,A"}`)
	d.expect(t, "\n- {range: 999, partitions: 3}\n- {aggregate: median(1) AS m, by: random() < 0.5 AS k, partitions: 2}\n- aggregate: count(*) AS n", `{"n":2}`)
	d.refuse(t, words+"- {aggregate: count(*), by: 1}", "number")
	d.refuse(t, words+"- {aggregate: max(input), by: lower(w)}", "computed key")
	d.refuse(t, words+"- {aggregate: max(hash(*COLUMNS(*))), by: lower(w)}", "computed key")
	d.refuse(t, words+"- aggregate: w", `"w"`, "GROUP BY")
}

func TestJoinKeysOfDifferentTypesMeet(t *testing.T) {
	d := newDriver(t)
	for _, typeName := range []string{"BIGINT", "DOUBLE", "DECIMAL(9,1)", "HUGEINT"} {
		d.expect(t, `
- {range: 40, partitions: 2}
- select: (n - 20)::`+typeName+` AS k
- {id: other, repartition: 7, by: k}
- {range: 40, partitions: 3}
- select: (n - 20)::INTEGER AS k
- {repartition: 7, by: k}
- {join: other, by: k, broadcast: false}
- aggregate: count(*) AS n`, `{"n":40}`)
	}
	d.refuse(t, "\n- {id: a, rows: [{k: x}]}\n- rows: [{k: 1}]\n- {join: a, by: k}", "BIGINT", "VARCHAR", "cast")
	d.refuse(t, "\n- {id: a, rows: [{k: 1, v: 1}]}\n- rows: [{k: 1, v: 1}]\n- {join: a, by: k}", `"v"`, "rename")
	d.refuse(t, "\n- {id: a, rows: [{j: 1}]}\n- rows: [{k: 1}]\n- {join: a, by: k}", `step "a"`, "map")
}

func TestFilterMovedAheadOfAJoinRaisesNoNewError(t *testing.T) {
	d := newDriver(t)
	d.expect(t, `
- {id: wanted, rows: [{k: 1}, {k: 2}], partitions: 2}
- {rows: [{k: 1, s: "5"}, {k: 2, s: "1"}, {k: 3, s: junk}], partitions: 3}
- {join: wanted, by: k, partitions: 2}
- repartition: 2
- filter: s::INTEGER > 2`, `{"k":1,"s":"5"}`)
	for _, meet := range []string{
		"{join: wanted, by: k}", "{join: wanted, by: k, how: semi}", "{join: wanted, by: k, partitions: 2}",
		"sql: FROM input JOIN wanted USING (k)", "{filter: 'k IN (SELECT unnest([0, 4]))', after: wanted}",
	} {
		for _, rest := range []string{"filter: k < 9 AND s::INTEGER > 2\n- select: k", "select: k, s::INTEGER AS i\n- filter: i > 2\n- select: k"} {
			d.expect(t, "\n- {id: wanted, rows: [{k: 0}, {k: 4}]}\n- {rows: [{k: 0, s: '5'}, {k: 1, s: junk}, {k: 4, s: '1'}], partitions: 2}\n- "+
				meet+"\n- "+rest, `{"k":0}`)
		}
	}
}

func TestUnusedColumnsAreDroppedSafely(t *testing.T) {
	d := newDriver(t)
	const table = "\n- {rows: [{a: 1, b: 2, s: {x: 3, y: 4}}], partitions: 2}\n- repartition: 2\n"
	for steps, want := range map[string]string{
		"- select: a + 1 AS c, c * 2 AS d\n- select: d":                       `{"d":4}`,
		"- select: a AS c, c * 2 AS d\n- select: d":                           `{"d":2}`,
		"- select: '* EXCLUDE (a) REPLACE (a + 9 AS b)'\n- select: b":         `{"b":10}`,
		"- select: '* RENAME (a AS z)'\n- select: z":                          `{"z":1}`,
		"- select: COLUMNS('[ab]') + 1\n- select: b":                          `{"b":3}`,
		"- select: \"unnest([1, 2]) AS u, a\"\n- aggregate: count(*) AS n":    `{"n":2}`,
		"- select: s.*\n- select: y":                                          `{"y":4}`,
		"- select: unnest(s)\n- select: x":                                    `{"x":3}`,
		"- select: input AS r\n- select: r.b":                                 `{"b":2}`,
		"- select: '#2 AS second, input.a'":                                   `{"second":2,"a":1}`,
		"- select: b.add(1) AS c":                                             `{"c":3}`,
		"- select: 1 AS one":                                                  `{"one":1}`,
		"- sql: SELECT t FROM input t\n- select: t.b":                         `{"b":2}`,
		"- sql: SELECT q FROM input t(p, q)":                                  `{"q":2}`,
		"- sql: SELECT u.b FROM (input CROSS JOIN range(1)) u":                `{"b":2}`,
		"- sql: SELECT q FROM (input CROSS JOIN range(1)) u(p, q)":            `{"q":2}`,
		"- sql: SELECT count(*) AS n FROM input":                              `{"n":1}`,
		"- sql: SELECT count(*) AS n FROM input x JOIN input y USING (b)":     `{"n":1}`,
		"- filter: a = 1\n- select: '*, 5 AS e'\n- aggregate: sum(e) AS five": `{"five":5}`,
	} {
		d.expect(t, table+steps, want)
	}
}

func TestRowWiseStepsRefuseWhatNeedsOtherRows(t *testing.T) {
	d := newDriver(t)
	for step, hint := range map[string]string{
		"select: sum(n)": "`aggregate`", "select: geomean(n)": "`aggregate`", "select: json_group_array(n)": "`aggregate`",
		"select: (SELECT sum(n)) AS s": "`aggregate`", "select: row_number() OVER ()": "`sql`", "filter: n > avg(n)": "`aggregate`",
		"filter: lag(n) OVER () > 1": "`sql`", "sort: count(*)": "`aggregate`", "aggregate: sum(count(*)) OVER ()": "`sql`",
		"select: '*, n * 2 AS n'": "REPLACE", "sql: SELECT *, n * 2 AS N FROM input": "REPLACE", "filter: n > 1, n < 3": "AND",
	} {
		d.refuse(t, "\n- range: 3\n- "+step, hint, "line 4")
	}
}

func TestSQLStaysInItsClause(t *testing.T) {
	d := newDriver(t)
	d.write(t, "secret.csv", "a\n1\n")
	path := "'" + d.dir + "/secret.csv'"
	for _, step := range [][2]string{
		{"select", "n FROM range(5) t(n)"}, {"select", "DISTINCT n"}, {"select", "n WHERE true"}, {"select", "n LIMIT 1"},
		{"select", "1 UNION SELECT 2"}, {"select", "1; SELECT 2"}, {"filter", "true) OR (true"}, {"sort", "n LIMIT 1"},
		{"select", "(FROM " + path + ")"}, {"select", "(FROM read_csv(" + path + "))"}, {"select", "(SELECT max(n) FROM input)"},
		{"select", "current_setting('temp_directory')"}, {"select", "pg_get_viewdef(1)"}, {"select", "json_serialize_plan('SELECT 1')"},
		{"sql", "FROM input, " + path}, {"sql", "FROM input, query('SELECT 1')"}, {"sql", "FROM input, duckdb_settings()"},
		{"sql", "FROM input, information_schema.tables"}, {"sql", "DESCRIBE input"}, {"sql", "SET threads = 9"},
		{"sql", "WITH c AS (COPY (FROM input) TO " + path + ") FROM c"},
		{"sql", "WITH a AS (FROM duckdb_tables), duckdb_tables AS (FROM input) FROM a"},
		{"sql", "FROM input, (WITH duckdb_views AS (SELECT 1) SELECT 1), duckdb_views"},
		{"sql", "FROM input, range((SELECT count(*) FROM " + path + "))"},
	} {
		d.refuse(t, fmt.Sprintf("\n- range: 3\n- %s: %q", step[0], step[1]), "line 4")
	}
	d.refuse(t, "\n- {run: 'true', output: csv, columns: {a: 'INT), (SELECT 1'}}", "not a type")
	d.expect(t, "\n- range: 1\n- select: |\n    (SELECT sum(i) FROM range(n + 4) t(i)) AS s -- a remark\n", `{"s":6}`)
}

func TestParametersAreValues(t *testing.T) {
	d := newDriver(t)
	d.expect(t, `
params: {text: "'); --", day: 2026-01-31, count: 2, since: "2026-1-1"}
steps:
- range: 1
- select: $text AS t, $day + 1 AS d, $count * 2, '$count' AS s, $day > $since AS b`,
		`{"t":"'); --","d":"2026-02-01","($count * 2)":4,"s":"$count","b":true}`)
	d.expect(t, "params: {count: 2}\nsteps:\n- range: 9\n- sql: SELECT n + $count FROM input LIMIT $count", `{"(n + $count)":2} {"(n + $count)":3}`)
	d.refuse(t, "\n- range: 1\n- select: $nope", "$nope", "data")
}

func TestAllTasksShareOneClock(t *testing.T) {
	d := newDriver(t)
	d.expect(t, `
- {range: 4, partitions: 4}
- select: now() AS a, current_timestamp AS b, localtime AS c, ago(INTERVAL 1 DAY) AS e, age(TIMESTAMP '2020-01-01') AS f, current_date
- distinct: true
- select: a = b AND e + INTERVAL 1 DAY = a AND "current_date" = a::DATE AND f = age(a::DATE::TIMESTAMP, TIMESTAMP '2020-01-01') AS ok`, `{"ok":true}`)
}

func TestKeyedQueries(t *testing.T) {
	d := newDriver(t)
	document := func(query, by string) string {
		return `
- {id: names, rows: [{v: 1, name: one}, {v: 2, name: two}], partitions: 2}
- {id: other, rows: [{k: 1, w: 5}, {k: 9, w: 6}], partitions: 2}
- {range: 12, partitions: 3}
- {id: main, select: "nullif(n % 4, 3)::INTEGER AS k, n % 3 AS v"}
- {id: asked, sql: ` + strconv.Quote(query) + by + `}
- sql: SELECT DISTINCT a::VARCHAR AS r, count(*) OVER (PARTITION BY a::VARCHAR) AS n FROM asked a, (FROM names, other, main LIMIT 1) ORDER BY r`
	}
	for _, query := range []string{
		"SELECT k, sum(v) FROM input GROUP BY k", "SELECT k AS j, v, count(*) FROM input GROUP BY 1, 2", "SELECT k, max(v) FROM input GROUP BY ALL",
		"SELECT k, v, count(*) FROM input GROUP BY k, ROLLUP (v)", "SELECT DISTINCT k FROM input", "SELECT DISTINCT * FROM input",
		"FROM input QUALIFY row_number() OVER (PARTITION BY k ORDER BY v) = 1",
		"SELECT lag(v) OVER w FROM input WINDOW w AS (PARTITION BY k ORDER BY v)",
		"WITH a AS (SELECT k AS j, v FROM input), b AS (SELECT *, sum(v) OVER (PARTITION BY j) AS s FROM a) SELECT j, max(s) FROM b GROUP BY j",
		"FROM input JOIN other USING (k)", "SELECT k, count(*) FROM input FULL JOIN other USING (k) GROUP BY k",
		"SELECT w FROM input a, other b WHERE a.k = b.k", "FROM input LEFT JOIN names USING (v)",
		"FROM input a WHERE v = (SELECT max(v) FROM input b WHERE b.k = a.k)", "FROM input WHERE v IN (SELECT v FROM names)",
		"SELECT k FROM input EXCEPT SELECT k FROM other", "SELECT v FROM input UNION ALL SELECT w FROM other",
		"SELECT k, sum(u) FROM (SELECT unnest([v, 7]) AS u, k FROM input) GROUP BY k",
		"SELECT k, u FROM input, unnest([v, 7]) t(u)", "FROM (SELECT DISTINCT ON (k) v FROM input ORDER BY v DESC)",
		"SELECT k AS j, count(*) FROM input GROUP BY j", "FROM input WHERE k IN (SELECT k FROM other)",
		"FROM input WHERE v > 0 AND k IN (SELECT k FROM input GROUP BY k HAVING sum(v) > 2)",
		"FROM input WHERE (v, k) IN (SELECT max(v), k FROM input GROUP BY k)",
	} {
		d.expect(t, document(query, ", by: k, partitions: 3"), d.rows(t, document(query, "")))
	}
	for _, query := range []string{
		"SELECT sum(v) FROM input", "SELECT v, count(*) FROM input GROUP BY v", "SELECT v, count(*) FROM input GROUP BY ALL",
		"SELECT k, count(*) FROM input GROUP BY ROLLUP (k)", "SELECT DISTINCT v FROM input", "SELECT DISTINCT ON (v) k FROM input",
		"SELECT rank() OVER (ORDER BY v) FROM input", "SELECT sum(v) OVER (PARTITION BY k % 2) FROM input", "FROM input LIMIT 2",
		"FROM input ORDER BY k", "FROM input USING SAMPLE 2", "SELECT (SELECT sum(v)) FROM input", "SELECT geomean(v + 1) FROM input",
		"SELECT k, count(*) FROM (SELECT v AS k FROM input) GROUP BY k", "SELECT k, count(*) FROM (SELECT * REPLACE (1 AS k) FROM input) GROUP BY k",
		"SELECT k, count(*) FROM input t(v, k) GROUP BY k", "SELECT w FROM input a JOIN other b ON a.v = b.k", "SELECT w FROM input, other",
		"SELECT w FROM input a JOIN other b ON a.k = b.k OR v = 1", "FROM names LEFT JOIN input USING (v)",
		"SELECT b.k, count(*) FROM input a LEFT JOIN other b ON a.k = b.k GROUP BY b.k", "FROM input WHERE v = (SELECT max(v) FROM input)",
		"FROM input WHERE v = (SELECT max(v) FROM input WHERE input.k = input.k)", "FROM names WHERE v IN (SELECT v FROM input)",
		"SELECT v FROM input UNION SELECT w FROM other", "SELECT v FROM input UNION ALL SELECT v FROM names",
		"SELECT k, count(*) FROM (FROM (SELECT 1 AS k), input) GROUP BY k",
		"SELECT k, count(*) FROM (SELECT b.k, a.* FROM input a LEFT JOIN other b ON a.k = b.k) GROUP BY k",
		"SELECT w, count(*) FROM (SELECT b.*, a.k AS w FROM input a LEFT JOIN other b ON a.k = b.k) GROUP BY w",
		"SELECT k, count(*) FROM (SELECT v, k FROM input) t(k) GROUP BY k", "SELECT DISTINCT ON (k) v AS k FROM input",
		"SELECT (SELECT sum(v)), 1 AS one, one + 1 FROM input", "SELECT (SELECT sum(v)), apply([1], lambda x: x) FROM input",
		"SELECT k, count(*) FROM (SELECT unnest({k: v}) AS u, k FROM input) GROUP BY k",
		"SELECT k FROM input UNION ALL SELECT 1", "SELECT w FROM input POSITIONAL JOIN other",
		"SELECT v AS j, count(*) FROM input GROUP BY j", "SELECT k AS j, count(*) FROM input GROUP BY ROLLUP (j)",
		"FROM input WHERE k NOT IN (SELECT k FROM input)", "SELECT k IN (SELECT k FROM input), v FROM input",
		"FROM input WHERE v IN (SELECT k FROM other)", "FROM input WHERE k IN (SELECT v FROM input)", "FROM input WHERE k > ANY (SELECT k FROM other)",
		"FROM input WHERE k IN (SELECT k FROM other LIMIT 1)", "FROM input WHERE (k, v) IN (SELECT v, k FROM input)",
		"FROM input WHERE (k, (SELECT max(v) FROM input)) IN (SELECT k, v FROM input)",
	} {
		d.refuse(t, document(query, ", by: k"), "would mix")
	}
	// The column v hides the alias, so that the key is not grouped.
	d.refuse(t, document("SELECT k AS v, count(*) FROM input GROUP BY v", ", by: k"), "GROUP BY")
	d.expect(t, "\n- {range: 5, partitions: 2}\n- {sql: 'SELECT odd, sum(n) AS s FROM input GROUP BY odd', by: n % 2 AS odd, partitions: 2}\n- sort: odd",
		`{"odd":0,"s":6} {"odd":1,"s":4}`)
}

func TestResultsAreExactJSON(t *testing.T) {
	d := newDriver(t)
	d.expect(t, `
- range: 1
- select: |
    170141183460469231731687303715884105727::HUGEINT AS h, 1.10 AS d, -0.5::DECIMAL(20,20) AS small, 0.1::FLOAT AS f,
    'nan'::DOUBLE AS nan, ['-inf'::DOUBLE, 1e300] AS l, 'NaN ".5\' AS "a""b", NULL AS z, DATE '2026-01-02' AS day`,
		`{"h":170141183460469231731687303715884105727,"d":1.10,"small":-0.50000000000000000000,"f":0.1,`+
			`"nan":"NaN","l":["-Infinity",1e300],"a\"b":"NaN \".5\\","z":null,"day":"2026-01-02"}`)
	d.expect(t, "\n- rows: [{zip: 01234, n: 1, day: 2026-01-02, big: 9223372036854775808}, {zip: 5678, n: 1.5, l: [1]}]",
		`{"zip":"01234","n":1.0,"day":"2026-01-02","big":9223372036854775808,"l":null} {"zip":"5678","n":1.5,"day":null,"big":null,"l":[1]}`)
	d.refuse(t, "\n- {range: 1000000000000, partitions: 1}\n- select: repeat('x', 5000) AS x", "128 MiB", "write")
}

func TestErrorsNameTheirStep(t *testing.T) {
	d := newDriver(t)
	d.refuse(t, `
- {range: 10, partitions: 2}
- select: n, CASE WHEN n = 7 THEN 'x' ELSE '1' END AS s
- filter: n > 2
- {id: culprit, select: s::INTEGER AS i}
- aggregate: sum(i)`, `line 6: step "culprit": Could not convert string 'x'`)
	d.refuse(t, `
- {id: a, range: 1}
- {id: b, select: m}
- {id: c, from: a, select: n +}
- union: [b, c]`, `line 4, column 19: step "b"`, `"m"`, `line 5, column 28: step "c"`, "syntax error")
	d.refuse(t, "\n- range: 1\n- select: error('bad ' || n)", `step "select-2": bad 0`)
	d.refuse(t, "\n- range: 1\n- sql: SELECT 1", "nothing reads")
}

func TestCommonMistakesGetHints(t *testing.T) {
	d := newDriver(t)
	for steps, hint := range map[string]string{
		"sql: FROM range-1":                                   `"range-1"`,
		"{aggregate: count(*), by: ROLLUP (n)}":               "`sql`",
		"{aggregate: count(*), by: n}\n- sort: count(*) DESC": "name it with AS",
		"{write: $data/one.csv, partitions: 2}":               "folder",
		"{write: $data/parts, cache: true}":                   "always runs",
		"{run: 'true', each: row, partitions: 2}":             "max_per_worker",
	} {
		d.refuse(t, "\n- range: 2\n- "+steps, hint)
	}
	if _, err := d.run("\n- range: 2\n- select: 1 // n"); err == nil || !strings.Contains(err.Error(), "TRY") || strings.Contains(err.Error(), "SET") {
		t.Errorf("got %v, want advice that a job can follow", err)
	}
}

func TestLongChain(t *testing.T) {
	d := newDriver(t)
	d.expect(t, "\n- range: 2"+strings.Repeat("\n- select: n + 1 AS n\n- filter: n > 0", 300), `{"n":300} {"n":301}`)
	diamonds := "\n- {id: s0, range: 1}"
	for i := range 12 {
		diamonds += fmt.Sprintf("\n- {id: t%d, from: s%[1]d, select: n + 1 AS n}\n- {id: u%[1]d, union: [s%[1]d, t%[1]d]}\n- {id: s%d, coalesce: 1}", i, i+1)
	}
	d.expect(t, diamonds+"\n- aggregate: count(*) AS n", `{"n":4096}`)
}

func TestSortKeys(t *testing.T) {
	d := newDriver(t)
	const rows = "\n- {rows: [{a: 1, b: 30}, {a: 2, b: 32}, {a: 1, b: 29}], partitions: 3}\n"
	for keys, want := range map[string]string{
		"2 DESC": "32,30,29", "ALL": "29,30,32", "ALL DESC": "32,30,29", "a DESC, b": "32,29,30",
		"if(b = 30, INTERVAL 1 MONTH, to_days(b::INTEGER))": "29,30,32",
	} {
		d.expect(t, rows+"- {sort: '"+keys+"', partitions: 2}\n- aggregate: string_agg(b) AS s", `{"s":"`+want+`"}`)
	}
	d.expect(t, rows+"- {sort: random(), partitions: 3}\n- aggregate: sum(b) AS s", `{"s":91}`)
	const bits = "\n- {range: 24, partitions: 3}\n- select: n, ['01', '1', '001', '100000000', '0', '00'][n % 6 + 1] AS k\n"
	for _, typeName := range []string{"BIT", "BLOB", "BIGNUM"} {
		sorted := bits + "- {sort: 'k::" + typeName + " DESC, n', partitions: %s}\n- aggregate: string_agg(n)"
		d.expect(t, strings.Replace(sorted, "%s", "7", 1), d.rows(t, strings.Replace(sorted, "%s", "1", 1)))
	}
	d.refuse(t, rows+"- sort: b\n- select: to_json(input), (SELECT 1)", "whole row")
	d.refuse(t, rows+"- sort: b\n- filter: COLUMNS(*) > (SELECT 1)", "whole row")
	d.refuse(t, rows+"- sort: 3", "no column number 3")
	d.refuse(t, rows+`- sort: "'a'"`, "single quotes")
}
