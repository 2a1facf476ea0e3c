package read

import (
	"fmt"
	"strings"

	"github.com/sluice/sluice/internal/engine/duck"
)

// DuckDB's own casts round 1.5 to 2, drop the time from a date and the zone from
// a timestamp. So values are read as text, and converted by the SQL built here,
// unless all are known to be harmless (usual.go).

// converter builds the SQL for one column.
type converter struct {
	// json says that values come from read_json; exact is Schema.Exact.
	json, exact bool
	// misfit gives the SQL that fails the query over a value of a field.
	misfit func(f *Field, text string) string
}

// readType is the type as which DuckDB is to read a field.
func (c converter) readType(f *Field) string {
	switch {
	case f.isList():
		return c.readType(&f.Fields[0]) + "[]"
	case f.isStruct():
		fields := columnsOf(f.Fields)
		for i := range fields {
			fields[i].Type = c.readType(&f.Fields[i])
		}
		return structType(fields)
	case c.json && (f.Type == jsonType || isNested(f.Type)):
		return jsonType
	case c.json && !f.Declared && f.Type != varchar && !momentType.MatchString(f.Type):
		return jsonType // which keeps the quotes that tell "7" from 7
	}
	return varchar
}

func isNested(sqlType string) bool {
	return strings.HasSuffix(sqlType, "]") || strings.HasPrefix(sqlType, "MAP(") || strings.HasPrefix(sqlType, "STRUCT(")
}

// verbatim reports whether what is read needs no conversion.
func (c converter) verbatim(f *Field) bool {
	same := true
	f.walk(func(f *Field) {
		same = same && (f.Fields != nil || c.readType(f) == f.Type && (c.exact || !f.Unseen) && !f.Code)
	})
	return same
}

// value converts src. Quick is the SQL of quickCast(src), or a name for it.
func (c converter) value(f *Field, src, quick string) string {
	switch {
	case c.verbatim(f):
		return src
	case f.isList():
		return fmt.Sprintf("list_transform(%s, lambda e: %s)", src, c.nested(&f.Fields[0], "e"))
	case f.isStruct():
		parts := make([]string, len(f.Fields))
		for i := range f.Fields {
			field := &f.Fields[i]
			parts[i] = duck.String(field.Name) + ": " + c.nested(field, fieldOf(src, field))
		}
		return fmt.Sprintf("CASE WHEN %s IS NOT NULL THEN {%s} END", src, strings.Join(parts, ", "))
	}
	text := src + "::VARCHAR"
	if f.Unseen {
		return fmt.Sprintf("CASE WHEN %s IS NULL OR %s OR %s = '{}' THEN %s ELSE %s END", src, isNull(text), text, src, c.misfit(f, text))
	}
	if f.Code {
		return fmt.Sprintf("CASE WHEN contains(%[1]s, '.') OR contains(%[1]s, ',') THEN %s ELSE %[1]s END", text, c.misfit(f, text))
	}
	var sql strings.Builder
	sql.WriteString("CASE")
	if test := quickTest(f, text, quick); test != "" {
		fmt.Fprintf(&sql, " WHEN %s THEN %s", test, quick)
	}
	fmt.Fprintf(&sql, " WHEN %s IS NULL OR %s THEN NULL ELSE coalesce(%s, %s) END", src, isNull(text), c.parse(f, src), c.misfit(f, text))
	return sql.String()
}

func (c converter) nested(f *Field, src string) string { return c.value(f, src, quickCast(f, src)) }

func fieldOf(src string, f *Field) string {
	return "struct_extract(" + src + ", " + duck.String(f.Name) + ")"
}

// unfit is true if value would fail, and never null.
func (c converter) unfit(f *Field, src string) string {
	switch {
	case c.verbatim(f):
		return "false"
	case f.isList():
		return fmt.Sprintf("coalesce(list_contains(list_transform(%s, lambda e: %s), true), false)", src, c.unfit(&f.Fields[0], "e"))
	case f.isStruct():
		parts := make([]string, len(f.Fields))
		for i := range f.Fields {
			parts[i] = c.unfit(&f.Fields[i], fieldOf(src, &f.Fields[i]))
		}
		return "(" + strings.Join(parts, " OR ") + ")"
	}
	text := src + "::VARCHAR"
	quick := "false"
	if test := quickTest(f, text, quickCast(f, src)); test != "" {
		quick = test
	}
	return fmt.Sprintf("CASE WHEN %s IS NULL OR %s THEN false ELSE NOT %s AND %s IS NULL END", src, quick, isNull(text), c.parse(f, src))
}

// isNull uses no list: DuckDB would turn IN into a join, and compute it for all rows.
func isNull(text string) string {
	return fmt.Sprintf("regexp_full_match(%s, %s)", text, duck.String(nullPattern))
}

