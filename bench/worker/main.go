// Command worker is the benchmarks' worker: the ordinary one, with their Go functions.
package main

import (
	"context"
	"iter"

	"github.com/sluice/sluice/task"
	"github.com/sluice/sluice/worker"
)

type number struct {
	N int64
}

type order struct {
	CustomerID, AmountCents int64
	Status                  string
}

func nothing(context.Context, task.Task[task.None], iter.Seq[number], func(number) error) error {
	return nil
}

// withTax reads and writes every row.
func withTax(_ context.Context, _ task.Task[task.None], orders iter.Seq[order], emit func(order) error) error {
	for o := range orders {
		o.AmountCents += o.AmountCents / 5
		if err := emit(o); err != nil {
			return err
		}
	}
	return nil
}

func main() {
	var functions task.Registry
	task.Register(&functions, "nothing", nothing)
	task.Register(&functions, "with_tax", withTax)
	worker.Main(&functions)
}
