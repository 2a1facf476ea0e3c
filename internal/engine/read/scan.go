package read

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/internal/job"
)

// Need says which columns a query uses.
type Need struct {
	// Columns are names from Schema.Columns. It may be empty, as for count(*).
	Columns []string
	// Fields optionally narrows a struct column to the fields that are used. The
	// relation may then leave the others out of its type. JSON is read several
	// times faster if no struct is needed whole.
	Fields map[string][]string
	// All says that every column reaches the user (or a command, or SELECT *), so
	// that one missing from the schema would be missed. It overrides the above.
	All bool
}

// Scan is a split, open for reading.
type Scan struct {
	// SQL is a SELECT of the needed columns, in schema order, with rows in file
	// order. With no needed column it has one dummy. It is valid until Finish.
	SQL string
	// Bytes is the size of the input as stored.
	Bytes int64

	env    Env
	schema *Schema
	pieces []Piece
	all    bool
	// needed are the fields that SQL selects. Content are those that are read from
	// files: the needed ones, and any that decide whether a row is rejected.
	needed, content []Field
	// byKey indexes content.
	byKey map[string]int
	// enveloped says that branches carry each message's subject and time.
	enveloped bool

	branches  []*branch
	rows      int64
	describer describer
	scratch   scratch
	rowFiles  []*rowFile
	rejected  *rowFile
	// lineFiles holds the pieces of text that are plain lines with line feeds.
	lineFiles []string
}

// Open prepares a split for one query on env.DB. Call Finish afterwards.
func Open(ctx context.Context, env Env, schema *Schema, split Split, need Need) (*Scan, error) {
	s := &Scan{env: env, schema: schema, pieces: split.Pieces, all: need.All, scratch: scratch{parent: env.Scratch}}
	if err := s.choose(need); err != nil {
		return nil, err
	}
	if err := s.checkFiles(); err != nil {
		return nil, err
	}
	s.enveloped = s.needsEnvelope()
	err := s.fetch(ctx)
	for i := 0; i < len(s.pieces) && err == nil; i++ {
		err = s.addPiece(ctx, i)
	}
	for _, file := range s.rowFiles {
		if closeErr := file.close(); err == nil {
			err = closeErr
		}
	}
	if err != nil {
		s.scratch.remove()
		if changed := s.checkFiles(); changed != nil {
			return nil, changed
		}
		return nil, err
	}
	s.SQL = s.query()
	return s, nil
}

// OpenOutput is Open for the file at path that a command wrote. Text has the
// column line; other formats have the declared columns, and CSV and TSV may
// start with a header of their names. Messages call the file name.
func OpenOutput(ctx context.Context, env Env, path, name string, format job.Format, columns []job.Column) (*Scan, error) {
	stamp, _, err := stampOf(path)
	if err != nil {
		return nil, err
	}
	schema := &Schema{Options: Options{Format: format, Output: true}, Exact: true, Marked: true}
	if schema.Declared, err = describeTypes(ctx, env.DB, columns); err != nil {
		return nil, err
	}
	if err := schema.resolve(Findings{}, nil); err != nil {
		return nil, err
	}
	var split Split
	if stamp.Size > 0 {
		split.Pieces = []Piece{{File: File{Path: name, Target: path, Stamp: stamp}, End: stamp.Size}}
	}
	return Open(ctx, Env{DB: env.DB, Scratch: env.Scratch, Host: env.Host}, schema, split, Need{All: true})
}

// choose sets the fields to read, unless one of them is in doubt.
func (s *Scan) choose(need Need) error {
	wanted := map[string]bool{}
	for _, name := range need.Columns {
		wanted[fold(name)] = true
	}
	s.byKey = map[string]int{}
	doubt := s.schema.Doubt
	for _, f := range s.schema.Fields {
		needed := need.All || wanted[fold(f.Name)]
		if used := need.Fields[f.Name]; !need.All && f.isStruct() && !f.Declared {
			f = narrow(f, used)
		}
		if needed {
			s.needed = append(s.needed, f)
		}
		if f.Origin != fromContent || !needed && (!s.schema.Rejects || !f.Declared) {
			continue
		}
		s.byKey[s.key(f.Key)] = len(s.content)
		s.content = append(s.content, f)
		f.walk(func(f *Field) {
			if doubt == "" {
				doubt = f.Doubt
			}
		})
	}
	switch {
	case doubt == "":
		return nil
	case s.schema.Exact:
		return dag.Fatalf("%s", doubt)
	}
	return contradicted("%s", doubt)
}

