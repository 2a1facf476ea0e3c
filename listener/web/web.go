// Package web serves Sluice's web UI, and the same data as JSON. It only reads.
//
// A job's state comes from the status bucket, its tasks from a replay of the event
// stream, and workers from the scheduler, each when a page asks. So there is
// nothing to switch on beforehand, and a gap in events cannot falsify a state.
package web

import (
	"cmp"
	"context"
	"embed"
	"errors"
	"fmt"
	"net"
	"net/http"

	"github.com/sluice/sluice/bus"
	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/listener"
	"github.com/sluice/sluice/listener/internal/history"
	"github.com/sluice/sluice/listener/internal/serve"
)

// DefaultAddress is where the UI listens unless told otherwise.
const DefaultAddress = "127.0.0.1:4040"

// ErrNeedsToken refuses to show jobs to a network without a token.
var ErrNeedsToken = errors.New("listening beyond loopback needs a token: set SLUICE_LISTENER_TOKEN")

//go:embed assets
var assets embed.FS

// Options configures the UI.
type Options struct {
	// Token, if set, is required of every visitor.
	Token string
	// Hub configures the listener that collects the workers' comings and goings.
	Hub listener.Options
}

// Listen opens an address, or DefaultAddress if that is empty, for Serve.
func Listen(address, token string) (net.Listener, error) {
	ln, err := net.Listen("tcp", cmp.Or(address, DefaultAddress))
	if err != nil {
		return nil, err
	}
	if err := closeIfExposed(ln, token); err != nil {
		return nil, err
	}
	return ln, nil
}

func closeIfExposed(ln net.Listener, token string) error {
	if address, ok := ln.Addr().(*net.TCPAddr); token != "" || ok && address.IP.IsLoopback() {
		return nil
	}
	return errors.Join(fmt.Errorf("%s: %w", ln.Addr(), ErrNeedsToken), ln.Close())
}

// URL gives the address of a job's page, or with zero of the list of jobs. It
// never holds the token.
func URL(ln net.Listener, job dag.JobID) string {
	if job == 0 {
		return fmt.Sprintf("http://%s/", ln.Addr())
	}
	return fmt.Sprintf("http://%s/#/jobs/%d", ln.Addr(), job)
}

// Serve serves the UI until ctx ends, and closes ln.
func Serve(ctx context.Context, b *bus.Bus, ln net.Listener, o Options) error {
	if err := closeIfExposed(ln, o.Token); err != nil {
		return err
	}
	s := &server{bus: b, index: newIndex(b), history: history.NewCache(b), activity: newActivity()}
	defer s.history.Close()
	return serve.Beside(ctx, func(ctx context.Context) error { return s.activity.collect(ctx, b, o.Hub) }, ln, guard(o.Token, s.routes()))
}

type server struct {
	bus      *bus.Bus
	index    *index
	history  *history.Cache
	activity *activity
}

func (s *server) routes() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /assets/{file}", http.FileServerFS(assets))
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, r *http.Request) { http.ServeFileFS(w, r, assets, "assets/index.html") })
	mux.Handle("GET /api/cluster", answer(s.cluster))
	mux.Handle("GET /api/scheduler", answer(s.scheduler))
	mux.Handle("GET /api/jobs", answer(s.jobs))
	mux.Handle("GET /api/jobs/{job}", answerJob(s, s.job))
	mux.Handle("GET /api/jobs/{job}/stages/{stage}", answerJob(s, s.stage))
	mux.Handle("GET /api/jobs/{job}/timeline", answerJob(s, s.timeline))
	mux.Handle("GET /api/jobs/{job}/result", answerJob(s, s.result))
	mux.Handle("GET /api/jobs/{job}/logs", answerJob(s, s.logs))
	return mux
}
