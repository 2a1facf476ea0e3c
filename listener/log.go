package listener

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
)

// Log is a listener that writes each event as a line of JSON.
type Log struct {
	out     *bufio.Writer
	encoder *json.Encoder
}

// NewLog makes a log that writes to w.
func NewLog(w io.Writer) *Log {
	out := bufio.NewWriterSize(w, 256<<10)
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	return &Log{out: out, encoder: encoder}
}

// OnEvent writes a line, which may be held back until Flush.
func (l *Log) OnEvent(_ context.Context, e Event) error {
	if err := l.encoder.Encode(&e); err != nil {
		return fmt.Errorf("write event %d: %w", e.Seq, err)
	}
	return nil
}

// Flush writes the lines held back.
func (l *Log) Flush() error {
	if err := l.out.Flush(); err != nil {
		return fmt.Errorf("write events: %w", err)
	}
	return nil
}
