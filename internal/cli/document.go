package cli

import (
	"context"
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
	cmd.Args = documentArgs("JOB")
	cmd.ValidArgsFunction = cobra.FixedCompletions([]string{"yaml", "yml", "json"}, cobra.ShellCompDirectiveFilterFileExt)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		doc, err := readDocument(cmd, args[0], *params)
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

const severalFiles = "A parameter has one value. Name several files with a quoted pattern: -p 'input=books/*.txt' or -p 'input={a,b}.txt'."

// documentArgs is app.Args for a command with parameters, whose values are the
// likeliest source of extra arguments.
func documentArgs(names ...string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		err := app.Args(names...)(cmd, args)
		if len(args) > len(names) && cmd.Flags().Changed("param") {
			return fmt.Errorf("%w\n%s", err, severalFiles)
		}
		return err
	}
}

func addParams(cmd *cobra.Command) *[]string {
	return cmd.Flags().StringArrayP("param", "p", nil, "set a parameter, as `KEY=VALUE`; repeatable")
}

func readDocument(cmd *cobra.Command, file string, params []string) (doc document, err error) {
	doc.file, doc.Params = file, map[string]string{}
	for _, param := range params {
		key, value, ok := strings.Cut(param, "=")
		if !ok {
			return doc, fmt.Errorf("-p %s: give a parameter as KEY=VALUE", param)
		}
		if _, repeated := doc.Params[key]; repeated {
			return doc, fmt.Errorf("-p %s is given twice\n%s", key, severalFiles)
		}
		doc.Params[key] = value
	}
	source := cmd.InOrStdin()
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
	doc.Document, err = readAll(cmd.Context(), io.LimitReader(source, job.MaxDocument+1))
	return doc, err
}

// readAll gives up when ctx ends, since no signal interrupts a read of a terminal or a pipe.
func readAll(ctx context.Context, source io.Reader) ([]byte, error) {
	r, w := io.Pipe()
	go func() {
		_, err := io.Copy(w, source)
		w.CloseWithError(err)
	}()
	defer context.AfterFunc(ctx, func() { w.CloseWithError(ctx.Err()) })()
	return io.ReadAll(r)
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
