package worker

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/sluice/sluice/bus"
)

// Of an attempt's log, the head is stored as it is written, and the tail when the
// attempt ends. What lies between is only counted.
const (
	logHead, logTail = 128 << 10, 32 << 10
	logDelay         = 200 * time.Millisecond
)

// taskLog sends an attempt's stderr to the log stream.
type taskLog struct {
	worker  *worker
	attempt attempt

	mu           sync.Mutex
	unsent, tail []byte
	written      int
	timer        *time.Timer
}

func (l *taskLog) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	head := min(len(p), max(logHead-l.written, 0))
	l.unsent, l.tail = append(l.unsent, p[:head]...), append(l.tail, p[head:]...)
	if len(l.tail) > 2*logTail {
		l.tail = append(l.tail[:0], l.tail[len(l.tail)-logTail:]...)
	}
	l.written += len(p)
	if l.timer == nil && head > 0 {
		l.timer = time.AfterFunc(logDelay, func() {
			l.mu.Lock()
			defer l.mu.Unlock()
			l.timer = nil
			l.send()
		})
	}
	return len(p), nil
}

// close stores the rest, so that a job's logs are whole by the time it ends.
func (l *taskLog) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.timer != nil {
		l.timer.Stop()
	}
	tail := l.tail[max(len(l.tail)-logTail, 0):]
	if omitted := l.written - logHead - len(tail); omitted > 0 {
		l.unsent = fmt.Appendf(l.unsent, "\n[%d bytes omitted]\n", omitted)
	}
	l.unsent = append(l.unsent, tail...)
	l.send()
}

// send keeps what it could not store, for the next time.
func (l *taskLog) send() {
	if len(l.unsent) == 0 {
		return
	}
	w, task := l.worker, l.attempt.task
	chunk := bus.LogChunk{Stage: l.attempt.Stage, Partition: task.Partition, Attempt: task.Number, Task: task.Attempt.String(), Worker: w.Name, Text: l.unsent}
	if err := w.bus.AppendLog(context.WithoutCancel(w.ctx), l.attempt.Job, chunk); err != nil {
		w.log.Warn("a task's log was not stored", "job", l.attempt.Job, "error", err)
		return
	}
	l.unsent = nil
}
