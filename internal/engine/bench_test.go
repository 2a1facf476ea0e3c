package engine_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sluice/sluice/bus"
	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/internal/engine"
)

func (d *driver) plan(b *testing.B, document string) *dag.Plan {
	b.Helper()
	spec, err := bus.Marshal(d.submission(document))
	if err != nil {
		b.Fatal(err)
	}
	round, err := d.Plan(d.ctx, &dag.Planning{Spec: spec, Cluster: d.cluster})
	if err != nil {
		b.Fatal(err)
	}
	return round
}

func BenchmarkPlan(b *testing.B) {
	var chain strings.Builder
	for i := range 4999 {
		fmt.Fprintf(&chain, "\n- select: n + %d AS n", i)
	}
	for name, document := range map[string]string{
		"function":   "\n- {range: 20000, partitions: 20000}\n- call: nothing",
		"aggregate":  "\n- {range: 1000, partitions: 2}\n- {aggregate: count(*) AS c, by: n % 7 AS k}\n- sort: c DESC\n- limit: 3",
		"5000-steps": "\n- range: 1" + chain.String(),
	} {
		b.Run(name, func(b *testing.B) {
			d := newDriver(b)
			for b.Loop() {
				d.plan(b, document)
			}
		})
	}
}

func BenchmarkTask(b *testing.B) {
	for name, step := range map[string]string{"function": "call: nothing", "sql": "filter: n < 0"} {
		b.Run(name, func(b *testing.B) {
			d := newDriver(b)
			datasets := d.plan(b, "\n- {range: 20000, partitions: 20000}\n- "+step).Datasets
			program, err := engine.Load(datasets[len(datasets)-1].Program)
			for i := 0; err == nil && b.Loop(); i++ {
				_, err = d.Run(d.ctx, program, engine.Task{TaskRef: dag.TaskRef{Partition: i % 20000}})
			}
			if err != nil {
				b.Fatal(err)
			}
		})
	}
}

// BenchmarkSpill runs each blocking step on rows of five times the slot's memory.
func BenchmarkSpill(b *testing.B) {
	const rows = "\n- {range: 10000000, partitions: 2}\n- select: n, md5(n::VARCHAR) || repeat('x', 90) AS s\n  id: rows"
	const end = "\n- aggregate: count(*) AS n, max(s) AS s"
	for name, steps := range map[string]string{
		"aggregate": "\n- {aggregate: max(n) AS n, by: s}" + end,
		"join":      "\n- {id: other, select: 'n AS m, s AS t'}\n- {from: rows, join: other, by: {s: t}}" + end,
		"sort":      "\n- sort: s\n- {write: $data/out, mode: overwrite}",
		"one-key":   "\n- select: 0 AS k, n, s\n- {sql: 'FROM input QUALIFY row_number() OVER (PARTITION BY k ORDER BY s) % 2 = 0', by: k}" + end,
		"buckets":   "\n- {repartition: 500, by: s}" + end,
	} {
		b.Run(name, func(b *testing.B) {
			d := newDriver(b, func(o *engine.Options) { o.Memory = 256 << 20 })
			for b.Loop() {
				d.forget(b)
				if _, err := d.run(rows + steps); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(float64(d.metrics.Spilled>>20), "MiB-spilled")
		})
	}
}
