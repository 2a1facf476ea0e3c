// Package app is what Sluice's programs have in common: settings, logging,
// signals and exit status.
package app

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/nats-io/nats.go"
	"github.com/spf13/cobra"

	"github.com/sluice/sluice/bus"
	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/render"
	"github.com/sluice/sluice/internal/version"
)

// The exit statuses other than success.
const (
	ExitFailed      = 1
	ExitUsage       = 2
	ExitInterrupted = 130
)

// ExitError is an error with an exit status of its own.
type ExitError struct {
	Status int
	Err    error
}

func (e ExitError) Error() string { return e.Err.Error() }
func (e ExitError) Unwrap() error { return e.Err }

// Usage marks an error in what the user typed or wrote.
func Usage(err error) error { return ExitError{Status: ExitUsage, Err: err} }

// Main runs a program and exits. The first SIGINT or SIGTERM ends the command's
// context, and a second one ends the process.
func Main(root *cobra.Command) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	// Catching SIGPIPE, unlike ignoring it, is not passed on to child processes.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	os.Exit(execute(ctx, root))
}

func execute(ctx context.Context, root *cobra.Command) int {
	config.AddCommonFlags(root.PersistentFlags())
	root.Version, root.SilenceErrors, root.SilenceUsage = version.Number, true, true
	understood := false
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		err := cmd.ValidateRequiredFlags()
		understood = err == nil
		return err
	}
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil || closedPipe(err) {
		return 0
	}
	stderr := render.Guard(os.Stderr)
	exit, ok := errors.AsType[ExitError](err)
	switch {
	case !understood:
		fmt.Fprintf(stderr, "%s: %v\nRun '%s --help' for usage.\n", root.Name(), err, cmd.CommandPath())
		return ExitUsage
	case ctx.Err() != nil && (!ok || exit.Status == ExitUsage && errors.Is(err, context.Canceled)):
		return ExitInterrupted
	case !ok:
		exit.Status = ExitFailed
	}
	fmt.Fprintf(stderr, "%s: %v\n", root.Name(), err)
	switch {
	case errors.Is(err, bus.ErrNoScheduler):
		fmt.Fprintln(stderr, "Start one with 'scheduler', or name another with --server, --context or --data-dir.")
	case errors.Is(err, nats.ErrAuthorization):
		fmt.Fprintf(stderr, "Give credentials with --context. A scheduler that embeds NATS keeps them in %s, in its data folder.\n", bus.ContextFile)
	}
	return exit.Status
}

// closedPipe reports whether the reader of the output has gone. A broken socket
// has the same errno, but is a failure.
func closedPipe(err error) bool {
	file, ok := errors.AsType[*fs.PathError](err)
	return ok && errors.Is(file, syscall.EPIPE)
}

// Args requires one argument for each name.
func Args(names ...string) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		switch n := len(names); {
		case len(args) < n:
			return fmt.Errorf("missing %s", strings.Join(names[len(args):], " and "))
		case len(args) > n:
			return fmt.Errorf("unexpected argument %q after %s %q; quote a value that has spaces or wildcards", args[n], names[n-1], args[n-1])
		}
		return nil
	}
}

// Env is a command's settings and logger.
type Env struct {
	config.Config
	Log *slog.Logger
}

// Load reads the settings of a command whose flags have been parsed.
func Load(cmd *cobra.Command) (Env, error) {
	settings, err := config.Load(cmd.Flags())
	if err != nil {
		return Env{}, Usage(err)
	}
	log := settings.Log.Logger(cmd.ErrOrStderr())
	for _, stray := range config.Strays() {
		log.Warn("ignoring a variable that is no setting", "name", stray.Name, "hint", stray.Hint)
	}
	return Env{Config: settings, Log: log}, nil
}

// NATS says how to reach the installation, for a connection of the given name.
func (e Env) NATS(name string) bus.Options {
	n := e.Config.NATS
	return bus.Options{Server: n.Server, Context: n.Context, DataDir: e.DataDir, Prefix: bus.Names(n.Prefix), Name: name, Log: e.Log}
}
