package engine_test

import (
	"fmt"
	"testing"
)

// pieceKinds counts the last job's pieces that are inline, and those that are files.
func (d *driver) pieceKinds() (inline, files int) {
	for _, dataset := range d.ran {
		for _, piece := range d.stored[dataset.Key] {
			if piece.Inline != "" {
				inline++
			} else {
				files++
			}
		}
	}
	return inline, files
}

func TestOnlyTinyBlocksThatNobodyAskedToKeepAreInline(t *testing.T) {
	for step, want := range map[string][2]int{
		"{range: 100, partitions: 2}, {repartition: 2}":     {4, 0},
		"{range: 100000, partitions: 2}, {repartition: 2}":  {0, 4},
		"{range: 100, partitions: 2, cache: true}":          {0, 2},
		"{range: 100, partitions: 2, checkpoint: true}":     {0, 2},
		"{range: 500, partitions: 500}, {limit: 100000000}": {0, 500},
	} {
		d := newDriver(t)
		d.rows(t, "steps: ["+step+"]")
		if inline, files := d.pieceKinds(); [2]int{inline, files} != want {
			t.Errorf("%s: %d pieces are inline and %d are files, want %v", step, inline, files, want)
		}
	}
}

func TestDealingInlineRowsKeepsTheirValues(t *testing.T) {
	for _, value := range []string{
		"n % 2 = 0", "n::INT - 5", "n + 9007199254740993", "(n / 3)::FLOAT", "if(n = 1, 'nan'::DOUBLE, -0.0::DOUBLE * n)", "repeat('é', n)",
		"repeat('\\x00\\xff', n)::BLOB", "if(n = 1, 'infinity', DATE '1969-12-25' + n::INT)", "TIMESTAMP '1969-12-31 23:59:59.999995' + to_microseconds(n)",
		"n::HUGEINT << 100", "[n]",
	} {
		d := newDriver(t)
		const job = "\n- {range: 12, partitions: 2}\n- select: |\n    n, if(n = 7, NULL, %s) AS v\n%s- select: n, typeof(v) AS type, v::VARCHAR AS v\n- sort: n"
		want := d.rows(t, fmt.Sprintf(job, value, ""))
		if got := d.rows(t, fmt.Sprintf(job, value, "- repartition: 3\n- repartition: 2\n- repartition: 5\n")); got != want {
			t.Errorf("%s:\n%s\nwant\n%s", value, got, want)
		}
	}
}

func TestTasksThatShareAPreparedStatementKeepTheirOwnRows(t *testing.T) {
	d := newDriver(t)
	d.expect(t, "\n- {range: 1000, partitions: 40}\n- filter: n % 333 = 1", `{"n":1} {"n":334} {"n":667}`)
	d.expect(t, "\n- {range: 30, partitions: 40}\n- aggregate: sum(n) AS n", `{"n":435}`)
	d.refuse(t, "\n- {range: 1000, partitions: 40}\n- filter: n > 0\n- select: (n * n)::SMALLINT AS square", "select-3", "33124")
}
