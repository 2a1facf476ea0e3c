package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/bus"
	"github.com/sluice/sluice/client"
	"github.com/sluice/sluice/internal/job"
)

// A job may be submitted on the line after "scheduler &", so a scheduler gets
// startGrace to come up. It is looked for every startPoll.
const startGrace, startPoll = 2 * time.Second, 25 * time.Millisecond

// handOver holds the flags of the commands that start a job on a scheduler.
type handOver struct {
	detach *bool
	format *format
}

func addHandOver(cmd *cobra.Command) handOver {
	return handOver{detach: cmd.Flags().Bool("detach", false, "print the job's id and do not wait"), format: addRowFormat(cmd)}
}

func submitCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "submit JOB",
		Short: "Hand a job to a running scheduler and print its result",
		Long: `Hand a job to a running scheduler and print its result.

JOB is a YAML or JSON file, or - for standard input. Its paths are those of the
workers. Ctrl-C cancels the job; with --detach it goes on by itself.`,
		Example: `  sluice submit job.yaml -p day=2026-03-01
  id=$(sluice submit job.yaml --detach) && sluice logs -f $id`,
	}
	flags := addHandOver(cmd)
	return withDocument(cmd, func(cmd *cobra.Command, doc document) error {
		return connectedBy(dialWithin(startGrace), cmd, func(s session) error {
			id, err := s.Submit(cmd.Context(), doc.Job)
			if err != nil {
				return err
			}
			return s.submitted(id, doc.parsed, flags)
		})
	})
}

// dialWithin gives a Dial that waits so long for a scheduler to answer. After that
// NATS alone will do, since it keeps a submission.
func dialWithin(grace time.Duration) func(context.Context, bus.Options) (*bus.Bus, error) {
	return func(ctx context.Context, options bus.Options) (*bus.Bus, error) {
		for deadline := time.Now().Add(grace); time.Now().Before(deadline); {
			b, err := bus.Dial(ctx, options)
			if err == nil {
				if _, err = b.Cluster(ctx); !errors.Is(err, bus.ErrNoScheduler) {
					return b, nil
				}
				b.Close()
			}
			if !errors.Is(err, bus.ErrNoScheduler) {
				return nil, err
			}
			select {
			case <-ctx.Done():
				return nil, context.Cause(ctx)
			case <-time.After(startPoll):
			}
		}
		return bus.Dial(ctx, options)
	}
}

func retryCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "retry ID",
		Short:   "Run a failed or cancelled job again, reusing what it finished",
		Example: "  sluice retry 42",
	}
	flags := addHandOver(cmd)
	return aboutJob(cmd, func(s session, status client.Status) error {
		id, err := s.Retry(cmd.Context(), status.ID)
		if err != nil {
			return err
		}
		return s.submitted(id, nil, flags)
	})
}

// submitted says at once if nobody is there to run a job, and then attends to it.
func (s session) submitted(id client.ID, parsed *job.Job, flags handOver) error {
	switch cluster, err := s.Cluster(s.cmd.Context()); {
	case errors.Is(err, client.ErrNoScheduler):
		fmt.Fprintf(s.stderr, "No scheduler is running. Job %d is stored, and will run when you start one with 'scheduler'.\n", id)
	case err == nil && len(cluster.Workers) == 0:
		fmt.Fprintf(s.stderr, "No worker is running. Job %d will run when you start one with 'worker'.\n", id)
	}
	if *flags.detach {
		_, err := fmt.Fprintln(s.stdout, id)
		return err
	}
	return s.attend(id, parsed, flags.format)
}

func cancelCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "cancel ID", Short: "Cancel a job and stop its tasks", Example: "  sluice cancel 42"}
	return withJobID(cmd, func(s session, id client.ID) error {
		status, err := s.status(id)
		switch {
		case errors.Is(err, client.ErrNoJob) && errors.Is(err, client.ErrNoScheduler):
			// It may be stored, and waiting for a scheduler to give it a status.
		case err != nil:
			return err
		case status.State.Ended():
			fmt.Fprintf(s.stderr, "Job %d has already ended: %s.\n", id, status.State)
			return nil
		}
		if status, err = s.cancel(id); err == nil {
			fmt.Fprintln(s.stderr, afterCancel(status))
		}
		return err
	})
}
