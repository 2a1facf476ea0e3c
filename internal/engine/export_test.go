package engine

import "github.com/sluice/sluice/internal/engine/duck"

// Database gives the engine's DuckDB, or nil if it has needed none.
func (e *Engine) Database() *duck.DB { return e.db }
