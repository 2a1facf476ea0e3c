package engine_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/internal/engine"
)

// dependencies gives those of the last job's datasets that are of a kind.
func (d *driver) dependencies(kind dag.DependencyKind) (found []dag.Dependency) {
	for _, dataset := range d.datasets {
		for _, dependency := range dataset.Deps {
			if dependency.Kind == kind {
				found = append(found, dependency)
			}
		}
	}
	return found
}

func TestSideThatProvesSmallIsBroadcast(t *testing.T) {
	d := newDriver(t)
	d.cluster.SlotMemory = 1 << 20
	d.expect(t, `
- {range: 300000, partitions: 2}
- {id: few, filter: n % 1000 = 0}
- {range: 400000, partitions: 3}
- {join: few, by: n}
- aggregate: count(*) AS n`, `{"n":300}`)
	if len(d.dependencies(dag.Broadcast)) != 1 || d.metrics.RowsOut > 1000 {
		t.Errorf("%d rows moved, in %d broadcasts", d.metrics.RowsOut, len(d.dependencies(dag.Broadcast)))
	}
}

func TestSkewedJoinIsSplit(t *testing.T) {
	for how, want := range map[string]string{"inner": `{"n":100000}`, "left": `{"n":200000}`, "anti": `{"n":100000}`, "full": `{"n":249999}`} {
		d := newDriver(t)
		d.cluster.SlotMemory = 2 << 20
		d.expect(t, `
- {range: 50000, partitions: 2}
- {id: keys, select: n AS k}
- {range: 200000, partitions: 4}
- select: if(n % 2 = 0, 7, -n) AS k
- {join: keys, by: k, broadcast: false, how: `+how+`}
- aggregate: count(*) AS n`, want)
		split := slices.ContainsFunc(d.dependencies(dag.Shuffle), func(dependency dag.Dependency) bool {
			return slices.ContainsFunc(dependency.Slices, func(s dag.Slice) bool { return s.Partitions.From > 0 })
		})
		if split != (how != "full") {
			t.Errorf("%s: split is %v", how, split)
		}
	}
}

func TestRoundsAreSpentOnlyWhereTheyGain(t *testing.T) {
	d := newDriver(t)
	for document, rounds := range map[string]int{
		"\n- {range: 99, partitions: 3}\n- {aggregate: count(*) AS c, by: n}\n- sort: c":                     1,
		"\n- {range: 999999, partitions: 2}\n- {aggregate: count(*) AS c, by: n % 2, partitions: 2}":         1,
		"\n- {range: 999999, partitions: 2}\n- {aggregate: count(*) AS c, by: n % 2 AS k}\n- sort: k":        2,
		"\n- {range: 999999, partitions: 2}\n- sort: n DESC\n- select: n + 1 AS m\n- limit: 3":               1,
		"\n- {id: a, range: 9}\n- {range: 999999, partitions: 2}\n- {join: a, by: n}\n- write: $data/joined": 1,
	} {
		if d.rows(t, document); d.rounds != rounds {
			t.Errorf("took %d rounds, want %d:%s", d.rounds, rounds, document)
		}
	}
}

func TestSortFillsItsPartitionsEvenly(t *testing.T) {
	d := newDriver(t)
	d.expect(t, `
- {range: 40000, partitions: 3}
- select: md5(n::VARCHAR) AS k
- {id: sorted, sort: k DESC, partitions: 4, cache: true}
- sql: SELECT count(*) AS wrong FROM (SELECT k, lag(k) OVER () AS before FROM input) WHERE before < k`, `{"wrong":0}`)
	i := slices.IndexFunc(d.ran, func(dataset dag.Dataset) bool { return dataset.Partitions == 4 })
	if pieces := d.stored[d.ran[i].Key]; len(pieces) != 4 || slices.ContainsFunc(pieces, func(p engine.Input) bool { return p.Rows > 13_000 }) {
		t.Errorf("got the pieces %v", pieces)
	}
}

func TestBucketInSeveralFilesBecomesOnePiece(t *testing.T) {
	d := newDriver(t)
	if err := d.Warm(d.ctx); err != nil {
		t.Fatal(err)
	}
	_, err := d.Database().ExecContext(d.ctx, "SET partitioned_write_max_open_files = 2; SET partitioned_write_flush_threshold = 2048")
	if err != nil {
		t.Fatal(err)
	}
	d.expect(t, "\n- {range: 30000, partitions: 1}\n- {repartition: 5, by: n}\n- aggregate: count(DISTINCT n) AS n", `{"n":30000}`)
	if pieces := d.stored[d.ran[0].Key]; len(pieces) != 5 || !strings.Contains(pieces[0].Path, "joined") {
		t.Errorf("got the pieces %v", pieces)
	}
}

func TestOneTaskReadsManyUnlikeParts(t *testing.T) {
	newDriver(t).expect(t, `
- {range: 3, partitions: 3}
- {id: wide, select: "n, -n AS extra", cache: true}
- {id: some, select: n}
- {range: 3, partitions: 3}
- {id: more, call: scale, args: {by: 10}}
- union: [some, more]
- coalesce: 1`, `{"n":0} {"n":1} {"n":2} {"n":0} {"n":10} {"n":20}`)
}

func TestManyTinyBlocksAreMergedFirst(t *testing.T) {
	d := newDriver(t)
	d.expect(t, "\n- {range: 7000, partitions: 40}\n- {repartition: 110, by: n}\n- coalesce: 1\n- aggregate: count(DISTINCT n) AS n", `{"n":7000}`)
	pieces := 0
	for _, block := range d.stored {
		pieces += len(block)
	}
	if pieces > 40+2*110 {
		t.Errorf("the shuffle made %d pieces", pieces)
	}
}

func TestFiltersMoveAheadOfGroupingOnlyByKeys(t *testing.T) {
	d := newDriver(t)
	const rows = "\n- {range: 100, partitions: 2}\n- select: n % 10 AS k, n % 20 AS v\n"
	for _, c := range []struct {
		steps, want string
		moved       int64
	}{
		{"- {aggregate: max(v) AS v, by: k, partitions: 2}\n- filter: k = 3 AND v = 13", `{"k":3,"v":13}`, 2},
		{"- {aggregate: count(*) AS c, by: k + 1 AS k, partitions: 2}\n- filter: k = 3", `{"k":3,"c":10}`, 20},
		{"- {distinct: true, partitions: 2}\n- filter: v = 13", `{"k":3,"v":13}`, 2},
		{"- {sort: v DESC, partitions: 1}\n- limit: 5\n- filter: v < 19", ``, 10},
	} {
		if d.expect(t, rows+c.steps, c.want); d.metrics.RowsOut != c.moved {
			t.Errorf("%d rows moved, want %d:\n%s", d.metrics.RowsOut, c.moved, c.steps)
		}
	}
}

func TestStepsThatNeedOtherWorkersGetOtherStages(t *testing.T) {
	d := newDriver(t)
	d.expect(t, `
- {id: a, range: 1, labels: {zone: a}}
- {id: b, range: 1, labels: {zone: b}}
- union: [a, b]
- {select: n + 1 AS n, labels: {zone: c}}`, `{"n":1} {"n":1}`)
	if len(d.ran) != 3 {
		t.Errorf("ran %d stages, want one for each zone", len(d.ran))
	}
}
