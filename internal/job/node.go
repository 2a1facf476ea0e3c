package job

import (
	"encoding/json"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// form is how a value was written.
type form uint8

const (
	null form = iota
	// plain is unquoted, so it may stand for a number, a boolean or a date.
	plain
	quoted
	// folded is a `>` block, and literal a `|` block.
	folded
	literal
	jsonString
	list
	mapping
)

// node is a value of a YAML or JSON document. An alias shares its anchor's node.
type node struct {
	form form
	pos  Pos
	// text is a scalar as it was spelled, without its quotes.
	text  string
	items []*node
	// pairs has no repeated key, and includes what `<<` merged in.
	pairs []pair
	// merged lists what `<<` named, whose overridden values are still in the text.
	merged []*node
	// braced marks a map that YAML wrote between { and }.
	braced bool
}

// pair is an entry of a mapping. Its key is a scalar.
type pair struct {
	key, value *node
}

func (n *node) isText() bool { return n.form != null && n.form != list && n.form != mapping }

// get returns the value of a key, or nil.
func (n *node) get(key string) *node {
	for _, p := range n.pairs {
		if p.key.text == key {
			return p.value
		}
	}
	return nil
}

// elements returns the items of a list, or else the node by itself.
func (n *node) elements() []*node {
	if n.form == list {
		return n.items
	}
	return []*node{n}
}

// load reads a document into a tree. It returns nil if the document has none.
func load(doc []byte, r *report) *node {
	if text, ok := decode(doc, r); ok {
		return loadText(text, r)
	}
	return nil
}

// decode returns a document as UTF-8 without a byte order mark.
func decode(doc []byte, r *report) ([]byte, bool) {
	if len(doc) > MaxDocument {
		r.failf(Pos{1, 1}, "keep data in files and `read` them", "the document is larger than the limit of %d MiB", MaxDocument>>20)
		return nil, false
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), doc)
	if err != nil || !utf8.Valid(text) {
		r.failf(firstInvalid(text), "save it as UTF-8", "the document is not UTF-8 text")
		return nil, false
	}
	return text, true
}

func loadText(text []byte, r *report) *node {
	// YAML lacks the surrogate pairs that JSON writers use for emoji.
	if jsonStart.Match(text) && json.Valid(text) {
		return loadJSON(text, r)
	}
	return loadYAML(text, r)
}

func firstInvalid(text []byte) Pos {
	c := newCursor(text)
	for offset := 0; offset < len(text); {
		char, size := utf8.DecodeRune(text[offset:])
		if char == utf8.RuneError && size == 1 {
			return c.advance(offset)
		}
		offset += size
	}
	return c.pos
}

// cursor moves forward through a text, relating byte offsets to positions.
type cursor struct {
	text   []byte
	offset int
	pos    Pos
}

func newCursor(text []byte) *cursor { return &cursor{text: text, pos: Pos{1, 1}} }

func (c *cursor) advance(offset int) Pos {
	for ; c.offset < min(offset, len(c.text)); c.offset++ {
		if b := c.text[c.offset]; b == '\n' {
			c.pos = Pos{c.pos.Line + 1, 1}
		} else if utf8.RuneStart(b) {
			c.pos.Column++
		}
	}
	return c.pos
}

func (c *cursor) seek(to Pos) (offset int) {
	for c.offset < len(c.text) && (c.pos.compare(to) < 0 || !utf8.RuneStart(c.text[c.offset])) {
		c.advance(c.offset + 1)
	}
	return c.offset
}

// withoutRepeats reports and drops the pairs whose key came before.
func withoutRepeats(pairs []pair, r *report) []pair {
	first := make(map[string]int, len(pairs))
	kept := pairs[:0]
	for _, p := range pairs {
		if line, repeated := first[p.key.text]; repeated {
			hint := ""
			if operationNamed(p.key.text) != nil {
				hint = newStepHint
			}
			r.failf(p.key.pos, hint, "the key %.60q is repeated from line %d", p.key.text, line)
			continue
		}
		first[p.key.text] = p.key.pos.Line
		kept = append(kept, p)
	}
	return kept
}

func (r *report) failNesting(at Pos) {
	r.failf(at, "", "values are nested deeper than the limit of %d levels", maxNesting)
}

// isNumber reports whether JSON spells a number this way.
func isNumber(text string) bool {
	return text != "" && strings.IndexByte("-0123456789", text[0]) >= 0 && json.Valid([]byte(text))
}

func isBoolean(text string) bool {
	return strings.EqualFold(text, "true") || strings.EqualFold(text, "false")
}
