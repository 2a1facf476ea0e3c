package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"

	"github.com/sluice/sluice/dag"
)

// Rows gives the result of a job that succeeded, in order. Each row is a JSON
// object, decoded into a T. An error is the last thing that it yields.
func Rows[T any](ctx context.Context, c *Client, status Status) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		result := c.openResult(ctx, status)
		defer func() { _ = result.Close() }() // closing a pipe cannot fail
		for decoder, n := json.NewDecoder(result), 1; ; n++ {
			var row T
			err := decoder.Decode(&row)
			if errors.Is(err, io.EOF) {
				return
			}
			if _, mismatch := errors.AsType[*json.UnmarshalTypeError](err); mismatch {
				err = fmt.Errorf("row %d: %w", n, err)
			}
			if !yield(row, err) || err != nil {
				return
			}
		}
	}
}

// WriteResult copies the result of a job that succeeded to w, as JSON Lines.
func (c *Client) WriteResult(ctx context.Context, status Status, w io.Writer) error {
	if status.State != dag.Succeeded {
		return &JobError{Status: status}
	}
	if status.Result != "" {
		return c.bus.Results().Get(ctx, status.Result, w)
	}
	var lines []byte
	for _, row := range status.Rows {
		lines = append(append(lines, row...), '\n')
	}
	_, err := w.Write(lines)
	return err
}

func (c *Client) openResult(ctx context.Context, status Status) io.ReadCloser {
	r, w := io.Pipe()
	go func() { w.CloseWithError(c.WriteResult(ctx, status, w)) }()
	return r
}
