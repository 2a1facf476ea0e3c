package engine_test

import (
	"context"
	"iter"
	"os"
	"strings"
	"testing"

	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/task"
)

type number struct{ N int64 }

func registry() *task.Registry {
	r := &task.Registry{}
	task.Register(r, "nothing", func(context.Context, task.Task[task.None], iter.Seq[task.None], func(task.None) error) error {
		return nil
	})
	task.Register(r, "scale", func(_ context.Context, t task.Task[struct{ By int64 }], rows iter.Seq[number], emit func(number) error) error {
		for row := range rows {
			if err := emit(number{row.N * t.Args.By}); err != nil {
				return err
			}
		}
		return nil
	})
	task.RegisterSource(r, "shards", func(_ context.Context, args struct{ Count int64 }) (parts []task.Partition[int64], _ error) {
		for i := range args.Count {
			parts = append(parts, task.Partition[int64]{Key: i, Hosts: []string{"near"}})
		}
		return parts, nil
	}, func(_ context.Context, _ task.Task[struct{ Count int64 }], key int64, emit func(number) error) error {
		return emit(number{key * 10})
	})
	return r
}

func TestJobsWithoutSQLNeedNoDuckDB(t *testing.T) {
	d := newDriver(t)
	d.expect(t, "\n- {range: 3, partitions: 2}", `{"n":0} {"n":1} {"n":2}`)
	d.expect(t, "\n- {range: 4, partitions: 4}\n- call: nothing", ``)
	d.expect(t, "\n- range: 3\n- {call: scale, args: {by: 2}}\n- {call: scale, args: {by: 5}}", `{"n":0} {"n":10} {"n":20}`)
	d.expect(t, "\n- range: 3\n- run: sort -r\n- run: sed 's/$/<\"/'", `{"line":"2<\""} {"line":"1<\""} {"line":"0<\""}`)
	if d.Database() != nil {
		t.Error("DuckDB was opened")
	}
}

func TestFunctionsBetweenSQL(t *testing.T) {
	d := newDriver(t)
	d.expect(t, `
- {range: 6, partitions: 3}
- select: (n % 3)::INTEGER AS N, 'unused' AS other
- {call: scale, args: {by: 2}, by: n}
- repartition: 2
- {call: scale, args: {by: 10}}
- aggregate: sum(n) AS total, count(*) AS n`, `{"total":120,"n":6}`)
	d.expect(t, "\n- {source: shards, args: {count: 3}}\n- aggregate: list(n ORDER BY n) AS l", `{"l":[0,10,20]}`)
	d.expect(t, "\n- {source: shards, args: {count: 0}}\n- aggregate: count(*) AS n", `{"n":0}`)
	d.refuse(t, "\n- range: 1\n- call: scal", `line 4`, "function scale")
}

func TestCommands(t *testing.T) {
	d := newDriver(t)
	d.expect(t, `
- {range: 9, partitions: 3}
- select: n % 3 AS k
- {run: uniq -c | tr -d ' ', by: k, partitions: 2, columns: {counted: INTEGER}}
- sort: counted`, `{"counted":30} {"counted":31} {"counted":32}`)
	d.expect(t, `
- rows: [{a: 1, b: x}, {a: 2}]
- {run: cat, output: jsonl, columns: {a: INTEGER, b: VARCHAR}}`, `{"a":1,"b":"x"} {"a":2,"b":null}`)
	d.expect(t, `
- rows: [{word: a b}, {word: fail}, {word: "$(c)"}]
- {run: 'test "$word" != fail && echo "$SLUICE_PARTITION $word"', each: row, on_error: continue}
- aggregate: list(line ORDER BY line) AS l`, `{"l":["0 a b","2 $(c)"]}`)
	d.expect(t, "\n- {run: exit 1, on_error: continue}\n- aggregate: count(*) AS n", `{"n":0}`)
	d.expect(t, "\n- range: 0\n- {run: exit 1, each: row}", ``)
	d.expect(t, "\n- run: printf 'a\\r\\nb'", `{"line":"a"} {"line":"b"}`)
	if _, err := d.run("\n- range: 1\n- {id: broken, run: exit 3}\n- select: upper(line)"); err == nil ||
		!strings.HasPrefix(err.Error(), `line 4: step "broken"`) {
		t.Errorf("got %v, want the command's step", err)
	}
}

