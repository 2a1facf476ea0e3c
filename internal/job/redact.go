package job

import (
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

const hidden = "(hidden)"

var secretWords = []string{"secret", "token", "passw", "passphrase", "pwd", "credential", "auth", "key", "dsn"}

// isSecret reports whether a name suggests that its value is a secret.
func isSecret(name string) bool {
	name = strings.ToLower(name)
	return slices.ContainsFunc(secretWords, func(word string) bool { return strings.Contains(name, word) })
}

// Redact returns the document with the values of `env` hidden, and those of
// `params` and `args` whose names suggest a secret. All else stays on its line.
// A document that may hold a secret but does not parse gives "", as does one
// that would be larger than MaxDocument.
func Redact(doc []byte) string {
	text, ok := decode(doc, &report{})
	if !ok || !mayHoldSecret(string(text)) {
		return string(text)
	}
	secrets, ok := exposedSecrets(text)
	if !ok {
		return ""
	}
	if len(secrets) == 0 {
		return string(text)
	}
	redacted := blankOut(string(text), secrets)
	if len(redacted) > MaxDocument {
		return ""
	}
	// Cutting text by position is delicate, so the parser has the last word.
	if left, ok := exposedSecrets([]byte(redacted)); !ok || len(left) > 0 {
		return ""
	}
	return redacted
}

// mayHoldSecret is false only if no key that matters is in the text, even escaped.
func mayHoldSecret(text string) bool {
	lower := strings.ToLower(text)
	has := func(part string) bool { return strings.Contains(lower, part) }
	escaped := has(`\u`) || has(`\x`) || has("\\\n") || has("\\\r") || has("\x00")
	return escaped || has("env") || (has("param") || has("arg")) && isSecret(lower)
}

// exposedSecrets lists the scalars to hide, in the order of the text. It fails on
// any problem of loading: a repeated key, for one, leaves values out of the tree.
func exposedSecrets(text []byte) ([]*node, bool) {
	var r report
	root := loadText(text, &r)
	if len(r.problems) > 0 {
		return nil, false
	}
	search := secretSearch{seen: map[scoped]bool{}}
	search.visit(root, hideNone)
	slices.SortFunc(search.found, func(a, b *node) int { return a.pos.compare(b.pos) })
	return search.found, true
}

// scope says what to hide below a node.
type scope uint8

const (
	hideNone scope = iota
	hideByName
	hideAll
)

// below gives the scope of a pair's value. Keys match loosely and at any depth,
// since documents with mistakes are shown too.
func (s scope) below(p pair) scope {
	name := strings.ToLower(p.key.text)
	switch {
	case name == "env" && s == hideNone, strings.HasPrefix(name, "env") && !p.value.isText(), s == hideByName && isSecret(name):
		return hideAll
	case strings.HasPrefix(name, "param"), strings.HasPrefix(name, "arg"):
		return max(s, hideByName)
	default:
		return s
	}
}

type scoped struct {
	node  *node
	scope scope
}

// secretSearch visits a node once per scope, however many aliases lead to it.
type secretSearch struct {
	seen  map[scoped]bool
	found []*node
}

func (s *secretSearch) visit(n *node, in scope) {
	if s.seen[scoped{n, in}] {
		return
	}
	s.seen[scoped{n, in}] = true
	if in == hideAll && n.isText() && n.text != hidden {
		s.found = append(s.found, n)
	}
	for _, child := range slices.Concat(n.items, n.merged) {
		s.visit(child, in)
	}
	for _, p := range n.pairs {
		if p.value.form == null { // In `{NAME=value}` and `{NAME: cut,here}` a key tells the secret.
			s.visit(p.key, in)
		}
		s.visit(p.value, in.below(p))
	}
}

// blankOut replaces each scalar, keeping its anchor and its line breaks.
func blankOut(text string, scalars []*node) string {
	var out strings.Builder
	done, c := 0, newCursor([]byte(text))
	for _, n := range scalars {
		start := max(c.seek(n.pos), done)
		start += len(anchorsAndTags.FindString(text[start:]))
		end := start + spelledLength(text[start:], n)
		out.WriteString(text[done:start] + `"` + hidden + `"` + strings.Repeat("\n", strings.Count(text[start:end], "\n")))
		done = end
	}
	return out.String() + text[done:]
}

var (
	anchorsAndTags = regexp.MustCompile(`^(?:[&!]\S*\s+(?:#.*\s+)*)*`)
	quotedText     = regexp.MustCompile(`^(?s:"(?:[^"\\]|\\.)*"|'(?:[^']|'')*')`)
)

// spelledLength measures the scalar at the start of text. Without quotes there
// are no escapes, so the text has the value's characters, spaces aside.
func spelledLength(text string, n *node) int {
	if length := len(quotedText.FindString(text)); length > 0 {
		return length
	}
	rest := text
	if n.form == literal || n.form == folded {
		rest = strings.TrimLeftFunc(rest, func(char rune) bool { return char != '\n' })
	}
	for _, char := range n.text {
		if !unicode.IsSpace(char) {
			rest = strings.TrimLeftFunc(rest, unicode.IsSpace)
			_, size := utf8.DecodeRuneInString(rest)
			rest = rest[size:]
		}
	}
	return len(text) - len(rest)
}
