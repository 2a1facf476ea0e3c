package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/client"
	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/internal/app"
	"github.com/sluice/sluice/internal/job"
	"github.com/sluice/sluice/internal/render"
)

// cancelPatience is how long a command waits to see its cancellation take effect.
const cancelPatience = 5 * time.Second

// attend shows a job's progress and logs, and then its result. An interrupt
// cancels the job. parsed may be nil.
func (s session) attend(id client.ID, parsed *job.Job, rows *format) error {
	ctx := s.cmd.Context()
	progress := newProgress(s.cmd.ErrOrStderr())
	logged := make(chan error, 1)
	if parsed == nil || slices.ContainsFunc(parsed.Steps, mayLog) {
		go func() { logged <- s.printLogs(progress, id, true) }()
	} else {
		logged <- nil
	}
	status, err := s.Watch(ctx, id, progress.show)
	logErr := <-logged
	progress.close()

	if errors.Is(ctx.Err(), context.Canceled) && !status.State.Ended() {
		if status, err = s.cancel(id); err == nil {
			err = errors.New(afterCancel(status))
		}
		return app.ExitError{Status: app.ExitInterrupted, Err: err}
	}
	if status.Invalid {
		return app.Usage(err)
	}
	if err != nil {
		return err
	}
	if err := s.printResult(status, rows); err != nil {
		return err
	}
	fmt.Fprintln(s.stderr, summary(status))
	return logErr
}

func mayLog(step *job.Step) bool {
	switch step.Op.(type) {
	case *job.Run, *job.Call, *job.Source:
		return true
	}
	return false
}

// cancel cancels a job, even after an interrupt, and waits a little for its end.
func (s session) cancel(id client.ID) (client.Status, error) {
	ctx, stop := context.WithTimeout(context.WithoutCancel(s.cmd.Context()), cancelPatience)
	defer stop()
	if err := s.Cancel(ctx, id); err != nil {
		return client.Status{}, fmt.Errorf("job %d may still be running: %w", id, err)
	}
	var status client.Status
	if _, err := s.Cluster(ctx); err == nil {
		status, _ = s.Wait(ctx, id) // the state says how it went
	}
	status.ID = id
	return status, nil
}

func afterCancel(s client.Status) string {
	switch {
	case s.State == dag.Cancelled:
		return fmt.Sprintf("job %d was cancelled", s.ID)
	case s.State.Ended():
		return fmt.Sprintf("job %d %s before it could be cancelled", s.ID, s.State)
	}
	return fmt.Sprintf("job %d has not ended yet, but its cancellation is stored", s.ID)
}

// summary is the closing line of a job that succeeded.
func summary(s client.Status) string {
	var tasks, skipped, tolerated int
	for _, stage := range s.Stages {
		if tolerated += stage.Tolerated; stage.State == dag.Skipped {
			skipped++
		} else {
			tasks += stage.Tasks
		}
	}
	facts := []string{count(s.RowCount, "row"), count(len(s.Stages)+s.StagesOmitted, "stage"), count(tasks, "task")}
	if skipped > 0 {
		facts[1] += fmt.Sprintf(" (%d skipped)", skipped)
	}
	if tolerated > 0 {
		facts[2] += fmt.Sprintf(" (%d failed)", tolerated)
	}
	if s.Rejected > 0 {
		facts = append(facts, count(int(s.Rejected), "input row")+" rejected")
	}
	return failedTasks(s) + fmt.Sprintf("%s succeeded in %s: %s", title(s), elapsed(s), strings.Join(facts, ", "))
}

func addRowFormat(cmd *cobra.Command) *format { return addFormat(cmd, "table", "csv", "jsonl") }

func (s session) printResult(status client.Status, f *format) error {
	ctx := s.cmd.Context()
	if f.name == "jsonl" {
		return s.WriteResult(ctx, status, s.stdout)
	}
	if status.State != dag.Succeeded {
		return &client.JobError{Status: status}
	}
	var columns []string
	for _, column := range status.Columns {
		columns = append(columns, column.Name)
	}
	rows := client.Rows[render.Row](ctx, s.Client, status)
	if f.name == "csv" {
		return render.RowsAsCSV(s.stdout, columns, rows)
	}
	return render.RowsAsTable(s.stdout, columns, rows)
}
