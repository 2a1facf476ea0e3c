package bus

import (
	"strconv"
	"strings"

	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/tracker"
)

// Names derives every subject, stream and bucket of an installation from its
// prefix. Installations with different prefixes can share a NATS account.
type Names string

// DefaultPrefix is the prefix of an installation that sets none.
const DefaultPrefix Names = "sluice"

func (n Names) subject(tail string) string { return string(n) + "." + tail }

func jobToken(id dag.JobID) string { return strconv.FormatUint(uint64(id), 10) }

// LogStream holds the facts.
func (n Names) LogStream() string { return strings.ToUpper(string(n)) }

// EventStream holds batches of events.
func (n Names) EventStream() string { return n.LogStream() + "_EVENTS" }

// outputStream holds what tasks wrote to stderr.
func (n Names) outputStream() string { return n.LogStream() + "_LOGS" }

// scheduleStream holds schedules, and the latest firing of each.
func (n Names) scheduleStream() string { return n.LogStream() + "_SCHEDULES" }

// StatusBucket holds each job's status under its id.
func (n Names) StatusBucket() string { return string(n) + "-jobs" }

// resultBucket holds large results, and the documents of jobs that may be retried.
func (n Names) resultBucket() string { return string(n) + "-results" }

// ObjectBucket holds large messages and durable blocks.
func (n Names) ObjectBucket() string { return string(n) + "-objects" }

// leaseBucket holds the leader's lease.
func (n Names) leaseBucket() string { return string(n) + "-lease" }

// Submit takes job documents.
func (n Names) Submit() string { return n.subject("submit") }

// Cancel takes job ids.
func (n Names) Cancel() string { return n.subject("cancel") }

// Run takes a job document and answers with the job's final status.
func (n Names) Run() string { return n.subject("run") }

// Cluster answers with a [Cluster], as JSON.
func (n Names) Cluster() string { return n.subject("cluster") }

// Events is the subject of the event stream.
func (n Names) Events() string { return n.subject("events") }

// Knock answers a worker with a [Welcome].
func (n Names) Knock() string { return n.subject("knock") }

// Orders carries [Orders] to one worker.
func (n Names) Orders(w tracker.WorkerID) string { return n.subject("orders." + string(w)) }

// Blocks answers a [ChunkRequest] for a block on one worker.
func (n Names) Blocks(w tracker.WorkerID) string { return n.subject("blocks." + string(w)) }

func (n Names) report() string              { return n.subject("report") }
func (n Names) epoch() string               { return n.subject("leader.epoch") }
func (n Names) verdict() string             { return n.subject("leader.fact") }
func (n Names) snapshot() string            { return n.subject("leader.snapshot") }
func (n Names) schedule(name string) string { return n.subject("schedule." + name) }
func (n Names) due(name string) string      { return n.subject("due." + name) }
func (n Names) status(key string) string    { return n.subject("status." + key) }
func (n Names) output(job string) string    { return n.subject("logs." + job) }
