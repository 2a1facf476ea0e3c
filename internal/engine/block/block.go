// Package block spells the SQL that carries rows between stages: into the
// Parquet file of a piece, and out again with the same types and values.
package block

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/engine/duck"
	"github.com/sluice/sluice/internal/engine/sqltype"
)

// Reserved begins the names of the columns that Sluice adds for itself.
const Reserved = "sluice:"

// Placeholder is the column of rows that have no other. SQL needs one.
var Placeholder = duck.Column{Name: Reserved + "row", Type: "BOOLEAN"}

// native lists the flat types that Parquet gives back unchanged, and asText
// those that it would change or refuse, but whose text is exact.
var (
	native = []string{
		"BOOLEAN", "TINYINT", "SMALLINT", "INTEGER", "BIGINT", "UTINYINT", "USMALLINT", "UINTEGER", "UBIGINT",
		"FLOAT", "DOUBLE", "DECIMAL", "VARCHAR", "BLOB", "JSON", "UUID", "DATE", "TIME", "TIMESTAMP", "TIMESTAMP_NS",
		"TIMESTAMP WITH TIME ZONE", `"NULL"`,
	}
	asText = []string{
		"HUGEINT", "UHUGEINT", "BIGNUM", "BIT", "ENUM", "INTERVAL", "TIME WITH TIME ZONE", "TIME_NS",
		"TIMESTAMP_S", "TIMESTAMP_MS", "TIMESTAMPTZ_NS",
	}
)

// Check refuses columns that a block could not give back exactly.
func Check(columns []duck.Column) error {
	for _, c := range columns {
		typ := sqltype.Parse(c.Type)
		refused, found := typ.Find("UNION")
		typ.Replace(func(flat sqltype.Type) string {
			if !slices.Contains(native, flat.Name) && !slices.Contains(asText, flat.Name) {
				refused, found = flat, true
			}
			return flat.Text
		})
		if found {
			return fmt.Errorf("column %q holds the type %s, which cannot pass between tasks: cast it to JSON or VARCHAR first",
				c.Name, refused.Name)
		}
	}
	return nil
}

// Carries reports whether Check accepts the columns.
func Carries(columns []duck.Column) bool { return Check(columns) == nil }

// stored gives the type in which a piece holds a column, and whether it must be
// cast back.
func stored(c duck.Column) (typeName string, changed bool) {
	typ := sqltype.Parse(c.Type)
	typeName = typ.Replace(func(flat sqltype.Type) string {
		if slices.Contains(asText, flat.Name) {
			return "VARCHAR"
		}
		return flat.Text
	})
	_, reshaped := typ.Find(sqltype.Array, "TUPLE")
	return typeName, reshaped || typeName != c.Type
}

// List gives a select list with one item for each column, by default its name.
func List(columns []duck.Column, item func(duck.Column) string) string {
	if len(columns) == 0 {
		return "true AS " + duck.Ident(Placeholder.Name)
	}
	items := make([]string, len(columns))
	for i, c := range columns {
		items[i] = duck.Ident(c.Name)
		if item != nil {
			if value := item(c); value != items[i] {
				items[i] = value + " AS " + items[i]
			}
		}
	}
	return strings.Join(items, ", ")
}

// Cast gives value as a type.
func Cast(value, typeName string) string { return "CAST(" + value + " AS " + typeName + ")" }

// Empty gives a query with these columns and no rows.
func Empty(columns []duck.Column) string {
	return "SELECT " + List(columns, func(c duck.Column) string { return Cast("NULL", c.Type) }) + " WHERE false"
}

// Encode gives the select list that is written to a piece.
func Encode(columns []duck.Column) string {
	return List(columns, func(c duck.Column) string {
		if typeName, _ := stored(c); typeName != c.Type {
			return Cast(duck.Ident(c.Name), typeName)
		}
		return duck.Ident(c.Name)
	})
}

// Scan gives a query of some of the columns of pieces, in the order of paths.
func Scan(columns []duck.Column, paths []string) string {
	if len(paths) == 0 {
		return Empty(columns)
	}
	decoded := List(columns, func(c duck.Column) string {
		if _, changed := stored(c); changed {
			return Cast(duck.Ident(c.Name), c.Type)
		}
		return duck.Ident(c.Name)
	})
	return "SELECT " + decoded + " FROM " + Files(paths)
}

// Files gives a table of the rows of pieces, as they are stored.
func Files(paths []string) string {
	quoted := make([]string, len(paths))
	for i, path := range paths {
		quoted[i] = duck.String(path)
	}
	return "read_parquet([" + strings.Join(quoted, ", ") + "], hive_partitioning = false)"
}
