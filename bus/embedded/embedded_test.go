package embedded_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/sluice/sluice/bus"
	"github.com/sluice/sluice/bus/embedded"
	"github.com/sluice/sluice/internal/bustest"
)

func start(t *testing.T, o embedded.Options) *embedded.Server {
	t.Helper()
	server, err := embedded.Start(o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Close)
	return server
}

func TestServerNeedsThePasswordInItsPrivateContext(t *testing.T) {
	dir := t.TempDir()
	server := start(t, embedded.Options{DataDir: dir, Listen: "127.0.0.1:0"})
	if _, err := nats.Connect(server.URL()); !errors.Is(err, nats.ErrAuthorization) {
		t.Errorf("connecting without the password gave %v", err)
	}
	if info, err := os.Stat(filepath.Join(dir, bus.ContextFile)); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the context file is %v, %v", info, err)
	}
	bustest.Dial(t, bus.Options{DataDir: dir})
}

func TestRestartKeepsPasswordAndStreams(t *testing.T) {
	options := embedded.Options{DataDir: t.TempDir(), Listen: "127.0.0.1:0"}
	var identities []string
	for range 2 {
		server := start(t, options)
		log, err := bustest.Dial(t, server.Connect(bus.Options{})).Provision(t.Context(), bustest.Storage)
		if err != nil {
			t.Fatal(err)
		}
		identities = append(identities, server.Identity()+" "+log)
		server.Close()
	}
	if identities[0] != identities[1] {
		t.Errorf("identities differ: %q", identities)
	}
}

func TestTakenFolderOrPortIsAClearError(t *testing.T) {
	dir := t.TempDir()
	taken := strings.TrimPrefix(start(t, embedded.Options{DataDir: dir, Listen: "127.0.0.1:0"}).URL(), "nats://")
	for says, options := range map[string]embedded.Options{
		"another scheduler": {DataDir: dir, Listen: "127.0.0.1:0"},
		"already in use":    {DataDir: t.TempDir(), Listen: taken},
		"HOST:PORT":         {DataDir: t.TempDir(), Listen: "4222"},
	} {
		if _, err := embedded.Start(options); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("got %v, want %q", err, says)
		}
	}
}

func TestServerWithoutAnAddressOpensNoPort(t *testing.T) {
	dir := t.TempDir()
	server := start(t, embedded.Options{DataDir: dir})
	bustest.Dial(t, server.Connect(bus.Options{}))
	if _, err := bus.Dial(t.Context(), bus.Options{DataDir: dir}); server.URL() != "" || !errors.Is(err, bus.ErrNoScheduler) {
		t.Errorf("the server is at %q, and dialling gave %v", server.URL(), err)
	}
}
