package cli

import (
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/sluice/sluice/internal/bustest"
)

func TestSubmitWaitsForASchedulerThatIsStarting(t *testing.T) {
	scheduler, options := bustest.Start(t)
	// The scheduler begins to answer only once a first try has given it up.
	options.NATS = []nats.Option{nats.ClosedHandler(func(*nats.Conn) {
		_, _ = scheduler.Conn.Subscribe(scheduler.Names.Cluster(), func(m *nats.Msg) { _ = m.Respond([]byte("{}")) })
	})}
	b, err := dialWithin(time.Minute)(t.Context(), options)
	if err != nil {
		t.Fatal(err)
	}
	defer b.Close()
	if _, err := b.Cluster(t.Context()); err != nil {
		t.Errorf("it did not wait: %v", err)
	}
}

func TestSubmitSettlesForNATSAlone(t *testing.T) {
	_, options := bustest.Start(t)
	b, err := dialWithin(time.Millisecond)(t.Context(), options)
	if err != nil {
		t.Fatal(err)
	}
	defer b.Close()
	if _, err := b.Provision(t.Context(), bustest.Storage); err != nil {
		t.Errorf("the connection is of no use: %v", err)
	}
}
