package engine

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"strconv"
	"unicode/utf8"

	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/internal/engine/block"
	"github.com/sluice/sluice/internal/engine/command"
	"github.com/sluice/sluice/internal/engine/duck"
	"github.com/sluice/sluice/internal/engine/function"
	"github.com/sluice/sluice/internal/engine/planner"
	"github.com/sluice/sluice/internal/engine/read"
	"github.com/sluice/sluice/internal/job"
	"github.com/sluice/sluice/internal/plan"
	"github.com/sluice/sluice/internal/ship"
)

// call runs one partition of a Go function or source.
func (a *attempt) call(ctx context.Context, p part, out function.Output) (counts function.Counts, err error) {
	var in function.Input
	if len(p.inputs) == 0 {
		in.Key, err = partOf[[]byte](p)
	} else if source := (part{p.inputs[0], p.span}).source(); source.Kind == plan.Range {
		in.From, in.To = source.numbers()
	} else {
		in.Files, err = a.materialise(ctx, source)
	}
	if err == nil {
		counts, err = a.functions.Run(ctx, p.call, a.info(p), in, out)
	}
	return counts, a.blame(ctx, p.Origin, err)
}

// output runs one partition of a command, once, and gives the file of its stdout.
func (a *attempt) output(ctx context.Context, p part) (string, error) {
	path, err := a.keep(p, func(stdout string) (err error) {
		if !a.options.AllowCommands {
			return errors.New("this worker was not started with --allow-commands")
		}
		process := command.Process{Info: a.info(p), Stdout: stdout}
		if process.Row, err = partOf[[]string](p); err != nil {
			return err
		}
		if len(p.inputs) > 0 {
			if process.Stdin, err = a.temporary(); err != nil {
				return err
			}
			defer func() { err = errors.Join(err, remove(process.Stdin)) }()
			if err := a.feed(ctx, p, process.Stdin); err != nil {
				return err
			}
		}
		run := &p.command.Command
		if err = a.runCommand(ctx, run, process); err != nil && ctx.Err() != nil {
			// To run out of time is one more way for a command to fail.
			return &dag.Failure{Message: run.String() + " was stopped", Tolerable: run.Tolerable}
		}
		return err
	})
	return path, a.blame(ctx, p.Origin, err)
}

// runCommand runs a command where it finds its files.
func (a *attempt) runCommand(ctx context.Context, c *command.Command, process command.Process) (err error) {
	if len(c.Files) > 0 {
		dir := process.Stdout + "-files"
		defer os.RemoveAll(dir) //nolint:errcheck // It goes with the scratch folder at the latest.
		if process.Dir, err = a.options.Files.Lay(ctx, c.Files, dir); err != nil {
			return err
		}
	}
	if err = a.commands.Run(ctx, c, process); err != nil || process.Dir == "" {
		return err
	}
	return ship.Gather(c.Files, process.Dir)
}

// feed writes a command's input to a file. Numbers and lines that no SQL has
// touched get there without DuckDB.
func (a *attempt) feed(ctx context.Context, p part, path string) error {
	in, encoding := part{p.inputs[0], p.span}, p.command.Input
	encode := func(db *duck.DB, query string) error {
		_, err := db.ExecContext(ctx, encoding.Copy(query, path))
		return err
	}
	switch source := in.source(); {
	case encoding.Format != job.Text:
	case source.Kind == plan.Range:
		file, err := os.Create(path)
		if err != nil {
			return err
		}
		buffered := bufio.NewWriter(file)
		return errors.Join(writeNumbers(ctx, buffered, source, "", "\n"), buffered.Flush(), file.Close())
	case source.givesLines():
		if text, plain, err := a.plainOutput(ctx, source); err != nil {
			return err
		} else if plain {
			return os.WriteFile(path, text, 0o600)
		}
		fallthrough
	case source.Kind == plan.Read && len(source.Columns) == 1:
		s := statement{attempt: a}
		return s.run(ctx, source, func(db *duck.DB, query string) error {
			if copied, err := s.scans[0].CopyLines(path); copied || err != nil {
				return err
			}
			return encode(db, query)
		})
	}
	return a.execute(ctx, in, encode)
}

// writeNumbers writes each number of a part of a Range between two texts.
func writeNumbers(ctx context.Context, out io.Writer, p part, before, after string) error {
	line := []byte(before)
	for n, end := p.numbers(); n < end && ctx.Err() == nil; n++ {
		line = append(strconv.AppendInt(line[:len(before)], n, 10), after...)
		if _, err := out.Write(line); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// givesLines reports whether the node is a command whose rows are lines of text.
func (n *node) givesLines() bool {
	return n.Kind == plan.Command && n.command.Output == job.Text && n.Columns[0].Type == "VARCHAR"
}

// maxPlain bounds the output that is looked at in memory.
const maxPlain = 1 << 20

// plainOutput gives a command's output if it is short and holds nothing that a
// reader of text would change or refuse.
func (a *attempt) plainOutput(ctx context.Context, p part) (text []byte, plain bool, err error) {
	path, err := a.output(ctx, p)
	if err != nil {
		return nil, false, err
	}
	if info, err := os.Stat(path); err != nil || info.Size() > maxPlain {
		return nil, false, err
	}
	text, err = os.ReadFile(path)
	ended := len(text) == 0 || text[len(text)-1] == '\n'
	return text, ended && utf8.Valid(text) && !bytes.ContainsAny(text, "\x00\r\ufeff"), err
}

// scanOutput gives a query of the rows that a command wrote.
func (s *statement) scanOutput(ctx context.Context, p part) (string, error) {
	path, err := s.output(ctx, p)
	if err != nil {
		return "", err
	}
	var columns []job.Column
	if p.command.Output != job.Text {
		for _, c := range p.Columns {
			columns = append(columns, job.Column{Name: c.Name, Type: c.Type})
		}
	}
	env := s.files()
	env.DB = s.db
	scan, err := read.OpenOutput(ctx, env, path, "the output of "+p.command.Command.String(), p.command.Output, columns)
	if err != nil {
		return "", err
	}
	s.scans = append(s.scans, openScan{scan, p.node})
	if p.command.Output != job.Text || p.Columns[0] == planner.Line {
		return scan.SQL, nil
	}
	s.fused = append(s.fused, p)
	line := func(c duck.Column) string { return block.Cast(duck.Ident(planner.Line.Name), c.Type) }
	return "SELECT " + block.List(p.Columns, line) + " FROM (" + scan.SQL + ")", nil
}
