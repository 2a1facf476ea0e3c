package engine

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/sluice/sluice/internal/engine/block"
	"github.com/sluice/sluice/internal/plan"
)

// Parsing and binding a statement takes several times as long as running it over a
// few rows. So where many tasks differ only in the bounds of a short range, a slot
// prepares their statement once.
const minPreparedTasks, maxPreparedRows = 16, 1 << 16

// preparable reports whether the tasks of a program share one statement.
func preparable(p plan.Program) bool {
	for _, n := range p.Nodes {
		short := n.Kind == plan.Range && n.Partitions >= minPreparedTasks && n.N/int64(n.Partitions) <= maxPreparedRows
		if !short && n.Kind != plan.Query {
			return false
		}
	}
	return p.Sink.Kind == plan.JSON || p.Sink.Kind == plan.Block && p.Sink.Buckets <= 1
}

// count gives a query of a part of a Range.
func (s *statement) count(p part) string {
	from, to := p.numbers()
	numbers := fmt.Sprintf("range(%d, %d)", from, to)
	if s.prepared {
		// Unlike the table function, the list is not bound again for each task.
		s.bounds = append(s.bounds, from, to)
		numbers = fmt.Sprintf("(SELECT unnest(range($%d::BIGINT, $%d::BIGINT)))", len(s.bounds)-1, len(s.bounds))
	}
	return "SELECT " + block.List(p.Columns, nil) + " FROM " + numbers + " AS r(n)"
}

// lastStatement is the one that a slot has prepared.
type lastStatement struct {
	*sql.Stmt
	text string
}

func (l *lastStatement) close() (err error) {
	if l.Stmt != nil {
		err = l.Close()
	}
	*l = lastStatement{}
	return err
}

// queryRows runs the text that holds the attempt's current statement.
func (a *attempt) queryRows(ctx context.Context, text string) (*sql.Rows, error) {
	if len(a.bounds) == 0 {
		return a.db.QueryContext(ctx, text)
	}
	if a.last.text != text {
		err := a.last.close()
		if err == nil {
			a.last.Stmt, err = a.db.PrepareContext(ctx, text)
		}
		if err != nil {
			return nil, err
		}
		a.last.text = text
	}
	return a.last.QueryContext(ctx, a.bounds...)
}
