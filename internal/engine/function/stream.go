package function

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"sync"

	"github.com/sluice/sluice/internal/udf"
)

// sink takes a task's rows.
type sink interface {
	add(row reflect.Value) error
	// finish completes the output and gives its size.
	finish() (int64, error)
	// abandon removes what it can.
	abandon()
}

var errFinished = errors.New("emit was called after the function returned")

// stream is one task's rows, in and out. It opens nothing before it has to. Each
// direction has a lock, as a function may hand either to another goroutine and
// return before that one does.
type stream struct {
	ctx      context.Context
	function *registered

	reading sync.Mutex
	// in holds what is still to be read, after file.
	in      Input
	file    *parquetReader
	readErr error

	sync.Mutex
	out      Output
	sink     sink
	rows     int64
	writeErr error
}

// Next implements udf.Stream.
func (s *stream) Next(row reflect.Value) bool {
	s.reading.Lock()
	defer s.reading.Unlock()
	if s.readErr != nil || s.ctx.Err() != nil {
		return false
	}
	if s.in.From < s.in.To {
		if fields := s.function.Input.Fields; len(fields) > 0 {
			target(row.FieldByIndex(fields[0].Index), fields[0].Type).SetInt(s.in.From)
		}
		s.in.From++
		return true
	}
	ok, err := s.nextFromFiles(row)
	if err != nil {
		s.readErr = s.explain(err)
	}
	return ok
}

func (s *stream) nextFromFiles(row reflect.Value) (ok bool, err error) {
	for {
		if s.file != nil {
			if ok, err := s.file.next(row); ok || err != nil {
				return ok, err
			}
			s.closeFile()
		}
		if len(s.in.Files) == 0 {
			return false, nil
		}
		if s.file, err = openParquet(s.in.Files[0], s.function.Input); err != nil {
			return false, err
		}
		s.in.Files = s.in.Files[1:]
	}
}

func (s *stream) closeFile() {
	if s.file != nil {
		s.file.close()
		s.file = nil
	}
}

// Emit implements udf.Stream.
func (s *stream) Emit(row reflect.Value) error {
	switch {
	case s.writeErr != nil:
		return s.writeErr
	case s.ctx.Err() != nil:
		return context.Cause(s.ctx)
	case len(s.function.Output.Fields) == 0:
		return nil
	}
	if err := s.write(row); err != nil {
		s.writeErr = s.explain(err)
	}
	return s.writeErr
}

func (s *stream) write(row reflect.Value) error {
	s.rows++
	switch {
	case s.sink != nil:
	case s.out.JSON != nil:
		s.sink = newJSONWriter(s.out.JSON, s.function.Output)
	case s.out.Path != "":
		writer, err := createParquet(s.out.Path, s.function.Output)
		if err != nil {
			return err
		}
		s.sink = writer
	default:
		return nil
	}
	return s.sink.add(row)
}

// explain names the function in an error of reading or writing.
func (s *stream) explain(err error) error {
	if _, ok := errors.AsType[udf.PermanentError](err); ok {
		return s.function.failure(err)
	}
	return fmt.Errorf("%s: %w", s.function, err)
}

// finish ends both directions. The stream's own errors come before the
// function's, which may be no more than their echo.
func (s *stream) finish(functionErr error) (Counts, error) {
	s.reading.Lock()
	defer s.reading.Unlock()
	s.Lock()
	defer s.Unlock()
	s.closeFile()
	err := cmp.Or(s.readErr, s.writeErr, functionErr)
	if s.ctx.Err() != nil {
		err = context.Cause(s.ctx)
	}
	s.readErr, s.writeErr = errFinished, errFinished

	counts := Counts{Rows: s.rows}
	if s.sink != nil && err == nil {
		counts.Bytes, err = s.sink.finish()
	}
	if err == nil {
		return counts, nil
	}
	if s.sink != nil {
		s.sink.abandon()
	}
	return Counts{}, err
}

// target gives the place for a value that is not null.
func target(field reflect.Value, t *udf.Type) reflect.Value {
	if !t.Pointer {
		return field
	}
	field.Set(reflect.New(t.Go))
	return field.Elem()
}

// badValue is an error in the data, which another attempt would meet again.
func badValue(format string, args ...any) error {
	return udf.PermanentError{Err: fmt.Errorf(format, args...)}
}
