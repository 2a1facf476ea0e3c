// Package integration tests Sluice whole: in one process, and as real processes
// that are killed, frozen and restarted.
package integration

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/pipelinetest"
	"github.com/sluice/sluice/internal/rig"
)

// patience bounds every wait. It is far above what anything takes.
const patience = 5 * time.Minute

var binDir string

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "sluice-bin-")
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	binDir = dir
	pipelinetest.Seed(60)
	status := m.Run()
	if err := os.RemoveAll(dir); err != nil {
		fmt.Fprintln(os.Stderr, err)
	}
	os.Exit(status)
}

// builders compiles each program when a test first needs it.
var builders = func() map[string]func() error {
	builders := map[string]func() error{"nats": sync.OnceValue(func() error { return rig.BuildNATSCLI(binDir) })}
	for name, path := range map[string]string{
		"sluice": rig.Module + "/cmd/sluice", "scheduler": rig.Module + "/cmd/scheduler",
		"worker": rig.Module + "/cmd/worker", "listener": rig.Module + "/cmd/listener", "nats-server": rig.NATSServer,
		"geoworker": rig.Module + "/examples/go/geoworker", "trips": rig.Module + "/examples/go/trips",
	} {
		builders[name] = sync.OnceValue(func() error { return rig.Build(binDir, path) })
	}
	return builders
}()

func program(t *testing.T, name string) string {
	t.Helper()
	check(t, builders[name]())
	return filepath.Join(binDir, name)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func bounded(t *testing.T) context.Context {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

func await(t *testing.T, what string, holds func() bool) {
	t.Helper()
	check(t, rig.Await(bounded(t), what, holds))
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s:\n got %v\nwant %v", what, got, want)
	}
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

func writeFile(t *testing.T, path, content string) {
	t.Helper()
	check(t, os.MkdirAll(filepath.Dir(path), 0o700))
	check(t, os.WriteFile(path, []byte(content), 0o600))
}

// readLines gives none for a file that does not exist.
func readLines(path string) []string {
	data, _ := os.ReadFile(path)
	return strings.FieldsFunc(string(data), func(r rune) bool { return r == '\n' })
}
