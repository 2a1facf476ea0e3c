package worker

import (
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/internal/app"
	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/task"
)

// Main is the whole of a worker program: it reads the flags and settings of the
// worker command, runs until it is told to stop, and exits. Jobs may name what is
// in the registry, which may be nil.
func Main(registry *task.Registry) {
	root := &cobra.Command{
		Use:   filepath.Base(os.Args[0]),
		Short: "Run the tasks of Sluice jobs",
		Long: `Run the tasks of Sluice jobs.

A worker only dials out to NATS, and waits for it and for a scheduler. On SIGTERM
it finishes its running tasks and hands over the blocks that jobs still need.`,
		Example: `  worker
  worker --root /data --allow-commands --label gpu=a100
  worker --context production --slots 8 --memory 16GiB`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			env, err := app.Load(cmd)
			if err != nil {
				return err
			}
			settings := env.Worker
			health, err := env.ServeHealth(settings.Health)
			if err != nil {
				return err
			}
			defer health.Close()
			return Run(cmd.Context(), Options{
				NATS: env.NATS(""), DataDir: env.DataDir, Registry: registry, Connected: health.SetReady,
				Name: settings.Name, Host: settings.Host, Slots: settings.Slots, Labels: settings.Labels,
				Roots: settings.Roots, AllowCommands: settings.AllowCommands,
				Memory: settings.Memory, Disk: settings.Disk, Drain: settings.Drain,
			})
		},
	}
	config.AddWorkerFlags(root.Flags())
	app.Main(root)
}
