package render

import (
	"bufio"
	"io"
	"slices"
	"strings"

	"github.com/mattn/go-runewidth"
)

const (
	gap = "  "
	// narrowest is where a column stops being squeezed to fit a terminal.
	narrowest = 12
	// widest keeps one long cell from padding all the others.
	widest = 200
)

// Table lines rows up under a header.
type Table struct {
	// Right marks the columns that are aligned to the right.
	Right  []bool
	rows   [][]string
	widths []int
}

// NewTable starts a table.
func NewTable(header ...string) *Table {
	t := &Table{Right: make([]bool, len(header)), widths: make([]int, len(header))}
	t.Add(header...)
	return t
}

// Add appends a row, which has a cell for each column.
func (t *Table) Add(cells ...string) {
	row := make([]string, len(cells))
	for i, cell := range cells {
		row[i] = Line(cell)
		t.widths[i] = max(t.widths[i], min(runewidth.StringWidth(row[i]), widest))
	}
	t.rows = append(t.rows, row)
}

// Write prints the table. Only on a terminal are cells cut short to fit.
func (t *Table) Write(w io.Writer) error {
	limit := Width(w)
	if limit > 0 {
		t.squeeze(limit)
	}
	out := bufio.NewWriter(w)
	var line strings.Builder
	for _, row := range t.rows {
		line.Reset()
		for i, cell := range row {
			if limit > 0 {
				cell = runewidth.Truncate(cell, t.widths[i], "…")
			}
			switch last := i == len(row)-1; {
			case t.Right[i]:
				cell = runewidth.FillLeft(cell, t.widths[i])
			case !last:
				cell = runewidth.FillRight(cell, t.widths[i])
			}
			if i > 0 {
				line.WriteString(gap)
			}
			line.WriteString(cell)
		}
		if _, err := out.WriteString(strings.TrimRight(line.String(), " ") + "\n"); err != nil {
			return err
		}
	}
	return out.Flush()
}

// squeeze narrows the widest columns of text until the table fits. Numbers stay whole.
func (t *Table) squeeze(limit int) {
	total := len(gap) * (len(t.widths) - 1)
	text := make([]int, len(t.widths))
	for i, width := range t.widths {
		if total += width; !t.Right[i] {
			text[i] = width
		}
	}
	for ; total > limit && slices.Max(text) > narrowest; total-- {
		i := slices.Index(text, slices.Max(text))
		text[i]--
		t.widths[i]--
	}
}
