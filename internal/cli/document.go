package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/client"
	"github.com/sluice/sluice/internal/app"
	"github.com/sluice/sluice/internal/job"
)

// document is a job that was read from the command line.
type document struct {
	client.Job
	parsed *job.Job
	file   string
}

// withDocument completes a command whose one argument is a job's file, or "-".
func withDocument(cmd *cobra.Command, run func(*cobra.Command, document) error) *cobra.Command {
	params := addParams(cmd)
	cmd.Args = cobra.ExactArgs(1)
	cmd.ValidArgsFunction = cobra.FixedCompletions([]string{"yaml", "yml", "json"}, cobra.ShellCompDirectiveFilterFileExt)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		doc, err := readDocument(args[0], cmd.InOrStdin(), *params)
		if err == nil {
			err = doc.parse(doc.Params)
		}
		if err != nil {
			return app.Usage(err)
		}
		return run(cmd, doc)
	}
	return cmd
}

func addParams(cmd *cobra.Command) *[]string {
	return cmd.Flags().StringArrayP("param", "p", nil, "set a parameter, as `KEY=VALUE`; repeatable")
}

func readDocument(file string, stdin io.Reader, params []string) (doc document, err error) {
	doc.file, doc.Params = file, map[string]string{}
	for _, param := range params {
		key, value, ok := strings.Cut(param, "=")
		if !ok {
			return doc, fmt.Errorf("-p %s: give a parameter as KEY=VALUE", param)
		}
		doc.Params[key] = value
	}
	source := stdin
	if file == "-" {
		doc.file = "standard input"
	} else {
		opened, err := os.Open(file)
		if err != nil {
			return doc, err
		}
		defer func() { _ = opened.Close() }() // it was only read
		source = opened
	}
	// One byte past the limit is enough for the parser to refuse the document.
	doc.Document, err = io.ReadAll(io.LimitReader(source, job.MaxDocument+1))
	return doc, err
}

func (d *document) parse(params map[string]string) (err error) {
	d.parsed, err = job.Parse(d.Document, params)
	return d.blame(err)
}

// blame says which file an error is about, and shows the lines that it names.
func (d document) blame(err error) error {
	problems, ok := errors.AsType[job.Problems](err)
	if !ok {
		if err != nil {
			err = fmt.Errorf("%s: %w", d.file, err)
		}
		return err
	}
	lines := strings.Split(string(d.Document), "\n")
	var text strings.Builder
	fmt.Fprintf(&text, "%s has %s", d.file, count(len(problems), "problem"))
	for _, p := range problems {
		fmt.Fprintf(&text, "\n\n%v", p)
		if n := p.Pos.Line; n > 0 && n <= len(lines) && len(lines[n-1]) <= 160 {
			fmt.Fprintf(&text, "\n%5d | %s\n      | %*s", n, strings.TrimRight(lines[n-1], "\r"), p.Pos.Column, "^")
		}
	}
	return errors.New(text.String())
}
