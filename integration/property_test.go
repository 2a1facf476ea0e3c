package integration

import (
	"bytes"
	"testing"

	"pgregory.net/rapid"

	"github.com/sluice/sluice/client"
	"github.com/sluice/sluice/internal/engine/duck"
	"github.com/sluice/sluice/internal/pipelinetest"
)

// Each installation serves many jobs, so stages are also reused between them.
func TestRandomPipelineEqualsOneQueryOnAnyNumberOfWorkers(t *testing.T) {
	t.Parallel()
	installations := []jobs{startLocal(t, 1), startLocal(t, 2), startLocal(t, 5)}
	ctx := t.Context()
	db, err := duck.Open(ctx, 1<<30, t.TempDir())
	check(t, err)
	t.Cleanup(func() { check(t, db.Close()) })
	rapid.Check(t, func(r *rapid.T) {
		j, pipeline, dir := rapid.SampledFrom(installations).Draw(r, "installation"), pipelinetest.Draw(r), t.TempDir()
		if err := pipeline.WriteFiles(ctx, db, dir); err != nil {
			r.Fatal(err)
		}
		var rows bytes.Buffer
		status, err := j.Run(ctx, client.Job{Document: pipeline.Document, Params: map[string]string{"data": dir}})
		if err == nil {
			err = j.WriteResult(ctx, status, &rows)
		}
		if err == nil {
			err = pipeline.Check(ctx, db, rows.Bytes())
		}
		if err != nil {
			r.Fatalf("%v\n%s", err, pipeline.Document)
		}
	})
}
