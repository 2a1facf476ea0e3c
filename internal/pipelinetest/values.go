package pipelinetest

import (
	"fmt"
	"slices"
	"strings"
)

// kind is a SQL type and a way to make its values.
type kind struct {
	name string
	// value makes one from a small integer, which stands for each #. Sums of
	// floats are exact, so that their order makes no difference.
	value string
	// Numbers can be summed. Those that are joinable can be compared with each other.
	number, joinable bool
}

// The first plainKinds are those that every file format holds.
const plainKinds = 6

var kinds = []kind{
	{"INTEGER", "#", true, true},
	{"BIGINT", "#", true, true},
	{"DOUBLE", "# / 2", true, true},
	{"VARCHAR", "'é' || #", false, false},
	{"DATE", "DATE '2026-02-27' + (#)::INTEGER", false, false},
	{"BOOLEAN", "# > 0", false, false},
	{"DECIMAL(12,2)", "# / 4", true, true},
	{"BIGINT", "# * 9007199254740993", true, false},
	{"HUGEINT", "# * 100000000000000000001", true, false},
	{"UHUGEINT", "340282366920938463463374607431768211400::UHUGEINT + (# + 3)::UHUGEINT", false, false},
	{"INTERVAL", "to_microseconds(# * 1000001)", false, false},
	{"TIMESTAMP_S", "TIMESTAMP '2026-01-01' + to_hours(#)", false, false},
	{"ENUM('z', 'a', 'm')", "['z', 'a', 'm'][1 + abs(#) % 3]", false, false},
	{"INTEGER[]", "[#, NULL, 1][:1 + abs(#) % 3]", false, false},
	{"STRUCT(a HUGEINT, b VARCHAR)", "{a: # * 100000000000000000001, b: 'b' || (# % 2)}", false, false},
}

var (
	integer = kinds[0]
	bigint  = kinds[1]
)

func (k kind) of(seed string) string {
	return "CAST(" + strings.ReplaceAll(k.value, "#", "("+seed+")") + " AS " + k.name + ")"
}

type column struct {
	name string
	kind
}

// seed gives an integer from -3 up, one of spread, that follows from an
// expression's value. It is null for a null.
func seed(expression string, spread int) string {
	return fmt.Sprintf("CASE WHEN %[1]s IS NOT NULL THEN (md5_number_lower((%[1]s)::VARCHAR) %% %[2]d)::BIGINT - 3 END", expression, spread)
}

func names(columns []column) string {
	list := make([]string, len(columns))
	for i, c := range columns {
		list[i] = c.name
	}
	return strings.Join(list, ", ")
}

func except(columns, dropped []column) []column {
	return slices.DeleteFunc(slices.Clone(columns), func(c column) bool { return slices.Contains(dropped, c) })
}
