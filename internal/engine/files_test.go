package engine_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/job"
	"github.com/sluice/sluice/internal/remote/remotetest"
)

func TestLateRowsWidenTheSchema(t *testing.T) {
	d := newDriver(t)
	d.write(t, "late.csv", "v\n"+strings.Repeat("1\n", 600_000)+"1.5\n"+strings.Repeat("1\n", 600_000))
	d.expect(t, `
- {id: first, range: 1}
- {write: $data/log, mode: append}
- {read: $data/late.csv, partitions: 2}
- aggregate: sum(v) AS total`, `{"total":1200001.5}`)
	if d.rounds < 3 {
		t.Errorf("the job took %d rounds, so its guess was right and this test proves nothing", d.rounds)
	}
	d.expect(t, "\n- read: $data/log\n- aggregate: count(*) AS writes", `{"writes":1}`)

	plain := strings.Repeat(`{"a":1,"s":{"x":1}}`+"\n", 100_000)
	d.write(t, "late.jsonl", plain+`{"a":2,"b":"new","s":{"x":1,"y":7}}`+"\n"+plain)
	d.expect(t, "\n- read: $data/late.jsonl\n- aggregate: count(b) AS b, max(s.y) AS y", `{"b":1,"y":7}`)
	d.expect(t, "\n- read: $data/late.jsonl\n- filter: a = 2\n- select: '* EXCLUDE (a)'", `{"s":{"x":1,"y":7},"b":"new"}`)
	d.expect(t, "\n- read: $data/late.jsonl\n- repartition: 2\n- aggregate: sum(s.x) AS x", `{"x":200001}`)
	d.refuse(t, "\n- read: $data/late.jsonl\n- select: nowhere", `"nowhere"`)
}

func TestFileThatChangesIsReadAgain(t *testing.T) {
	d := newDriver(t)
	changes := 1
	d.write(t, "a.txt", "old\n")
	d.beforeTask = func() {
		if changes--; changes >= 0 {
			d.write(t, "a.txt", strings.Repeat("+", changes)+"newer\n")
		}
	}
	d.expect(t, "\n- read: $data/a.txt", `{"line":"newer"}`)
	changes = 100
	d.refuse(t, "\n- read: $data/a.txt", "a.txt", "started over")
}

func TestJobDoesNotReadItsOutputAsItsInput(t *testing.T) {
	d := newDriver(t)
	bucket := remotetest.NewS3(t).Use(t).URL
	for _, path := range []string{"$data/a.txt", bucket + "/a.txt", bucket + "/folder/"} {
		d.rows(t, "\n- rows: [{line: old}]\n- write: "+path)
		d.refuse(t, fmt.Sprintf(`
- {id: input, read: "%[1]s"}
- select: upper(line) AS line
- {id: replace, write: "%[1]s", mode: overwrite}
- {from: input, select: line, after: replace}`, path), `"replace" changed these files`)
	}
}

func TestNoFilesHaveTheColumnsThatAreExpected(t *testing.T) {
	d := newDriver(t)
	d.expect(t, `
- {id: names, rows: [{id: 1, name: one}]}
- {read: $data/*.csv, allow_empty: true}
- filter: amount > 3 AND lower(kind) = 'a'
- {join: names, by: id}
- aggregate: count(*) AS n, sum(amount) AS total`, `{"n":0,"total":null}`)
	d.expect(t, "\n- {read: $data/*.csv, allow_empty: true}\n- repartition: 2", ``)
}

func TestRejects(t *testing.T) {
	d := newDriver(t)
	d.write(t, "in.csv", "a,b\n1,x\nbad,y\n3,z\n")
	const document = "\n- {read: $data/in.csv, columns: {a: INTEGER}, rejects: $data/bad.csv%s}\n- aggregate: count(b) AS n"
	d.expect(t, fmt.Sprintf(document, ""), `{"n":2}`)
	if bad := d.read(t, "bad.csv"); d.summary.Rejected != 1 || !strings.Contains(bad, "in.csv,3,a,") {
		t.Errorf("counted %d rejects and wrote %q", d.summary.Rejected, bad)
	}
	d.refuse(t, fmt.Sprintf(document, ", max_rejects: 0"), "max_rejects is 0", "bad.csv")
}

