// Package serve runs an HTTP server beside the hub that feeds it.
package serve

import (
	"context"
	"errors"
	"net"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"
)

// Beside serves until ctx ends, or the server or the hub fails, and closes ln.
func Beside(ctx context.Context, runHub func(context.Context) error, ln net.Listener, handler http.Handler) error {
	group, ctx := errgroup.WithContext(ctx)
	server := &http.Server{
		Handler:           handler,
		BaseContext:       func(net.Listener) context.Context { return ctx },
		ReadHeaderTimeout: 10 * time.Second,
		WriteTimeout:      time.Minute,
		IdleTimeout:       2 * time.Minute,
	}
	group.Go(func() error { return runHub(ctx) })
	group.Go(func() error {
		<-ctx.Done()
		return server.Close() // requests only read, so none is worth waiting for
	})
	group.Go(func() error {
		if err := server.Serve(ln); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	})
	return group.Wait()
}
