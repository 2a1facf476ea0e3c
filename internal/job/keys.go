package job

import (
	"slices"
	"strings"
	"time"
)

// key is a key that a map may have. The tables of keys in this file drive both
// the parser and the schema.
type key[T any] struct {
	name, doc string
	schema    schema
	// apply is nil for a key that the parser reads ahead of the others.
	apply func(*parser, T, *node)
}

func newKey[T, V any](name, doc string, k kind[V], set func(T, V)) key[T] {
	return key[T]{name, doc, k.schema, func(p *parser, target T, n *node) { set(target, k.read(p, n)) }}
}

func keyNamed[T any](keys []key[T], name string) *key[T] {
	for i := range keys {
		if keys[i].name == name {
			return &keys[i]
		}
	}
	return nil
}

func keyNames[T any](keys []key[T]) []string {
	names := make([]string, len(keys))
	for i, k := range keys {
		names[i] = k.name
	}
	return names
}

// arity says whether an operation reads the step above it.
type arity uint8

const (
	needsInput arity = iota
	optionalInput
	noInput
)

// operation describes one kind of step. Its first key is the one that names it.
type operation struct {
	name  string
	input arity
	keys  []key[Op]
	blank func() Op
}

func newOperation[T any, O interface {
	*T
	Op
}](input arity, blank T, keys ...key[O]) *operation {
	o := &operation{name: keys[0].name, input: input, blank: func() Op { return O(new(blank)) }}
	for _, k := range keys {
		o.keys = append(o.keys, key[Op]{k.name, k.doc, k.schema, func(p *parser, op Op, n *node) { k.apply(p, op.(O), n) }})
	}
	return o
}

func operationNamed(name string) *operation {
	if i := slices.IndexFunc(operations, func(o *operation) bool { return o.name == name }); i >= 0 {
		return operations[i]
	}
	return nil
}

var jobKeys = []key[*Job]{
	newKey("name", "The job's name in status and events.", nameKind, func(j *Job, v string) { j.Name = v }),
	{name: "steps", doc: "The steps. The last one's rows are the result.", schema: listOf(schema{Ref: "#/$defs/step"})},
	{name: "params", doc: "Parameters and their defaults, which set their types. Null means required.",
		schema: mapOf(schema{Type: types{"string", "number", "boolean", "null"}})},
	newKey("pool", "The scheduling pool.", nameKind, func(j *Job, v string) { j.Pool = v }),
	newKey("timeout", "How long the job may take, such as 2h.", durationKind, func(j *Job, v time.Duration) { j.Timeout = v }),
	newKey("reuse", "False computes everything afresh.", booleanKind, func(j *Job, v bool) { j.Reuse = v }),
	newKey("$schema", "Where editors find this schema.", textKind, func(*Job, string) {}),
}

var stepKeys = []key[*Step]{
	{name: "id", doc: "The name by which other steps refer to this one.", schema: scalarSchema},
	{name: "from", doc: "The step to read in place of the one above, or [] for none.",
		schema: schema{AnyOf: []schema{scalarSchema, {Type: types{"array"}, Items: &scalarSchema, MaxItems: 1}}}},
	newKey("after", "Steps to wait for without reading them.", afterKind, func(s *Step, v []*Step) { s.After = v }),
	newKey("partitions", "The number of partitions.", tasksKind, func(s *Step, v int) { s.Partitions = v }),
	newKey("cache", "Keep the rows on workers for later steps and jobs.", booleanKind, func(s *Step, v bool) { s.Cache = v }),
	newKey("checkpoint", "Keep the rows in JetStream.", booleanKind, func(s *Step, v bool) { s.Checkpoint = v }),
	newKey("retries", "How often a failed task is tried again. Default 3.", integerKind(0, maxRetries), func(s *Step, v int) { s.Retries = &v }),
	newKey("timeout", "How long one attempt may take, such as 10m.", durationKind, func(s *Step, v time.Duration) { s.Timeout = v }),
	newKey("labels", "Run only on workers that have these labels.", labelsKind, func(s *Step, v map[string]string) { s.Labels = v }),
	newKey("max_per_worker", "The most tasks at once on one worker.", tasksKind, func(s *Step, v int) { s.MaxPerWorker = v }),
	newKey("speculate", "Whether a slow task gets a second attempt beside it.", booleanKind, func(s *Step, v bool) { s.Speculate = &v }),
}

const (
	byDoc   = "Expressions whose equal values keep rows together."
	argsDoc = "Arguments for the Go code."
)

var pipeFormatKind = choiceKind(Text, CSV, TSV, JSONL, Parquet)

