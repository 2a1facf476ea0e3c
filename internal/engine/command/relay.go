package command

import (
	"cmp"
	"errors"
	"io"
	"os"
	"syscall"
	"time"
)

// maxDrain is more than a pipe holds. It ends the reading of a process that
// could not be killed and never stops writing.
const maxDrain = 64 << 20

// relay copies what is written to a pipe. If that fails it closes the pipe, which
// stops the writer.
type relay struct {
	reader, writer *os.File
	done           chan error
}

func startRelay(to io.Writer) (*relay, error) {
	reader, writer, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	r := &relay{reader, writer, make(chan error, 1)}
	go func() {
		_, err := io.Copy(to, reader)
		if errors.Is(err, os.ErrDeadlineExceeded) {
			_, err = io.Copy(to, io.LimitReader(remainder{reader}, maxDrain))
		}
		r.done <- cmp.Or(err, reader.Close())
	}()
	return r, nil
}

// finish copies what is in the pipe now, without waiting for its last writer.
func (r *relay) finish() error {
	_ = r.writer.Close()                     // Nothing was written through this copy.
	_ = r.reader.SetReadDeadline(time.Now()) // The copy may have ended already.
	return <-r.done
}

// remainder reads a non-blocking pipe until it is empty.
type remainder struct {
	pipe *os.File
}

func (r remainder) Read(buffer []byte) (n int, err error) {
	raw, err := r.pipe.SyscallConn()
	if err != nil {
		return 0, err
	}
	if err := raw.Control(func(fd uintptr) { n, err = syscall.Read(int(fd), buffer) }); err != nil {
		return 0, err
	}
	if n == 0 || errors.Is(err, syscall.EAGAIN) {
		return 0, io.EOF
	}
	return max(n, 0), err
}
