package planner

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/sluice/sluice/bus"
	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/internal/confine"
	"github.com/sluice/sluice/internal/engine/block"
	"github.com/sluice/sluice/internal/engine/duck"
	"github.com/sluice/sluice/internal/engine/read"
	"github.com/sluice/sluice/internal/engine/sqltree"
	"github.com/sluice/sluice/internal/job"
	"github.com/sluice/sluice/internal/plan"
	"github.com/sluice/sluice/internal/remote"
)

type reading struct {
	noInput
	*input
	spec  job.Read
	hosts []string
}

func (r *round) analyseRead(ctx context.Context, s *step, op *job.Read) (_ operator, err error) {
	rd := &reading{input: r.memo.Inputs[s.ID], spec: *op, hosts: op.Hosts}
	if rd.spec.Columns, err = r.declared(ctx, op.Columns); err != nil {
		return nil, err
	}
	if !r.estimating && slices.ContainsFunc(s.After, func(before *job.Step) bool { return !r.finished(r.index[before]) }) {
		return nil, errWaiting
	}
	if op.AllHosts {
		rd.hosts = r.memo.Hosts
	}
	if rd.input == nil {
		rd.input = &input{}
		put(&r.memo.Inputs, s.ID, rd.input)
	}
	if rd.Table == nil {
		if rd.Table, err = rd.list(ctx, r, s); err != nil {
			return nil, err
		}
		if rd.Listings == 0 {
			rd.Follows = slices.Sorted(maps.Keys(r.memo.Commits))
		}
	}
	if rd.Exact && !rd.Surveyed {
		if err := rd.survey(r, s); err != nil {
			return nil, err
		}
	}
	s.columns = slices.Concat(rd.Table.Schema.Columns, rd.Assumed)
	return rd, nil
}

// finished reports whether an earlier round saw a step to its end.
func (r *round) finished(s *step) bool {
	_, committed := r.memo.Commits[s.ID]
	return committed && isWrite(s) || r.memo.Done[s.ID]
}

// list finds the files: here, unless only certain workers can see them.
func (rd *reading) list(ctx context.Context, r *round, s *step) (*read.Table, error) {
	if stream, ok := rd.spec.Stream(); ok {
		return rd.listMessages(ctx, r, s, stream)
	}
	onHosts := rd.spec.AllHosts || len(rd.hosts) > 0
	elsewhere := onHosts || len(s.Labels) > 0
	if elsewhere && !r.estimating {
		return rd.listElsewhere(r, s)
	}
	env, err := r.env.files(ctx)
	if err != nil {
		return nil, err
	}
	table, err := read.List(ctx, env, &rd.spec, rd.Exact)
	if err == nil && onHosts {
		table, err = read.Merge(&rd.spec, []*read.Table{table})
	}
	switch _, judged := errors.AsType[*dag.Failure](err); {
	case err != nil && r.estimating && (elsewhere || s.late):
		return nil, errWaiting
	case err != nil && !judged && !errors.Is(err, confine.ErrRefused):
		return nil, &dag.Failure{Kind: dag.Errored, Message: duck.Cause(err)}
	}
	return table, err
}

// listMessages fixes the range of a stream once, and claims its cursor.
func (rd *reading) listMessages(ctx context.Context, r *round, s *step, stream string) (*read.Table, error) {
	env, err := r.env.files(ctx)
	if err != nil {
		return nil, err
	}
	messages, fixed := r.memo.Ranges[s.ID]
	if !fixed {
		messages, err = env.Remote.Select(ctx, remote.Selection{
			Stream: stream, Subject: rd.spec.Subject, Since: rd.spec.Since.Time(r.memo.Now), Until: rd.spec.Until.Time(r.memo.Now),
			Cursor: rd.spec.Cursor, Reader: bus.CursorReader{Job: r.id, Scope: r.submission.Scope, Salt: r.submission.Salt},
		})
		if err != nil {
			return nil, err
		}
		put(&r.memo.Ranges, s.ID, messages)
	}
	return read.ListMessages(ctx, env, &rd.spec, messages, rd.Exact)
}

