// Package bustest gives tests a real NATS server with Sluice's streams.
package bustest

import (
	"testing"
	"time"

	"github.com/sluice/sluice/bus"
	"github.com/sluice/sluice/bus/embedded"
)

// Storage is what Start provisions.
var Storage = bus.Storage{Replicas: 1, Lease: time.Second, JobAge: time.Hour, EventAge: time.Hour, EventBytes: 1 << 30, LogBytes: 1 << 30}

// Start runs a server on loopback until the test ends. It returns a connection,
// and the options for making more.
func Start(tb testing.TB) (*bus.Bus, bus.Options) {
	tb.Helper()
	options := bus.Options{DataDir: tb.TempDir()}
	server, err := embedded.Start(embedded.Options{DataDir: options.DataDir, Listen: "127.0.0.1:0"})
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(server.Close)
	b := Dial(tb, options)
	if _, err := b.Provision(tb.Context(), Storage); err != nil {
		tb.Fatal(err)
	}
	return b, options
}

// Dial makes a connection that lasts until the test ends.
func Dial(tb testing.TB, options bus.Options) *bus.Bus {
	tb.Helper()
	b, err := bus.Dial(tb.Context(), options)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(b.Close)
	return b
}
