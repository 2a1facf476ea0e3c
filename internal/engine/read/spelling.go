package read

import (
	"regexp"
	"strconv"
	"strings"
	"time"
)

// traits are what values have shown, as bits.
type traits uint32

const (
	sawText traits = 1 << iota
	sawNullWord
	sawBool
	sawObject
	sawList

	sawNumber
	sawFraction
	sawPadding      // 007, or another spelling that a code may have
	sawHuge         // beyond BIGINT
	sawVast         // beyond HUGEINT
	sawDecimalPoint // 1.5 or 1,234,567
	sawDecimalComma // 1,5 or 1.234.567
	sawOpenPoint    // 1.234, which has two readings
	sawOpenComma    // 1,234

	sawDate
	sawTime
	sawZone
	sawDayFirst
	sawMonthFirst
	sawOpenOrder // 03/04/2026

	families = sawText | sawBool | sawObject | sawList | sawNumber | sawDate
	textual  = sawText
)

// These patterns serve both to guess a type here and to check it in SQL.
const (
	// nullPattern has what stands for null among numbers, dates or booleans.
	nullPattern = `(?i) *(|null|na|#?n/a|\\n) *`

	isoDate  = `\d{4}-\d\d-\d\d`
	isoTime  = `[T ]\d\d:\d\d(:\d\d(\.\d+)?)?`
	isoZone  = `(Z| UTC|[+-]\d\d(:?\d\d)?)`
	exponent = `([eE][+-]?\d+)?`
	nonReal  = `(?i:nan|[+-]?inf(inity)?)`
)

// groupedPattern matches an integer with a mark between its thousands.
func groupedPattern(mark string) string { return `[1-9]\d{0,2}([` + mark + `]\d{3})+` }

// realPattern matches a number with a decimal mark, and perhaps grouped thousands.
func realPattern(decimal string, grouped bool) string {
	whole := `\d+`
	if grouped {
		whole = `(\d+|` + groupedPattern(otherMark(decimal)) + `)`
	}
	return `[+-]?(` + whole + `([` + decimal + `]\d*)?|[` + decimal + `]\d+)` + exponent
}

func otherMark(decimal string) string {
	if decimal == "," {
		return "."
	}
	return ","
}

func anchored(pattern string) *regexp.Regexp { return regexp.MustCompile(`^(?:` + pattern + `)$`) }

var (
	pointNumber = anchored(realPattern(".", true))
	commaNumber = anchored(realPattern(",", true))
	notReal     = anchored(nonReal)
	nullWord    = anchored(nullPattern)
	ipAddress   = anchored(`\d{1,3}(\.\d{3}){3}`)
	isoMoment   = anchored(isoDate + `(` + isoTime + isoZone + `?)?`)
)

// ledgerRules rewrite numbers as accountants and typesetters spell them.
var ledgerRules = []struct {
	pattern *regexp.Regexp
	with    string
}{
	{regexp.MustCompile(`^(?:−(.+)|\((.+)\)|(.+)-)$`), `-$1$2$3`},
	{regexp.MustCompile(`[ \x{a0}\x{202f}'’](\d{3})\b`), `$1`},
}

// ledgerTraits is zero unless text is a number by ledgerRules. Only a fraction in
// its column tells a whole one from a code, such as a telephone number.
func ledgerTraits(text string) traits {
	if !strings.ContainsAny(text[:min(len(text), 4)], "0123456789") {
		return 0
	}
	for _, rule := range ledgerRules {
		text = rule.pattern.ReplaceAllString(text, rule.with)
	}
	t := numberTraits(text)
	return t | when(t != 0, sawPadding)
}

// numberTraits is zero unless text is a number.
func numberTraits(text string) traits {
	digits := text
	if text[0] == '-' || text[0] == '+' {
		digits = text[1:]
	}
	whole, fraction, hasPoint := strings.Cut(digits, ".")
	switch {
	case allDigits(digits):
		return sawNumber | integerTraits(text, digits)
	case hasPoint && allDigits(whole) && allDigits(fraction) && len(fraction) != 3:
		return sawNumber | sawFraction | sawDecimalPoint
	case strings.Count(digits, "-") > 1 || strings.ContainsAny(digits, "/: "): // spares dates the patterns
		return 0
	case notReal.MatchString(text):
		return sawNumber | sawFraction
	}
	point, comma := pointNumber.MatchString(text), commaNumber.MatchString(text) && !ipAddress.MatchString(text)
	switch {
	case point && comma && hasPoint:
		return sawNumber | sawOpenPoint
	case point && comma && strings.Contains(text, ","):
		return sawNumber | sawOpenComma
	case point && comma:
		return sawNumber | sawFraction
	case point:
		return sawNumber | sawDecimalPoint | when(strings.ContainsAny(text, ".eE"), sawFraction)
	case comma:
		return sawNumber | sawDecimalComma | when(strings.ContainsAny(text, ",eE"), sawFraction)
	}
	return 0
}