func TestHostsReadTheirOwnFiles(t *testing.T) {
	d := newDriver(t)
	d.write(t, "a.txt", "x\n")
	d.expect(t, "\n- {read: $data/a.txt, hosts: all}\n- {run: echo $host $line, each: row}", `{"line":"h x"}`)
	if fmt.Sprint(d.summary.Hosts) != "[h]" {
		t.Errorf("got the hosts %v", d.summary.Hosts)
	}
	for key, dataset := range d.datasets {
		if dataset.Deps == nil && fmt.Sprint(dataset.Pinned) != "[h]" {
			t.Errorf("the dataset %s is pinned to %v", key, dataset.Pinned)
		}
	}
}

func TestWrites(t *testing.T) {
	d := newDriver(t)
	const sorted = "\n- {range: 5, partitions: 3}\n- {sort: n DESC, partitions: 3}\n- write: $data/sorted.csv"
	row := fmt.Sprintf(`{"path":"%s/sorted.csv","rows":5}`, d.dir)
	d.expect(t, sorted, row)
	if got := d.read(t, "sorted.csv"); got != "n\n4\n3\n2\n1\n0\n" {
		t.Errorf("wrote %q", got)
	}
	d.salt = "job-1"
	if d.expect(t, sorted, row); d.runs("sort-2") {
		t.Error("a retry computed what was committed")
	}
	if d.refuse(t, sorted, "sorted.csv", "line 5"); d.ran != nil {
		t.Error("stages ran for a destination that exists")
	}

	const days = "\n- rows: %s\n- {write: $data/days, partition_by: day, mode: overwrite}"
	d.rows(t, fmt.Sprintf(days, "[{day: 1, v: old}, {day: 2, v: old}]"))
	d.rows(t, fmt.Sprintf(days, "[{day: 2, v: new}]"))
	d.expect(t, "\n- read: $data/days\n- sort: day\n- select: v", `{"v":"old"} {"v":"new"}`)

	d.rows(t, "\n- {range: 2, partitions: 2}\n- aggregate: sum(9007199254740993::BIGINT * n) AS s\n- write: $data/sum")
	d.expect(t, "\n- read: $data/sum", `{"s":9007199254740993}`)
}

func TestFailedWriteLeavesNothing(t *testing.T) {
	d := newDriver(t)
	d.refuse(t, "\n- {range: 2, partitions: 2}\n- select: 1 // (1 - n) AS v\n- write: $data/out", `step "select-2"`, "zero")
	if entries, err := os.ReadDir(d.dir); err != nil || len(entries) > 0 {
		t.Errorf("the folder holds %v (%v)", entries, err)
	}
}

func TestStageOfAnotherVersionIsPlannedAgain(t *testing.T) {
	d := newDriver(t)
	d.foreign = 1
	d.expect(t, "\n- range: 1", `{"n":0}`)
	d.foreign = 100
	d.refuse(t, "\n- range: 1", "one version on all workers")
}

func TestReuse(t *testing.T) {
	d := newDriver(t)
	d.write(t, "a.txt", "a\n")
	// A file that has only just changed could change again without a sign.
	settled := func(document string) {
		for deadline := time.Now().Add(10 * time.Second); time.Now().Before(deadline); {
			if d.rows(t, document); !d.runs("first") {
				return
			}
		}
		t.Fatal("the file's stage is never reused")
	}
	const counted = "\n- {id: first, read: $data/a.txt}\n- repartition: 2\n- select: upper(line) AS u"
	settled(counted)
	d.write(t, "a.txt", "b\n")
	d.expect(t, counted, `{"u":"B"}`)

	for step, reused := range map[string]bool{
		"select: n + 1 AS n": true, "select: random() AS n": false, "select: now() AS n": false, "run: cat": false,
		"call: scale": false, "sql: FROM input USING SAMPLE 1": false, "select: '(SELECT uuid() || n) AS n'": false,
		"run: cat, cache: true": true, "select: random() AS n, cache: true": true,
	} {
		document := "\n- range: 2\n- {id: first, " + step + "}\n- repartition: 2"
		d.rows(t, document)
		if d.rows(t, document); d.runs("first") == reused {
			t.Errorf("%s: reused is %v", step, !reused)
		}
		if d.rows(t, "reuse: false\nsteps:"+document); !d.runs("first") {
			t.Errorf("%s: reused against the job's wish", step)
		}
	}
}

