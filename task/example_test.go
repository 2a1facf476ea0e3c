package task_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"os"
	"strings"

	"github.com/sluice/sluice/internal/engine/function"
	"github.com/sluice/sluice/task"
)

// run stands in for a worker. It runs a function over `range: n`, or every
// partition of a source, and prints the rows.
func run(r *task.Registry, kind function.Kind, name, args string, n int64) {
	set, ctx := function.NewSet(r), context.Background()
	signature, err := function.Find([][]byte{set.Catalog()}, kind, name)
	call, argsErr := signature.Call([]byte(args))
	partitions := []function.Partition{{}}
	if err = errors.Join(err, argsErr); err == nil && kind == function.Source {
		partitions, err = set.Partitions(ctx, call)
	}
	for i := 0; err == nil && i < len(partitions); i++ {
		in := function.Input{To: n, Key: partitions[i].Key}
		_, err = set.Run(ctx, call, task.Info{Partition: i, Log: os.Stdout}, in, function.Output{JSON: os.Stdout})
	}
	if err != nil {
		fmt.Println(err)
	}
}

// The function of this job:
//
//	steps:
//	  - range: 3
//	  - call: stars
//	    args: {min_length: 1}
func ExampleRegister() {
	type Args struct{ MinLength int }
	type Number struct{ N int }
	type Bar struct {
		Length int
		Text   string `sluice:"bar"`
	}
	stars := func(_ context.Context, t task.Task[Args], rows iter.Seq[Number], emit func(Bar) error) error {
		for row := range rows {
			if row.N < t.Args.MinLength {
				fmt.Fprintf(t.Log, "partition %d: skipped %d\n", t.Partition, row.N)
			} else if err := emit(Bar{row.N, strings.Repeat("*", row.N)}); err != nil {
				return err
			}
		}
		return nil
	}

	var registry task.Registry
	task.Register(&registry, "stars", stars, task.Version("1"))

	run(&registry, function.Function, "stars", `{"min_length": 1}`, 3)
	run(&registry, function.Function, "stars", `{"length": 1}`, 3)
	// Output:
	// partition 0: skipped 0
	// {"length":1,"bar":"*"}
	// {"length":2,"bar":"**"}
	// function "stars": unknown argument "length": it takes min_length
}

// The source of this job, which reads each shard near its host:
//
//	steps:
//	  - source: shards
//	    args: {hosts: [db1, db2]}
func ExampleRegisterSource() {
	type Args struct{ Hosts []string }
	type Shard struct{ Address string }
	type Row struct {
		Shard   int
		Address string
	}
	list := func(_ context.Context, args Args) (shards []task.Partition[Shard], _ error) {
		for _, host := range args.Hosts {
			shards = append(shards, task.Partition[Shard]{Key: Shard{host + ":5432"}, Hosts: []string{host}})
		}
		return shards, nil
	}
	read := func(_ context.Context, t task.Task[Args], shard Shard, emit func(Row) error) error {
		return emit(Row{t.Partition, shard.Address})
	}

	var registry task.Registry
	task.RegisterSource(&registry, "shards", list, read)

	run(&registry, function.Source, "shards", `{"hosts": ["db1", "db2"]}`, 0)
	// Output:
	// {"shard":0,"address":"db1:5432"}
	// {"shard":1,"address":"db2:5432"}
}

func ExamplePermanent() {
	check := func(context.Context, task.Task[task.None], iter.Seq[task.None], func(task.None) error) error {
		return task.Permanent(errors.New("the licence has expired"))
	}

	var registry task.Registry
	task.Register(&registry, "check", check)

	run(&registry, function.Function, "check", "", 1)
	// Output: function "check": the licence has expired
}
