package web

import (
	"bytes"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"slices"

	"github.com/acarl005/stripansi"

	"github.com/sluice/sluice/bus"
	"github.com/sluice/sluice/dag"
)

const (
	// A preview has up to previewRows rows, out of the first previewBytes of a result.
	previewRows, previewBytes = 100, 1 << 20
	maxCell                   = 1000
	// maxLogBytes and maxLogChunks bound the end of a job's logs that is shown.
	maxLogBytes, maxLogChunks = 256 << 10, 200
)

// preview is the start of a result. Cells are text or null, since JavaScript would
// round a large number.
type preview struct {
	Columns  []dag.Column `json:"columns"`
	Rows     [][]*string  `json:"rows"`
	RowCount int          `json:"row_count"`
}

func (s *server) result(r *http.Request, status bus.Status) (preview, error) {
	p := preview{Columns: append([]dag.Column{}, status.Columns...), Rows: [][]*string{}, RowCount: status.RowCount}
	rows := status.Rows
	if status.Result != "" {
		var start head
		if err := s.bus.Results().Get(r.Context(), status.Result, &start); err != nil && !errors.Is(err, errEnough) {
			return p, err
		}
		for line := range bytes.Lines(start[:bytes.LastIndexByte(start, '\n')+1]) {
			rows = append(rows, line)
		}
	}
	for _, row := range rows[:min(len(rows), previewRows)] {
		var values map[string]json.RawMessage
		if err := json.Unmarshal(row, &values); err != nil {
			return p, err
		}
		if len(p.Columns) == 0 { // a large status leaves them out
			for _, name := range slices.Sorted(maps.Keys(values)) {
				p.Columns = append(p.Columns, dag.Column{Name: name})
			}
		}
		cells := make([]*string, len(p.Columns))
		for i, column := range p.Columns {
			cells[i] = cell(values[column.Name])
		}
		p.Rows = append(p.Rows, cells)
	}
	return p, nil
}

func cell(value json.RawMessage) *string {
	var text *string
	if len(value) > 0 && json.Unmarshal(value, &text) != nil {
		text = new(string(value))
	}
	if text != nil {
		*text = clip(*text, maxCell)
	}
	return text
}

var errEnough = errors.New("enough for a preview")

// head is a writer that stops a copy after previewBytes.
type head []byte

func (h *head) Write(p []byte) (int, error) {
	if *h = append(*h, p...); len(*h) >= previewBytes {
		return len(p), errEnough
	}
	return len(p), nil
}

type logPage struct {
	Chunks []logChunk `json:"chunks"`
	// Omitted counts the bytes before the first chunk.
	Omitted int `json:"omitted_bytes"`
	size    int
}

type logChunk struct {
	Task      string `json:"task"`
	Stage     int    `json:"stage"`
	Partition int    `json:"partition"`
	Attempt   int    `json:"attempt"`
	Worker    string `json:"worker"`
	Text      string `json:"text"`
}

func (s *server) logs(r *http.Request, status bus.Status) (logPage, error) {
	page, task := logPage{Chunks: []logChunk{}}, r.FormValue("task")
	now := make(chan struct{})
	close(now)
	err := s.bus.ReadLogs(r.Context(), status.ID, now, func(c bus.LogChunk) error {
		if task == "" || c.Task == task {
			page.add(logChunk{Task: c.Task, Stage: c.Stage, Partition: c.Partition, Attempt: c.Attempt, Worker: c.Worker, Text: string(c.Text)})
		}
		return nil
	})
	// Only now is an escape sequence that was split between chunks whole.
	for i, c := range page.Chunks {
		page.Chunks[i].Text = stripansi.Strip(c.Text)
	}
	return page, err
}

// add joins a chunk to one of the same attempt just before it, which mends a
// character split between them, and lets go of the oldest text beyond the limits.
func (p *logPage) add(c logChunk) {
	p.size += len(c.Text)
	if n := len(p.Chunks); n > 0 && p.Chunks[n-1].Task == c.Task {
		p.Chunks[n-1].Text += c.Text
	} else {
		p.Chunks = append(p.Chunks, c)
	}
	for p.size > maxLogBytes || len(p.Chunks) > maxLogChunks {
		oldest := &p.Chunks[0]
		cut := len(oldest.Text)
		if len(p.Chunks) <= maxLogChunks {
			cut = min(cut, p.size-maxLogBytes)
		}
		p.size, p.Omitted = p.size-cut, p.Omitted+cut
		if oldest.Text = oldest.Text[cut:]; oldest.Text == "" {
			p.Chunks = p.Chunks[1:]
		}
	}
}
