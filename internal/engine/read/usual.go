package read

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

// admits accepts only what quickTest does, impossible dates, and null.
func (u usage) admits(value []byte) bool {
	switch {
	case len(value) == 0:
		return true
	case u == usualDate:
		return len(value) == 10 && value[4] == '-' && value[7] == '-' && leadingDigits(value[:4])+leadingDigits(value[5:7])+leadingDigits(value[8:]) == 8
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

func leadingDigits(text []byte) int {
	for i, c := range text {
		if c-'0' > 9 {
			return i
		}
	}
	return len(text)
}
