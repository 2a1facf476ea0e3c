package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/bus"
	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/internal/app"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/job"
	"github.com/sluice/sluice/internal/remote"
	"github.com/sluice/sluice/internal/render"
	"github.com/sluice/sluice/worker"
)

func explainCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "explain JOB",
		Short: "Check a job, and show its stages and column types",
		Long: `Check a job, and show its stages and column types.

It looks at the input files on this machine but runs no task. Where a running job
would choose from measured sizes, it uses estimates. Go functions are looked up on
the workers of a running scheduler.`,
		Example: `  sluice explain examples/top-words.yaml
  sluice explain job.yaml --format dot | dot -Tsvg > job.svg`,
	}
	format := addFormat(cmd, "text", "json", "dot")
	return withDocument(cmd, func(cmd *cobra.Command, doc document) error {
		explanation, err := explain(cmd, doc)
		if err != nil {
			return err
		}
		out := render.Guard(cmd.OutOrStdout())
		switch format.name {
		case "json":
			return printJSON(out, explanation)
		case "dot":
			_, err = io.WriteString(out, asDOT(explanation))
		default:
			_, err = io.WriteString(out, asTree(explanation))
		}
		return err
	})
}

func explain(cmd *cobra.Command, doc document) (_ *engine.Explanation, err error) {
	env, err := app.Load(cmd)
	if err != nil {
		return nil, err
	}
	host, err := os.Hostname()
	if err != nil {
		return nil, err
	}
	memory, err := worker.DefaultMemory()
	if err != nil {
		return nil, err
	}
	slots := cmp.Or(env.Worker.Slots, runtime.GOMAXPROCS(0))
	cluster := dag.Cluster{Slots: slots, SlotMemory: cmp.Or(env.Worker.Memory, memory) / int64(slots), Hosts: []string{cmp.Or(env.Worker.Host, host)}}
	if slices.ContainsFunc(doc.parsed.Steps, namesGoCode) {
		if cluster.Catalogs, err = catalogs(cmd); err != nil {
			return nil, fmt.Errorf("only workers know the columns of Go functions: %w", err)
		}
	}
	scratch, err := os.MkdirTemp("", "sluice-explain-")
	if err != nil {
		return nil, err
	}
	data := &bus.OnDemand{Options: env.NATS("sluice explain")}
	defer data.Close()
	e := engine.New(engine.Options{
		Scratch: scratch, Memory: cluster.SlotMemory, AllowCommands: true, Host: cluster.Hosts[0], Remote: &remote.Stores{Data: data.Dial},
	})
	defer func() { err = errors.Join(err, e.Close(), os.RemoveAll(scratch)) }()
	explanation, err := e.Explain(cmd.Context(), job.Submission{Document: doc.Document, Params: doc.Params, Scope: "explain", Salt: "explain"}, cluster)
	if err != nil {
		return nil, app.Usage(doc.blame(err))
	}
	return explanation, nil
}

func namesGoCode(step *job.Step) bool {
	switch step.Op.(type) {
	case *job.Call, *job.Source:
		return true
	}
	return false
}

func catalogs(cmd *cobra.Command) ([][]byte, error) {
	var cluster bus.Cluster
	err := connected(cmd, func(s session) (err error) {
		cluster, err = s.Cluster(cmd.Context())
		return err
	})
	return cluster.Catalogs, err
}

// asTree shows each stage, in the order of running, with its steps below it.
func asTree(e *engine.Explanation) string {
	columns := map[string]string{}
	for _, step := range e.Steps {
		var names []string
		for _, c := range step.Columns {
			names = append(names, c.Name+" "+c.Type)
		}
		columns[step.ID] = strings.Join(names, ", ")
	}
	var text strings.Builder
	for i, stage := range e.Stages {
		if i > 0 {
			text.WriteString("\n")
		}
		fmt.Fprintf(&text, "stage %d: %s", stage.ID, count(stage.Tasks, "task"))
		for i, parent := range stage.Parents {
			fmt.Fprintf(&text, "%s stage %d", []string{", reads", " and"}[min(i, 1)], parent)
		}
		width := 0
		for _, step := range stage.Steps {
			width = max(width, len(step))
		}
		var lines []string
		for _, step := range stage.Steps {
			lines = append(lines, fmt.Sprintf("%-*s  %s", width, step, columns[step]))
		}
		for _, note := range stage.Notes {
			lines = append(lines, "("+note+")")
		}
		for i, line := range lines {
			branch := "├─"
			if i == len(lines)-1 {
				branch = "└─"
			}
			fmt.Fprintf(&text, "\n%s %s", branch, render.Line(strings.TrimRight(line, " ")))
		}
		text.WriteString("\n")
	}
	return text.String()
}

func asDOT(e *engine.Explanation) string {
	var text strings.Builder
	text.WriteString("digraph job {\n  node [shape=box, style=rounded, fontname=sans];\n")
	for _, stage := range e.Stages {
		heading := fmt.Sprintf("stage %d: %s\n", stage.ID, count(stage.Tasks, "task"))
		label := strings.Join(slices.Concat([]string{heading}, stage.Steps, stage.Notes), "\n")
		fmt.Fprintf(&text, "  s%d [label=%s];\n", stage.ID, strconv.Quote(label))
		for _, parent := range stage.Parents {
			fmt.Fprintf(&text, "  s%d -> s%d;\n", parent, stage.ID)
		}
	}
	return text.String() + "}\n"
}
