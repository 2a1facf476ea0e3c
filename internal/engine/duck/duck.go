// Package duck is a single-threaded, in-memory DuckDB and the few things that
// every user of it needs.
package duck

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/duckdb/duckdb-go/v2"

	"github.com/sluice/sluice/dag"
)

// Column is a name and a SQL type, spelled as DESCRIBE spells it.
type Column = dag.Column

// DB is one connection to its own database. It is not safe for concurrent use.
type DB struct {
	*sql.Conn
	pool *sql.DB
	// asked holds the statements that Ask has prepared. They end with the pool.
	asked map[string]*sql.Stmt
	// dealsEagerly is the last word of ExpectPartitions.
	dealsEagerly bool
}

// Open starts a database that uses at most memory bytes and spills into spill.
func Open(ctx context.Context, memory int64, spill string) (*DB, error) {
	settings := url.Values{
		"threads":                      {"1"},
		"async_threads":                {"0"},
		"memory_limit":                 {strconv.FormatInt(memory, 10) + "B"},
		"temp_directory":               {spill},
		"autoinstall_known_extensions": {"false"},
		"autoload_known_extensions":    {"false"},
		"enable_external_file_cache":   {"false"},
	}
	connector, err := duckdb.NewConnector("?"+settings.Encode(), nil)
	if err != nil {
		return nil, fmt.Errorf("open DuckDB: %w", err)
	}
	pool := sql.OpenDB(connector)
	conn, err := pool.Conn(ctx)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("open DuckDB: %w", err), pool.Close())
	}
	db := &DB{Conn: conn, pool: pool, asked: map[string]*sql.Stmt{}}
	if _, err := db.ExecContext(ctx, "SET TimeZone = 'UTC'"); err != nil {
		return nil, errors.Join(fmt.Errorf("open DuckDB: %w", err), db.Close())
	}
	return db, nil
}

// Close frees the database.
func (db *DB) Close() error { return errors.Join(db.Conn.Close(), db.pool.Close()) }

// Ask gives the one value of a query with one parameter. The query stays
// prepared, so it should be one of a fixed few.
func (db *DB) Ask(ctx context.Context, query, argument string) (answer string, err error) {
	statement := db.asked[query]
	if statement == nil {
		if statement, err = db.PrepareContext(ctx, query); err != nil {
			return "", err
		}
		db.asked[query] = statement
	}
	err = statement.QueryRowContext(ctx, argument).Scan(&answer)
	return answer, err
}

// Describe gives the columns of a query without running it.
func (db *DB) Describe(ctx context.Context, query string) (columns []Column, err error) {
	rows, err := db.QueryContext(ctx, "DESCRIBE "+query)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, rows.Err(), rows.Close()) }()
	for rows.Next() {
		var c Column
		var unused sql.NullString
		if err := rows.Scan(&c.Name, &c.Type, &unused, &unused, &unused, &unused); err != nil {
			return nil, err
		}
		columns = append(columns, c)
	}
	return columns, nil
}

const flushSetting = "partitioned_write_flush_threshold"

// ExpectPartitions prepares for a COPY into at most so many. While DuckDB can keep
// all their files open, it need not gather rows, and they stay in the CPU's cache.
func (db *DB) ExpectPartitions(ctx context.Context, most int) error {
	const openFiles = 100
	eager, statement := most <= openFiles, "RESET "+flushSetting
	if eager == db.dealsEagerly {
		return nil
	} else if eager {
		statement = "SET " + flushSetting + " = 2048"
	}
	_, err := db.ExecContext(ctx, statement)
	if err == nil {
		db.dealsEagerly = eager
	}
	return err
}

// Ident quotes a name.
func Ident(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }

// String quotes a text.
func String(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }

// Cause gives the message of an error without the SQL that DuckDB quotes in it,
// which is generated and would mean nothing to users.
func Cause(err error) string {
	message, _, _ := strings.Cut(err.Error(), "\n\nLINE ")
	if cause, ok := errors.AsType[*duckdb.Error](err); ok {
		message, _, _ = strings.Cut(message, "\n\tCandidate functions:")
		// Jobs cannot change settings.
		message, _, _ = strings.Cut(message, ", or SET ")
		message = strings.ReplaceAll(message, "\n", " ")
		if kind, _, ok := strings.Cut(cause.Msg, " Error: "); ok {
			message = strings.Replace(message, kind+" Error: ", "", 1)
		}
	}
	return strings.TrimSpace(message)
}

// Unbound reports whether err says that SQL does not fit the columns it reads.
func Unbound(err error) bool {
	var cause *duckdb.Error
	return errors.As(err, &cause) && cause.Type == duckdb.ErrorTypeBinder
}

// Confine lets the database touch files only below these folders, for good.
// Empty names are ignored.
func (db *DB) Confine(ctx context.Context, folders []string) error {
	var quoted []string
	for _, folder := range folders {
		if folder == "" {
			continue
		}
		absolute, err := filepath.Abs(folder)
		if err != nil {
			return err
		}
		quoted = append(quoted, String(absolute))
	}
	_, err := db.ExecContext(ctx, "SET allowed_directories = ["+strings.Join(quoted, ", ")+"]; "+
		"SET allowed_configs = ['"+flushSetting+"']; SET enable_external_access = false; SET lock_configuration = true")
	return err
}
