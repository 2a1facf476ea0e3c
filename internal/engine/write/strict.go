package write

import (
	"bytes"
	"strconv"
)

// AppendStrict appends DuckDB's JSON as standard JSON on one line. DuckDB writes
// NaN and Infinity as bare words, and some decimals without a leading zero.
func AppendStrict(out, text []byte) []byte {
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '"':
			end := i + 1
			for ; end < len(text)-1 && text[end] != '"'; end++ {
				if text[end] == '\\' {
					end++
				}
			}
			out, i = append(out, text[i:end+1]...), end
		case c == 'N' || c == 'I' || c == '-' && i+1 < len(text) && (text[i+1] == 'I' || text[i+1] == 'N'):
			end := len(text)
			if length := bytes.IndexAny(text[i:], ",]}"); length >= 0 {
				end = i + length
			}
			out, i = strconv.AppendQuote(out, string(text[i:end])), end-1
		case c == '.' && (i == 0 || text[i-1] < '0' || text[i-1] > '9'):
			out = append(out, "0."...)
		case c != '\n' && c != '\r':
			out = append(out, c)
		}
	}
	return out
}
