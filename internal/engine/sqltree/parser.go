package sqltree

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/engine/duck"
	"github.com/sluice/sluice/internal/job"
)

// Parser reads the SQL of one job.
type Parser struct {
	// DB is called only when an answer is not remembered.
	DB     func(context.Context) (*duck.DB, error)
	Params map[string]job.Param
	// Now is the job's clock: what now() gives in every task.
	Now time.Time
}

// answers remembers what DuckDB said about texts. That depends on nothing
// else, so all rounds of all jobs share it.
var answers struct {
	sync.Mutex
	byQuestion map[[2]string]string
	bytes      int
}

// maxAnswerBytes bounds answers, which starts afresh when it is full.
const maxAnswerBytes = 32 << 20

func (p *Parser) remember(ctx context.Context, topic, text string, ask func(*duck.DB) (string, error)) (string, error) {
	question := [2]string{topic, text}
	answers.Lock()
	answer, known := answers.byQuestion[question]
	answers.Unlock()
	if known {
		return answer, nil
	}
	db, err := p.DB(ctx)
	if err != nil {
		return "", err
	}
	if answer, err = ask(db); err != nil {
		return "", err
	}
	answers.Lock()
	defer answers.Unlock()
	if answers.byQuestion == nil || answers.bytes > maxAnswerBytes {
		answers.byQuestion, answers.bytes = map[[2]string]string{}, 0
	}
	answers.byQuestion[question] = answer
	answers.bytes += len(text) + len(answer)
	return answer, nil
}

func (p *Parser) scalar(ctx context.Context, query, argument string) (string, error) {
	return p.remember(ctx, query, argument, func(db *duck.DB) (string, error) { return db.Ask(ctx, query, argument) })
}

// Describe gives the columns of a query that reads no file.
func (p *Parser) Describe(ctx context.Context, query string) (columns []duck.Column, err error) {
	answer, err := p.remember(ctx, "describe", query, func(db *duck.DB) (string, error) {
		columns, err := db.Describe(ctx, query)
		if err != nil {
			return "", err
		}
		encoded, err := json.Marshal(columns)
		return string(encoded), err
	})
	if err != nil {
		return nil, err
	}
	return columns, json.Unmarshal([]byte(answer), &columns)
}

// statement parses one SELECT.
func (p *Parser) statement(ctx context.Context, text string) (Node, error) {
	if strings.ContainsRune(text, 0) {
		return nil, errors.New("the SQL holds a NUL character")
	}
	answer, err := p.scalar(ctx, "SELECT json_serialize_sql(?::VARCHAR, skip_default := true)::VARCHAR", text)
	if err != nil {
		return nil, err
	}
	decoder := json.NewDecoder(strings.NewReader(answer))
	decoder.UseNumber()
	var decoded Node
	if err := decoder.Decode(&decoded); err != nil {
		return nil, fmt.Errorf("the SQL is nested too deeply: %w", err)
	}
	tree := decoded.clone()
	statements := tree.list("statements")
	switch {
	case tree.text("error_type") == "not implemented":
		return nil, errors.New("only SELECT is allowed, and PIVOT must list its values with IN")
	case tree.flag("error"):
		return nil, errors.New(tree.text("error_message"))
	case len(statements) != 1:
		return nil, errors.New("expected one statement")
	}
	return statements[0].child("node"), nil
}

// clause parses a SELECT that may have nothing but a select list and, if
// ordered, ORDER BY. This keeps a user's text within the clause it was put in.
func (p *Parser) clause(ctx context.Context, text string, ordered bool) (Node, error) {
	query, err := p.statement(ctx, text)
	if err != nil {
		return nil, err
	}
	allowed := []string{"type", "cte_map", "from_table", "aggregate_handling", "select_list"}
	if ordered && len(query.list("modifiers")) == 1 {
		allowed = append(allowed, "modifiers")
	}
	plain := query.child("from_table").kind() == "EMPTY" && query.text("aggregate_handling") == "STANDARD_HANDLING"
	for key := range query {
		plain = plain && slices.Contains(allowed, key)
	}
	if !plain {
		return nil, errors.New("only expressions belong here: FROM, WHERE, GROUP BY, DISTINCT, LIMIT and the like " +
			"have steps of their own, and `sql` takes a whole query")
	}
	return query, nil
}

func (p *Parser) renderQuery(ctx context.Context, query Node) (string, error) {
	encoded, err := json.Marshal(Node{"statements": []any{Node{"node": query}}})
	if err != nil {
		return "", err
	}
	return p.scalar(ctx, "SELECT json_deserialize_sql(?::VARCHAR)", string(encoded))
}

// render writes an expression as SQL, without its alias.
func (p *Parser) render(ctx context.Context, expression Node) (string, error) {
	if path := expression.path(); len(path) == 1 {
		return duck.Ident(path[0]), nil
	}
	query, err := p.renderQuery(ctx, selectNode(expression.bare()))
	return strings.TrimPrefix(query, "SELECT "), err
}
