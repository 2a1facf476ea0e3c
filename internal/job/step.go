package job

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// draft is a step while it is being read.
type draft struct {
	*Step
	index int
	node  *node
	// operation is nil if the step names none.
	operation *operation
}

// borrowedKeys gives advice for the keys that other tools have taught people.
var borrowedKeys = map[string]string{
	"name": "id", "group_by": "by", "groupby": "by", "key": "by", "on": "by", "using": "by",
	"where": "filter", "order_by": "sort", "map": "select", "query": "sql", "command": "run",
	"depends_on": "after", "needs": "after", "environment": "env", "sep": "delimiter", "schema": "columns",
}

// readSteps names all steps before it reads any, so that one may refer to a later one.
func (p *parser) readSteps(items []*node) {
	p.byID = make(map[string]*draft, len(items))
	p.drafts = make([]*draft, len(items))
	for i, item := range items {
		p.drafts[i] = p.declare(i, item)
	}
	for _, d := range p.drafts {
		p.step = d.ID
		p.readStep(d)
	}
	p.orderSteps()
}

func (p *parser) declare(index int, n *node) *draft {
	d := &draft{Step: &Step{Pos: n.pos}, index: index, node: n}
	prefix := "step"
	for _, entry := range n.pairs {
		if d.operation = operationNamed(entry.key.text); d.operation != nil {
			prefix, d.Op = d.operation.name, d.operation.blank()
			break
		}
	}
	d.ID = prefix + "-" + strconv.Itoa(index+1)
	p.step, p.key = d.ID, "id"
	at := n.pos
	if id := n.get("id"); id != nil && p.filled(id, "a name") {
		if len(id.text) > maxName || strings.ContainsFunc(id.text, isNotIDChar) {
			p.failf(id.pos, fmt.Sprintf("use up to %d letters, digits, _ and -", maxName), "%.60q is not a valid id", id.text)
		}
		if len(id.text) <= maxName {
			d.ID, p.step, at = id.text, id.text, id.pos
		}
	}
	if first, taken := p.byID[strings.ToLower(d.ID)]; taken {
		p.tangled = true
		p.failf(at, "", "the step on line %d already has the id %q", first.Pos.Line, first.ID)
	} else {
		p.byID[strings.ToLower(d.ID)] = d
	}
	return d
}

func (p *parser) readStep(d *draft) {
	if d.node.form != mapping {
		p.tangled = true
		p.failf(d.Pos, "write `- operation: value`, with a space after the colon", "a step must be a map of keys to values")
		return
	}
	if d.operation == nil {
		p.missingOperation(d)
		return
	}
	before := len(p.problems)
	for _, entry := range d.node.pairs {
		p.key = entry.key.text
		if k := keyNamed(d.operation.keys, p.key); k != nil {
			k.apply(p, d.Op, entry.value)
		} else if k := keyNamed(stepKeys, p.key); k == nil {
			p.unknownStepKey(d.operation, entry.key)
		} else if k.apply != nil {
			k.apply(p, d.Step, entry.value)
		}
	}
	p.readInput(d)
	// A key that was misspelt or misread would look missing here.
	if len(p.problems) == before {
		p.checkCombination(d)
	}
	switch op := d.Op.(type) {
	case *Query:
		p.findMentions(d, op)
	case *Run:
		if op.OKExit == nil {
			op.OKExit = []int{0}
		}
	}
}

func (p *parser) missingOperation(d *draft) {
	p.tangled = true
	names := make([]string, len(operations))
	for i, o := range operations {
		names[i] = o.name
	}
	hint := "it takes one of " + strings.Join(names, ", ")
	for _, entry := range d.node.pairs {
		name := entry.key.text
		if p.full() || keyNamed(stepKeys, name) != nil {
			continue
		}
		if owners := operationsTaking(name); len(owners) > 0 {
			hint = fmt.Sprintf("if `%s` belongs to the step above, remove the dash", name)
			continue
		}
		p.failf(entry.key.pos, cmp.Or(suggestKey(name, names), hint), "unknown operation %.60q", name)
		return
	}
	p.failf(d.Pos, hint, "the step has no operation")
}

