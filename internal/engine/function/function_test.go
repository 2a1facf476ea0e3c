package function

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"iter"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/task"
)

type (
	none   = task.None
	number struct{ N int64 }
)

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// prepared is a set that holds one function.
type prepared struct {
	Signature
	set  *Set
	call Call
}

func prepare[In, Out any](tb testing.TB, f func(rows iter.Seq[In], emit func(Out) error) error, options ...task.Option) prepared {
	tb.Helper()
	var registry task.Registry
	task.Register(&registry, "f", func(_ context.Context, _ task.Task[none], rows iter.Seq[In], emit func(Out) error) error {
		return f(rows, emit)
	}, options...)
	set := NewSet(&registry)
	signature, err := Find([][]byte{nil, set.Catalog()}, Function, "f")
	must(tb, err)
	call, err := signature.Call([]byte("{}"))
	must(tb, err)
	return prepared{signature, set, call}
}

func (p prepared) run(ctx context.Context, in Input, out Output) (Counts, error) {
	return p.set.Run(ctx, p.call, task.Info{}, in, out)
}

func identity[T any](rows iter.Seq[T], emit func(T) error) error {
	for row := range rows {
		if err := emit(row); err != nil {
			return err
		}
	}
	return nil
}

func drain[T any](rows iter.Seq[T], _ func(none) error) error {
	for range rows {
		continue
	}
	return nil
}

func wantFailure(t *testing.T, err error, kind dag.FailureKind, texts ...string) {
	t.Helper()
	failure, ok := errors.AsType[*dag.Failure](err)
	if !ok || failure.Kind != kind {
		t.Fatalf("got %#v, want a failure of kind %d", err, kind)
	}
	for _, text := range texts {
		if !strings.Contains(failure.Message, text) {
			t.Errorf("%q lacks %q", failure.Message, text)
		}
	}
}

func explode() error { panic("boom") }

func TestAFailedTaskLeavesNoOutput(t *testing.T) {
	for _, c := range []struct {
		end   func() error
		kind  dag.FailureKind
		texts []string
	}{
		{explode, dag.Errored, []string{`function "f": panic: boom`, "function.explode", "function_test.go"}},
		{func() error { return errors.New("later") }, dag.Errored, []string{`function "f": later`}},
		{func() error { return fmt.Errorf("a: %w", task.Permanent(errors.New("b"))) }, dag.Fatal, []string{"a: b"}},
	} {
		path := filepath.Join(t.TempDir(), "out")
		f := prepare(t, func(rows iter.Seq[number], emit func(number) error) error {
			return errors.Join(identity(rows, emit), c.end())
		})
		_, err := f.run(t.Context(), Input{To: 3}, Output{Path: path})
		wantFailure(t, err, c.kind, c.texts...)
		if _, err := os.Stat(path); err == nil {
			t.Error("the output is still there")
		}
	}
}

func TestNoRowsMakeNoFile(t *testing.T) {
	folder := filepath.Join(t.TempDir(), "block")
	counts, err := prepare(t, identity[number]).run(t.Context(), Input{}, Output{Path: folder + "/0"})
	must(t, err)
	if _, err := os.Stat(folder); err == nil || counts != (Counts{}) {
		t.Errorf("got %v and a folder", counts)
	}
}

func TestCancellingFailsAFunctionThatDoesNotNotice(t *testing.T) {
	ctx, cancel := context.WithCancelCause(t.Context())
	cause := errors.New("timed out")
	f := prepare(t, func(rows iter.Seq[number], _ func(none) error) error {
		for range rows {
			cancel(cause)
		}
		return nil
	})
	if _, err := f.run(ctx, Input{To: 1 << 62}, Output{}); !errors.Is(err, cause) {
		t.Fatal(err)
	}
}

func TestEmitFromGoroutines(t *testing.T) {
	var kept func(number) error
	f := prepare(t, func(rows iter.Seq[number], emit func(number) error) error {
		var group sync.WaitGroup
		for range 4 {
			group.Go(func() { _ = identity(rows, emit) })
		}
		group.Wait()
		kept = emit
		return nil
	})
	var out bytes.Buffer
	counts, err := f.run(t.Context(), Input{From: 1000, To: 2000}, Output{JSON: &out})
	must(t, err)
	if kept(number{}) == nil {
		t.Error("emit worked after the task")
	}
	for n := 1000; n < 2000; n++ {
		if !strings.Contains(out.String(), fmt.Sprintf("{\"n\":%d}\n", n)) {
			t.Fatalf("%d is missing", n)
		}
	}
	if counts != (Counts{1000, 11_000}) {
		t.Errorf("got %v", counts)
	}
}

func TestWorkersMustAgree(t *testing.T) {
	old, current := prepare(t, identity[number]), prepare(t, identity[number], task.Version("2"))
	_, err := Find([][]byte{old.set.Catalog(), current.set.Catalog()}, Function, "f")
	wantFailure(t, err, dag.Fatal, "the workers differ")
	if _, err := old.set.Run(t.Context(), current.call, task.Info{}, Input{}, Output{}); err == nil {
		t.Error("another version ran")
	}
	_, err = Find([][]byte{old.set.Catalog()}, Source, "f")
	wantFailure(t, err, dag.Fatal, `no worker has the source "f"; they have function f`)
	_, err = Find([][]byte{NewSet(nil).Catalog()}, Function, "f")
	wantFailure(t, err, dag.Fatal, "build a worker")
}

func BenchmarkEmptyTask(b *testing.B) {
	f := prepare(b, drain[number])
	b.ReportAllocs()
	for b.Loop() {
		if _, err := f.run(b.Context(), Input{To: 1}, Output{Path: "unused"}); err != nil {
			b.Fatal(err)
		}
	}
}
