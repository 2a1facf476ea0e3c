package job

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/internal/units"
)

// kind is a type of value: how to read it, and how to describe it to editors.
// After reporting a problem, read returns whatever it has.
type kind[V any] struct {
	schema schema
	read   func(*parser, *node) V
}

var (
	textKind     = kind[string]{scalarSchema, (*parser).text}
	nameKind     = kind[string]{scalarSchema, (*parser).name}
	settingKind  = kind[string]{scalarSchema, func(p *parser, n *node) string { text, _ := p.setting(n); return text }}
	pathKind     = kind[string]{scalarSchema, (*parser).path}
	pathsKind    = kind[[]string]{oneOrMore(scalarSchema), func(p *parser, n *node) []string { return each(p, n, (*parser).path) }}
	booleanKind  = kind[bool]{orReference(schema{Type: types{"boolean"}}), (*parser).boolean}
	durationKind = kind[time.Duration]{schema{Type: types{"string"}}, positive(units.Duration)}
	sizeKind     = kind[int64]{schema{Type: types{"string", "integer"}}, positive(units.Size)}
	countKind    = integerKind[int64](0, math.MaxInt64)
	tasksKind    = integerKind(1, dag.MaxPartitions)
)

// wrongType reports that n is not what the current key takes.
func (p *parser) wrongType(n *node, want string) {
	switch n.form {
	case null:
		p.failf(n.pos, "", "`%s` needs %s", p.key, want)
	case list:
		p.failf(n.pos, "", "`%s` takes %s, not a list", p.key, want)
	case mapping:
		p.failf(n.pos, "if this is text that holds `: ` or starts with {, "+blockHint, "`%s` takes %s, not a map", p.key, want)
	default:
		p.failf(n.pos, "", "`%s` takes %s, not a single value", p.key, want)
	}
}

// scalar reports whether n is text, which may be empty.
func (p *parser) scalar(n *node, want string) bool {
	switch {
	case !n.isText():
		p.wrongType(n, want)
	case strings.ContainsRune(n.text, 0):
		p.failf(n.pos, "", "`%s` holds a NUL character", p.key)
	default:
		return true
	}
	return false
}

// filled reports whether n is text that is not empty.
func (p *parser) filled(n *node, want string) bool {
	if !p.scalar(n, want) {
		return false
	}
	if n.text == "" {
		hint := ""
		if n.form == literal || n.form == folded {
			hint = "indent the text below it, or put quotes around a lone | or >"
		}
		p.failf(n.pos, hint, "`%s` is empty", p.key)
	}
	return n.text != ""
}

func (p *parser) text(n *node) string {
	p.filled(n, "text")
	return n.text
}

func (p *parser) name(n *node) string {
	if p.filled(n, "a name") && !isName(n.text) {
		p.failf(n.pos, "", "`%s` must be one line of at most %d bytes", p.key, maxName)
	}
	return n.text
}

func isName(text string) bool {
	return len(text) <= maxName && !strings.ContainsFunc(text, unicode.IsControl)
}

// setting reads a scalar that a parameter may stand for as a whole.
func (p *parser) setting(n *node) (string, bool) {
	if !p.filled(n, "a value") {
		return "", false
	}
	if n.text[0] == '$' && wholeReference.MatchString(n.text) {
		return p.substitute(n, true)
	}
	return n.text, true
}

func (p *parser) path(n *node) string {
	if !p.filled(n, "a path") {
		return ""
	}
	trimmed := *n
	if n.form == literal || n.form == folded {
		trimmed.text = strings.TrimSpace(n.text)
	}
	path, ok := p.substitute(&trimmed, true)
	if ok && (strings.TrimSpace(path) == "" || strings.ContainsAny(path, "\r\n")) {
		p.failf(n.pos, "write several paths as a list", "a path in `%s` is blank or has a line break", p.key)
	}
	return path
}

