package history

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice/dag"
)

// Task is one attempt of one partition.
type Task struct {
	ID           string    `json:"task"`
	Stage        int       `json:"stage"`
	StageAttempt int       `json:"stage_attempt"`
	Partition    int       `json:"partition"`
	Attempt      int       `json:"attempt"`
	Worker       string    `json:"worker"`
	Host         string    `json:"host"`
	Locality     string    `json:"locality"`
	Speculative  bool      `json:"speculative,omitempty"`
	Started      time.Time `json:"started"`
	// Outcome is a [dag.TaskOutcome], "running" or "unknown".
	Outcome string      `json:"outcome"`
	Error   string      `json:"error,omitempty"`
	Metrics dag.Metrics `json:"metrics"`
}

func (j *Job) task(a *attempt) Task {
	return Task{
		ID: a.id, Stage: int(a.stage), StageAttempt: int(a.run), Partition: int(a.partition), Attempt: int(a.number),
		Worker: a.worker.name, Host: a.worker.host, Locality: a.locality.Value(), Speculative: a.speculative,
		Started: j.status.Submitted.Add(a.start), Outcome: a.outcome.Value(), Error: a.err, Metrics: a.metrics,
	}
}

// of gives the attempts of a stage, or with zero of all, in the order they
// began. Those still running are brought up to now.
func (j *Job) of(stage int) []*attempt {
	for _, i := range j.open {
		a := &j.attempts[i]
		a.end = max(j.now, a.start)
		a.metrics.Run = a.end - a.start
	}
	var chosen []*attempt
	for i := range j.attempts {
		if a := &j.attempts[i]; stage == 0 || int(a.stage) == stage {
			chosen = append(chosen, a)
		}
	}
	return chosen
}

// measures holds the metrics of an attempt by their names in JSON.
var measures = map[string]func(*attempt) int64{
	"run_ns":               func(a *attempt) int64 { return int64(a.metrics.Run) },
	"queue_ns":             func(a *attempt) int64 { return int64(a.metrics.Queued) },
	"rows_in":              func(a *attempt) int64 { return a.metrics.RowsIn },
	"bytes_in":             func(a *attempt) int64 { return a.metrics.BytesIn },
	"rows_out":             func(a *attempt) int64 { return a.metrics.RowsOut },
	"bytes_out":            func(a *attempt) int64 { return a.metrics.BytesOut },
	"shuffle_local_bytes":  func(a *attempt) int64 { return a.metrics.ShuffleLocal },
	"shuffle_remote_bytes": func(a *attempt) int64 { return a.metrics.ShuffleRemote },
	"spill_bytes":          func(a *attempt) int64 { return a.metrics.Spilled },
}

// Order compares attempts.
type Order func(a, b *attempt) int

func by[T cmp.Ordered](field func(*attempt) T) Order {
	return func(a, b *attempt) int { return cmp.Compare(field(a), field(b)) }
}

var orders = func() map[string]Order {
	orders := map[string]Order{
		"partition": by(func(a *attempt) int32 { return a.partition }),
		"attempt":   by(func(a *attempt) int32 { return a.number }),
		"started":   by(func(a *attempt) time.Duration { return a.start }),
		"worker":    by(func(a *attempt) string { return a.worker.name }),
		"locality":  by(func(a *attempt) string { return a.locality.Value() }),
		"outcome":   by(func(a *attempt) string { return a.outcome.Value() }),
	}
	for name, measure := range measures {
		orders[name] = by(measure)
	}
	return orders
}()

// ParseOrder reads the name of a field, with a leading "-" for descending order.
func ParseOrder(text string) (Order, error) {
	name, descending := strings.CutPrefix(text, "-")
	order := orders[name]
	switch {
	case order == nil:
		return nil, fmt.Errorf("cannot sort by %.40q: choose one of %s", name, strings.Join(slices.Sorted(maps.Keys(orders)), ", "))
	case descending:
		return func(a, b *attempt) int { return order(b, a) }, nil
	}
	return order, nil
}

// TaskQuery chooses a page of a stage's attempts.
type TaskQuery struct {
	Stage int
	// Outcome, if set, is the only one wanted.
	Outcome       string
	Order         Order
	Offset, Limit int
}

// Tasks gives a page of attempts, and how many there are on all pages.
func (j *Job) Tasks(q TaskQuery) (page []Task, total int) {
	attempts := j.of(q.Stage)
	if q.Outcome != "" {
		attempts = slices.DeleteFunc(attempts, func(a *attempt) bool { return a.outcome.Value() != q.Outcome })
	}
	slices.SortFunc(attempts, func(a, b *attempt) int {
		if c := q.Order(a, b); c != 0 {
			return c
		}
		return cmp.Or(cmp.Compare(a.partition, b.partition), cmp.Compare(a.start, b.start))
	})
	rest := attempts[min(q.Offset, len(attempts)):]
	page = make([]Task, min(q.Limit, len(rest)))
	for i := range page {
		page[i] = j.task(rest[i])
	}
	return page, len(attempts)
}
