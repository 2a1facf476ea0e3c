// Package command runs the processes of the `run` step, so that none outlives its
// task or its worker.
//
// A program that imports it may be started again as a command's watchdog, and
// then never reaches its main function.
//
// Errors name the command; the caller adds the step.
package command

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/internal/job"
	"github.com/sluice/sluice/internal/ship"
)

// Command is a planned `run` step: plain data, all of which belongs in its
// fingerprint.
type Command struct {
	// Shell is run by /bin/sh, unless there is Argv.
	Shell string
	Argv  []string
	// Env holds the job's parameters and the step's env as sorted NAME=value.
	Env []string
	// RowColumns names the values of Process.Row, for `each: row`.
	RowColumns []string
	OKExit     []int
	// Tolerable is set by on_error: continue.
	Tolerable bool
	// Files is for the caller to fill, and to lay out in Process.Dir.
	Files []ship.File
}

// Plan prepares a step whose input has these columns, if it has one.
func Plan(op *job.Run, params map[string]job.Param, columns []dag.Column) (Command, error) {
	c := Command{Shell: op.Shell, Argv: op.Argv, OKExit: op.OKExit, Tolerable: op.Continue}
	for _, name := range slices.Sorted(maps.Keys(params)) {
		if err := checkDataName("parameter", name); err != nil {
			return Command{}, err
		}
		if _, replaced := op.Env[name]; !replaced {
			c.Env = append(c.Env, name+"="+params[name].Text)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(op.Env)) {
		if !isVariableName(name) {
			return Command{}, dag.Fatalf("env: %q cannot name an environment variable", name)
		}
		c.Env = append(c.Env, name+"="+op.Env[name])
	}
	slices.Sort(c.Env)
	if !op.EachRow {
		return c, nil
	}
	for _, column := range columns {
		if err := checkDataName("column", column.Name); err != nil {
			return Command{}, err
		}
		if _, taken := op.Env[column.Name]; taken {
			return Command{}, dag.Fatalf("both a column and env set the variable %q: rename one", column.Name)
		}
		c.RowColumns = append(c.RowColumns, column.Name)
	}
	return c, nil
}

func (c *Command) argv() []string {
	if len(c.Argv) > 0 {
		return c.Argv
	}
	return []string{"/bin/sh", "-c", c.Shell}
}

// String shows the command on one line, shortened.
func (c *Command) String() string {
	words := strings.Fields(c.Shell)
	for _, word := range c.Argv {
		if word == "" || strings.ContainsAny(word, " \t\r\n\"'") {
			word = strconv.Quote(word)
		}
		words = append(words, word)
	}
	return "`" + shorten(strings.Join(words, " ")) + "`"
}

func shorten(text string) string {
	if short := fmt.Sprintf("%.200s", text); short != text {
		return short + "…"
	}
	return text
}
