package app

import (
	"fmt"
	"net"
	"net/http"
	"sync/atomic"
	"time"
)

// Health answers /healthz while the process lives, and /readyz while it is ready.
type Health struct {
	ready  atomic.Bool
	server http.Server
}

// ServeHealth starts answering on an address, unless that is empty.
func (e Env) ServeHealth(address string) (*Health, error) {
	h := &Health{}
	if address == "" {
		return h, nil
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("serve health checks: %w", err)
	}
	routes := http.NewServeMux()
	routes.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "alive") })
	routes.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if !h.ready.Load() {
			http.Error(w, "not ready", http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ready")
	})
	h.server.Handler, h.server.ReadHeaderTimeout = routes, 5*time.Second
	go func() { _ = h.server.Serve(listener) }() // it ends with Close
	e.Log.Info("serving health checks", "address", listener.Addr())
	return h, nil
}

// SetReady changes the answer to /readyz.
func (h *Health) SetReady(ready bool) { h.ready.Store(ready) }

// Close stops answering.
func (h *Health) Close() { _ = h.server.Close() }
