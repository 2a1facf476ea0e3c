package engine_test

import (
	"os"
	"testing"

	"pgregory.net/rapid"

	"github.com/sluice/sluice/internal/pipelinetest"
)

func TestMain(m *testing.M) {
	pipelinetest.Seed(40)
	os.Exit(m.Run())
}

func TestPipelinesEqualOneQuery(t *testing.T) {
	d, db := newDriver(t), openDatabase(t)
	rapid.Check(t, func(rt *rapid.T) {
		p := pipelinetest.Draw(rt)
		d.forget(t)
		if err := os.RemoveAll(d.dir); err != nil {
			rt.Fatal(err)
		}
		if err := p.WriteFiles(d.ctx, db, d.dir); err != nil {
			rt.Fatal(err)
		}
		// With little memory, a few rows are planned for as many would be.
		d.cluster.Slots = rapid.IntRange(1, 5).Draw(rt, "slots")
		d.cluster.SlotMemory = rapid.SampledFrom([]int64{4 << 10, 1 << 30, 32 << 10}).Draw(rt, "memory")
		result, err := d.run(string(p.Document))
		if err != nil {
			rt.Fatalf("%v\n%s", err, p.Document)
		}
		if err := p.Check(d.ctx, db, result); err != nil {
			rt.Fatal(err)
		}
	})
}