// narrow keeps the fields of a struct that are used, if any are named.
func narrow(f Field, used []string) Field {
	kept := slices.DeleteFunc(slices.Clone(f.Fields), func(f Field) bool { return !containsFold(used, f.Name) })
	if len(kept) > 0 {
		f.Fields, f.Type, f.Narrowed = kept, structType(columnsOf(kept)), true
	}
	return f
}

// wholeStruct reports whether a key that f lacks would be missed.
func (s *Scan) wholeStruct(f *Field) bool { return f.isStruct() && !f.Declared && !f.Narrowed }

func (s *Scan) key(name string) string {
	if isJSON(s.schema.Format) {
		return name
	}
	return fold(name)
}

// sourcePositions is positions for a file of lines.
func (s *Scan) sourcePositions(src *source) ([]int, error) {
	if s.schema.Format == job.Text {
		return s.positions(src.piece.Path, []string{"line"})
	}
	// Where the delimiter differs, 1.234 may mean something else.
	if src.names != nil && src.delimiter != s.schema.Reference.Delimiter && !s.schema.Exact {
		return nil, contradicted("%s has another delimiter than %s", src.piece.Path, s.schema.Reference.Path)
	}
	return s.positions(src.piece.Path, src.names)
}

// positions gives, for each field of content, its index among a file's names, or -1.
func (s *Scan) positions(path string, names []string) ([]int, error) {
	positions := slices.Repeat([]int{-1}, len(s.content))
	for position, name := range names {
		if i, ok := s.byKey[s.key(name)]; ok {
			positions[i] = position
		} else if s.all && !s.schema.Exact {
			return nil, contradicted("%s has the column %q, which the sample lacked", path, name)
		}
	}
	if i := slices.Index(positions, -1); i >= 0 && s.schema.Output {
		return nil, dag.Fatalf("%s has no column %q; it has %s", path, s.content[i].Name, strings.Join(names, ", "))
	}
	return positions, nil
}

func (s *Scan) addPiece(ctx context.Context, index int) error {
	piece := &s.pieces[index]
	if s.schema.Format == job.Files {
		s.rows++
		return nil
	}
	s.Bytes += piece.End - piece.Start
	if s.schema.Format == job.Parquet {
		return s.parquet(ctx, index)
	}
	if s.mayBePlain(piece) {
		plain := func(sift bool) error {
			return withSource(ctx, s.env, s.schema, piece, func(src *source) error { return s.plain(ctx, index, src, sift) })
		}
		err := plain(true)
		if errors.Is(err, errNotSifted) {
			err = plain(false)
		}
		if !errors.Is(err, errNotPlain) {
			return err
		}
	}
	return withSource(ctx, s.env, s.schema, piece, func(src *source) error { return s.tidy(ctx, index, src) })
}

// Rows is the number of rows in the split where that is known cheaply, else an
// estimate.
func (s *Scan) Rows() int64 { return s.rows }

// Finish takes the outcome of the query, checks that the files did not change,
// and frees the scan. If the input is to blame, it returns a *dag.Failure (Fatal
// or Replan), even when queryErr is nil; otherwise queryErr itself.
func (s *Scan) Finish(ctx context.Context, queryErr error) error {
	defer s.scratch.remove()
	if ctx.Err() != nil && queryErr != nil {
		return queryErr
	}
	if err := s.checkFiles(); err != nil || queryErr == nil {
		return err
	}
	return s.blame(ctx, queryErr)
}

func (s *Scan) checkFiles() error {
	if s.schema.Format == job.Files {
		return nil // a later step may move the files that it is given
	}
	for i := range s.pieces {
		if err := s.pieces[i].check(s.env); err != nil {
			return err
		}
	}
	return nil
}
