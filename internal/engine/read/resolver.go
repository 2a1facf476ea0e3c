package read

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// resolver turns shapes into fields.
type resolver struct {
	options *Options
	// decimal is the mark that the step or the table's columns agree on, if any.
	decimal    string
	semicolons bool
	exact      bool
}

func newResolver(s *Schema, found Findings) resolver {
	r := resolver{options: &s.Options, decimal: s.Decimal, semicolons: found.Semicolons, exact: s.Exact}
	var numbers Shape
	for _, shape := range found.Row.Fields {
		if shape.family() == sawNumber {
			numbers.Traits |= shape.Traits
		}
	}
	r.decimal = cmp.Or(r.decimal, numbers.decimalMark())
	return r
}

// decimalMark is empty unless the values prove one mark, and only one.
func (s *Shape) decimalMark() string {
	switch s.Traits & (sawDecimalPoint | sawDecimalComma) {
	case sawDecimalPoint:
		return "."
	case sawDecimalComma:
		return ","
	default:
		return ""
	}
}

// columns resolves the shapes of a row.
func (r resolver) columns(shapes []*Shape) []Field {
	declared := map[*Shape]column{}
	for _, c := range r.options.Declared {
		declared[shapeNamed(shapes, c.Name)] = c
	}
	fields := make([]Field, len(shapes))
	for i, shape := range shapes {
		if c, ok := declared[shape]; ok {
			fields[i] = r.declared(c, shape)
		} else {
			fields[i] = r.guessed(shape)
		}
	}
	return fields
}

// shapeNamed prefers the exact spelling, and gives an empty shape if there is none.
func shapeNamed(shapes []*Shape, name string) *Shape {
	i := slices.IndexFunc(shapes, func(s *Shape) bool { return s.Name == name })
	if i < 0 {
		i = slices.IndexFunc(shapes, func(s *Shape) bool { return strings.EqualFold(s.Name, name) })
	}
	if i < 0 {
		return &Shape{Name: name}
	}
	return shapes[i]
}

func (r resolver) declared(c column, shape *Shape) Field {
	f := Field{Name: c.Name, Key: shape.Name, Type: c.Type, Declared: true}
	element, isList := elementType(c.Type)
	switch {
	case integerType.MatchString(c.Type) || realType.MatchString(c.Type):
		r.spellNumber(&f, shape)
	case momentType.MatchString(c.Type):
		r.spellDate(&f, shape)
	case !isJSON(r.options.Format):
	case isList:
		f.Fields = []Field{r.declared(column{Type: element}, cmp.Or(shape.Element, &Shape{}))}
	default:
		for _, field := range structFields(c.Type) {
			f.Fields = append(f.Fields, r.declared(field, shapeNamed(shape.Fields, field.Name)))
		}
	}
	return f
}

func (r resolver) guessed(shape *Shape) Field {
	f := Field{Name: shape.Name, Key: shape.Name, Type: cmp.Or(shape.Stored, varchar)}
	switch family := shape.family(); {
	case shape.Stored != "":
	case family == 0:
		f.Unseen = true
	case shape.has(sawNullWord) && isJSON(r.options.Format) && family != sawDate:
		// In JSON, "NA" is a string like any other.
	case family == sawBool:
		f.Type = boolean
	case family == sawNumber:
		r.guessNumber(&f, shape)
	case family == sawDate:
		r.guessDate(&f, shape)
	case family == sawList && shape.Element != nil:
		f.Fields = []Field{r.guessed(shape.Element)}
		f.Type = f.Fields[0].Type + "[]"
	case family == sawObject && !shape.Crowded && len(shape.Fields) > 0 && len(shape.Fields) <= maxKeys:
		var taken nameSet
		for i, field := range shape.Fields {
			f.Fields = append(f.Fields, r.guessed(field))
			f.Fields[i].Name = taken.unique(cmp.Or(field.Name, positionalName(i)))
		}
		f.Type = structType(columnsOf(f.Fields))
	case family != textual:
		f.Type, f.Unseen = jsonType, family == sawObject && len(shape.Fields) == 0
	}
	return f
}

