// Package cli is the sluice command.
package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/bus"
	"github.com/sluice/sluice/client"
	"github.com/sluice/sluice/internal/app"
	"github.com/sluice/sluice/internal/render"
)

// Root builds the command and its subcommands.
func Root() *cobra.Command {
	root := &cobra.Command{
		Use:   "sluice",
		Short: "Run partitioned data pipelines on NATS",
		Example: `  sluice init                  # write a first job, with data
  sluice run job.yaml          # run it in this process
  sluice submit job.yaml       # or hand it to a running scheduler`,
	}
	for _, group := range []struct {
		title    string
		commands []*cobra.Command
	}{
		{"Run jobs:", []*cobra.Command{initCommand(), runCommand(), submitCommand(), explainCommand(), cancelCommand(), retryCommand(), scheduleCommand()}},
		{"Look at jobs and workers:", []*cobra.Command{jobsCommand(), statusCommand(), resultCommand(), logsCommand(), workersCommand()}},
	} {
		root.AddGroup(&cobra.Group{ID: group.title, Title: group.title})
		for _, command := range group.commands {
			command.GroupID = group.title
			root.AddCommand(command)
		}
	}
	return root
}

// session is a command's connection to an installation, and where it prints.
type session struct {
	*client.Client
	cmd            *cobra.Command
	stdout, stderr io.Writer
}

func newSession(cmd *cobra.Command, c *client.Client) session {
	return session{Client: c, cmd: cmd, stdout: render.Guard(cmd.OutOrStdout()), stderr: render.Guard(cmd.ErrOrStderr())}
}

// connected runs a command with a connection to the configured installation.
func connected(cmd *cobra.Command, run func(session) error) error {
	return connectedBy(bus.Dial, cmd, run)
}

func connectedBy(dial func(context.Context, bus.Options) (*bus.Bus, error), cmd *cobra.Command, run func(session) error) error {
	env, err := app.Load(cmd)
	if err != nil {
		return err
	}
	b, err := dial(cmd.Context(), env.NATS("sluice "+cmd.Name()))
	if err != nil {
		return err
	}
	defer b.Close()
	return run(newSession(cmd, client.New(b)))
}

// aboutJob completes a command whose one argument is the id of an existing job.
func aboutJob(cmd *cobra.Command, run func(session, client.Status) error) *cobra.Command {
	return withJobID(cmd, func(s session, id client.ID) error {
		status, err := s.status(id)
		if err != nil {
			return err
		}
		return run(s, status)
	})
}

func withJobID(cmd *cobra.Command, run func(session, client.ID) error) *cobra.Command {
	cmd.Args = app.Args("ID")
	cmd.ValidArgsFunction = completeJobID
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		id, err := bus.ParseJobID(args[0])
		if err != nil {
			return app.Usage(err)
		}
		return connected(cmd, func(s session) error { return run(s, id) })
	}
	return cmd
}

// status is Status that says why a job may have none yet.
func (s session) status(id client.ID) (client.Status, error) {
	status, err := s.Status(s.cmd.Context(), id)
	if errors.Is(err, client.ErrNoJob) {
		if _, absent := s.Cluster(s.cmd.Context()); absent != nil {
			err = fmt.Errorf("%w; %w", err, absent)
		}
	}
	return status, err
}

func completeJobID(cmd *cobra.Command, args []string, _ string) (ids []cobra.Completion, _ cobra.ShellCompDirective) {
	if len(args) == 0 {
		_ = connected(cmd, func(s session) error { // without a scheduler there is nothing to offer
			jobs, err := s.Jobs(cmd.Context(), 30)
			for _, job := range jobs {
				ids = append(ids, cobra.CompletionWithDesc(fmt.Sprint(job.ID), render.Line(job.Name+" "+string(job.State))))
			}
			return err
		})
	}
	return ids, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveKeepOrder
}

// format is the value of a --format flag.
type format struct {
	name    string
	allowed []string
}

// addFormat adds --format, whose default is the first name.
func addFormat(cmd *cobra.Command, allowed ...string) *format {
	f := &format{name: allowed[0], allowed: allowed}
	cmd.Flags().Var(f, "format", "print as `"+strings.Join(allowed, "|")+"`")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("format", cobra.FixedCompletions(allowed, cobra.ShellCompDirectiveNoFileComp)))
	return f
}

func (f *format) String() string { return f.name }
func (f *format) Type() string   { return "format" }

func (f *format) Set(name string) error {
	if f.name = strings.ToLower(name); !slices.Contains(f.allowed, f.name) {
		return fmt.Errorf("it must be one of %s", strings.Join(f.allowed, ", "))
	}
	return nil
}

func printJSON[T any](w io.Writer, value T) error {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}
