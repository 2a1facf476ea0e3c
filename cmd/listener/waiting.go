package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/sluice/sluice/bus"
)

// serving is connected for a command that serves HTTP on ln. Until NATS is there,
// visitors are told so, rather than left hanging.
func (s session) serving(ctx context.Context, ln net.Listener, use func(*bus.Bus) error) error {
	// A server closes its listener, so the stand-in gets a duplicate.
	twin, err := duplicate(ln)
	if err != nil {
		return err
	}
	standIn := &http.Server{Handler: http.HandlerFunc(notYet), ReadHeaderTimeout: 10 * time.Second}
	go func() { _ = standIn.Serve(twin) }() // it ends with Close
	defer func() { _ = standIn.Close() }()
	return s.connected(ctx, true, func(b *bus.Bus) error {
		_ = standIn.Close() // a visitor who is cut off comes again
		return use(b)
	})
}

func notYet(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Refresh", "1")
	http.Error(w, "No scheduler is running yet. Start one with 'scheduler', and this page will follow.", http.StatusServiceUnavailable)
}

func duplicate(ln net.Listener) (net.Listener, error) {
	tcp, ok := ln.(*net.TCPListener)
	if !ok {
		return nil, fmt.Errorf("%s is not a TCP address", ln.Addr())
	}
	file, err := tcp.File()
	if err != nil {
		return nil, err
	}
	twin, err := net.FileListener(file)
	return twin, errors.Join(err, file.Close())
}