func (rd *reading) listElsewhere(r *round, s *step) (*read.Table, error) {
	spec := ListSpec{Read: &rd.spec, Exact: rd.Exact}
	op, err := encodeOp(plan.List, spec, noParts)
	if err != nil {
		return nil, err
	}
	lister := newRelation(s, op, max(len(rd.hosts), 1), nil, nil, spec, s.ID, rd.Listings)
	lister.hosts = rd.hosts
	tables, err := answers[*read.Table](r, s, lister)
	switch {
	case err != nil:
		return nil, err
	case len(rd.hosts) == 0:
		return tables[0], nil
	}
	return read.Merge(&rd.spec, tables)
}

// answers gives what each task of a relation without rows found, or errWaiting.
func answers[T any](r *round, s *step, question *relation) ([]T, error) {
	payloads, ok := r.collect(s, governed(s, question, policyOf(s)), plan.Answer)
	if !ok {
		return nil, errWaiting
	}
	found := make([]T, len(payloads))
	for i, payload := range payloads {
		if err := bus.Unmarshal(payload, &found[i]); err != nil {
			return nil, fmt.Errorf("read a task's answer: %w", err)
		}
	}
	return found, nil
}

func (rd *reading) survey(r *round, s *step) error {
	surveyor, err := rd.scan(r, s, plan.Survey, nil, read.Need{})
	if err != nil {
		return err
	}
	findings, err := answers[read.Findings](r, s, surveyor.salted(rd.Listings))
	if err != nil {
		return err
	}
	rd.Surveyed = true
	return rd.Table.Widen(findings)
}

// scan builds a relation with a partition for each split of the table.
func (rd *reading) scan(r *round, s *step, kind plan.Kind, columns []duck.Column, need read.Need) (*relation, error) {
	splits := rd.Table.Split(r.memo.Slots, s.Partitions)
	identity, reusable := rd.Table.Identity()
	spec := ReadSpec{Table: identity, Schema: rd.Table.Schema, Need: need}
	op, err := encodeOp(kind, spec, splits)
	if err != nil {
		return nil, err
	}
	rel := newRelation(s, op, len(splits), columns, nil, spec, splits)
	rel.size = sizeOf(rd.Table.Schema.Columns, dag.Size{Rows: rd.Table.Rows, Bytes: rd.Table.Bytes})
	rel.parsed = spec.Schema.Parsed()
	if slices.ContainsFunc(splits, func(split read.Split) bool { return split.Host != "" }) {
		for _, split := range splits {
			rel.hosts = append(rel.hosts, split.Host)
		}
	}
	if !reusable {
		// Not even a retry may take these files for the ones that it saw.
		rel = rel.salted(r.submission.Scope, rd.Listings)
	}
	return rel, nil
}

func (rd *reading) lower(r *round, s *step, _ []*relation) (*relation, error) {
	if rd.Assumed != nil {
		return nothing(s), nil
	}
	if err := rd.checkOvertaken(r); err != nil {
		return nil, err
	}
	need, columns := read.Need{All: s.want.rest}, s.kept()
	if need.All {
		columns = s.columns
	}
	for _, c := range columns {
		need.Columns = append(need.Columns, c.Name)
		if fields := s.want.fields[c.Name]; fields != nil && !need.All {
			put(&need.Fields, c.Name, fields)
		}
	}
	if rd.spec.Rejects != "" {
		if ready, err := rd.reject(r, s, need); !ready {
			return nil, err
		}
	}
	rel, err := rd.scan(r, s, plan.Read, columns, need)
	if err != nil {
		return nil, err
	}
	if need.Fields != nil {
		// The fields that were left out come back as nulls, so the types hold.
		rel = perRow(s, columns, "SELECT "+block.List(columns, func(c duck.Column) string {
			if need.Fields[c.Name] == nil {
				return duck.Ident(c.Name)
			}
			return block.Cast(duck.Ident(c.Name), c.Type)
		})+" FROM ", rel, "")
	}
	if len(columns) < len(s.columns) {
		rel = rel.noted(s, fmt.Sprintf("reads %d of %d columns (%s)", len(columns), len(s.columns), names(columns)))
	}
	if files := len(rd.Table.Files); files > rel.partitions {
		rel = rel.noted(s, fmt.Sprintf("packs %d files, several to a task", files))
	}
	return project(s, rel, s.kept()), nil
}

