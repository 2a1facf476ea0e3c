package read

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/engine/duck"
	"github.com/sluice/sluice/internal/engine/sqltype"
)

type column = duck.Column

// Types are spelled here as DESCRIBE spells them.
const (
	varchar     = "VARCHAR"
	bigint      = "BIGINT"
	hugeint     = "HUGEINT"
	double      = "DOUBLE"
	boolean     = "BOOLEAN"
	date        = "DATE"
	timestamp   = "TIMESTAMP"
	timestampTZ = "TIMESTAMP WITH TIME ZONE"
	jsonType    = "JSON"
)

var (
	integerType = anchored(`U?(TINYINT|SMALLINT|INTEGER|BIGINT|HUGEINT)`)
	realType    = anchored(`FLOAT|DOUBLE|DECIMAL\(\d+,\d+\)`)
	momentType  = anchored(`DATE|TIMESTAMP(_\w+| WITH TIME ZONE)?`)
)

func elementType(sqlType string) (string, bool) { return strings.CutSuffix(sqlType, "[]") }

// structFields is nil unless the type is a struct.
func structFields(sqlType string) (fields []column) {
	if t := sqltype.Parse(sqlType); t.Name == "STRUCT" {
		for _, member := range t.Members {
			fields = append(fields, column{Name: member.Label, Type: member.Type.Text})
		}
	}
	return fields
}

func structType(fields []column) string {
	parts := make([]string, len(fields))
	for i, f := range fields {
		parts[i] = duck.Ident(f.Name) + " " + f.Type
	}
	return "STRUCT(" + strings.Join(parts, ", ") + ")"
}

// commonType holds the values of both types. An empty type has no values.
func commonType(a, b string) string {
	both := func(kinds ...*regexp.Regexp) bool {
		is := func(t string) bool {
			return slices.ContainsFunc(kinds, func(k *regexp.Regexp) bool { return k.MatchString(t) })
		}
		return is(a) && is(b)
	}
	either := func(types ...string) bool { return slices.Contains(types, a) || slices.Contains(types, b) }
	const nullType = `"NULL"`
	switch {
	case a == b || b == "" || b == nullType:
		return cmp.Or(a, b)
	case a == "" || a == nullType:
		return b
	case both(integerType) && either("UBIGINT", hugeint, "UHUGEINT"):
		return hugeint
	case both(integerType):
		return bigint
	case both(integerType, realType) && either("FLOAT", double):
		return double
	case both(integerType, realType):
		return fmt.Sprintf("DECIMAL(38,%d)", max(scale(a), scale(b)))
	case both(momentType) && either(timestampTZ):
		return timestampTZ
	case both(momentType) && either("TIMESTAMP_NS"):
		return "TIMESTAMP_NS"
	case both(momentType):
		return timestamp
	}
	return commonNestedType(a, b)
}

func scale(sqlType string) (digits int) {
	_, _ = fmt.Sscanf(sqlType, "DECIMAL(%d,%d)", new(int), &digits) // an integer has none
	return digits
}

func commonNestedType(a, b string) string {
	elementA, listA := elementType(a)
	elementB, listB := elementType(b)
	if listA && listB {
		return commonType(elementA, elementB) + "[]"
	}
	fields, others := structFields(a), structFields(b)
	if fields == nil || others == nil {
		return varchar
	}
	for _, other := range others {
		if i := slices.IndexFunc(fields, func(c column) bool { return strings.EqualFold(c.Name, other.Name) }); i >= 0 {
			fields[i].Type = commonType(fields[i].Type, other.Type)
		} else {
			fields = append(fields, other)
		}
	}
	return structType(fields)
}
