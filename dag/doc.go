// Package dag schedules graphs of partitioned datasets. It is a state machine
// with no I/O, clock or goroutine: events go in and actions come out.
package dag
