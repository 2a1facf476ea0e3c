package read

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/sluice/sluice/internal/engine/duck"
	"github.com/sluice/sluice/internal/job"
)

// branch is a run of pieces that one call of a DuckDB reader covers. Each branch
// gives the columns piece and line, and those of Scan.content as c0, c1 and so on.
type branch struct {
	// tidy is set for a tidy file, and nothing else but spelled is.
	tidy *rowFile

	function, options, filter string
	// selected has the SQL of each field of Scan.content.
	selected []string
	// spelled, if set, says how each has been, in a tidy file too.
	spelled []usage
	// place, if set, selects the line and envelope of a message.
	place []string
	// stored are the columns of Parquet files, and alone keeps one from sharing a call.
	stored []column
	alone  bool
	// paths are those of the pieces from first on.
	paths []string
	first int
}

// addBranch extends the last branch if it can.
func (s *Scan) addBranch(index int, path string, b branch) {
	if len(s.branches) > 0 {
		last := s.branches[len(s.branches)-1]
		if last.first+len(last.paths) == index && last.options == b.options && last.filter == "" && b.filter == "" &&
			!b.alone && slices.Equal(last.selected, b.selected) && slices.Equal(last.stored, b.stored) {
			last.paths = append(last.paths, duck.String(path))
			return
		}
	}
	b.paths, b.first = []string{duck.String(path)}, index
	s.branches = append(s.branches, &b)
}

func contentName(i int) string { return "c" + strconv.Itoa(i) }

func (s *Scan) branchSQL(b *branch) string {
	if b.tidy != nil {
		return s.tidySQL(b)
	}
	piece := strconv.Itoa(b.first) + "::BIGINT"
	if len(b.paths) > 1 && slices.ContainsFunc(s.needed, func(f Field) bool { return f.Origin != fromContent }) {
		piece += " + file_index::BIGINT"
	}
	items := []string{piece + " AS piece", "0::BIGINT AS line"}
	if b.place != nil {
		items = append(items[:1], b.place...)
	}
	for i, sql := range b.selected {
		if b.converts(i) && !s.converted(i) {
			sql += "::" + varchar
		}
		items = append(items, sql+" AS "+contentName(i))
	}
	return fmt.Sprintf("SELECT %s FROM %s([%s], %s)%s", strings.Join(items, ", "), b.function, strings.Join(b.paths, ", "), b.options, b.filter)
}

// records is the SQL of all branches.
func (s *Scan) records() string {
	if s.schema.Format == job.Files {
		return fmt.Sprintf("SELECT range AS piece, 0 AS line FROM range(%d)", len(s.pieces))
	}
	parts := make([]string, len(s.branches))
	for i, b := range s.branches {
		parts[i] = s.branchSQL(b)
	}
	return strings.Join(parts, " UNION ALL ")
}

func (s *Scan) converter() converter {
	return converter{json: isJSON(s.schema.Format), exact: s.schema.Exact}
}

func (s *Scan) query() string {
	empty := len(s.branches) == 0 && (s.schema.Format != job.Files || len(s.pieces) == 0)
	inner, outer := []string{"*"}, []string{}
	for i, f := range s.needed {
		value := "NULL::" + f.Type
		if !empty {
			var shared string
			if value, shared = s.column(i); shared != "" {
				inner = append(inner, shared+" AS "+sharedName(i))
			}
		}
		outer = append(outer, value+" AS "+duck.Ident(f.Name))
	}
	if len(outer) == 0 {
		outer = []string{"true AS dummy"}
	}
	if empty {
		return "SELECT " + strings.Join(outer, ", ") + " WHERE false"
	}
	filter := ""
	if rejected := s.rejectedColumn(); rejected != "" {
		filter = " WHERE " + rejected + " IS NULL"
	}
	return fmt.Sprintf("SELECT %s FROM (SELECT %s FROM (%s)%s)", strings.Join(outer, ", "), strings.Join(inner, ", "), s.records(), filter)
}

func sharedName(i int) string { return "s" + strconv.Itoa(i) }

// column gives the SQL of the needed field i, and of a value that it uses several
// times by sharedName, if any: DuckDB would compute it again in each arm of a CASE.
func (s *Scan) column(i int) (value, shared string) {
	f := &s.needed[i]
	at := s.byKey[s.key(f.Key)]
	src := contentName(at)
	switch c := s.checked(i); {
	case f.Origin == fromFolder:
		c.json = false
		return c.nested(f, sharedName(i)), s.pieceText(f)
	case f.Origin == fromMessage:
		return messageValues[f.Name], ""
	case f.Origin != fromContent:
		return s.pieceText(f) + "::" + f.Type, ""
	case s.schema.Format == job.Parquet || s.converted(at):
		return src, ""
	case quickTest(f, src, src) == "":
		return c.value(f, src, ""), ""
	default:
		return c.value(f, src, sharedName(i)), quickCast(f, src)
	}
}