func (p *parser) unknownStepKey(o *operation, name *node) {
	// The key may be a misspelt `from` or `after`.
	p.tangled = true
	if p.full() {
		return
	}
	if operationNamed(name.text) != nil {
		p.failf(name.pos, newStepHint, "a step has one operation, but this has both `%s` and `%s`", o.name, name.text)
		return
	}
	names := slices.Concat(keyNames(o.keys[1:]), keyNames(stepKeys))
	if owners := operationsTaking(name.text); len(owners) > 0 {
		p.failf(name.pos, "it is a key of "+strings.Join(owners, ", "), "`%s` does not take `%s`", o.name, name.text)
		return
	}
	hint := cmp.Or(suggestKey(name.text, names), fmt.Sprintf("`%s` takes %s", o.name, strings.Join(names, ", ")))
	p.failf(name.pos, hint, "unknown key %.60q", name.text)
}

func suggestKey(name string, candidates []string) string {
	if ours := borrowedKeys[strings.ToLower(name)]; slices.Contains(candidates, ours) {
		name = ours
	}
	return Suggest(name, candidates)
}

func operationsTaking(name string) []string {
	var owners []string
	for _, o := range operations {
		if keyNamed(o.keys, name) != nil {
			owners = append(owners, o.name)
		}
	}
	return owners
}

// checkCombination refuses keys that contradict each other or would have no effect.
func (p *parser) checkCombination(d *draft) {
	has := func(name string) bool { return d.node.get(name) != nil }
	refuse := func(name, reason, hint string) {
		if n := d.node.get(name); n != nil {
			p.failf(n.pos, hint, "`%s` %s", name, reason)
		}
	}
	switch op := d.Op.(type) {
	case *Read:
		p.checkRemote(d, op, refuse)
		if !has("rejects") {
			refuse("max_rejects", "needs `rejects`", "add `rejects: PATH`")
		}
		if op.Format != "" && op.Format != CSV && op.Format != TSV {
			for _, name := range []string{"delimiter", "header", "decimal"} {
				refuse(name, "is only for csv and tsv", "")
			}
		}
		if op.Format == Parquet || op.Format == Files {
			refuse("encoding", "does not go with the format "+string(op.Format), "")
		}
		if has("partitions") {
			refuse("split_size", "does not go with `partitions`", "each decides the number of tasks, so keep one")
		}
	case *Run:
		if op.Output != Text && op.Output != "" && len(op.Columns) == 0 {
			refuse("output", "needs `columns` unless it is text", "add them like `columns: {word: VARCHAR, n: BIGINT}`")
		}
		if op.Output == Text && len(op.Columns) > 1 {
			refuse("columns", "names several, but text output has one", "set `output` to csv, tsv, jsonl or parquet")
		}
		if op.EachRow {
			refuse("partitions", "does not go with `each: row`, which has a task for each row", "`max_per_worker` limits how many run at once")
		}
		for _, name := range []string{"by", "input", "each"} {
			if d.Input == nil {
				refuse(name, "needs an input, and this command has none", "")
			} else if op.EachRow && name != "each" {
				refuse(name, "does not go with `each: row`, which gives the command no rows on stdin", "")
			}
		}
	case *Aggregate:
		if !has("by") && d.Partitions > 1 {
			refuse("partitions", "needs `by`, since without keys there is one row", "put it on the step above to divide the input")
		}
	case *Join:
		if op.How == Cross {
			refuse("by", "does not go with a cross join", "")
			if op.Broadcast != nil && !*op.Broadcast {
				refuse("broadcast", "cannot be false for a cross join, which has no keys to shuffle by", "")
			}
		} else if op.How != "" && !has("by") {
			refuse("join", "needs `by`", "name the columns to match, or add `how: cross`")
		}
	case *Write:
		if d.Cache {
			refuse("cache", "does not go with `write`, which always runs", "cache the step that it reads")
		}
		if d.Checkpoint {
			refuse("checkpoint", "does not go with `write`, whose output outlasts any worker", "")
		}
	case *Coalesce:
		if d.Partitions != op.N {
			refuse("partitions", "contradicts `coalesce`", "")
		}
	case *Repartition:
		if d.Partitions != op.N {
			refuse("partitions", "contradicts `repartition`", "")
		}
	}
}
