package read

import (
	"regexp"

	"golang.org/x/text/transform"
)

// maxGap bounds how far the rewriter looks ahead.
const maxGap = 1024

var nonFinite = regexp.MustCompile(`^-?(?i:nan|inf|infinity)$`)

// standardJSON rewrites what DuckDB reads and writes beyond the JSON standard, so
// that a file means the same whichever parser gets it: NaN and Infinity become
// zeros, and a comma before a closing bracket a space. Every offset stays, so a
// value that is found in the result can be taken from the original.
type standardJSON struct{ inString, escaped bool }

func (t *standardJSON) Reset() { *t = standardJSON{} }

func (t *standardJSON) Transform(dst, src []byte, atEOF bool) (nDst, nSrc int, err error) {
	n := copy(dst, src)
	for i := 0; i < n; i++ {
		switch c := src[i]; {
		case t.escaped:
			t.escaped = false
		case t.inString:
			t.escaped, t.inString = c == '\\', c != '"'
		case c == '"':
			t.inString = true
		case c == ',':
			next := i + 1 + leading(src[i+1:], isBlank)
			if next == len(src) && !atEOF {
				return i, i, transform.ErrShortSrc
			}
			if next < len(src) && (src[next] == ']' || src[next] == '}') {
				dst[i] = ' '
			}
		case inWord(c):
			end := i + leading(src[i:], inWord)
			if end == len(src) && !atEOF {
				return i, i, transform.ErrShortSrc
			}
			if end > n {
				return i, i, transform.ErrShortDst
			}
			if last := src[end-1]; last > '9' && last != 'e' && last != 'l' && nonFinite.Match(src[i:end]) {
				copy(dst[i:end], "0.0000000")
			}
			i = end - 1
		}
	}
	if n < len(src) {
		err = transform.ErrShortDst
	}
	return n, n, err
}

// leading counts the leading bytes of a kind, up to maxGap.
func leading(text []byte, is func(byte) bool) (n int) {
	for n < min(len(text), maxGap) && is(text[n]) {
		n++
	}
	return n
}

func isBlank(c byte) bool { return c <= ' ' }

// inWord is true for the bytes of numbers and bare words.
func inWord(c byte) bool {
	return c > '"' && c != ',' && c != ':' && c|0x20 != '{' && c|0x20 != '}'
}

func standardized(text []byte) []byte {
	standard := make([]byte, len(text))
	_, _, _ = new(standardJSON).Transform(standard, text, true) // all is there, and fits
	return standard
}
