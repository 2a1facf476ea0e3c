package read

import "time"

// usage is how all values of a field have been spelled so far. While that is the
// usual way for its type, DuckDB's reader may convert them, which it does in a fraction
// of the time that converter's SQL takes.
type usage uint8

const (
	anyText usage = iota
	usualInteger
	usualReal
	usualDate
)

var usualTypes = [...]string{anyText: varchar, usualInteger: bigint, usualReal: double, usualDate: date}

// hopedFor gives the usage that would spare a field its conversion.
func hopedFor(f *Field) usage {
	if !f.Code && quickTest(f, "", "") != "" {
		for u, name := range usualTypes {
			if name == f.Type {
				return usage(u)
			}
		}
	}
	return anyText
}

// admits accepts only what quickTest does, and null.
func (u usage) admits(value []byte) bool {
	switch {
	case len(value) == 0:
		return true
	case u == usualDate:
		return isDate(value)
	}
	const safeDigits = 18
	number := value
	if value[0] == '-' {
		number = value[1:]
	}
	whole := leadingDigits(number)
	switch {
	case whole == 0 || whole > safeDigits:
		return false
	case u == usualInteger:
		return whole == len(number) && (number[0] != '0' || len(value) == 1)
	}
	return whole == len(number) || number[whole] == '.' && whole+1+leadingDigits(number[whole+1:]) == len(number)
}

func isDate(text []byte) bool {
	if len(text) != len(time.DateOnly) || text[4] != '-' || text[7] != '-' ||
		leadingDigits(text[:4])+leadingDigits(text[5:7])+leadingDigits(text[8:]) != 8 {
		return false
	}
	pair := func(at int) int { return int(text[at]-'0')*10 + int(text[at+1]-'0') }
	year, month, day := pair(0)*100+pair(2), pair(5), pair(8)
	const fewestDays = 28
	// DuckDB spells the year 0 as 1 BC.
	return 1 <= year && 1 <= month && month <= 12 && 1 <= day &&
		(day <= fewestDays || time.Date(year, time.Month(month), day, 0, 0, 0, 0, time.UTC).Day() == day)
}

func leadingDigits(text []byte) int {
	for i, c := range text {
		if c-'0' > 9 {
			return i
		}
	}
	return len(text)
}
