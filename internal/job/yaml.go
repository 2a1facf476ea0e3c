package job

import (
	"bytes"
	"errors"
	"io"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v4"
)

// nodeWeight is what a value counts toward maxExpansion besides its text. A
// value takes at least a byte to write, so only aliases can reach the limit.
const nodeWeight = 4

var jsonStart = regexp.MustCompile(`^\s*\{\s*"`)

// yamlLoader builds the tree of a YAML document.
type yamlLoader struct {
	*report
	// nearlyJSON marks JSON with a comment or a stray comma, whose strings must
	// mean what they do without it.
	nearlyJSON bool
	// anchors holds the anchored values that have been read to their end.
	anchors map[*yaml.Node]anchored
	// weight and deepest measure what was read so far, with aliases expanded.
	weight, deepest int
}

type anchored struct {
	node           *node
	weight, height int
}

func loadYAML(text []byte, r *report) *node {
	l := yamlLoader{report: r, nearlyJSON: jsonStart.Match(text)}
	var root *yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var doc yaml.Node
		switch err := decoder.Decode(&doc); {
		case errors.Is(err, io.EOF) && root == nil:
			r.failf(Pos{1, 1}, stepsHint, "the document is empty")
			return nil
		case errors.Is(err, io.EOF):
			return l.value(root, 1)
		case err != nil:
			r.problems = append(r.problems, ExplainYAML(text, err))
			return nil
		case len(doc.Content) == 0 || isNull(doc.Content[0]):
			// A stray `---` starts no job.
		case root != nil:
			r.failf(posOf(&doc), "keep one job in each file", "a second document starts here")
			return nil
		default:
			root = doc.Content[0]
		}
	}
}

func posOf(y *yaml.Node) Pos { return Pos{y.Line, y.Column} }

func isNull(y *yaml.Node) bool { return y.Kind == yaml.ScalarNode && y.Tag == "!!null" }

// value converts y. It returns nil after a problem that ends loading.
func (l *yamlLoader) value(y *yaml.Node, depth int) *node {
	if y.Kind == yaml.AliasNode {
		return l.alias(y, depth)
	}
	if depth > maxNesting {
		l.failNesting(posOf(y))
		return nil
	}
	weight, deepest := l.weight, l.deepest
	l.weight, l.deepest = weight+nodeWeight+len(y.Value), depth
	n := &node{pos: posOf(y)}
	switch y.Kind {
	case yaml.SequenceNode:
		n = l.list(n, y.Content, depth)
	case yaml.MappingNode:
		n.braced = y.Style&yaml.FlowStyle != 0
		n = l.mapping(n, y.Content, depth)
	default:
		n.form, n.text = l.scalarForm(y), y.Value
		l.checkScalar(n, y)
	}
	if y.Anchor != "" {
		if l.anchors == nil {
			l.anchors = map[*yaml.Node]anchored{}
		}
		l.anchors[y] = anchored{n, l.weight - weight, l.deepest - depth}
	}
	l.deepest = max(l.deepest, deepest)
	return n
}

func (l *yamlLoader) alias(y *yaml.Node, depth int) *node {
	target, complete := l.anchors[y.Alias]
	l.weight += target.weight
	l.deepest = max(l.deepest, depth+target.height)
	switch {
	case !complete:
		l.failf(posOf(y), "", "an alias stands inside the value that it names")
	case l.deepest > maxNesting:
		l.failNesting(posOf(y))
	case l.weight > maxExpansion:
		l.failf(posOf(y), "", "aliases expand the document past the limit of %d MiB", maxExpansion>>20)
	default:
		return target.node
	}
	return nil
}

func (l *yamlLoader) list(n *node, content []*yaml.Node, depth int) *node {
	n.form, n.items = list, make([]*node, len(content))
	for i, y := range content {
		if n.items[i] = l.value(y, depth+1); n.items[i] == nil {
			return nil
		}
	}
	return n
}

func (l *yamlLoader) mapping(n *node, content []*yaml.Node, depth int) *node {
	pairs := make([]pair, 0, len(content)/2)
	for i := 0; i+1 < len(content); i += 2 {
		var p pair
		if p.key = l.value(content[i], depth+1); p.key == nil {
			return nil
		}
		if p.value = l.value(content[i+1], depth+1); p.value == nil {
			return nil
		}
		switch {
		case p.key.form == list || p.key.form == mapping:
			l.failf(p.key.pos, blockHint, "YAML reads this as a key, but it is a list or a map")
		case p.key.form == plain && p.key.text == "<<":
			n.merged = append(n.merged, p.value.elements()...)
		default:
			pairs = append(pairs, p)
		}
	}
	n.form, n.pairs = mapping, withoutRepeats(pairs, l.report)
	l.merge(n)
	return n
}

// merge adds the pairs of the merged maps whose keys n lacks. Earlier maps win.
func (l *yamlLoader) merge(n *node) {
	if len(n.merged) == 0 {
		return
	}
	present := map[string]bool{}
	for _, p := range n.pairs {
		present[p.key.text] = true
	}
	for _, source := range n.merged {
		if source.form != mapping {
			l.failf(source.pos, "", "`<<` merges only maps")
		}
		for _, p := range source.pairs {
			if !present[p.key.text] {
				present[p.key.text] = true
				n.pairs = append(n.pairs, p)
			}
		}
	}
}

func (l *yamlLoader) scalarForm(y *yaml.Node) form {
	switch {
	case isNull(y):
		return null
	case y.Style&yaml.LiteralStyle != 0:
		return literal
	case y.Style&yaml.FoldedStyle != 0:
		return folded
	case y.Style == yaml.DoubleQuotedStyle && l.nearlyJSON:
		return jsonString
	case y.Style != 0:
		return quoted
	default:
		return plain
	}
}

// checkScalar refuses valid YAML that drops part of what its author wrote.
func (l *yamlLoader) checkScalar(n *node, y *yaml.Node) {
	if y.Tag == "!" || y.Style&yaml.TaggedStyle != 0 && y.Tag != "!!str" {
		l.failf(n.pos, blockHint, "YAML reads a leading ! as a tag")
	}
	if n.form != plain || y.LineComment == "" {
		return
	}
	for _, quote := range []string{`'`, `"`} {
		odd := func(text string) bool { return (strings.Count(text, quote)-strings.Count(text, `\`+quote))%2 == 1 }
		if odd(y.LineComment) && odd(n.text) {
			l.failf(n.pos, blockHint, "YAML reads ` #` as the start of a comment, even between these quotes")
		}
	}
}
