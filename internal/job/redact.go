package job

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"
)

const hidden = "(hidden)"

var secretWords = []string{"secret", "token", "passw", "passphrase", "pwd", "credential", "auth", "key", "dsn"}

// isSecret reports whether a name suggests that its value is a secret.
func isSecret(name string) bool {
	name = strings.ToLower(name)
	return slices.ContainsFunc(secretWords, func(word string) bool { return strings.Contains(name, word) })
}

// Redact returns the document with the values of `env` hidden, and those of
// `params` and `args` whose names suggest a secret. A document with nothing to
// hide comes back as it is; one that may hold a secret but is not YAML gives "".
func Redact(doc []byte) string {
	if len(doc) > MaxDocument {
		return ""
	}
	if text := string(doc); !mayHoldSecret(text) {
		return text
	}
	var r report
	root := load(doc, &r)
	// A problem of loading, such as a repeated key, leaves values out of the tree.
	if len(r.problems) > 0 {
		return ""
	}
	changed := hideSecrets(root, false)
	if !changed && utf8.Valid(doc) {
		return string(doc)
	}
	var out bytes.Buffer
	var err error
	if root.origin == nil {
		err = json.Indent(&out, appendJSON(nil, root, asWritten), "", "  ")
	} else {
		encoder := yaml.NewEncoder(&out)
		encoder.SetIndent(2)
		err = encoder.Encode(root.origin)
	}
	if err != nil {
		return ""
	}
	return out.String()
}

// mayHoldSecret is false only if no key that matters can be in the text, whether
// spelled out, escaped or in UTF-16.
func mayHoldSecret(text string) bool {
	lower := strings.ToLower(text)
	has := func(part string) bool { return strings.Contains(lower, part) }
	escaped := has(`\u`) || has(`\x`) || has("\\\n") || has("\\\r") || has("\x00") || !utf8.ValidString(text)
	return escaped || has("env") || (has("param") || has("arg")) && isSecret(lower)
}

// hideSecrets reports whether it hid anything below n. It matches keys loosely
// and at any depth, since documents with mistakes are shown too.
func hideSecrets(n *node, byName bool) (changed bool) {
	for _, item := range n.items {
		changed = hideSecrets(item, byName) || changed
	}
	for _, p := range n.pairs {
		name := strings.ToLower(p.key.text)
		if strings.HasPrefix(name, "env") && !byName || byName && isSecret(name) {
			changed = hide(p.value) || changed
		} else {
			changed = hideSecrets(p.value, byName || strings.HasPrefix(name, "param") || strings.HasPrefix(name, "arg")) || changed
		}
	}
	return changed
}

// hide overwrites each scalar below n, and so also the aliases of it.
func hide(n *node) (changed bool) {
	for _, item := range n.items {
		changed = hide(item) || changed
	}
	for _, p := range n.pairs {
		if !variableName.MatchString(p.key.text) { // `{NAME=value}` is all key.
			changed = hide(p.key) || changed
		}
		changed = hide(p.value) || changed
	}
	if !n.isText() {
		return changed
	}
	n.form, n.text = quoted, hidden
	if y := n.origin; y != nil {
		y.Value, y.Tag, y.Style, y.LineComment = hidden, "!!str", 0, ""
	}
	return true
}
