package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"github.com/gofrs/flock"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/sluice/sluice/bus"
	"github.com/sluice/sluice/client"
	"github.com/sluice/sluice/internal/app"
	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/local"
	"github.com/sluice/sluice/internal/scheduler"
	"github.com/sluice/sluice/listener"
	"github.com/sluice/sluice/worker"
)

type runFlags struct {
	workers int
	events  string
	ui      bool
	format  *format
}

func runCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run JOB",
		Short: "Run a job in this process and print its result",
		Long: `Run a job in this process and print its result.

NATS, the scheduler and the workers all run inside it, with your own rights, and
nothing is kept afterwards. JOB is a YAML or JSON file, or - for standard input.`,
		Example: `  sluice run examples/top-words.yaml
  sluice run examples/top-words.yaml -p 'input=books/*.txt' --format csv
  sluice run job.yaml --ui`,
	}
	f := runFlags{format: addRowFormat(cmd)}
	cmd.Flags().IntVar(&f.workers, "workers", 1, "share the slots among `N` workers")
	cmd.Flags().StringVar(&f.events, "events", "", "write the job's events to this `FILE`, as JSON Lines")
	cmd.Flags().BoolVar(&f.ui, "ui", false, "serve the web UI on loopback, until interrupted")
	workerFlags := pflag.NewFlagSet("", pflag.ContinueOnError)
	config.AddWorkerFlags(workerFlags)
	for _, name := range []string{"slots", "memory", "label", "host"} {
		cmd.Flags().AddFlag(workerFlags.Lookup(name))
	}
	return withDocument(cmd, func(cmd *cobra.Command, doc document) error { return runLocally(cmd, doc, f) })
}

func runLocally(cmd *cobra.Command, doc document, f runFlags) error {
	env, err := app.Load(cmd)
	if err != nil {
		return err
	}
	options, err := localOptions(env, f.workers)
	if err != nil {
		return err
	}
	dir, release, err := claimRunFolder(filepath.Join(env.DataDir, "runs"))
	if err != nil {
		return err
	}
	defer release()
	if options.Dir, options.Log = dir, env.Log; env.Config.Log.Level == slog.LevelInfo {
		env.Config.Log.Level = slog.LevelWarn // that parts start and stop is no news here
		options.Log = env.Config.Log.Logger(cmd.ErrOrStderr())
	}
	data := &bus.OnDemand{Options: env.NATS("sluice run")}
	defer data.Close()
	options.Scheduler.Data, doc.NoShipping = data.Dial, true
	for i := range options.Workers {
		options.Workers[i].Data = data.Dial
	}
	cluster, err := local.Start(cmd.Context(), options)
	if err != nil {
		return err
	}
	defer cluster.Close()
	ctx, stop := context.WithCancelCause(cmd.Context())
	defer stop(nil)
	context.AfterFunc(cluster.Context, func() { stop(context.Cause(cluster.Context)) })
	cmd.SetContext(ctx)

	s := newSession(cmd, cluster.Client)
	if f.ui {
		return s.withUI(env.Listener, func() error { return s.runRecorded(doc, f) })
	}
	return s.runRecorded(doc, f)
}

func localOptions(env app.Env, workers int) (local.Options, error) {
	if workers < 1 || workers > 1024 {
		return local.Options{}, app.Usage(fmt.Errorf("--workers is %d, but must be from 1 to 1024", workers))
	}
	settings := env.Worker
	if settings.Memory == 0 {
		var err error
		if settings.Memory, err = worker.DefaultMemory(); err != nil {
			return local.Options{}, err
		}
	}
	o := local.Options{Scheduler: scheduler.Configure(env.Config)}
	o.Scheduler.DAG.PlacementWait = 100 * time.Millisecond // no other worker will come
	slots := cmp.Or(settings.Slots, runtime.GOMAXPROCS(0))
	for i := range workers {
		o.Workers = append(o.Workers, worker.Options{
			Name: fmt.Sprintf("worker-%d", i+1), Host: settings.Host, Labels: settings.Labels,
			Slots: max((slots+i)/workers, 1), Memory: settings.Memory / int64(workers), Disk: settings.Disk,
			Unconfined: true, AllowCommands: true,
		})
	}
	return o, nil
}

// claimRunFolder makes a folder for one run, and removes those of runs that were killed.
func claimRunFolder(parent string) (dir string, release func(), err error) {
	if err := os.MkdirAll(parent, 0o700); err != nil {
		return "", nil, fmt.Errorf("%w (choose another --data-dir)", err)
	}
	others, _ := os.ReadDir(parent) // they are removed only as a courtesy
	for _, other := range others {
		path := filepath.Join(parent, other.Name())
		if info, err := other.Info(); err == nil && time.Since(info.ModTime()) > time.Minute {
			lock := flock.New(filepath.Join(path, "run.lock"))
			if abandoned, _ := lock.TryLock(); abandoned {
				_ = errors.Join(os.RemoveAll(path), lock.Close())
			}
		}
	}
	if dir, err = os.MkdirTemp(parent, ""); err != nil {
		return "", nil, err
	}
	lock := flock.New(filepath.Join(dir, "run.lock"))
	return dir, func() { _ = errors.Join(os.RemoveAll(dir), lock.Close()) }, lock.Lock()
}

// runRecorded runs the job, with its events and the logs of its commands.
func (s session) runRecorded(doc document, f runFlags) (err error) {
	var events *listener.LogFile
	if f.events != "" {
		if events, err = listener.CreateLog(f.events); err != nil {
			return app.Usage(err)
		}
		defer func() { err = errors.Join(err, events.Close()) }()
	}
	id, err := s.Submit(s.cmd.Context(), doc.Job)
	if err != nil {
		return err
	}
	if events != nil {
		finish := s.record(id, events.Log)
		// Not joined: a closed pipe must not hide the job's failure.
		defer func() { err = cmp.Or(err, finish()) }()
	}
	return s.attend(id, doc.parsed, f.format)
}

// record writes events to a log. finish waits until the job's last one is there.
func (s session) record(id client.ID, log *listener.Log) (finish func() error) {
	ctx, stop := context.WithCancel(context.WithoutCancel(s.cmd.Context()))
	hub := listener.New(s.Bus(), listener.Options{Until: listener.JobEnded(id)}, log)
	done := make(chan error, 1)
	go func() { done <- hub.Run(ctx) }()
	return func() error {
		defer stop()
		if status, err := s.Bus().Status(ctx, id); err != nil || !status.State.Ended() {
			hub.Finish()
		}
		return <-done
	}
}
