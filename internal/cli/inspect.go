package cli

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/sluice/sluice/bus"
	"github.com/sluice/sluice/client"
	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/internal/render"
)

func jobsCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "jobs", Short: "List the newest jobs", Example: "  sluice jobs -n 100 --format json", Args: cobra.NoArgs}
	format, limit := addFormat(cmd, "table", "json"), cmd.Flags().Uint32P("limit", "n", 20, "list at most `N` jobs")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return connected(cmd, func(s session) error {
			jobs, err := s.Jobs(cmd.Context(), int(*limit))
			if err != nil {
				return err
			}
			if format.name == "json" {
				for i := range jobs {
					jobs[i].Rows = nil
				}
				return printJSON(s.stdout, jobs)
			}
			return jobTable(jobs).Write(s.stdout)
		})
	}
	return cmd
}

func jobTable(jobs []client.Status) *render.Table {
	table := render.NewTable("ID", "NAME", "STATE", "SUBMITTED", "TIME", "TASKS", "NOTE")
	table.Right[0], table.Right[4], table.Right[5] = true, true, true
	for _, job := range jobs {
		var done, tasks int
		for _, stage := range job.Stages {
			if stage.State != dag.Skipped {
				done, tasks = done+stage.Done, tasks+stage.Tasks
			}
		}
		note, _, _ := strings.Cut(job.Waiting+job.Error, "\n")
		table.Add(fmt.Sprint(job.ID), job.Name, string(job.State), job.Submitted.Local().Format(time.DateTime), elapsed(job), fmt.Sprintf("%d/%d", done, tasks), note)
	}
	return table
}

func statusCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "status ID", Short: "Show a job's state and stages", Example: "  sluice status 42 --format json"}
	format := addFormat(cmd, "table", "json")
	return aboutJob(cmd, func(s session, status client.Status) error {
		if format.name == "json" {
			return printJSON(s.stdout, status)
		}
		fmt.Fprintf(s.stdout, "%s: %s, %s\n", title(status), status.State, elapsed(status))
		for _, line := range [][2]string{{"error", status.Error}, {"waiting", status.Waiting}, {"hosts read", strings.Join(status.Hosts, ", ")}} {
			if line[1] != "" {
				fmt.Fprintf(s.stdout, "%s: %s\n", line[0], line[1])
			}
		}
		if status.Rejected > 0 {
			fmt.Fprintf(s.stdout, "rejected: %s\n", count(int(status.Rejected), "row"))
		}
		if fmt.Fprint(s.stdout, failedTasks(status)); len(status.Stages) == 0 {
			return nil
		}
		fmt.Fprintln(s.stdout)
		return stageTable(status.Stages).Write(s.stdout)
	})
}

func stageTable(stages []dag.StageStatus) *render.Table {
	table := render.NewTable("STAGE", "STATE", "TASKS", "FAILURES", "ROWS OUT", "BYTES OUT", "STEPS")
	copy(table.Right, []bool{true, false, true, true, true, true})
	for _, stage := range stages {
		table.Add(strconv.Itoa(stage.ID), string(stage.State), fmt.Sprintf("%d/%d", stage.Done, stage.Tasks), strconv.Itoa(stage.Failures),
			humanize.Comma(stage.Metrics.RowsOut), size(stage.Metrics.BytesOut), stepList(stage.Steps))
	}
	return table
}

func resultCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "result ID", Short: "Print a job's rows, waiting for it to end", Example: "  sluice result 42 --format csv > top.csv"}
	format := addRowFormat(cmd)
	return aboutJob(cmd, func(s session, status client.Status) (err error) {
		if !status.State.Ended() {
			fmt.Fprintf(s.stderr, "waiting for %s to end\n", title(status))
			if status, err = s.Wait(cmd.Context(), status.ID); err != nil {
				return err
			}
		}
		return s.printResult(status, format)
	})
}

func logsCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "logs ID", Short: "Print what a job's commands and functions logged", Example: "  sluice logs -f 42"}
	follow := cmd.Flags().BoolP("follow", "f", false, "go on until the job ends")
	return aboutJob(cmd, func(s session, status client.Status) error { return s.printLogs(s.stdout, status.ID, *follow) })
}

// printLogs puts before each line the attempt that wrote it.
func (s session) printLogs(w io.Writer, id client.ID, follow bool) error {
	return s.Logs(s.cmd.Context(), id, follow, func(chunk bus.LogChunk) error {
		var text []byte
		for line := range bytes.Lines(chunk.Text) {
			text = fmt.Appendf(text, "[stage %d partition %d attempt %d on %s] %s\n",
				chunk.Stage, chunk.Partition, chunk.Attempt, chunk.Worker, bytes.TrimRight(line, "\r\n"))
		}
		_, err := w.Write(text)
		return err
	})
}

// memory is what a worker uses, if that is known, of what it may use.
func memory(w bus.WorkerInfo) string {
	if w.Resident == 0 {
		return "? / " + size(w.Memory)
	}
	return size(w.Resident) + " / " + size(w.Memory)
}

func workersCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "workers", Short: "List the workers", Example: "  sluice workers --format json", Args: cobra.NoArgs}
	format := addFormat(cmd, "table", "json")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return connected(cmd, func(s session) error {
			cluster, err := s.Cluster(cmd.Context())
			if err != nil {
				return err
			}
			if len(cluster.Workers) == 0 {
				fmt.Fprintln(s.stderr, "No worker is running. Start one with 'worker'.")
			}
			slices.SortFunc(cluster.Workers, func(a, b bus.WorkerInfo) int { return strings.Compare(a.Name, b.Name) })
			if format.name == "json" {
				return printJSON(s.stdout, cluster.Workers)
			}
			table := render.NewTable("NAME", "HOST", "STATE", "SLOTS", "RUNNING", "QUEUED", "MEMORY", "BLOCKS", "OFFERS")
			copy(table.Right, []bool{false, false, false, true, true, true, true, true})
			for _, w := range cluster.Workers {
				table.Add(w.Name, w.Host, w.State, strconv.Itoa(w.Slots), strconv.Itoa(w.Running), strconv.Itoa(w.Queued),
					memory(w), size(w.Disk), strings.Join(w.Offers, ", "))
			}
			return table.Write(s.stdout)
		})
	}
	return cmd
}
