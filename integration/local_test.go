package integration

import (
	"fmt"
	"log/slog"
	"testing"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/local"
	"github.com/sluice/sluice/internal/scheduler"
	"github.com/sluice/sluice/worker"
)

// startLocal runs an installation in this process. Each worker has one slot and a
// host of its own, so blocks travel over NATS.
func startLocal(t *testing.T, workers int, adjust ...func(*local.Options)) jobs {
	t.Helper()
	o := local.Options{
		Dir: t.TempDir(), Scheduler: scheduler.Configure(config.Default()),
		Log: slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn})),
	}
	for i := range workers {
		name := fmt.Sprint("w", i)
		o.Workers = append(o.Workers, worker.Options{Name: name, Host: name, Slots: 1, Memory: 1 << 30, Disk: 1 << 30, Unconfined: true, AllowCommands: true})
	}
	for _, change := range adjust {
		change(&o)
	}
	cluster, err := local.Start(bounded(t), o)
	check(t, err)
	t.Cleanup(cluster.Close)
	return jobs{t: t, Client: cluster.Client}
}
