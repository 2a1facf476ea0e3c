package embedded

import (
	"cmp"
	"fmt"
	"log/slog"
)

// logger passes the server's log to slog. The server reports a failure to start,
// such as a port in use, only by calling Fatalf.
type logger struct {
	log   *slog.Logger
	fatal chan error
}

func newLogger(log *slog.Logger) logger {
	return logger{log: cmp.Or(log, slog.New(slog.DiscardHandler)).With("from", "nats"), fatal: make(chan error, 1)}
}

func (l logger) Noticef(format string, v ...any) { l.log.Debug(fmt.Sprintf(format, v...)) }
func (l logger) Errorf(format string, v ...any)  { l.log.Error(fmt.Sprintf(format, v...)) }
func (logger) Debugf(string, ...any)             {}
func (logger) Tracef(string, ...any)             {}

func (l logger) Warnf(format string, v ...any) {
	// The generated password is kept in a private file, not in a configuration.
	if text := fmt.Sprintf(format, v...); text != "Plaintext passwords detected, use nkeys or bcrypt" {
		l.log.Warn(text)
	}
}

func (l logger) Fatalf(format string, v ...any) {
	select {
	case l.fatal <- fmt.Errorf(format, v...):
	default:
		l.Errorf(format, v...)
	}
}
