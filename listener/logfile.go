package listener

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"github.com/gofrs/flock"

	"github.com/sluice/sluice/bus"
)

const (
	// lineStart is how every line of a log begins.
	lineStart = `{"seq":`
	// longestLine exceeds the largest event, even with every byte escaped.
	longestLine = 4 << 20
)

var errNotALog = errors.New("it holds something other than events, so choose another file")

// LogFile is a [Log] that appends to a file. With Last as Options.After, a hub
// goes on where the file ends, so no crash repeats a line or leaves one torn.
type LogFile struct {
	*Log
	// Last is the position of the file's last event when it was opened, if any.
	Last bus.EventPosition
	file *os.File
	// lock is nil for a pipe or a device.
	lock *flock.Flock
}

// OpenLog opens or creates a log file, and removes a line that a crash cut short.
// It refuses a file that is being written, or that holds anything else.
func OpenLog(path string) (*LogFile, error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
	if err != nil {
		return nil, err
	}
	l := &LogFile{Log: NewLog(file), file: file}
	if err := l.resume(path); err != nil {
		return nil, errors.Join(fmt.Errorf("cannot log to %s: %w", path, err), l.Close())
	}
	return l, nil
}

// CreateLog is OpenLog that empties the file of earlier events.
func CreateLog(path string) (*LogFile, error) {
	l, err := OpenLog(path)
	if err != nil || l.lock == nil {
		return l, err
	}
	if err := l.file.Truncate(0); err != nil {
		return nil, errors.Join(err, l.Close())
	}
	l.Last = bus.EventPosition{}
	return l, nil
}

func (l *LogFile) resume(path string) error {
	if info, err := l.file.Stat(); err != nil || !info.Mode().IsRegular() {
		return err
	}
	l.lock = flock.New(path)
	switch locked, err := l.lock.TryLock(); {
	case err != nil:
		return err
	case !locked:
		return errors.New("another listener is writing to it")
	}
	tail, size, err := readTail(path, 2*longestLine)
	if err != nil {
		return err
	}
	whole := bytes.LastIndexByte(tail, '\n') + 1
	torn := tail[whole:]
	if n := min(len(torn), len(lineStart)); string(torn[:n]) != lineStart[:n] || len(torn) > longestLine {
		return errNotALog
	}
	if lines := bytes.TrimSpace(tail[:whole]); len(lines) > 0 {
		var last Event
		if err := json.Unmarshal(lines[bytes.LastIndexByte(lines, '\n')+1:], &last); err != nil || last.Seq == 0 || last.Type == "" {
			return errNotALog
		}
		l.Last = last.Position()
	}
	return l.file.Truncate(size - int64(len(torn)))
}

// readTail gives up to limit bytes from the end of a file, and the file's size.
func readTail(path string, limit int64) (tail []byte, size int64, err error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, 0, err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	info, err := file.Stat()
	if err != nil {
		return nil, 0, err
	}
	tail = make([]byte, min(info.Size(), limit))
	_, err = file.ReadAt(tail, info.Size()-int64(len(tail)))
	return tail, info.Size(), err
}

// Close syncs and closes the file. The hub has flushed all that it counts as
// delivered.
func (l *LogFile) Close() error {
	if l.lock == nil {
		return l.file.Close()
	}
	return errors.Join(l.file.Sync(), l.file.Close(), l.lock.Unlock())
}
