// Package render shows rows and text to people.
package render

import (
	"fmt"
	"io"
	"os"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/term"
)

// Width is that of the terminal that w is, or zero if it is not one.
func Width(w io.Writer) int {
	if guarded, ok := w.(*guard); ok {
		w = guarded.terminal
	}
	file, ok := w.(*os.File)
	if !ok || !term.IsTerminal(int(file.Fd())) {
		return 0
	}
	if width, _, err := term.GetSize(int(file.Fd())); err == nil && width > 0 {
		return width
	}
	return 80
}

func dangerous(r rune) bool { return unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) }

// escape spells out the characters for which hide is true, as JSON would.
func escape(text string, hide func(rune) bool) string {
	text = strings.ToValidUTF8(text, "\uFFFD")
	if !strings.ContainsFunc(text, hide) {
		return text
	}
	var out strings.Builder
	for _, r := range text {
		switch short := strings.IndexRune("\n\r\t", r); {
		case !hide(r):
			out.WriteRune(r)
		case short >= 0:
			out.WriteString(`\` + "nrt"[short:short+1])
		default:
			fmt.Fprintf(&out, `\u%04x`, r)
		}
	}
	return out.String()
}

// Line makes text safe to show within one line.
func Line(text string) string { return escape(text, dangerous) }

// Guard keeps control characters, other than line feeds and tabs, from reaching w
// if it is a terminal. Anything else gets the bytes as they are.
func Guard(w io.Writer) io.Writer {
	if Width(w) == 0 {
		return w
	}
	return GuardTerminal(w)
}

// GuardTerminal is Guard for a writer that is known to lead to a terminal.
func GuardTerminal(w io.Writer) io.Writer { return &guard{terminal: w} }

type guard struct {
	terminal io.Writer
	// partial is the start of a character that the next write will complete.
	partial []byte
}

func (g *guard) Write(p []byte) (int, error) {
	text := string(g.partial) + string(p)
	whole := len(text)
	for i := max(whole-utf8.UTFMax+1, 0); i < len(text); i++ {
		if !utf8.FullRuneInString(text[i:]) {
			whole = i
			break
		}
	}
	g.partial = append(g.partial[:0], text[whole:]...)
	_, err := io.WriteString(g.terminal, escape(text[:whole], func(r rune) bool { return r != '\n' && r != '\t' && dangerous(r) }))
	return len(p), err
}