func integerTraits(text, digits string) traits {
	const safeDigits, hugeDigits = 18, 38
	t := when(len(digits) > 1 && digits[0] == '0', sawPadding) | when(len(digits) > hugeDigits, sawVast)
	if len(digits) > safeDigits {
		_, err := strconv.ParseInt(text, 10, 64)
		t |= when(err != nil, sawHuge)
	}
	return t
}

func allDigits(text string) bool {
	return text != "" && !strings.ContainsFunc(text, func(r rune) bool { return r < '0' || r > '9' })
}

func when(condition bool, t traits) traits {
	if condition {
		return t
	}
	return 0
}

// dateSpelling is a way to write dates other than ISO's, for Go and for DuckDB.
type dateSpelling struct {
	layout, format string
	// order is set if the spelling with day and month swapped is in use too.
	order traits
}

var dateSpellings = []dateSpelling{
	{"2/1/2006", "%d/%m/%Y", sawDayFirst}, {"1/2/2006", "%m/%d/%Y", sawMonthFirst},
	{"2-1-2006", "%d-%m-%Y", sawDayFirst}, {"1-2-2006", "%m-%d-%Y", sawMonthFirst},
	{"2.1.2006", "%d.%m.%Y", 0}, {"2006/1/2", "%Y/%m/%d", 0}, {"2006-1-2", "%Y-%m-%d", 0},
	{"2 Jan 2006", "%d %b %Y", 0}, {"2-Jan-2006", "%d-%b-%Y", 0}, {"2 January 2006", "%d %B %Y", 0},
	{"Jan 2, 2006", "%b %d, %Y", 0}, {"January 2, 2006", "%B %d, %Y", 0},
}

var timeSpellings = []dateSpelling{
	{}, {layout: " 15:04", format: " %H:%M"}, {layout: " 15:04:05", format: " %H:%M:%S"},
	{layout: " 3:04 PM", format: " %I:%M %p"}, {layout: " 3:04:05 PM", format: " %I:%M:%S %p"},
}

// spellings holds each date spelling with each time spelling. Bit i of
// Shape.Spellings stands for spellings[i].
var spellings = func() (all []dateSpelling) {
	for _, clock := range timeSpellings {
		for _, date := range dateSpellings {
			all = append(all, dateSpelling{date.layout + clock.layout, date.format + clock.format, date.order})
		}
	}
	return all
}()

// dateTraits is zero unless text is a date. It also gives the spellings that fit.
func dateTraits(text string) (t traits, fitting uint64) {
	const shortest, longest = len("1.1.2006"), len("2006-01-02T15:04:05.999999999+07:00")
	if len(text) < shortest || len(text) > longest {
		return 0, 0
	}
	if len(text) == len(time.DateOnly) { // the usual case, without a pattern
		if _, err := time.Parse(time.DateOnly, text); err == nil {
			return sawDate, 0
		}
	}
	if match := isoMoment.FindStringSubmatch(text); match != nil {
		clock, zone := match[1], match[4]
		_, err := time.Parse(time.DateOnly, text[:len(time.DateOnly)])
		if err != nil || clock != "" && !validClock(clock[1:len(clock)-len(zone)]) {
			return 0, 0
		}
		return sawDate | when(clock != "", sawTime) | when(zone != "", sawZone), 0
	}
	var readings []time.Time
	timed := strings.Contains(text, ":")
	for i, s := range spellings {
		if timed != (i >= len(dateSpellings)) {
			continue
		}
		if moment, err := time.Parse(s.layout, text); err == nil && moment.Nanosecond() == 0 && moment.Year() >= 1000 {
			t |= sawDate | s.order | when(timed, sawTime)
			fitting |= 1 << i
			readings = append(readings, moment)
		}
	}
	if both := sawDayFirst | sawMonthFirst; t&both == both {
		t = t&^both | when(!readings[0].Equal(readings[1]), sawOpenOrder)
	}
	return t, fitting
}

func validClock(clock string) bool {
	layout := time.TimeOnly
	if len(clock) < len(layout) {
		layout = "15:04"
	}
	_, err := time.Parse(layout, clock)
	return err == nil
}

func isNullWord(text string) bool {
	return len(text) <= len("null") && (text == "" || text[0] == '#' || text[0] > '9') && nullWord.MatchString(text)
}
