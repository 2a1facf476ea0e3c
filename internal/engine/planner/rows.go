package planner

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"math/big"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/engine/block"
	"github.com/sluice/sluice/internal/engine/duck"
	"github.com/sluice/sluice/internal/job"
	"github.com/sluice/sluice/internal/plan"
)

// noInput is embedded by operators that read no step.
type noInput struct{}

func (noInput) reads(*step) []usage { return nil }

type counting struct {
	noInput
	n int64
}

func analyseRange(s *step, op *job.Range) operator {
	s.columns = []duck.Column{{Name: "n", Type: "BIGINT"}}
	return &counting{n: op.N}
}

func (c *counting) lower(r *round, s *step, _ []*relation) (*relation, error) {
	partitions := cmp.Or(s.Partitions, r.tasksFor(8*float64(c.n)))
	rel := newRelation(s, plan.Op{Kind: plan.Range, N: c.n}, partitions, s.kept(), nil)
	rel.size = size{rows: float64(c.n), text: defaultText, bounded: true}
	return rel, nil
}

type listing struct {
	noInput
	rows []string
	// structure tells from_json the type of a list of rows.
	structure string
}

func (r *round) analyseRows(ctx context.Context, s *step, op *job.Rows) (_ operator, err error) {
	if len(op.Columns) == 0 {
		return nil, errors.New("the rows have no columns")
	}
	row := &shape{}
	for _, text := range op.JSON {
		decoder := json.NewDecoder(strings.NewReader(text))
		decoder.UseNumber()
		if err := row.observe(decoder); err != nil {
			return nil, err
		}
	}
	structure, err := json.Marshal(row.sqlType() + "[]")
	if err != nil {
		return nil, err
	}
	l := &listing{rows: op.JSON, structure: string(structure)}
	s.columns, err = r.describe(ctx, l.query("*", nil))
	return l, err
}

func (l *listing) query(list string, rows []string) string {
	return "SELECT " + list + " FROM (SELECT unnest(r) FROM (SELECT unnest(from_json(" +
		duck.String("["+strings.Join(rows, ",")+"]") + ", " + duck.String(l.structure) + ")) AS r))"
}

func (l *listing) lower(_ *round, s *step, _ []*relation) (*relation, error) {
	queries := make([]string, max(s.Partitions, 1))
	for p := range queries {
		queries[p] = l.query(block.List(s.kept(), nil), l.rows[p*len(l.rows)/len(queries):(p+1)*len(l.rows)/len(queries)])
	}
	return literal(s, s.kept(), len(l.rows), queries...), nil
}

// shape is the narrowest type that holds the JSON values seen at one place.
type shape struct {
	// name is empty while all were null.
	name string
	// labels holds a struct's, and members its members or a list's one element.
	labels  []string
	members []*shape
}

// numbers lists the numeric types, each able to stand for those before it.
var numbers = []string{"BIGINT", "HUGEINT", "DOUBLE"}

func (sh *shape) widen(name string) {
	nested := func(name string) bool { return name == "STRUCT" || name == "LIST" || name == "JSON" }
	switch a, b := slices.Index(numbers, sh.name), slices.Index(numbers, name); {
	case sh.name == "" || sh.name == name:
		sh.name = name
	case a >= 0 && b >= 0:
		sh.name = numbers[max(a, b)]
	case nested(sh.name) || nested(name):
		sh.name = "JSON"
	default:
		sh.name = "VARCHAR"
	}
}

// observe widens the shape to hold the decoder's next value.
func (sh *shape) observe(decoder *json.Decoder) error {
	token, err := decoder.Token()
	switch value := token.(type) {
	case bool:
		sh.widen("BOOLEAN")
	case json.Number:
		sh.widen(numberType(value))
	case string:
		if _, notDate := time.Parse(time.DateOnly, value); notDate == nil {
			sh.widen("DATE")
		} else {
			sh.widen("VARCHAR")
		}
	case json.Delim:
		return sh.observeNested(decoder, value == '{')
	}
	return err
}

func numberType(number json.Number) string {
	switch integer, ok := new(big.Int).SetString(number.String(), 10); {
	case !ok:
		return "DOUBLE"
	case integer.IsInt64():
		return "BIGINT"
	case integer.BitLen() < 128:
		return "HUGEINT"
	}
	return "VARCHAR"
}

func (sh *shape) observeNested(decoder *json.Decoder, object bool) error {
	if object {
		sh.widen("STRUCT")
	} else {
		sh.widen("LIST")
	}
	for decoder.More() {
		label := ""
		if object {
			token, err := decoder.Token()
			if err != nil {
				return err
			}
			label, _ = token.(string)
		}
		i := slices.Index(sh.labels, label)
		if i < 0 {
			i, sh.labels, sh.members = len(sh.labels), append(sh.labels, label), append(sh.members, &shape{})
		}
		if err := sh.members[i].observe(decoder); err != nil {
			return err
		}
	}
	_, err := decoder.Token()
	return err
}

func (sh *shape) sqlType() string {
	switch {
	case sh.name == "LIST" && sh.members == nil:
		return "VARCHAR[]"
	case sh.name == "LIST":
		return sh.members[0].sqlType() + "[]"
	case sh.name == "STRUCT" && sh.members == nil:
		return "JSON"
	case sh.name == "STRUCT":
		members := make([]string, len(sh.members))
		for i, member := range sh.members {
			members[i] = duck.Ident(sh.labels[i]) + " " + member.sqlType()
		}
		return "STRUCT(" + strings.Join(members, ", ") + ")"
	}
	return cmp.Or(sh.name, "VARCHAR")
}