// each reads one value, or a list of at least one.
func each[V any](p *parser, n *node, read func(*parser, *node) V) []V {
	items := n.elements()
	if len(items) == 0 {
		p.failf(n.pos, "", "`%s` is an empty list", p.key)
	}
	values := make([]V, len(items))
	for i, item := range items {
		values[i] = read(p, item)
	}
	return values
}

// words reads a list, or one scalar with commas between its items.
func (p *parser) words(n *node) []*node {
	if !n.isText() || !strings.Contains(n.text, ",") {
		return each(p, n, func(_ *parser, item *node) *node { return item })
	}
	var words []*node
	for word := range strings.SplitSeq(n.text, ",") {
		words = append(words, &node{form: quoted, pos: n.pos, text: strings.TrimSpace(word)})
	}
	return words
}

// distinctNames reports each name that an earlier one equals, letter case aside.
func (p *parser) distinctNames(names []*node) {
	seen := make(map[string]bool, len(names))
	for _, name := range names {
		folded := strings.ToLower(name.text)
		if seen[folded] {
			p.failf(name.pos, "letter case does not tell names apart", "`%s` names %.60q twice", p.key, name.text)
		}
		seen[folded] = folded != ""
	}
}

func (p *parser) pairs(n *node, want string) []pair {
	if n.form != mapping {
		p.wrongType(n, want)
	}
	return n.pairs
}

// distinctPairs reads a map whose keys become names in SQL.
func (p *parser) distinctPairs(n *node, want string) []pair {
	pairs := p.pairs(n, want)
	keys := make([]*node, len(pairs))
	for i, entry := range pairs {
		keys[i] = entry.key
	}
	p.distinctNames(keys)
	return pairs
}

func (p *parser) boolean(n *node) bool {
	text, ok := p.setting(n)
	value, valid := units.Boolean(text)
	if ok && !valid {
		p.failf(n.pos, "", "`%s` must be true or false, not %.60q", p.key, text)
	}
	return value
}

func integerKind[V int | int64](least, most V) kind[V] {
	bounds := schema{Type: types{"integer"}, Minimum: new(int64(least))}
	if int64(most) < math.MaxInt64 {
		bounds.Maximum = new(int64(most))
	}
	return kind[V]{orReference(bounds), func(p *parser, n *node) V {
		text, ok := p.setting(n)
		if !ok {
			return least
		}
		switch number, whole := units.Integer(text); {
		case !whole:
			p.failf(n.pos, "write it like 1000, 1_000 or 1e3", "`%s` must be a whole number, not %.60q", p.key, text)
		case number < int64(least):
			p.failf(n.pos, "", "`%s` must be at least %d, not %d", p.key, least, number)
		case number > int64(most):
			p.failf(n.pos, "", "`%s` must be at most %d, not %d", p.key, most, number)
		default:
			return V(number)
		}
		return least
	}}
}

func positive[V ~int64](parse func(string) (V, error)) func(*parser, *node) V {
	return func(p *parser, n *node) V {
		text, ok := p.setting(n)
		if !ok {
			return 0
		}
		value, err := parse(text)
		if err != nil {
			p.failf(n.pos, "", "`%s`: %v", p.key, err)
		} else if value == 0 {
			p.failf(n.pos, "leave the key out for the default", "`%s` must be more than zero", p.key)
		}
		return value
	}
}

// choiceKind takes one of some words, in any letter case.
func choiceKind[V ~string](choices ...V) kind[V] {
	words := make([]string, len(choices))
	for i, choice := range choices {
		words[i] = string(choice)
	}
	return kind[V]{orReference(schema{Enum: words}), func(p *parser, n *node) V {
		text, ok := p.setting(n)
		if word := strings.ToLower(text); slices.Contains(words, word) {
			return V(word)
		}
		if ok {
			hint := cmp.Or(Suggest(text, words), "it takes `"+strings.Join(words, "`, `")+"`")
			p.failf(n.pos, hint, "`%s` cannot be %.60q", p.key, text)
		}
		return ""
	}}
}
