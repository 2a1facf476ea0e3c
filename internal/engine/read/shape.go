package read

import (
	"cmp"
	"math/bits"
	"strings"
)

const (
	// maxColumns bounds a table's width.
	maxColumns = 10_000
	// maxKeys is where a nested object is taken for a map, and stays JSON.
	maxKeys = 500
	// maxDepth is where nested values stay JSON.
	maxDepth = 16
)

// Findings is what a survey saw in one split.
type Findings struct {
	// Row has a field for each column.
	Row Shape
	// Multiline says that a quoted value held a line break.
	Multiline bool
	// Semicolons says that a file was separated by them, as where decimals have commas.
	Semicolons bool
}

func (f *Findings) merge(other Findings) {
	f.Row.merge(&other.Row, !other.Row.Keyed)
	f.Multiline = f.Multiline || other.Multiline
	f.Semicolons = f.Semicolons || other.Semicolons
}

// Shape sums up the values of a column, or of a field or the elements of one.
// Merging shapes in file order gives the same as adding all their values to one.
type Shape struct {
	Name      string
	Traits    traits
	Spellings uint64
	// Doubtful is the first value with two readings, and Place says where it is.
	Doubtful, Place string
	// Stored is the type that Parquet files give the values.
	Stored string
	// Fields are in order of appearance.
	Fields []*Shape
	// Keyed says that Fields are JSON keys, whose letter case matters.
	Keyed bool
	// Crowded says that there were too many Fields to keep.
	Crowded bool
	Element *Shape

	index map[string]*Shape
}

// field finds or adds a field. Folded says that letter case does not matter.
func (s *Shape) field(name string, folded bool) *Shape {
	key := name
	if folded {
		key = fold(name)
	}
	if s.index == nil {
		s.index = map[string]*Shape{}
	}
	if s.index[key] == nil {
		s.index[key] = &Shape{Name: name}
		s.Fields = append(s.Fields, s.index[key])
	}
	return s.index[key]
}

func (s *Shape) element() *Shape {
	if s.Element == nil {
		s.Element = &Shape{}
	}
	return s.Element
}

func (s *Shape) merge(other *Shape, folded bool) {
	s.Traits |= other.Traits
	s.Spellings |= other.Spellings
	s.Doubtful, s.Place = cmp.Or(s.Doubtful, other.Doubtful), cmp.Or(s.Place, other.Place)
	s.Stored = commonType(s.Stored, other.Stored)
	s.Keyed, s.Crowded = s.Keyed || other.Keyed, s.Crowded || other.Crowded
	for _, f := range other.Fields {
		s.field(f.Name, folded).merge(f, folded)
	}
	if other.Element != nil {
		s.element().merge(other.Element, folded)
	}
}

func (s *Shape) has(t traits) bool { return s.Traits&t != 0 }

// family is the one kind of value seen: zero for none, and textual for a mix.
func (s *Shape) family() traits {
	seen := s.Traits & families
	if bits.OnesCount32(uint32(seen)) > 1 {
		return textual
	}
	return seen
}

// addText adds a value of a delimited file. Pointed says that where it stands, a
// comma could not be a decimal mark.
func (s *Shape) addText(value string, dates dateFormat, pointed bool) {
	text := strings.Trim(value, " ")
	switch {
	case value == "":
	case isNullWord(text):
		s.Traits |= sawNullWord
	case dates.fits(text):
		s.Traits |= dates.traits
	case strings.EqualFold(text, "true") || strings.EqualFold(text, "false"):
		s.Traits |= sawBool
	default:
		var fitting uint64
		t := numberTraits(text)
		if t == 0 {
			t, fitting = dateTraits(text)
		}
		if t == 0 {
			t = ledgerTraits(text)
		}
		if pointed && t&sawOpenPoint != 0 {
			t = t&^sawOpenPoint | sawDecimalPoint | sawFraction
		}
		s.Spellings |= fitting
		s.add(cmp.Or(t, sawText), text)
	}
}

// addString adds a value that is either a date or text.
func (s *Shape) addString(value string, dates dateFormat) {
	text := strings.Trim(value, " ")
	switch {
	case isNullWord(text):
		s.Traits |= sawNullWord
	case dates.fits(text):
		s.Traits |= dates.traits
	default:
		t, fitting := dateTraits(text)
		s.Spellings |= fitting
		s.add(cmp.Or(t, sawText), text)
	}
}

func (s *Shape) add(t traits, text string) {
	s.Traits |= t
	if s.Doubtful == "" && t&(sawOpenPoint|sawOpenComma|sawOpenOrder) != 0 {
		s.Doubtful = strings.Clone(text)
	}
}

// unplaced reports whether the caller, who knows the place, is to set it.
func (s *Shape) unplaced() bool { return s.Doubtful != "" && s.Place == "" }
