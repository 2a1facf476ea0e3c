package sqltree

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/engine/duck"
)

// reading is a way of telling the time: a SQL type, and the layout of its text.
type reading struct{ typeName, layout string }

var (
	instant   = reading{"TIMESTAMPTZ", "2006-01-02 15:04:05.999999+00"}
	timestamp = reading{"TIMESTAMP", "2006-01-02 15:04:05.999999"}
	date      = reading{"DATE", "2006-01-02"}
	zonedTime = reading{"TIMETZ", "15:04:05.999999+00"}
	localTime = reading{"TIME", "15:04:05.999999"}

	clockFunctions = map[string]reading{
		"now": instant, "get_current_timestamp": instant, "transaction_timestamp": instant,
		"pg_postmaster_start_time": instant, "pg_conf_load_time": instant, "current_localtimestamp": timestamp,
		"today": date, "current_date": date, "get_current_time": zonedTime, "current_localtime": localTime,
	}
	// clockWords parse as columns, and tell the time unless a column has the name.
	clockWords = map[string]reading{
		"current_timestamp": instant, "localtimestamp": timestamp, "current_date": date,
		"current_time": zonedTime, "localtime": localTime,
	}
)

func (p *Parser) clock(r reading) Node {
	return castNode(textNode(p.Now.UTC().Format(r.layout)), r.typeName)
}

// bind puts constants in the place of parameters and of the clock, and reports
// whether there were any. So all tasks agree, and fingerprints cover the values.
func (p *Parser) bind(root Node, columns []duck.Column) (changed bool, err error) {
	root.walk(func(n Node) bool {
		value := p.clockValue(n, columns)
		if n.class() == "PARAMETER" && err == nil {
			value, err = p.parameter(n.text("identifier"))
		}
		if value != nil {
			n.become(value)
			changed = true
		}
		return true
	})
	return changed, err
}

func (p *Parser) clockValue(n Node, columns []duck.Column) Node {
	if path := n.path(); len(path) == 1 {
		if r, ok := clockWords[Fold(path[0])]; ok && Find(columns, path[0]) < 0 {
			return p.clock(r)
		}
	}
	name, arguments := n.function(), n.arguments()
	if r, ok := clockFunctions[name]; ok && len(arguments) == 0 {
		return p.clock(r)
	}
	// In a call such as born.age(), the first argument stands before the dot.
	if receiver := n.child("qualified_name").texts("path"); len(receiver) > 1 && len(arguments) == 0 {
		column := columnNode(receiver[0])
		column["column_names"] = n.child("qualified_name")["path"].([]any)[:len(receiver)-1]
		arguments = []Node{column}
	} else if len(receiver) > 1 && Find(columns, receiver[len(receiver)-2]) >= 0 {
		return nil
	}
	switch {
	case len(arguments) != 1:
		return nil
	case name == "ago":
		difference := callNode("-", p.clock(instant), castNode(arguments[0], "INTERVAL"))
		difference["is_operator"] = true
		return difference
	case name == "age":
		return callNode("age", castNode(p.clock(date), "TIMESTAMP"), arguments[0])
	}
	return nil
}

func (p *Parser) parameter(name string) (Node, error) {
	param, ok := p.Params[name]
	switch {
	case !ok && len(p.Params) == 0:
		return nil, fmt.Errorf("unknown parameter $%s: declare it under `params`", name)
	case !ok:
		return nil, fmt.Errorf("unknown parameter $%s: the job has %s", name, strings.Join(slices.Sorted(maps.Keys(p.Params)), ", "))
	case strings.ContainsRune(param.Text, 0):
		return nil, fmt.Errorf("the parameter $%s holds a NUL character", name)
	case param.Type == "VARCHAR":
		// Like a bound text, a bare literal takes the type of what it meets.
		return textNode(param.Text), nil
	}
	return castNode(textNode(param.Text), param.Type), nil
}

// Find gives the index of the column that a name in SQL refers to, or -1.
func Find(columns []duck.Column, name string) int {
	return slices.IndexFunc(columns, func(c duck.Column) bool {
		return strings.EqualFold(c.Name, name) && Fold(c.Name) == Fold(name)
	})
}
