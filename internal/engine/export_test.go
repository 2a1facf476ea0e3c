package engine

import (
	"context"

	"github.com/sluice/sluice/internal/engine/duck"
)

// Database gives the engine's DuckDB, or nil if it has needed none.
func (e *Engine) Database() *duck.DB { return e.db }

// Warm opens DuckDB before any task needs it.
func (e *Engine) Warm(ctx context.Context) error {
	_, err := e.database(ctx)
	return err
}
