package write

import (
	"errors"
	"io/fs"
	"time"
)

const flushInterval = 20 * time.Millisecond

// flushBehind syncs a file again and again while it is written, until stop is called.
// The disk then works beside the task, and leaves little for the sync that counts.
//
// A failed write is reported to only one descriptor that was opened after it, so stop
// gives the first error.
func flushBehind(path string) (stop func() error) {
	done, failed := make(chan struct{}), make(chan error, 1)
	go func() {
		var err error
		for ticks := time.Tick(flushInterval); err == nil || errors.Is(err, fs.ErrNotExist); {
			select {
			case <-done:
				failed <- nil
				return
			case <-ticks:
				err = syncPath(path)
			}
		}
		failed <- err
	}()
	return func() error {
		close(done)
		return <-failed
	}
}
