package job

import (
	"iter"
	"strings"
	"unicode"
)

var (
	sqlKind   = kind[SQL]{scalarSchema, (*parser).sql}
	exprsKind = kind[SQL]{oneOrMore(scalarSchema), (*parser).exprs}
)

// sqlShape follows SQL just far enough to see where YAML has cut or joined it.
type sqlShape struct {
	// depth counts open parentheses, and closer ends the open quote or comment.
	depth  int
	closer string
	// commented is set once a `--` comment has started.
	commented bool
}

func (s *sqlShape) scan(text string) {
	for i := 0; i < len(text); i++ {
		switch rest := text[i:]; {
		case s.closer == `e'` && rest[0] == '\\':
			i++
		case s.closer == `e'`:
			if rest[0] == '\'' {
				s.closer = ""
			}
		case s.closer != "":
			if strings.HasPrefix(rest, s.closer) {
				i, s.closer = i+len(s.closer)-1, ""
			}
		case (rest[0] == 'e' || rest[0] == 'E') && strings.HasPrefix(rest[1:], "'") && (i == 0 || !isWordChar(rune(text[i-1]))):
			i, s.closer = i+1, `e'`
		case rest[0] == '\'' || rest[0] == '"':
			s.closer = rest[:1]
		case strings.HasPrefix(rest, "$$"):
			i, s.closer = i+1, "$$"
		case strings.HasPrefix(rest, "/*"):
			i, s.closer = i+1, "*/"
		case strings.HasPrefix(rest, "--"):
			s.closer, s.commented = "\n", true
		case rest[0] == '(':
			s.depth++
		case rest[0] == ')':
			s.depth--
		}
	}
}

// sql reads one piece of SQL. If it ends in a comment it ends in a line break
// too, so that more SQL can follow it.
func (p *parser) sql(n *node) SQL {
	if !p.filled(n, "SQL") {
		return SQL{Pos: n.pos}
	}
	text := strings.TrimSpace(n.text)
	if text == "" {
		p.failf(n.pos, "", "`%s` is empty", p.key)
	}
	var shape sqlShape
	shape.scan(text)
	keepsLines := n.form == literal || n.form == jsonString || n.form == quoted && strings.Contains(n.text, "\n")
	if shape.commented && !keepsLines {
		p.failf(n.pos, blockHint, "YAML joins the lines of this text, so a -- comment would hide all that follows it")
	}
	if shape.closer == "\n" {
		text += "\n"
	}
	return SQL{Text: text, Pos: n.pos}
}

// exprs reads expressions. YAML cuts `[round(a, 2)]` at its comma, which joining
// mends unless YAML also took quotes away or cut between them.
func (p *parser) exprs(n *node) SQL {
	if n.form != list {
		return p.sql(n)
	}
	var shape sqlShape
	texts := each(p, n, func(p *parser, item *node) string {
		text := p.sql(item).Text
		if shape.closer != "" || shape.depth > 0 && item.form != plain {
			p.failf(item.pos, "write the expressions without [ ], or one a line after dashes", "YAML cuts an expression at the comma before this")
			shape = sqlShape{}
		}
		shape.scan(text)
		return text
	})
	return SQL{Text: strings.Join(texts, ", "), Pos: n.pos}
}

func isWordChar(char rune) bool {
	return unicode.IsLetter(char) || unicode.IsDigit(char) || char == '_'
}

func isNotIDChar(char rune) bool { return !isWordChar(char) && char != '-' }

// possibleIDs yields, in lower case, each word of a query that may be an id. A
// dash may be part of an id in quotes, or else a minus or a comment.
func possibleIDs(query string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for word := range strings.FieldsFuncSeq(strings.ToLower(query), isNotIDChar) {
			if strings.Contains(word, "-") && !yield(word) {
				return
			}
			for piece := range strings.SplitSeq(word, "-") {
				if !yield(piece) {
					return
				}
			}
		}
	}
}