// converted reports whether every branch gives a field of content in its type.
func (s *Scan) converted(field int) bool {
	return !slices.ContainsFunc(s.branches, func(b *branch) bool { return !b.converts(field) })
}

func (b *branch) converts(field int) bool { return b.spelled != nil && b.spelled[field] != anyText }

// checked converts the needed field i, and fails in a way that blame can read.
func (s *Scan) checked(i int) converter {
	c := s.converter()
	c.misfit = func(_ *Field, text string) string {
		place := "piece || ' ' || line"
		if !s.schema.Exact {
			place = "'0 0'"
		}
		return fmt.Sprintf("error('%s%d ' || %s || ' ' || left(%s, 100))", misfitMark, i, place, text)
	}
	return c
}

// pieceText is the SQL, as text, of a field that is the same for all rows of a piece.
func (s *Scan) pieceText(f *Field) string {
	return s.byPiece(func(p *Piece) (text *string) {
		switch f.Origin {
		case fromSize:
			return new(strconv.FormatInt(p.Stamp.Size, 10))
		case fromHost:
			return &p.Host
		case fromFolder:
			for key, value := range folderValues(p.Path) {
				if strings.EqualFold(key, f.Key) {
					text = value
				}
			}
			return text
		default:
			return &p.Path
		}
	})
}

// byPiece looks up a text, or null, by the column piece. The texts travel as one
// JSON literal, because DuckDB takes long to plan thousands of literals.
func (s *Scan) byPiece(text func(*Piece) *string) string {
	texts := make([]*string, len(s.pieces))
	same := true
	for i := range s.pieces {
		texts[i] = text(&s.pieces[i])
		same = same && (texts[i] == texts[0] || texts[i] != nil && texts[0] != nil && *texts[i] == *texts[0])
	}
	index := "piece + 1"
	if same {
		texts, index = texts[:1], "1"
	}
	list, _ := json.Marshal(texts) // texts always encode
	return fmt.Sprintf(`from_json(%s, '["VARCHAR"]')[%s]`, duck.String(string(list)), index)
}

// rejectedColumn is the SQL of the first declared column that a row does not
// fit, as a struct of its name and the cause. It is empty if no row can be rejected so.
func (s *Scan) rejectedColumn() string {
	if !s.schema.Rejects || s.schema.Format == job.Parquet {
		return ""
	}
	var cases strings.Builder
	for i := range s.content {
		if f := &s.content[i]; f.Declared {
			fmt.Fprintf(&cases, ` WHEN %s THEN {'name': %s, 'cause': to_json(left(%s::VARCHAR, 80))::VARCHAR || %s}`,
				s.converter().unfit(f, contentName(i)), duck.String(f.Name), contentName(i), duck.String(" is not a valid "+f.Type))
		}
	}
	if cases.Len() == 0 {
		return ""
	}
	return "CASE" + cases.String() + " END"
}

// Rejects gives a SELECT of the rows that SQL skips when the step has rejects:
// file VARCHAR, line BIGINT, "column" VARCHAR, error VARCHAR, text VARCHAR. It
// may be executed many times, until Finish. The caller enforces max_rejects.
func (s *Scan) Rejects() string {
	var parts []string
	if rejected := s.rejectedColumn(); rejected != "" && len(s.branches) > 0 {
		parts = append(parts, fmt.Sprintf(
			"SELECT piece, line, bad.name AS name, bad.cause AS cause, text FROM (SELECT *, %s AS bad FROM (%s)) WHERE bad IS NOT NULL", rejected, s.records()))
	}
	if s.rejected != nil {
		parts = append(parts, "FROM "+s.rejected.csv([]column{
			{Name: "piece", Type: bigint}, {Name: "line", Type: bigint},
			{Name: "name", Type: varchar}, {Name: "cause", Type: varchar}, {Name: "text", Type: varchar},
		}))
	}
	if parts == nil {
		return `SELECT '' AS file, 0::BIGINT AS line, '' AS "column", '' AS error, '' AS text WHERE false`
	}
	return fmt.Sprintf(`SELECT %s AS file, line, nullif(name, '') AS "column", cause AS error, text FROM (%s) ORDER BY piece, line`,
		s.byPiece(func(p *Piece) *string { return &p.Path }), strings.Join(parts, " UNION ALL "))
}
