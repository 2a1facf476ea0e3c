// Package sqltype takes apart the types that DuckDB's DESCRIBE prints.
package sqltype

import (
	"slices"
	"strings"
)

// The names of the two types that are spelled with a suffix.
const (
	List  = "LIST"
	Array = "ARRAY"
)

// Type is a SQL type and those nested in it.
type Type struct {
	// Text is the whole spelling.
	Text string
	// Name has no arguments: BIGINT, DECIMAL, ENUM, STRUCT, TUPLE, UNION, MAP,
	// [List] or [Array].
	Name string
	// Members holds a list's or array's element, a map's key and value, or the
	// members of a struct, tuple or union.
	Members []Member
}

// Member is a nested type. Only those of structs and unions have a Label.
type Member struct {
	Label string
	Type  Type
}

// Parse reads DuckDB's own spelling of a type. Anything else is one flat type.
func Parse(text string) Type {
	t := Type{Text: text, Name: text}
	if open := strings.LastIndexByte(text, '['); open > 0 && strings.HasSuffix(text, "]") {
		t.Name, t.Members = Array, []Member{{Type: Parse(text[:open])}}
		if text[open:] == "[]" {
			t.Name = List
		}
		return t
	}
	name, arguments, ok := strings.Cut(text, "(")
	if !ok || !strings.HasSuffix(arguments, ")") {
		return t
	}
	t.Name = name
	for _, argument := range split(arguments[:len(arguments)-1], ',') {
		argument = strings.TrimSpace(argument)
		switch name {
		case "MAP", "TUPLE":
			t.Members = append(t.Members, Member{Type: Parse(argument)})
		case "STRUCT", "UNION":
			label := split(argument, ' ')[0]
			t.Members = append(t.Members, Member{unquote(label), Parse(strings.TrimSpace(argument[len(label):]))})
		}
	}
	return t
}

// split cuts text at each separator outside quotes and parentheses.
func split(text string, separator byte) []string {
	var parts []string
	var quote byte
	depth, start := 0, 0
	for i := range len(text) {
		switch c := text[i]; {
		case quote != 0:
			if c == quote {
				quote = 0
			}
		case c == '"' || c == '\'':
			quote = c
		case c == '(':
			depth++
		case c == ')':
			depth--
		case c == separator && depth == 0:
			parts, start = append(parts, text[start:i]), i+1
		}
	}
	return append(parts, text[start:])
}

func unquote(label string) string {
	if len(label) < 2 || label[0] != '"' {
		return label
	}
	return strings.ReplaceAll(label[1:len(label)-1], `""`, `"`)
}

// Find gives the outermost type in t, t included, that has one of the names.
func (t Type) Find(names ...string) (Type, bool) {
	if slices.Contains(names, t.Name) {
		return t, true
	}
	for _, m := range t.Members {
		if found, ok := m.Type.Find(names...); ok {
			return found, true
		}
	}
	return Type{}, false
}

// Replace spells t with each flat type in it replaced by what flat gives for
// it. It gives t.Text if nothing changes.
func (t Type) Replace(flat func(Type) string) string {
	if len(t.Members) == 0 {
		return flat(t)
	}
	members, changed := make([]string, len(t.Members)), false
	for i, m := range t.Members {
		members[i] = m.Type.Replace(flat)
		changed = changed || members[i] != m.Type.Text
		if m.Label != "" {
			members[i] = `"` + strings.ReplaceAll(m.Label, `"`, `""`) + `" ` + members[i]
		}
	}
	switch {
	case !changed:
		return t.Text
	case t.Name == List || t.Name == Array:
		return members[0] + t.Text[len(t.Members[0].Type.Text):]
	}
	return t.Name + "(" + strings.Join(members, ", ") + ")"
}
