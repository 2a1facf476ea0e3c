package read

import "regexp"

// dateFormat recognises the values that have the look of the step's date_format.
// Its zero value recognises none.
type dateFormat struct {
	pattern *regexp.Regexp
	traits  traits
}

var (
	directive = regexp.MustCompile(`%-?.|[^%]+`)
	// directivePatterns are loose: DuckDB has the last word on a value.
	directivePatterns = map[byte]string{
		'Y': `\d{4}`, 'y': `\d\d`, 'm': `\d\d?`, 'd': `\d\d?`, 'j': `\d{1,3}`,
		'H': `\d\d?`, 'I': `\d\d?`, 'M': `\d\d?`, 'S': `\d\d?`, 'f': `\d+`, 'g': `\d+`, 'n': `\d+`,
		'a': `\pL{3}`, 'b': `\pL{3}`, 'h': `\pL{3}`, 'A': `\pL+`, 'B': `\pL+`, 'p': `(?i:[ap]m)`,
		'z': isoZone, 'Z': `[\w/+-]+`, '%': `%`,
	}
	// compactPatterns apply where no separator keeps a date from being any number.
	compactPatterns = map[byte]string{'m': `(0[1-9]|1[0-2])`, 'd': `(0[1-9]|[12]\d|3[01])`}
	compact         = anchored(`(%.)+`)
	timeDirective   = regexp.MustCompile(`%-?[HIMSTXc]`)
	zoneDirective   = regexp.MustCompile(`%[zZ]`)
)

func newDateFormat(format string) dateFormat {
	if format == "" {
		return dateFormat{}
	}
	pattern := directive.ReplaceAllStringFunc(format, func(part string) string {
		letter := part[len(part)-1]
		switch {
		case part[0] != '%':
			return regexp.QuoteMeta(part)
		case compactPatterns[letter] != "" && compact.MatchString(format):
			return compactPatterns[letter]
		case directivePatterns[letter] != "":
			return directivePatterns[letter]
		}
		return `.+`
	})
	return dateFormat{
		pattern: anchored(pattern),
		traits:  sawDate | when(timeDirective.MatchString(format), sawTime) | when(zoneDirective.MatchString(format), sawZone),
	}
}

func (f dateFormat) fits(text string) bool { return f.pattern != nil && f.pattern.MatchString(text) }
