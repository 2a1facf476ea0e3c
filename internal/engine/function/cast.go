package function

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/internal/engine/duck"
	"github.com/sluice/sluice/internal/engine/sqltype"
)

// Takes reports whether a function can read rows with these columns as they
// are: from a range, or from Parquet files that hold exactly these types.
func (s Signature) Takes(columns []dag.Column) bool {
	for _, want := range s.Input {
		if !slices.Contains(columns, want) {
			return false
		}
	}
	return true
}

// Select gives the select list that turns rows with these columns into the
// function's input. It refuses a missing column, and a cast that could change a
// value unnoticed.
func (s Signature) Select(columns []dag.Column) (string, error) {
	if len(s.Input) == 0 {
		return "true AS present", nil
	}
	list := make([]string, len(s.Input))
	for i, want := range s.Input {
		at := slices.IndexFunc(columns, func(c dag.Column) bool { return strings.EqualFold(c.Name, want.Name) })
		if at < 0 {
			return "", dag.Fatalf("function %q needs the column %q, but its input has %s", s.Name, want.Name, names(columns))
		}
		cast, err := s.cast(columns[at], want.Type)
		if err != nil {
			return "", err
		}
		list[i] = cast + " AS " + duck.Ident(want.Name)
	}
	return strings.Join(list, ", "), nil
}

func (s Signature) cast(have dag.Column, want string) (string, error) {
	column := duck.Ident(have.Name)
	from, to := sqltype.Parse(have.Type), sqltype.Parse(want)
	cast := fmt.Sprintf("CAST(%s AS %s)", column, want)
	switch {
	case fits(from, to):
		return cast, nil
	case slices.Contains(fractions, from.Name) && slices.Contains(integers, to.Name):
		complaint := duck.String(fmt.Sprintf("function %q takes %q as a whole number, but it holds ", s.Name, have.Name))
		return fmt.Sprintf("CASE WHEN %[1]s <> trunc(%[1]s) THEN error(%[2]s || %[1]s) ELSE %[3]s END", column, complaint, cast), nil
	}
	return "", dag.Fatalf("function %q takes %q as %s, but it is %s: cast it in a select, or change the field's type",
		s.Name, have.Name, want, have.Type)
}

var (
	integers = []string{
		"TINYINT", "SMALLINT", "INTEGER", "BIGINT", "HUGEINT", "BIGNUM",
		"UTINYINT", "USMALLINT", "UINTEGER", "UBIGINT", "UHUGEINT",
	}
	fractions = []string{"FLOAT", "DOUBLE", "DECIMAL"}
	instants  = []string{"DATE", "TIMESTAMP_S", "TIMESTAMP_MS", "TIMESTAMP WITH TIME ZONE"}
)

// fits reports whether a cast keeps each value or fails. Asking for a float is
// asking for its rounding.
func fits(from, to sqltype.Type) bool {
	switch {
	case from.Name == `"NULL"`:
		return true
	case to.Name == "VARCHAR":
		return from.Name != "BLOB"
	case slices.Contains(integers, to.Name):
		return slices.Contains(integers, from.Name)
	case slices.Contains(fractions, to.Name):
		return slices.Contains(integers, from.Name) || slices.Contains(fractions, from.Name)
	case to.Name == "TIMESTAMP" && slices.Contains(instants, from.Name):
		return true
	case from.Name != to.Name && (from.Name != sqltype.Array || to.Name != sqltype.List):
		return false
	}
	for i, want := range to.Members {
		if want.Label != "" {
			i = slices.IndexFunc(from.Members, func(m sqltype.Member) bool { return strings.EqualFold(m.Label, want.Label) })
		}
		if i < 0 || !fits(from.Members[i].Type, want.Type) {
			return false
		}
	}
	return true
}

func names(columns []dag.Column) string {
	if len(columns) == 0 {
		return "none"
	}
	list := make([]string, len(columns))
	for i, c := range columns {
		list[i] = c.Name
	}
	return strings.Join(list, ", ")
}
