package function

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/zeebo/xxh3"

	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/internal/engine/duck"
	"github.com/sluice/sluice/internal/udf"
)

// Kind tells functions from sources.
type Kind string

// The kinds.
const (
	Function Kind = "function"
	Source   Kind = "source"
)

// Signature is what a planner knows of a function or source.
type Signature struct {
	Kind          Kind
	Name, Version string
	// Args lists the names of the arguments.
	Args []string
	// Either of Input and Output may have no column. Such an output has no rows.
	Input, Output []dag.Column
	// Digest covers all of the above. It belongs in fingerprints.
	Digest uint64
}

// Call names what a task runs. It belongs in a stage's program.
type Call struct {
	Name string
	// Digest is that of the signature that the stage was planned with.
	Digest uint64
	// Args is a JSON object, or empty.
	Args []byte
}

func newSignature(e entry) Signature {
	s := Signature{
		Kind: Function, Name: e.Name, Version: e.Version, Args: e.ArgNames,
		Input: columnsOf(e.Input), Output: columnsOf(e.Output),
	}
	if e.List != nil {
		s.Kind = Source
	}
	s.Digest = xxh3.Hash(fmt.Appendf(nil, "%q %q %q %q %q %q", s.Kind, s.Name, s.Version, s.Args, s.Input, s.Output))
	return s
}

// Find looks a name up in workers' catalogs. Workers that disagree about it are
// an error, since the rows would depend on where each task ran.
func Find(catalogs [][]byte, kind Kind, name string) (Signature, error) {
	var found []Signature
	others := map[string]bool{}
	for _, catalog := range slices.DeleteFunc(slices.Clone(catalogs), func(c []byte) bool { return len(c) == 0 }) {
		var signatures []Signature
		if err := json.Unmarshal(catalog, &signatures); err != nil {
			return Signature{}, fmt.Errorf("read a worker's list of functions: %w", err)
		}
		for _, s := range signatures {
			if s.Kind == kind && s.Name == name {
				found = append(found, s)
			}
			others[s.Need()] = true
		}
	}
	switch {
	case len(others) == 0:
		return Signature{}, dag.Fatalf("no worker has the %s %q: build a worker that registers it", kind, name)
	case len(found) == 0:
		return Signature{}, dag.Fatalf("no worker has the %s %q; they have %s", kind, name, strings.Join(slices.Sorted(maps.Keys(others)), ", "))
	case slices.ContainsFunc(found, func(s Signature) bool { return s.Digest != found[0].Digest }):
		return Signature{}, dag.Fatalf("the workers differ in the version, arguments or columns of the %s %q: stop the outdated ones", kind, name)
	}
	return found[0], nil
}

// Need is what a worker must offer to run it, for dag.Policy.Needs.
func (s Signature) Need() string { return string(s.Kind) + " " + s.Name }

// Call checks the names of a step's arguments. Tasks check their values.
func (s Signature) Call(args []byte) (Call, error) {
	values, err := udf.SplitArgs(args, s.Args)
	if err != nil {
		return Call{}, dag.Fatalf("%s %q: %v", s.Kind, s.Name, err)
	}
	if len(values) == 0 {
		args = nil
	}
	return Call{Name: s.Name, Digest: s.Digest, Args: args}, nil
}

func columnsOf(row *udf.Type) []dag.Column {
	var columns []dag.Column
	for _, f := range row.Fields {
		columns = append(columns, dag.Column{Name: f.Name, Type: sqlType(f.Type)})
	}
	return columns
}

var integerTypes = map[int]string{8: "TINYINT", 16: "SMALLINT", 32: "INTEGER", 64: "BIGINT"}

// sqlType spells a type as DESCRIBE does, but for quoting every member's name.
func sqlType(t *udf.Type) string {
	switch t.Kind {
	case udf.Bool:
		return "BOOLEAN"
	case udf.Int:
		return integerTypes[t.Go.Bits()]
	case udf.Uint:
		return "U" + integerTypes[t.Go.Bits()]
	case udf.Float:
		if t.Go.Bits() == 32 {
			return "FLOAT"
		}
		return "DOUBLE"
	case udf.String:
		return "VARCHAR"
	case udf.Bytes:
		return "BLOB"
	case udf.Timestamp:
		return "TIMESTAMP"
	case udf.Date:
		return "DATE"
	case udf.List:
		return sqlType(t.Elem) + "[]"
	case udf.Map:
		return "MAP(" + sqlType(t.Key) + ", " + sqlType(t.Elem) + ")"
	case udf.Struct:
	}
	members := make([]string, len(t.Fields))
	for i, f := range t.Fields {
		members[i] = duck.Ident(f.Name) + " " + sqlType(f.Type)
	}
	return "STRUCT(" + strings.Join(members, ", ") + ")"
}
