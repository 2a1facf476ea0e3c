// Package dag schedules graphs of partitioned datasets. It is a state machine
// with no I/O, clock or goroutine: events go in and actions come out.
//
// The state has two halves. The hard half (jobs, stages, outputs, failure counts
// and the set of workers) follows from facts alone, and is what a [Snapshot]
// holds. The soft half (attempts, queues, bars and timers) belongs to one leader.
// It never changes the hard half except by asking for a fact with [Log], and a
// new leader rebuilds it from what the workers report.
package dag
