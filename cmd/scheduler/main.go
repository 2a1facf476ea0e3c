// Command scheduler cuts jobs into stages and hands their tasks to workers.
package main

import (
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/bus"
	"github.com/sluice/sluice/bus/embedded"
	"github.com/sluice/sluice/internal/app"
	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/scheduler"
)

func main() {
	root := &cobra.Command{
		Use:   "scheduler",
		Short: "Cut jobs into stages and hand their tasks to workers",
		Long: `Cut jobs into stages and hand their tasks to workers.

Without --server or --context the scheduler embeds NATS, and writes
nats-context.json into the data folder for the other programs to find.
With an external NATS, a second scheduler stands by to take over.`,
		Example: `  scheduler
  scheduler --listen 0.0.0.0:4222    # let workers on other machines connect
  scheduler --context production     # use an external NATS`,
		Args: cobra.NoArgs,
		RunE: run,
	}
	config.AddSchedulerFlags(root.Flags())
	app.Main(root)
}

func run(cmd *cobra.Command, _ []string) error {
	env, err := app.Load(cmd)
	if err != nil {
		return err
	}
	health, err := env.ServeHealth(env.Scheduler.Health)
	if err != nil {
		return err
	}
	defer health.Close()
	options, nats := scheduler.Configure(env.Config), env.NATS("sluice scheduler")
	options.Leading, nats.Wait = health.SetReady, true

	if settings := env.Config.NATS; settings.Server == "" && settings.Context == "" {
		server, err := embedded.Start(embedded.Options{DataDir: env.DataDir, Listen: settings.Listen, Config: settings.ServerConfig, Log: env.Log})
		if err != nil {
			return err
		}
		defer server.Close()
		env.Log.Info("NATS is listening", "url", server.URL(), "context", filepath.Join(env.DataDir, bus.ContextFile))
		nats, options.Holder = server.Connect(nats), server.Identity()
	}
	b, err := bus.Dial(cmd.Context(), nats)
	if err != nil {
		return err
	}
	defer b.Close()
	return scheduler.Run(cmd.Context(), b, options)
}
