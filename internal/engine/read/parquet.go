package read

import (
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/internal/engine/duck"
)

const parquetOptions, parquetMagic = "hive_partitioning = false", "PAR1"

// readFooter gives the description at the end of a Parquet file.
func readFooter(f *File) (*format.FileMetaData, error) {
	if f.packed() {
		return nil, dag.Fatalf("%s: a Parquet file is compressed inside and cannot be read packed; unpack it first", f.Path)
	}
	file, err := f.open()
	if err != nil {
		return nil, err
	}
	defer file.Close() //nolint:errcheck // it is only read
	var tail [8]byte
	end := f.Stamp.Size - int64(len(tail))
	_, err = file.ReadAt(tail[:], end)
	size := int64(binary.LittleEndian.Uint32(tail[:]))
	if err != nil || string(tail[4:]) != parquetMagic || size > end {
		return nil, dag.Fatalf("%s is damaged or is not Parquet: its footer is missing", f.Path)
	}
	data, footer := make([]byte, size), &format.FileMetaData{}
	if _, err = file.ReadAt(data, end-size); err == nil {
		err = thrift.Unmarshal(new(thrift.CompactProtocol), data, footer)
	}
	if err != nil {
		return nil, dag.Fatalf("%s is damaged: %v", f.Path, err)
	}
	return footer, nil
}

// describer has DuckDB describe one file of each Parquet schema.
type describer map[string][]column

func (d *describer) columns(ctx context.Context, env Env, f *File, footer *format.FileMetaData) ([]column, error) {
	key, err := json.Marshal(footer.Schema)
	if err != nil {
		return nil, err
	}
	if columns, ok := (*d)[string(key)]; ok {
		return columns, nil
	}
	links := scratch{parent: env.Scratch}
	defer links.remove()
	path, err := links.pattern(f.Target)
	if err != nil {
		return nil, err
	}
	columns, err := env.DB.Describe(ctx, fmt.Sprintf("FROM read_parquet(%s, %s)", duck.String(path), parquetOptions))
	if err != nil {
		return nil, cmp.Or(ctx.Err(), dag.Fatalf("%s is damaged: %s", f.Path, firstLine(err)))
	}
	if *d == nil {
		*d = describer{}
	}
	(*d)[string(key)] = columns
	return columns, nil
}

func (v *surveyor) parquet(ctx context.Context, env Env, piece *Piece) error {
	if piece.Start > 0 {
		return nil
	}
	return withFooter(ctx, env, piece.File, func(f *File, footer *format.FileMetaData) error { return v.footer(ctx, env, f, footer) })
}

func (v *surveyor) footer(ctx context.Context, env Env, f *File, footer *format.FileMetaData) error {
	columns, err := v.describer.columns(ctx, env, f, footer)
	for _, c := range columns {
		shape := v.Row.field(c.Name, true)
		shape.Stored = commonType(shape.Stored, c.Type)
	}
	v.rows += footer.NumRows
	v.bytes += f.Stamp.Size
	for _, group := range footer.RowGroups {
		v.decoded += group.TotalByteSize
	}
	return err
}

// rowRange gives the rows of the row groups whose middle, by an even spread of
// rows over the file's bytes, is in the piece.
func rowRange(footer *format.FileMetaData, piece *Piece) (from, to int64) {
	var total, row int64
	for _, group := range footer.RowGroups {
		total += group.NumRows
	}
	for _, group := range footer.RowGroups {
		middle := int64((float64(row) + float64(group.NumRows)/2) / float64(total+1) * float64(piece.Stamp.Size))
		row += group.NumRows
		if middle < piece.Start {
			from = row
		}
		if middle < piece.End {
			to = row
		}
	}
	return from, to
}

// parquet adds a piece as a branch.
func (s *Scan) parquet(ctx context.Context, index int) error {
	piece := &s.pieces[index]
	footer, err := readFooter(&piece.File)
	if err != nil {
		return err
	}
	columns, err := s.describer.columns(ctx, s.env, &piece.File, footer)
	if err != nil {
		return err
	}
	names := make([]string, len(columns))
	for i, c := range columns {
		names[i] = c.Name
	}
	// A file's own columns hide DuckDB's of the same name.
	b := branch{function: "read_parquet", options: parquetOptions, stored: columns, alone: containsFold(names, "file_index")}
	from, to := rowRange(footer, piece)
	switch {
	case piece.whole():
	case !containsFold(names, "file_row_number"):
		b.filter = fmt.Sprintf(" WHERE file_row_number >= %d AND file_row_number < %d", from, to)
	case piece.Start == 0:
		to = footer.NumRows
	default:
		to = from
	}
	if b.selected, err = s.parquetColumns(piece.Path, names, columns); err != nil || from == to {
		return err
	}
	s.rows += to - from
	path, err := s.scratch.pattern(piece.Target)
	s.addBranch(index, path, b)
	return err
}

func (s *Scan) parquetColumns(path string, names []string, columns []column) ([]string, error) {
	positions, err := s.positions(path, names)
	if err != nil {
		return nil, err
	}
	selected := make([]string, len(positions))
	for i, position := range positions {
		f := &s.content[i]
		if position < 0 {
			selected[i] = "NULL::" + f.Type
			continue
		}
		stored := columns[position]
		src := duck.Ident(stored.Name)
		switch {
		case stored.Type == f.Type:
			selected[i] = src
		case f.Declared:
			selected[i] = declaredCast(f, src, stored.Type)
		case s.schema.Exact || sameType(commonType(f.Type, stored.Type), f.Type):
			selected[i] = fmt.Sprintf("CAST(%s AS %s)", src, f.Type)
		default:
			return nil, contradicted("%s: column %q is %s, not %s", path, f.Name, stored.Type, f.Type)
		}
	}
	return selected, nil
}

// sameType disregards the quoting of field names.
func sameType(a, b string) bool {
	return strings.ReplaceAll(a, `"`, "") == strings.ReplaceAll(b, `"`, "")
}

// declaredCast converts a stored column as if it had been text, so that 1.5 is
// no more a BIGINT here than in any other format.
func declaredCast(f *Field, src, stored string) string {
	if !integerType.MatchString(f.Type) && f.Type != date && stored != varchar {
		return fmt.Sprintf("CAST(%s AS %s)", src, f.Type)
	}
	c := converter{exact: true, misfit: func(f *Field, text string) string {
		return fmt.Sprintf("error(%s || %s)", duck.String(fmt.Sprintf("column %q: not a valid %s: ", f.Name, f.Type)), text)
	}}
	return c.nested(f, src+"::VARCHAR")
}