func (r resolver) guessNumber(f *Field, shape *Shape) {
	r.spellNumber(f, shape)
	foreign, fraction := sawDecimalComma, sawFraction|sawOpenPoint
	if f.Decimal == "," {
		foreign, fraction = sawDecimalPoint, sawFraction|sawOpenComma
	}
	switch {
	case shape.has(foreign) && !f.Mixed: // against the step's word, so no number
	case shape.has(fraction) || f.Doubt != "" || f.Mixed:
		f.Type = double
	case shape.has(sawPadding | sawVast): // a code, not a quantity
		f.Code = !r.exact
	case shape.has(sawHuge):
		f.Type = hugeint
	default:
		f.Type = bigint
	}
}

func (r resolver) spellNumber(f *Field, shape *Shape) {
	if isJSON(r.options.Format) && !f.Declared {
		f.Decimal = "."
		return
	}
	f.Ledger = f.Declared || shape.has(sawPadding)
	own := cmp.Or(r.options.Decimal, shape.decimalMark())
	f.Mixed = own == "" && shape.has(sawDecimalPoint)
	proven := cmp.Or(own, r.decimal)
	// Without semicolons, a comma in another column may be part of a list.
	borrowed := own == "" && proven == "," && !r.semicolons
	f.Decimal, f.Grouped = cmp.Or(proven, "."), proven != ""
	switch open := shape.has(sawOpenPoint | sawOpenComma); {
	case open && f.Mixed, borrowed && shape.has(sawOpenPoint), proven == "" && (shape.has(sawOpenComma) || open && r.semicolons):
		f.Doubt = doubt(shape, "could have a decimal mark or a thousands separator; set `decimal` to \".\" or \",\"")
	case f.Mixed && !r.exact:
		f.Doubt = fmt.Sprintf("column %q has both decimal points and decimal commas", shape.Name)
	}
	if f.Mixed || borrowed && !shape.has(sawOpenComma) {
		f.Decimal, f.Grouped = ".", f.Mixed
	}
}

func (r resolver) guessDate(f *Field, shape *Shape) {
	switch r.spellDate(f, shape); {
	case shape.has(sawZone):
		f.Type = timestampTZ
	case shape.has(sawTime):
		f.Type = timestamp
	default:
		f.Type = date
	}
}

func (r resolver) spellDate(f *Field, shape *Shape) {
	order, excluded := shape.Traits&(sawDayFirst|sawMonthFirst), sawMonthFirst
	if order == sawMonthFirst {
		excluded = sawDayFirst
	}
	const advice = "; set `date_format`, for example to %d/%m/%Y or %m/%d/%Y, or declare the column VARCHAR in `columns`"
	switch {
	case order == sawDayFirst|sawMonthFirst:
		f.Doubt = fmt.Sprintf("column %q has some dates with the day first and some with the month first%s", shape.Name, advice)
	case order == 0 && shape.has(sawOpenOrder):
		f.Doubt = doubt(shape, "could have the day or the month first, and no row settles it"+advice)
	}
	if r.options.DateFormat != "" {
		f.Formats = []string{r.options.DateFormat}
	}
	for i, s := range spellings {
		if shape.Spellings&(1<<i) == 0 || s.order == excluded {
			continue
		}
		f.Formats = append(f.Formats, s.format)
		// A sample of only 01/01/2026 must not let 03/04/2026 in.
		if s.order != 0 && order == 0 && !r.exact {
			f.Doubt = fmt.Sprintf("column %q may have the day or the month first", shape.Name)
		}
	}
}

func doubt(shape *Shape, why string) string {
	return fmt.Sprintf("%s, column %q: %s %s", shape.Place, shape.Name, excerpt(shape.Doubtful), why)
}
