package task

import (
	"context"
	"fmt"
	"iter"
	"reflect"

	"github.com/sluice/sluice/internal/udf"
)

// Registry holds functions and sources by name. The zero value is ready to use,
// and a nil one is empty. Fill it before the worker starts.
type Registry udf.Registry[Info]

// Func turns the rows of one partition into any number of rows.
//
// The input can be ranged over once. It ends early if the task is cancelled or
// a row cannot be read, and the task then fails whatever Func returns. Rows may
// be kept. emit copies its row, is safe for concurrent use, and returns an error
// once there is no point in going on.
type Func[A, In, Out any] func(ctx context.Context, t Task[A], rows iter.Seq[In], emit func(Out) error) error

// Register offers f to `call: name`. It panics if the name is empty or taken,
// or if A, In or Out is not a struct that the package documentation allows.
func Register[A, In, Out any](r *Registry, name string, f Func[A, In, Out], options ...Option) {
	r.add(udf.Entry[Info]{
		Name: name,
		Args: reflect.TypeFor[A](), In: reflect.TypeFor[In](), Out: reflect.TypeFor[Out](),
		Run: func(ctx context.Context, call udf.Call[Info]) error {
			t, err := newTask[A](call)
			if err != nil {
				return err
			}
			return f(ctx, t, udf.Rows[In](call.Stream), udf.Emitter[Out](call.Stream))
		},
	}, options)
}

// Partition is one task's share of a source.
type Partition[K any] struct {
	// Key says what to read. It travels as JSON, so its fields must be exported.
	Key K
	// Hosts and Workers name where reading is cheapest. The task runs elsewhere
	// if none of them is free.
	Hosts, Workers []string
}

// ListFunc divides a source into partitions, when a job is planned.
type ListFunc[A, K any] func(ctx context.Context, args A) ([]Partition[K], error)

// ReadFunc emits the rows of one partition. emit is as for [Func].
type ReadFunc[A, K, Out any] func(ctx context.Context, t Task[A], key K, emit func(Out) error) error

// RegisterSource offers a source to `source: name`. It panics as [Register]
// does, and if JSON would drop a field of K.
func RegisterSource[A, K, Out any](r *Registry, name string, list ListFunc[A, K], read ReadFunc[A, K, Out], options ...Option) {
	r.add(udf.Entry[Info]{
		Name: name,
		Args: reflect.TypeFor[A](), In: reflect.TypeFor[None](), Out: reflect.TypeFor[Out](), Key: reflect.TypeFor[K](),
		List: list.erased,
		Run: func(ctx context.Context, call udf.Call[Info]) error {
			t, err := newTask[A](call)
			if err != nil {
				return err
			}
			key, err := udf.DecodeKey[K](call.Key)
			if err != nil {
				return err
			}
			return read(ctx, t, key, udf.Emitter[Out](call.Stream))
		},
	}, options)
}

func (list ListFunc[A, K]) erased(ctx context.Context, rawArgs []byte) ([]udf.Partition, error) {
	args, err := udf.DecodeArgs[A](rawArgs)
	if err != nil {
		return nil, err
	}
	typed, err := list(ctx, args)
	if err != nil {
		return nil, err
	}
	partitions := make([]udf.Partition, len(typed))
	firstWith := map[string]int{}
	for i, p := range typed {
		key, err := udf.EncodeKey(p.Key)
		if err != nil {
			return nil, err
		}
		// Some types lose fields in JSON, such as a struct that embeds a time.Time.
		if first, seen := firstWith[string(key)]; !seen {
			firstWith[string(key)] = i
		} else if !reflect.DeepEqual(typed[first].Key, p.Key) {
			return nil, Permanent(fmt.Errorf("the keys of partitions %d and %d differ, but both are %.200s in JSON", first, i, key))
		}
		partitions[i] = udf.Partition{Key: key, Hosts: p.Hosts, Workers: p.Workers}
	}
	return partitions, nil
}

func newTask[A any](call udf.Call[Info]) (Task[A], error) {
	args, err := udf.DecodeArgs[A](call.Args)
	return Task[A]{Info: call.Info, Args: args}, err
}

// Option adjusts a registration.
type Option struct {
	version string
}

// Version labels the behaviour of a function or source. A step with
// `cache: true` reuses only rows made by the same version, so change it whenever
// the same input would give other rows.
func Version(version string) Option { return Option{version: version} }

func (r *Registry) add(entry udf.Entry[Info], options []Option) {
	for _, option := range options {
		entry.Version = option.version
	}
	if err := (*udf.Registry[Info])(r).Add(entry); err != nil {
		panic(fmt.Sprintf("task: register %q: %v", entry.Name, err))
	}
}
