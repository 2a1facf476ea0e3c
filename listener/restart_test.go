package listener_test

import (
	"strings"
	"testing"

	"github.com/sluice/sluice/bus"
	"github.com/sluice/sluice/bus/embedded"
	"github.com/sluice/sluice/internal/bustest"
	"github.com/sluice/sluice/listener"
	"github.com/sluice/sluice/listener/internal/eventtest"
)

func TestANamedHubStartsBeforeTheStreamsAndOutlastsNATS(t *testing.T) {
	t.Parallel()
	options := bus.Options{DataDir: t.TempDir()}
	start := func(address string) *embedded.Server {
		server, err := embedded.Start(embedded.Options{DataDir: options.DataDir, Listen: address})
		if err != nil {
			t.Fatal(err)
		}
		return server
	}
	server := start("127.0.0.1:0")
	t.Cleanup(func() { server.Close() })
	b, logged := eventtest.Dial(t, options)
	r := &recorder{gate: make(chan struct{})}
	hub := listener.New(b, listener.Options{Name: "audit"}, r)
	eventtest.Background(t, hub.Run)

	if _, err := b.Provision(t.Context(), bustest.Storage); err != nil {
		t.Fatal(err)
	}
	leader := eventtest.Lead(t, options)
	leader.PostTasks(9)
	eventtest.Await(t, "the events to be read", func() bool { return hub.Stats().Buffered == 10 })
	_, address, _ := strings.Cut(server.URL(), "://")
	server.Close()
	close(r.gate)
	eventtest.Await(t, "a failure to save", func() bool { return logged.Count("still trying to store the listener's position") > 0 })

	server = start(address)
	leader.PostTasks(10)
	eventtest.Await(t, "the position to be saved", func() bool {
		records, _ := b.Listeners(t.Context())
		return records["audit"].Position.Seq == 20
	})
	account(t, r.heard(), 1, 20)
}