var operations = []*operation{
	newOperation(noInput, Read{},
		newKey("read", "Read files, folders or globs, also in s3:// and object://, or a stream://.", pathsKind, func(o *Read, v []string) { o.Paths = v }),
		newKey("format", "The files' format. By default it follows the extension.",
			choiceKind(CSV, TSV, JSONL, JSON, Parquet, Text, Files), func(o *Read, v Format) { o.Format = v }),
		newKey("columns", "SQL types for some or all columns.", columnsKind, func(o *Read, v []Column) { o.Columns = v }),
		newKey("allow_empty", "Accept a path that matches nothing.", booleanKind, func(o *Read, v bool) { o.AllowEmpty = v }),
		newKey("rejects", "Where to collect bad rows instead of failing.", pathKind, func(o *Read, v string) { o.Rejects = v }),
		newKey("max_rejects", "The most bad rows to accept.", countKind, func(o *Read, v int64) { o.MaxRejects = &v }),
		newKey("split_size", "How much input one task reads, such as 64MB.", sizeKind, func(o *Read, v int64) { o.SplitSize = v }),
		newKey("filename", "Add a column with each row's file.", booleanKind, func(o *Read, v bool) { o.Filename = v }),
		newKey("delimiter", "What separates fields.", settingKind, (*Read).setDelimiter),
		newKey("header", "Whether the first row names the columns.", booleanKind, func(o *Read, v bool) { o.Header = &v }),
		newKey("decimal", "The decimal mark.", choiceKind(".", ","), func(o *Read, v string) { o.Decimal = v }),
		newKey("date_format", "How dates are spelled, such as '%d/%m/%Y'.", settingKind, func(o *Read, v string) { o.DateFormat = v }),
		newKey("encoding", "The files' character encoding.", settingKind, func(o *Read, v string) { o.Encoding = v }),
		newKey("hosts", "Hosts that each read their own files, or all.", hostsKind, (*Read).setHosts),
		newKey("subject", "Read only a stream's messages on this subject, which may have wildcards.", subjectKind, func(o *Read, v string) { o.Subject = v }),
		newKey("since", "Read a stream from this time, or from so long ago.", momentKind, func(o *Read, v Moment) { o.Since = v }),
		newKey("until", "Read a stream up to this time, or up to so long ago.", momentKind, func(o *Read, v Moment) { o.Until = v }),
		newKey("cursor", "Read only what no successful job with this cursor has read of a stream.", cursorKind, func(o *Read, v string) { o.Cursor = v }),
	),
	newOperation(noInput, Range{},
		newKey("range", "Count from 0 to N-1 in column n.", countKind, func(o *Range, v int64) { o.N = v }),
	),
	newOperation(noInput, Rows{},
		newKey("rows", "Literal rows.", rowsKind, func(o *Rows, v Rows) { *o = v }),
	),
	newOperation(noInput, Source{},
		newKey("source", "Read a registered Go source.", nameKind, func(o *Source, v string) { o.Name = v }),
		newKey("args", argsDoc, argsKind, func(o *Source, v []byte) { o.Args = v }),
	),
	newOperation(needsInput, Select{},
		newKey("select", "Compute columns from each row.", exprsKind, func(o *Select, v SQL) { o.Exprs = v }),
	),
	newOperation(needsInput, Filter{},
		newKey("filter", "Keep the rows for which a condition is true.", sqlKind, func(o *Filter, v SQL) { o.Expr = v }),
	),
	newOperation(noInput, Union{},
		newKey("union", "The rows of just these steps.", stepsKind, func(o *Union, v []*Step) { o.Steps = v }),
	),
	newOperation(optionalInput, Run{Output: Text},
		newKey("run", "Pipe each partition through a shell command or an argument list.", commandKind,
			func(o *Run, v command) { o.Shell, o.Argv = v.shell, v.argv }),
		newKey("input", "The format of the command's stdin.", pipeFormatKind, func(o *Run, v Format) { o.Input = v }),
		newKey("output", "The format of the command's stdout. Default text.", pipeFormatKind, func(o *Run, v Format) { o.Output = v }),
		newKey("columns", "The output's columns and their SQL types.", columnsKind, func(o *Run, v []Column) { o.Columns = v }),
		newKey("by", byDoc, exprsKind, func(o *Run, v SQL) { o.By = v }),
		newKey("each", "Run once for each row, with its columns in the environment.", choiceKind("row"), func(o *Run, _ string) { o.EachRow = true }),
		newKey("ok_exit", "The exit codes that count as success.", exitCodesKind, func(o *Run, v []int) { o.OKExit = v }),
		newKey("on_error", "Whether the job goes on after a task has failed for good.", choiceKind("fail", "continue"),
			func(o *Run, v string) { o.Continue = v == "continue" }),
		newKey("files", "Scripts and data that the command needs.", pathsKind, func(o *Run, v []string) { o.Files = v }),
		newKey("env", "Environment variables for the command.", envKind, func(o *Run, v map[string]string) { o.Env = v }),
	),
	newOperation(needsInput, Call{},
		newKey("call", "Pass each partition through a registered Go function.", nameKind, func(o *Call, v string) { o.Name = v }),
		newKey("args", argsDoc, argsKind, func(o *Call, v []byte) { o.Args = v }),
		newKey("by", byDoc, exprsKind, func(o *Call, v SQL) { o.By = v }),
	),
	newOperation(needsInput, Coalesce{},
		newKey("coalesce", "Merge into fewer partitions without a shuffle.", tasksKind, func(o *Coalesce, v int) { o.N = v }),
	),
	newOperation(needsInput, Aggregate{},
		newKey("aggregate", "Compute one row for each key.", exprsKind, func(o *Aggregate, v SQL) { o.Exprs = v }),
		newKey("by", "The keys.", exprsKind, func(o *Aggregate, v SQL) { o.By = v }),
	),
	newOperation(needsInput, Distinct{},
		key[*Distinct]{"distinct", "Remove repeated rows.", schema{Const: true}, func(p *parser, _ *Distinct, n *node) {
			if before := len(p.problems); !p.boolean(n) && len(p.problems) == before {
				p.failf(n.pos, "remove the step to keep repeated rows", "`distinct` can only be true")
			}
		}},
	),
	newOperation(needsInput, Join{How: Inner},
		newKey("join", "Join the input, on the left, with this step.", stepKind, func(o *Join, v *Step) { o.Right = v }),
		newKey("by", "Columns of both sides, or a map of left to right.", joinKeysKind, func(o *Join, v joinKeys) { o.Using, o.On = v.using, v.on }),
		newKey("how", "The kind of join. Default inner.", choiceKind(Inner, Left, Right, Full, Semi, Anti, Cross), func(o *Join, v JoinKind) { o.How = v }),
		newKey("broadcast", "Whether to send one side whole to every task.", booleanKind, func(o *Join, v bool) { o.Broadcast = &v }),
	),
	newOperation(needsInput, Sort{},
		newKey("sort", "Order all rows.", exprsKind, func(o *Sort, v SQL) { o.Keys = v }),
	),
	newOperation(needsInput, Limit{},
		newKey("limit", "Keep the first N rows.", countKind, func(o *Limit, v int64) { o.N = v }),
	),
	newOperation(needsInput, Repartition{},
		newKey("repartition", "Deal the rows into N partitions.", tasksKind, func(o *Repartition, v int) { o.N = v }),
		newKey("by", byDoc, exprsKind, func(o *Repartition, v SQL) { o.By = v }),
	),
	newOperation(optionalInput, Query{},
		newKey("sql", "Any SELECT over steps, named by id; input is the step above.", sqlKind, func(o *Query, v SQL) { o.Query = v }),
		newKey("by", byDoc, exprsKind, func(o *Query, v SQL) { o.By = v }),
	),
	newOperation(needsInput, Write{Mode: ErrorIfExists},
		newKey("write", "Store the rows in a folder or a file, also in s3:// and object://, or publish them to nats://SUBJECT.", pathKind, func(o *Write, v string) { o.Path = v }),
		newKey("format", "The format to write. Default: the extension's, or parquet.",
			choiceKind(CSV, TSV, JSONL, JSON, Parquet, Text), func(o *Write, v Format) { o.Format = v }),
		newKey("partition_by", "Columns that become key=value folders.", columnNamesKind, func(o *Write, v []string) { o.PartitionBy = v }),
		newKey("mode", "What to do about existing output. Default error.", choiceKind(ErrorIfExists, Append, Overwrite), func(o *Write, v WriteMode) { o.Mode = v }),
	),
}

// setDelimiter takes the two ways to spell a tab without YAML's double quotes.
func (r *Read) setDelimiter(text string) {
	if r.Delimiter = text; text == `\t` || strings.EqualFold(text, "tab") {
		r.Delimiter = "\t"
	}
}

func (r *Read) setHosts(hosts []string) {
	if r.AllHosts = len(hosts) == 1 && strings.EqualFold(hosts[0], "all"); !r.AllHosts {
		r.Hosts = hosts
	}
}
