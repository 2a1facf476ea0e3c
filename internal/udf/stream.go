package udf

import (
	"iter"
	"reflect"
	"sync"
)

// Stream is the engine's end of a task's rows. It remembers its own errors.
type Stream interface {
	// Next overwrites every column of row, sharing no memory with earlier rows,
	// and reports whether there was one.
	Next(row reflect.Value) bool
	// Emit copies row. The caller holds the lock.
	Emit(row reflect.Value) error
	sync.Locker
}

// Rows gives the input of a stream as values of T.
func Rows[T any](s Stream) iter.Seq[T] {
	return func(yield func(T) bool) {
		row := new(T)
		value := reflect.ValueOf(row).Elem()
		for s.Next(value) {
			if !yield(*row) {
				return
			}
		}
	}
}

// Emitter gives a function that emits values of T, from any goroutine.
func Emitter[T any](s Stream) func(T) error {
	row := new(T)
	return func(next T) error {
		s.Lock()
		defer s.Unlock()
		*row = next
		return s.Emit(reflect.ValueOf(row).Elem())
	}
}
