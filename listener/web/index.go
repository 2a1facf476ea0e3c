package web

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/acarl005/stripansi"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/bus"
	"github.com/sluice/sluice/dag"
)

const (
	// maxIndexed bounds the list of jobs. Older ones still open by their id.
	maxIndexed = 200_000
	// maxReason is how much of an error, or of a reason to wait, the list shows.
	maxReason = 200
)

var jobStates = []dag.State{dag.Queued, dag.Running, dag.Succeeded, dag.Failed, dag.Cancelled}

// jobLine is a job in the list.
type jobLine struct {
	ID        dag.JobID `json:"id"`
	Name      string    `json:"name"`
	Pool      string    `json:"pool,omitempty"`
	State     dag.State `json:"state"`
	Error     string    `json:"error,omitempty"`
	Waiting   string    `json:"waiting,omitempty"`
	Submitted time.Time `json:"submitted"`
	Ended     time.Time `json:"ended,omitzero"`
	Stages    progress  `json:"stages"`
	Tasks     progress  `json:"tasks"`
	revision  uint64
}

type progress struct {
	Total   int `json:"total"`
	Done    int `json:"done"`
	Running int `json:"running"`
	Skipped int `json:"skipped"`
}

func summarise(s *bus.Status) *jobLine {
	line := &jobLine{
		ID: s.ID, Name: s.Name, Pool: s.Pool, State: s.State, Submitted: s.Submitted, Ended: s.Ended,
		Error: clip(stripansi.Strip(s.Error), maxReason), Waiting: clip(s.Waiting, maxReason), Stages: progress{Total: len(s.Stages)},
	}
	for _, stage := range s.Stages {
		line.Tasks.Total += stage.Tasks
		switch stage.State {
		case dag.Skipped:
			line.Stages.Skipped++
			line.Tasks.Skipped += stage.Tasks
			continue
		case dag.Succeeded:
			line.Stages.Done++
		case dag.Running:
			line.Stages.Running++
		default:
		}
		line.Tasks.Done += stage.Done
		line.Tasks.Running += stage.Running
	}
	return line
}

func clip(text string, size int) string {
	if len(text) <= size {
		return text
	}
	return strings.ToValidUTF8(text[:size], "") + "…"
}

// index mirrors the status bucket in brief, so that a filter need not read it all.
// Each request first reads what has changed since the last.
type index struct {
	bus *bus.Bus
	// turn is a lock that a request can give up waiting for.
	turn chan struct{}
	// created identifies the bucket, and revision is how far it has been read.
	created  time.Time
	revision uint64
	// lines is in order of id. A line is replaced, never changed.
	lines []*jobLine
}

func newIndex(b *bus.Bus) *index { return &index{bus: b, turn: make(chan struct{}, 1)} }

// current gives every job, oldest first.
func (x *index) current(ctx context.Context) ([]*jobLine, error) {
	select {
	case x.turn <- struct{}{}:
		defer func() { <-x.turn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	switch err := x.refresh(ctx); {
	case errors.Is(err, jetstream.ErrBucketNotFound):
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("read the list of jobs: %w", err)
	}
	return slices.Clone(x.lines), nil
}

func (x *index) refresh(ctx context.Context) error {
	bucket, err := x.bus.JS.KeyValue(ctx, x.bus.Names.StatusBucket())
	if err != nil {
		return err
	}
	status, err := bucket.Status(ctx)
	if err != nil {
		return err
	}
	stream := status.(*jetstream.KeyValueBucketStatus).StreamInfo()
	if !stream.Created.Equal(x.created) {
		x.created, x.revision, x.lines = stream.Created, 0, nil
	}
	// Nothing announces that a status has expired.
	x.lines = slices.DeleteFunc(x.lines, func(l *jobLine) bool { return l.revision < stream.State.FirstSeq })
	if x.revision >= stream.State.LastSeq {
		return nil
	}
	watcher, err := bucket.WatchAll(ctx, jetstream.ResumeFromRevision(x.revision+1))
	if err != nil {
		return err
	}
	defer func() {
		_ = watcher.Stop()            // otherwise its consumer expires
		for range watcher.Updates() { // frees the watcher if its channel is full
		}
	}()
	for entry := range watcher.Updates() {
		if entry == nil {
			return nil
		}
		x.apply(entry)
	}
	return cmp.Or(ctx.Err(), errors.New("the connection has closed"))
}

func (x *index) apply(entry jetstream.KeyValueEntry) {
	x.revision = entry.Revision()
	id, err := bus.ParseJobID(entry.Key())
	if err != nil {
		return
	}
	i, found := slices.BinarySearchFunc(x.lines, id, func(l *jobLine, id dag.JobID) int { return cmp.Compare(l.ID, id) })
	if found {
		x.lines = slices.Delete(x.lines, i, i+1)
	}
	var status bus.Status
	if json.Unmarshal(entry.Value(), &status) != nil || status.ID != id { // deleted, or junk
		return
	}
	line := summarise(&status)
	line.revision = entry.Revision()
	if x.lines = slices.Insert(x.lines, i, line); len(x.lines) > maxIndexed {
		x.lines = x.lines[1:]
	}
}

type jobList struct {
	Now time.Time `json:"now"`
	// States counts the jobs that match q, and Total those that match state too.
	States map[dag.State]int `json:"states"`
	Total  int               `json:"total"`
	Jobs   []*jobLine        `json:"jobs"`
}

func (s *server) jobs(r *http.Request) (jobList, error) {
	list := jobList{Now: time.Now().UTC(), States: map[dag.State]int{}, Jobs: []*jobLine{}}
	n := numbers{request: r}
	offset, limit := n.page()
	search, state := strings.ToLower(strings.TrimSpace(r.FormValue("q"))), dag.State(r.FormValue("state"))
	if n.err != nil {
		return list, n.err
	}
	if state != "" && !slices.Contains(jobStates, state) {
		return list, badRequest(fmt.Errorf("state must be one of %v, not %.40q", jobStates, state))
	}
	lines, err := s.index.current(r.Context())
	id, _ := strconv.ParseUint(search, 10, 64) // no job has id zero
	for _, line := range slices.Backward(lines) {
		if search != "" && line.ID != dag.JobID(id) && !strings.Contains(strings.ToLower(line.Name), search) {
			continue
		}
		if list.States[line.State]++; state != "" && line.State != state {
			continue
		}
		if list.Total++; list.Total > offset && len(list.Jobs) < limit {
			list.Jobs = append(list.Jobs, line)
		}
	}
	return list, err
}