// checkOvertaken refuses to start over on files that the job itself has written
// since: the step would read the job's output in the place of its input.
func (rd *reading) checkOvertaken(r *round) error {
	if rd.Listings == 0 {
		return nil
	}
	for _, id := range slices.Sorted(maps.Keys(r.memo.Commits)) {
		written, err := r.targetOf(r.memo.Commits[id].Path)
		overtaken := err == nil && !slices.Contains(rd.Follows, id) && slices.ContainsFunc(rd.Table.Files, func(f read.File) bool {
			return f.Target == written || strings.HasPrefix(f.Target, written+"/")
		})
		if overtaken {
			return fmt.Errorf("step %q changed these files while they were still needed: order the two with `after`", id)
		}
	}
	return nil
}

// targetOf spells a path as read.File.Target does.
func (r *round) targetOf(path string) (string, error) {
	if at, ok := remote.Parse(path); ok {
		return strings.TrimSuffix(at.String(), "/"), nil
	}
	return r.env.Files.Paths.Resolve(path)
}

var rejectColumns = []duck.Column{
	{Name: "file", Type: "VARCHAR"}, {Name: "line", Type: "BIGINT"}, {Name: "column", Type: "VARCHAR"},
	{Name: "error", Type: "VARCHAR"}, {Name: "text", Type: "VARCHAR"},
}

// reject writes the bad rows before anything uses the good ones, and reports
// whether the job can go on.
func (rd *reading) reject(r *round, s *step, need read.Need) (bool, error) {
	if c, committed := r.memo.Commits[s.ID]; committed {
		if most := rd.spec.MaxRejects; most != nil && c.Rows > *most {
			return false, fmt.Errorf("%d rows are bad, and max_rejects is %d: they are listed in %s", c.Rows, *most, c.Path)
		}
		return true, nil
	}
	rejects, err := rd.scan(r, s, plan.Rejects, rejectColumns, need)
	if err != nil {
		return false, err
	}
	writer := *s.Step
	writer.Op = &job.Write{Path: rd.spec.Rejects, Mode: job.Overwrite}
	target, err := r.target(&writer, rejectColumns, true)
	switch {
	case err != nil:
		return false, err
	case target.Done != nil:
		return rd.reject(r, s, need)
	}
	err = r.commit(s, governed(s, rejects.noted(s, "collects the bad rows"), policyOf(s)), target)
	return r.estimating && err == nil, err
}

// notFound matches how DuckDB and the planner say that a column is missing.
var notFound = regexp.MustCompile(`(?i)column "([^"]+)" (?:was )?not found`)

// lookCloser takes a step that lacks a column back to the files above it, and
// reports whether analysing again may help: a survey may find the column, and a
// table without files has whatever columns are expected of it.
func (r *round) lookCloser(faulty *step, problem job.Problem) (again bool) {
	seen := map[*step]bool{}
	for pending := r.sources(faulty); len(pending) > 0; pending = pending[1:] {
		s := pending[0]
		if seen[s] {
			continue
		}
		seen[s], pending = true, append(pending, r.sources(s)...)
		rd, ok := s.op.(*reading)
		switch name := notFound.FindStringSubmatch(problem.Message); {
		case !ok || rd.Table == nil:
		case rd.Table.Schema.Open && !rd.Exact && !r.estimating:
			rd.relist(true)
			again = true
		case rd.Table.Unknown() && name != nil && sqltree.Find(rd.Assumed, name[1]) < 0:
			rd.Assumed = append(rd.Assumed, duck.Column{Name: name[1], Type: `"NULL"`})
			return true
		}
	}
	return again
}
