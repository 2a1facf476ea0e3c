package read

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/internal/engine/duck"
	"github.com/sluice/sluice/internal/job"
)

// Schema says which columns a table has and how they are read.
type Schema struct {
	// Columns are the step's output, with those from folders, filename and host.
	// There are none if nothing tells them (allow_empty, or only empty files).
	Columns []duck.Column
	// Open says that a survey might find more columns or struct fields, so SQL
	// that does not bind deserves one.
	Open bool

	Options
	// Fields has one entry for each of Columns.
	Fields    []Field
	Reference Reference
	// RowSize is the mean of the sample, in bytes.
	RowSize int64
	// Marked says that the files have their marks, so that cuts are proven.
	Marked bool
	// Exact says that Fields rest on all rows.
	Exact bool
	// Doubt is set if the sample lacks a declared column that another file may have.
	Doubt string
}

// Parsed reports whether rows are parsed from text, so that a second pass over
// some of them costs about as much as the first.
func (s *Schema) Parsed() bool { return s.Format != job.Parquet && s.Format != job.Files }

// origin says where a column's values come from.
type origin uint8

const (
	fromContent origin = iota
	fromFolder
	fromPath
	fromSize
	fromHost
	fromMessage
)

// Field is a column, or a field or the element of one.
type Field struct {
	// Name is the column's. Key is what files call it, which may be no usable name.
	Name, Key string
	Type      string
	Origin    origin
	// Declared says that a value which does not fit Type is an error in the data.
	Declared bool
	// Unseen says that no value has shown a type.
	Unseen bool
	// Code says that digits were taken for text, which a fraction among them would undo.
	Code bool
	// Decimal is the decimal mark of a number, and Grouped allows the other mark
	// between its thousands. Mixed says that some values have the marks swapped.
	Decimal        string
	Grouped, Mixed bool
	// Ledger allows the spellings of ledgerRules, which make the SQL much longer.
	Ledger bool
	// Formats are the spellings of a date, besides ISO's.
	Formats []string
	// Doubt says why the values cannot be read without the user's word.
	Doubt string
	// Narrowed says that a struct lacks fields which the query does not use.
	Narrowed bool
	// Fields has those of a struct, or the one element of a list.
	Fields []Field
}

func (f *Field) isList() bool { return f.Fields != nil && strings.HasSuffix(f.Type, "[]") }

func (f *Field) isStruct() bool { return f.Fields != nil && !f.isList() }

// walk calls visit with f and all that is nested in it.
func (f *Field) walk(visit func(*Field)) {
	visit(f)
	for i := range f.Fields {
		f.Fields[i].walk(visit)
	}
}

func columnsOf(fields []Field) []duck.Column {
	columns := make([]duck.Column, len(fields))
	for i, f := range fields {
		columns[i] = duck.Column{Name: f.Name, Type: f.Type}
	}
	return columns
}

// nameSet hands out names that differ by more than letter case.
type nameSet map[string]int

func (s *nameSet) unique(name string) string {
	if *s == nil {
		*s = nameSet{}
	}
	taken, free := *s, name
	for taken[fold(free)] > 0 {
		free = fmt.Sprintf("%s_%d", name, taken[fold(name)])
		taken[fold(name)]++
	}
	taken[fold(free)] = 1
	return free
}

// resolve sets the columns from what was found in files and in their paths.
func (s *Schema) resolve(found Findings, files []File) error {
	var leading, added []Field
	if s.Messages {
		leading = messageFields
	}
	if s.Filename {
		added = append(added, Field{Name: "filename", Type: varchar, Origin: fromPath})
	}
	if s.Host {
		added = append(added, Field{Name: "host", Type: varchar, Origin: fromHost})
	}
	var taken nameSet
	for _, f := range slices.Concat(leading, added) {
		taken.unique(f.Name)
	}
	fields := s.contentFields(found)
	stored := len(fields) > 0
	fields = append(fields, s.folderFields(files, fields)...)
	s.Doubt = ""
	for _, c := range s.Declared {
		if slices.ContainsFunc(fields, func(f Field) bool { return strings.EqualFold(f.Key, c.Name) }) {
			continue
		}
		if stored && !isJSON(s.Format) {
			s.Doubt = fmt.Sprintf("`columns` names %q, but the columns are %s", c.Name, keysOf(fields))
		}
		fields = append(fields, newResolver(s, found).declared(c, &Shape{Name: c.Name}))
	}
	for i := range fields {
		fields[i].Name = taken.unique(cmp.Or(fields[i].Name, positionalName(i)))
	}
	s.Fields = slices.Concat(leading, fields, added)
	s.Columns = columnsOf(s.Fields)
	fixed := s.Format == job.Text || s.Format == job.Files
	s.Open = !s.Exact && !fixed && len(files) > 0 && (s.Format != job.Parquet || len(files) > 1)
	if s.Doubt != "" && (s.Exact || fixed || len(files) == 1 && !s.Host) {
		return dag.Fatalf("%s", s.Doubt)
	}
	return nil
}

func keysOf(fields []Field) string {
	keys := make([]string, len(fields))
	for i, f := range fields {
		keys[i] = f.Key
	}
	return fmt.Sprintf("%.500s", strings.Join(keys, ", "))
}

func (s *Schema) contentFields(found Findings) []Field {
	shapes := found.Row.Fields
	switch s.Format {
	case job.Files:
		return []Field{{Name: "path", Key: "path", Type: varchar, Origin: fromPath}, {Name: "size", Key: "size", Type: bigint, Origin: fromSize}}
	case job.Text:
		shapes = []*Shape{{Name: "line", Traits: sawText}}
	default:
	}
	return newResolver(s, found).columns(shapes)
}

// folderFields has a column for each key=value folder that no file's column hides.
func (s *Schema) folderFields(files []File, content []Field) (fields []Field) {
	var row Shape
	for i := range files {
		for key, value := range folderValues(files[i].Path) {
			if value != nil {
				row.field(key, true).addFolderValue(*value)
			} else {
				row.field(key, true)
			}
		}
	}
	r := resolver{options: &Options{Declared: s.Declared, DateFormat: s.DateFormat}, decimal: "."}
	for _, f := range r.columns(row.Fields) {
		if !slices.ContainsFunc(content, func(c Field) bool { return strings.EqualFold(c.Key, f.Key) }) {
			f.Origin, f.Unseen = fromFolder, false
			fields = append(fields, f)
		}
	}
	return fields
}
