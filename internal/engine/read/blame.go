package read

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/duckdb/duckdb-go/v2"

	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/internal/engine/duck"
	"github.com/sluice/sluice/internal/job"
)

// misfitMark starts the error of a value that does not fit its column. The index
// of the needed field, the piece, the line and the value follow.
const misfitMark = "unfit value: "

var misfitError = regexp.MustCompile(`(?s)` + misfitMark + `(\d+) (\d+) (\d+) (.*)`)

// blame finds out whether the input made a query fail, by reading it alone: the
// query may have had other inputs, and errors of its own.
func (s *Scan) blame(ctx context.Context, queryErr error) error {
	if !aboutData(queryErr) {
		return queryErr
	}
	err := s.probe(ctx, s.SQL)
	if !aboutData(err) {
		return queryErr
	}
	if match := misfitError.FindStringSubmatch(err.Error()); match != nil {
		return s.misfit(match)
	}
	if s.schema.Format == job.Parquet {
		return s.blameFile(ctx, queryErr)
	}
	if !s.schema.Exact {
		return contradicted("%s is not laid out like its sample: %s", s.pieces[0].Path, firstLine(err))
	}
	return dag.Fatalf("%s cannot be read: %s", s.pieces[0].Path, firstLine(err))
}

// aboutData is false for errors that no input could cause.
func aboutData(err error) bool {
	dbErr, ok := errors.AsType[*duckdb.Error](err)
	if !ok {
		return false
	}
	switch dbErr.Type {
	case duckdb.ErrorTypeInterrupt, duckdb.ErrorTypeOutOfMemory, duckdb.ErrorTypeParser, duckdb.ErrorTypeBinder:
		return false
	default:
		return true
	}
}

// probe computes every value of a query.
func (s *Scan) probe(ctx context.Context, query string) error {
	_, err := s.env.DB.ExecContext(ctx, "SELECT bit_xor(hash(*COLUMNS(*))) FROM ("+query+")")
	return err
}

func (s *Scan) misfit(match []string) error {
	// The pattern admits only digits, and the query only numbers that are in range.
	field, _ := strconv.Atoi(match[1])
	piece, _ := strconv.Atoi(match[2])
	line, _ := strconv.ParseInt(match[3], 10, 64)
	f := &s.needed[field]
	bad := badRow{column: f.Name, cause: fmt.Sprintf("%s is not a valid %s", excerpt(match[4]), f.Type)}
	switch {
	case !s.schema.Exact:
		return contradicted("column %q: %s", f.Name, bad.cause)
	case f.Origin == fromFolder:
		return dag.Fatalf("%s, folder %q: %s", s.pieces[piece].Path, f.Name, bad.cause)
	case momentType.MatchString(f.Type) && !s.schema.Output:
		bad.cause += "; `date_format` says how dates are spelled"
	}
	return bad.at(s.pieces[piece].Path, line)
}

// blameFile reads Parquet files one by one, since few of their errors name one.
func (s *Scan) blameFile(ctx context.Context, queryErr error) error {
	for _, b := range s.branches {
		for i := range b.paths {
			one := *b
			one.paths = b.paths[i : i+1]
			if err := s.probe(ctx, s.branchSQL(&one)); aboutData(err) {
				return dag.Fatalf("%s cannot be read: %s", s.pieces[b.first+i].Path, firstLine(err))
			}
		}
	}
	return queryErr
}

func firstLine(err error) string {
	line, _, _ := strings.Cut(duck.Cause(err), "\n")
	return line
}
