package render

import (
	"strings"
	"testing"
)

func TestControlCharactersNeverReachATerminal(t *testing.T) {
	const data = "é\x1b[2J\a\r\u009b\u202e\xff\tok\n日本"
	const want = `é\u001b[2J\u0007\r\u009b\u202e` + "\uFFFD\tok\n日本"
	for size := 1; size <= len(data); size++ {
		var terminal strings.Builder
		w := GuardTerminal(&terminal)
		for rest := data; rest != ""; rest = rest[min(size, len(rest)):] {
			if _, err := w.Write([]byte(rest[:min(size, len(rest))])); err != nil {
				t.Fatal(err)
			}
		}
		if terminal.String() != want {
			t.Errorf("in writes of %d bytes: got %q, want %q", size, terminal.String(), want)
		}
	}
}

func TestOnlyATerminalIsGuarded(t *testing.T) {
	var pipe strings.Builder
	if Guard(&pipe) != &pipe {
		t.Error("a pipe would not get the data as it is")
	}
}

func TestTableAlignsByWidthOnScreen(t *testing.T) {
	table := NewTable("name", "n", "note")
	table.Right[1] = true
	table.Add("日本語", "10", "two\nlines")
	table.Add("a", "2", "")
	var out strings.Builder
	if err := table.Write(&out); err != nil {
		t.Fatal(err)
	}
	if want := "name     n  note\n日本語  10  two\\nlines\na        2\n"; out.String() != want {
		t.Errorf("got\n%swant\n%s", &out, want)
	}
}

func TestSqueezingSparesNumbers(t *testing.T) {
	table := NewTable("text", "n")
	table.Right[1] = true
	table.Add(strings.Repeat("x", 100), strings.Repeat("9", 38))
	if table.squeeze(60); table.widths[0] != 20 || table.widths[1] != 38 {
		t.Errorf("widths are %v", table.widths)
	}
}