func TestCachedCommandFollowsItsFiles(t *testing.T) {
	d := newDriver(t)
	const document = "\n- {run: 'cat \"$data/script\"', files: [$data/script], cache: true}"
	d.write(t, "script", "1\n")
	d.expect(t, document, `{"line":"1"}`)
	d.write(t, "script", "2\n")
	d.expect(t, document, `{"line":"2"}`)
}

func TestVolatileStepsAreTheirOwn(t *testing.T) {
	d := newDriver(t)
	d.expect(t, `
- {id: one, range: 1}
- {id: a, select: uuid() AS u}
- {id: b, from: one, select: uuid() AS u}
- {id: a2, from: a, select: u}
- union: [a, a2, b]
- aggregate: count(DISTINCT u) AS n`, `{"n":2}`)
}

func TestRerunGivesTheSameBytes(t *testing.T) {
	d := newDriver(t)
	pieces := func() (contents []string) {
		d.forget(t)
		d.rows(t, "\n- {range: 50000, partitions: 2}\n- {aggregate: avg(n) AS a, by: (n % 999)::VARCHAR AS k, partitions: 3}\n- repartition: 2\n- limit: 1")
		for _, dataset := range d.ran {
			for _, piece := range d.stored[dataset.Key] {
				content, err := os.ReadFile(piece.Path)
				if err != nil && piece.Inline == "" {
					t.Fatal(err)
				}
				contents = append(contents, string(dataset.Key), string(content)+piece.Inline)
			}
		}
		return contents
	}
	if a, b := pieces(), pieces(); len(a) < 12 || strings.Join(a, "") != strings.Join(b, "") {
		t.Errorf("%d pieces differ from %d", len(a)/2, len(b)/2)
	}
}

func TestRootsConfineJobs(t *testing.T) {
	root := t.TempDir()
	d := newDriver(t, func(o *engine.Options) { o.Roots = []string{root} })
	d.write(t, "outside.csv", "a\n1\n")
	d.refuse(t, "\n- read: $data/outside.csv", "outside.csv")
	d.refuse(t, "\n- range: 1\n- write: $data/out", "out")
	d.dir = root
	d.write(t, "inside.csv", "a\n1\n2\n")
	d.rows(t, "\n- {read: $data/inside.csv, split_size: 2}\n- repartition: 2\n- run: cat\n- write: $data/out")
	d.expect(t, "\n- read: $data/out\n- sort: line", `{"line":"1"} {"line":"2"}`)
	if _, err := d.Database().ExecContext(d.ctx, "FROM read_text('"+filepath.Join(t.TempDir(), "*")+"')"); err == nil {
		t.Error("DuckDB can look outside the roots")
	}
}

func TestMistakesAreProblems(t *testing.T) {
	d := newDriver(t)
	_, err := d.Explain(d.ctx, d.submission("\n- range: 1\n- select: m"), d.cluster)
	var problems job.Problems
	var failure *dag.Failure
	if !errors.As(err, &problems) || problems[0].Step != "select-2" || !errors.As(err, &failure) || failure.Kind != dag.Fatal {
		t.Errorf("got %#v", err)
	}
}

func TestExplainLeavesOutWhatOnlyRunningCanTell(t *testing.T) {
	d := newDriver(t)
	explanation, err := d.Explain(d.ctx, d.submission("\n- range: 1\n- {id: w, write: $data/out}\n- {read: $data/out, after: w}\n- select: n"), d.cluster)
	if err != nil || len(explanation.Stages) != 1 || !explanation.Steps[3].Deferred {
		t.Errorf("got %+v, %v", explanation, err)
	}
	if entries, err := os.ReadDir(d.dir); err != nil || len(entries) > 0 {
		t.Errorf("explaining left %v (%v)", entries, err)
	}
}
