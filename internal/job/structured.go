package job

import (
	"strings"
)

// The kinds of value that are lists and maps of a particular shape.
var (
	columnsKind     = kind[[]Column]{mapOf(schema{Type: types{"string"}}), (*parser).columns}
	columnNamesKind = kind[[]string]{oneOrMore(scalarSchema), (*parser).columnNames}
	rowsKind        = kind[Rows]{listOf(schema{Type: types{"object"}}), (*parser).rows}
	argsKind        = kind[[]byte]{schema{Type: types{"object"}}, (*parser).args}
	labelsKind      = kind[map[string]string]{mapOf(scalarSchema), (*parser).labels}
	envKind         = kind[map[string]string]{mapOf(scalarSchema), (*parser).env}
	hostsKind       = kind[[]string]{oneOrMore(scalarSchema), (*parser).hosts}
	commandKind     = kind[command]{oneOrMore(scalarSchema), (*parser).command}
	joinKeysKind    = kind[joinKeys]{schema{AnyOf: []schema{exprsKind.schema, mapOf(scalarSchema)}}, (*parser).joinKeys}

	exitCodeKind  = integerKind(0, 255)
	exitCodesKind = kind[[]int]{oneOrMore(exitCodeKind.schema), func(p *parser, n *node) []int { return each(p, n, exitCodeKind.read) }}
)

type command struct {
	shell string
	argv  []string
}

type joinKeys struct {
	using SQL
	on    []KeyPair
}

func (p *parser) columns(n *node) []Column {
	var columns []Column
	var names []*node
	var shape sqlShape
	for _, entry := range p.pairs(n, "a map of names to SQL types") {
		// YAML cuts `{price: DECIMAL(9,2)}` at the comma, and makes `2)` a key.
		if shape.depth > 0 && entry.value.form == null {
			columns[len(columns)-1].Type += "," + entry.key.text
			shape.scan(entry.key.text)
			continue
		}
		column := Column{Name: p.text(entry.key), Type: p.sql(entry.value).Text}
		columns, names, shape = append(columns, column), append(names, entry.key), sqlShape{}
		shape.scan(column.Type)
	}
	p.distinctNames(names)
	return columns
}

func (p *parser) columnNames(n *node) []string {
	words := p.words(n)
	p.distinctNames(words)
	names := make([]string, len(words))
	for i, word := range words {
		names[i] = p.text(word)
	}
	return names
}

func (p *parser) rows(n *node) Rows {
	const want = "a list of maps, such as [{a: 1, b: x}]"
	if n.form != list {
		p.wrongType(n, want)
		return Rows{}
	}
	var rows Rows
	var names []*node
	seen := map[string]bool{}
	for _, row := range n.items {
		for _, cell := range p.pairs(row, want) {
			if cell.value.form == null && cell.key.form == plain && cell.value.text == "" && row.braced {
				p.failf(cell.key.pos, "write `name: value` or `name: null`, and put quotes around text that holds a comma", "%.60q has no value", cell.key.text)
			}
			if !seen[cell.key.text] {
				seen[cell.key.text] = true
				names, rows.Columns = append(names, cell.key), append(rows.Columns, p.text(cell.key))
			}
		}
		rows.JSON = append(rows.JSON, string(appendJSON(nil, row, asWritten)))
	}
	if len(names) == 0 && (len(n.items) == 0 || n.items[0].form == mapping) {
		p.failf(n.pos, "give a row, and add `limit: 0` to have none", "`rows` has no columns")
	}
	p.distinctNames(names)
	return rows
}

func (p *parser) args(n *node) []byte {
	if len(p.pairs(n, "a map")) == 0 {
		return nil
	}
	return appendJSON(nil, n, p.argument)
}

func (p *parser) labels(n *node) map[string]string {
	labels := map[string]string{}
	for _, entry := range p.pairs(n, "a map, such as {gpu: a100}") {
		labels[p.name(entry.key)] = settingKind.read(p, entry.value)
	}
	return labels
}

// env takes values as they are, since passwords hold dollars. Only a declared
// parameter by itself is replaced.
func (p *parser) env(n *node) map[string]string {
	env := map[string]string{}
	for _, entry := range p.pairs(n, "a map of names to values") {
		if !p.checkVariable(entry.key) || !p.scalar(entry.value, "text for "+entry.key.text) {
			continue
		}
		text := entry.value.text
		if _, declared := p.job.Params[referredName(text)]; declared && wholeReference.MatchString(text) {
			text, _ = p.substitute(entry.value, false)
		}
		env[entry.key.text] = text
	}
	return env
}

// hosts splits at commas after substitution, so one parameter can name several.
func (p *parser) hosts(n *node) []string {
	var names []*node
	var hosts []string
	for _, item := range p.words(n) {
		if !p.filled(item, "names of hosts") {
			continue
		}
		if text, ok := p.substitute(item, true); ok {
			for _, name := range p.words(&node{form: quoted, pos: item.pos, text: text}) {
				names, hosts = append(names, name), append(hosts, p.name(name))
			}
		}
	}
	p.distinctNames(names)
	return hosts
}

func (p *parser) command(n *node) command {
	if n.form != list {
		if p.filled(n, "a shell command or a list of arguments") && strings.TrimSpace(n.text) == "" {
			p.failf(n.pos, "", "`%s` is empty", p.key)
		}
		return command{shell: n.text}
	}
	return command{argv: each(p, n, func(p *parser, item *node) string {
		if item == n.items[0] {
			return p.path(item)
		}
		if item.form == null && item.text != "" { // `~` and `null` are arguments like any other.
			return item.text
		}
		if !p.scalar(item, "text for each argument") {
			return ""
		}
		text, _ := p.substitute(item, false)
		return text
	})}
}

func (p *parser) joinKeys(n *node) joinKeys {
	if n.form != mapping {
		return joinKeys{using: p.exprs(n)}
	}
	if len(n.pairs) == 0 {
		p.failf(n.pos, "", "`%s` is empty", p.key)
	}
	on := make([]KeyPair, len(n.pairs))
	for i, entry := range n.pairs {
		on[i] = KeyPair{Left: p.sql(entry.key), Right: p.sql(entry.value)}
	}
	return joinKeys{on: on}
}