func TestCommandThatRunsOutOfTimeIsTolerable(t *testing.T) {
	d := newDriver(t)
	if err := d.Warm(d.ctx); err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(d.ctx)
	defer cancel()
	d.beforeTask = func() {
		// The first task is stopped, and the next is not.
		if d.ctx = t.Context(); ctx.Err() == nil {
			d.ctx = ctx
			cancel()
		}
	}
	d.expect(t, "\n- {run: sleep 60, on_error: continue}\n- aggregate: count(*) AS n", `{"n":0}`)
}

func TestRowsBelowToleratedFailuresAreNotReused(t *testing.T) {
	d := newDriver(t)
	const document = "\n- {run: exit 1, on_error: continue, cache: true}\n- {id: below, select: upper(line) AS u}\n- repartition: 2"
	d.rows(t, document)
	if d.rows(t, document); !d.runs("below") {
		t.Error("a later job took rows that lack those of a failed task")
	}
}

func TestCommandWithSeveralReadersRunsOnce(t *testing.T) {
	d := newDriver(t)
	d.expect(t, `
- {id: noise, run: 'echo x >> "$data/log"; echo $$'}
- {id: copy, select: line}
- {from: noise, join: copy, by: line}
- aggregate: count(*) AS n`, `{"n":1}`)
	if log := d.read(t, "log"); log != "x\n" {
		t.Errorf("the command ran %d times", len(log)/2)
	}
}

func TestStepsWaitForOthers(t *testing.T) {
	d := newDriver(t)
	d.expect(t, `
- {id: early, range: 3}
- {id: make, from: [], run: 'echo 2 > "$data/made.txt"'}
- {read: $data/made.txt, after: make}
- select: line::BIGINT AS n
- {join: early, by: n}
- {id: saved, write: $data/out}
- {id: again, read: $data/out, after: saved}
- sql: SELECT n, saved.rows FROM again, saved`, `{"n":2,"rows":1}`)
}

func TestPolicies(t *testing.T) {
	d := newDriver(t)
	d.rows(t, "\n- range: 1\n- {run: cat, retries: 0, max_per_worker: 2, labels: {gpu: yes}}")
	var found dag.Policy
	for _, dataset := range d.datasets {
		if dataset.Policy.Needs != nil {
			found = dataset.Policy
		}
	}
	if strings.Join(found.Needs, ", ") != "label gpu=yes, commands" || found.MaxFailures != 1 || found.MaxPerWorker != 2 || !found.NoSpeculation {
		t.Errorf("got the policy %+v", found)
	}
}

func TestOffers(t *testing.T) {
	offers := engine.Offers(engine.Options{Registry: registry(), AllowCommands: true})
	if got := strings.Join(offers, ", "); got != "function nothing, function scale, source shards, commands" {
		t.Errorf("got %s", got)
	}
	d := newDriver(t, func(o *engine.Options) { o.AllowCommands = false })
	if _, err := d.run("\n- run: echo"); err == nil || !strings.Contains(err.Error(), "--allow-commands") {
		t.Errorf("got %v from a worker that runs no commands", err)
	}
}

func TestTasksLeaveNoTemporaryFiles(t *testing.T) {
	var scratch string
	d := newDriver(t, func(o *engine.Options) { scratch = o.Scratch })
	d.rows(t, "\n- {range: 20, partitions: 9}\n- run: cat\n- coalesce: 1\n- select: upper(line) AS u")
	d.refuse(t, "\n- range: 20\n- run: tr 1 x\n- select: line::INTEGER AS n", `step "select-3"`)
	if entries, err := os.ReadDir(scratch); err != nil || len(entries) > 0 {
		t.Errorf("the scratch folder holds %v (%v)", entries, err)
	}
}

func TestLargeTextReachesACommandAsItsRowsWould(t *testing.T) {
	d := newDriver(t)
	lines := strings.Repeat("a \"line\", of text\n\n", 20_000)
	for _, content := range []string{lines, lines + "unended", "\uFEFF" + lines, strings.ReplaceAll(lines, "\n", "\r\n")} {
		d.write(t, "in/a.txt", content)
		d.write(t, "in/b.txt", content)
		for _, source := range []string{"{read: $data/in, partitions: 1}", "{read: $data/in, partitions: 3}", "{read: $data/in, partitions: 1}\n- run: cat"} {
			want := d.rows(t, "\n- "+source+"\n- select: line || '' AS line\n- run: cksum")
			d.expect(t, "\n- "+source+"\n- run: cksum", want)
		}
	}
}
