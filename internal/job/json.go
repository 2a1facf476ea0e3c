package job

import (
	"bytes"
	"encoding/json"
	"strconv"
	"strings"
)

// jsonLoader builds the tree of a document that is known to be valid JSON.
type jsonLoader struct {
	*report
	tokens *json.Decoder
	cursor *cursor
}

func loadJSON(text []byte, r *report) *node {
	l := jsonLoader{r, json.NewDecoder(bytes.NewReader(text)), newCursor(text)}
	l.tokens.UseNumber()
	return l.value(1)
}

// value reads the next value. It returns nil after a problem that ends loading.
func (l *jsonLoader) value(depth int) *node {
	text := l.cursor.text
	start := len(text) - len(bytes.TrimLeft(text[l.tokens.InputOffset():], " \t\r\n,:"))
	n := &node{pos: l.cursor.advance(start)}
	if depth > maxNesting {
		l.failNesting(n.pos)
		return nil
	}
	token, ok := l.token(n.pos)
	if !ok {
		return nil
	}
	switch token := token.(type) {
	case string:
		n.form, n.text = jsonString, token
	case json.Number:
		n.form, n.text = plain, token.String()
	case bool:
		n.form, n.text = plain, strconv.FormatBool(token)
	case json.Delim:
		return l.collection(n, token, depth)
	}
	return n
}

func (l *jsonLoader) collection(n *node, opening json.Delim, depth int) *node {
	var children []*node
	for l.tokens.More() {
		child := l.value(depth + 1)
		if child == nil {
			return nil
		}
		children = append(children, child)
	}
	if _, ok := l.token(n.pos); !ok {
		return nil
	}
	if opening == '[' {
		n.form, n.items = list, children
		return n
	}
	for i := 0; i < len(children); i += 2 {
		n.pairs = append(n.pairs, pair{children[i], children[i+1]})
	}
	n.form, n.pairs = mapping, withoutRepeats(n.pairs, l.report)
	return n
}

func (l *jsonLoader) token(at Pos) (json.Token, bool) {
	token, err := l.tokens.Token()
	if err != nil {
		l.failf(at, "", "not valid JSON: %v", err)
	}
	return token, err == nil
}

// appendJSON appends n as JSON. Each scalar value goes through resolve first.
func appendJSON(out []byte, n *node, resolve func(*node) *node) []byte {
	switch n.form {
	case list:
		out = append(out, '[')
		for i, item := range n.items {
			if i > 0 {
				out = append(out, ',')
			}
			out = appendJSON(out, item, resolve)
		}
		return append(out, ']')
	case mapping:
		out = append(out, '{')
		for i, p := range n.pairs {
			if i > 0 {
				out = append(out, ',')
			}
			out = append(appendString(out, p.key.text), ':')
			out = appendJSON(out, p.value, resolve)
		}
		return append(out, '}')
	case null:
		return append(out, "null"...)
	default:
		n = resolve(n)
		if n.form == plain && isNumber(n.text) {
			return append(out, n.text...)
		}
		if n.form == plain && isBoolean(n.text) {
			return append(out, strings.ToLower(n.text)...)
		}
		return appendString(out, n.text)
	}
}

func asWritten(n *node) *node { return n }

func appendString(out []byte, text string) []byte {
	buffer := bytes.NewBuffer(out)
	encoder := json.NewEncoder(buffer)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(text) // A string always encodes, and a buffer takes any write.
	return bytes.TrimSuffix(buffer.Bytes(), []byte("\n"))
}
