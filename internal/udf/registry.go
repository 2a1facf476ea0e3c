// Package udf holds users' functions with their Go types erased: package task
// fills a registry, and the engine runs what is in it.
package udf

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
)

// Registry lists functions and sources. I is task.Info, which this package
// cannot import.
type Registry[I any] struct {
	entries []Entry[I]
}

// Entry is a function, or a source if it has List.
type Entry[I any] struct {
	Name, Version      string
	Args, In, Out, Key reflect.Type
	List               func(ctx context.Context, args []byte) ([]Partition, error)
	Run                func(ctx context.Context, call Call[I]) error

	// Add derives these from Args, In and Out.
	ArgNames      []string
	Input, Output *Type
}

// Call is what one task hands to an entry. Args and Key are JSON.
type Call[I any] struct {
	Info      I
	Args, Key []byte
	Stream    Stream
}

// Partition is a part of a source. Key is JSON.
type Partition struct {
	Key            []byte
	Hosts, Workers []string
}

// PermanentError is an error that is not worth retrying.
type PermanentError struct {
	Err error
}

func (e PermanentError) Error() string { return e.Err.Error() }
func (e PermanentError) Unwrap() error { return e.Err }

// Add checks an entry's name and types, and keeps it.
func (r *Registry[I]) Add(e Entry[I]) (err error) {
	if e.Name == "" {
		return errors.New("the name is empty")
	}
	if slices.ContainsFunc(r.entries, func(old Entry[I]) bool { return old.Name == e.Name }) {
		return errors.New("the name is taken")
	}
	if e.ArgNames, err = argNames(e.Args); err != nil {
		return fmt.Errorf("arguments: %w", err)
	}
	if e.Input, err = rowType(e.In); err != nil {
		return fmt.Errorf("input row: %w", err)
	}
	if e.Output, err = rowType(e.Out); err != nil {
		return fmt.Errorf("output row: %w", err)
	}
	if e.Key != nil {
		if err := checkKey(e.Key, map[reflect.Type]bool{}); err != nil {
			return fmt.Errorf("partition key: %w", err)
		}
	}
	r.entries = append(r.entries, e)
	return nil
}

// Entries lists what was added. A nil registry has none.
func (r *Registry[I]) Entries() []Entry[I] {
	if r == nil {
		return nil
	}
	return r.entries
}