// quickCast is right wherever quickTest holds, as it does for the usual spelling.
func quickCast(f *Field, src string) string {
	return fmt.Sprintf("TRY_CAST(%s::VARCHAR AS %s)", src, f.Type)
}

// quickTest is empty if the field has no quick way.
func quickTest(f *Field, text, quick string) string {
	switch {
	case f.Unseen:
	case integerType.MatchString(f.Type), f.Type == boolean:
		return fmt.Sprintf("%s::VARCHAR = %s", quick, text)
	case realType.MatchString(f.Type) && f.Decimal == ".":
		return quick + " IS NOT NULL"
	case f.Type == date && f.Formats == nil:
		return fmt.Sprintf("strlen(%s) = 10 AND %s IS NOT NULL", text, quick)
	case f.Type == timestamp && f.Formats == nil:
		return fmt.Sprintf("strlen(%s) = 19 AND %s LIKE '%%:__:__' AND %s IS NOT NULL", text, text, quick)
	case f.Type == timestampTZ && f.Formats == nil:
		return fmt.Sprintf("%s LIKE '____-__-_____:__:__%%' AND %s IS NOT NULL", text, quick)
	}
	return ""
}

// parse is null unless src spells a value of the field.
func (c converter) parse(f *Field, src string) string {
	text := "trim(" + src + "::VARCHAR)"
	switch {
	case f.Mixed:
		point, comma := *f, *f
		point.Mixed, comma.Mixed, comma.Decimal = false, false, ","
		return "coalesce(" + c.parse(&point, src) + ", " + c.parse(&comma, src) + ")"
	case integerType.MatchString(f.Type), realType.MatchString(f.Type):
		if f.Ledger {
			for _, rule := range ledgerRules {
				text = fmt.Sprintf("regexp_replace(%s, %s, '%s', 'g')", text, duck.String(rule.pattern.String()), strings.ReplaceAll(rule.with, "$", `\`))
			}
		}
		plain := fmt.Sprintf("replace(replace(%s, '%s', ''), ',', '.')", text, otherMark(f.Decimal))
		return castIf(text, numberPattern(f), fmt.Sprintf("TRY_CAST(%s AS %s)", plain, f.Type))
	case momentType.MatchString(f.Type):
		return parseMoment(f, text)
	case f.Type == boolean && !f.Declared:
		return castIf(text, "(?i)true|false", "TRY_CAST("+text+" AS BOOLEAN)")
	}
	return fmt.Sprintf("TRY_CAST(%s AS %s)", src, f.Type)
}

func castIf(text, pattern, cast string) string {
	return fmt.Sprintf("CASE WHEN regexp_full_match(%s, %s) THEN %s END", text, duck.String(pattern), cast)
}

func numberPattern(f *Field) string {
	if realType.MatchString(f.Type) {
		return realPattern(f.Decimal, f.Grouped) + "|" + nonReal
	}
	digits, zeros := `0|[1-9]\d*`, ""
	if f.Declared {
		digits, zeros = `\d+`, `([`+f.Decimal+`]0*)?`
	}
	if f.Grouped {
		digits += "|" + groupedPattern(otherMark(f.Decimal))
	}
	return `[+-]?(` + digits + `)` + zeros
}

func parseMoment(f *Field, text string) string {
	var ways []string
	for _, format := range f.Formats {
		moment := fmt.Sprintf("try_strptime(%s, %s)", text, duck.String(format))
		test := "year(" + moment + ") >= 1000" // %Y takes two digits too
		if f.Type == date && timeDirective.MatchString(format) {
			test += fmt.Sprintf(" AND %[1]s = %[1]s::DATE", moment)
		}
		ways = append(ways, fmt.Sprintf("CASE WHEN %s THEN %s::%s END", test, moment, f.Type))
	}
	pattern := isoDate + "(" + isoTime + ")?"
	switch {
	case f.Type == date && f.Declared:
		pattern = isoDate + `([T ]00:00(:00(\.0+)?)?Z?)?`
	case f.Type == date:
		pattern = isoDate
	}
	// DuckDB wants seconds before a zone.
	zoned := fmt.Sprintf(`TRY_CAST(regexp_replace(%s, '^(.{16})([^:].*)$', '\1:00\2') AS TIMESTAMPTZ)`, text)
	ways = append(ways, castIf(text, pattern, fmt.Sprintf("TRY_CAST(%s AS %s)", text, f.Type)))
	if f.Type == timestampTZ || f.Declared && f.Type != date {
		ways = append(ways, castIf(text, isoDate+isoTime+isoZone, zoned+"::"+f.Type))
	}
	return "coalesce(" + strings.Join(ways, ", ") + ")"
}
