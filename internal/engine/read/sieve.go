package read

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math/bits"
	"slices"
	"unicode/utf8"
)

var errNotSifted = errors.New("the piece does not suit a sieve")

// sieve copies the needed fields of delimited lines, and notes how they are spelled.
// DuckDB takes longer to pass over the others, or to check a value in SQL.
//
// It knows only rows of one line and the full width, whose quotes enclose whole
// fields. It gives errNotSifted for others, and if a third of the first lines is text to keep.
type sieve struct {
	out       io.Writer
	delimiter byte
	// lineBreak is the length of one, and width the number of fields in a row.
	lineBreak, width int
	fields           []keptField

	begun bool
	ends  []int32
	kept  []byte
}

type keptField struct {
	position int
	spelled  usage
}

// newSieve keeps the fields that have positions. It gives nil for a dialect that it
// does not know.
func newSieve(src *source, fields []Field, positions []int) *sieve {
	if len(src.delimiter) != 1 || src.delimiter[0] >= utf8.RuneSelf || src.delimiter == " " {
		return nil
	}
	// The empty line keeps the start of a value from passing for a byte order mark.
	s := &sieve{delimiter: src.delimiter[0], lineBreak: 1, width: len(src.names), kept: []byte{'\n'}}
	if src.crlf {
		s.lineBreak++
	}
	for i, p := range positions {
		if p >= 0 {
			s.fields = append(s.fields, keptField{p, hopedFor(&fields[i])})
		}
	}
	// DuckDB takes an empty line for no row, so a row has two fields at least.
	for p := 0; len(s.fields) < 2; p++ {
		if !slices.Contains(positions, p) {
			s.fields = append(s.fields, keptField{p, anyText})
		}
	}
	if len(s.fields) > s.width {
		return nil
	}
	return s
}

// columns describes the copy. Its fields are named for their positions in the source.
func (s *sieve) columns() (columns []column) {
	for _, f := range s.fields {
		columns = append(columns, column{Name: positionalName(f.position), Type: usualTypes[f.spelled]})
	}
	return columns
}

func (s *sieve) spelled(position int) usage {
	return s.fields[slices.IndexFunc(s.fields, func(f keptField) bool { return f.position == position })].spelled
}

// Write takes whole lines, of which only the last of all may lack its line break.
func (s *sieve) Write(lines []byte) (int, error) {
	size := len(lines)
	if lines = bytes.TrimRight(lines, "\r\n"); len(lines) == 0 {
		return size, nil
	}
	// A field starts after the end of the one before.
	ends, regular := findEnds(append(s.ends[:0], -1), lines, s.delimiter)
	if s.ends = ends; !regular || len(ends) != 1+(bytes.Count(lines, newline)+1)*s.width {
		return 0, errNotSifted
	}
	kept, text := s.kept, 0
	for ; len(ends) > 1; ends = ends[s.width:] {
		if len(ends) > s.width+1 && lines[ends[s.width]] != '\n' {
			return 0, errNotSifted
		}
		for i := range s.fields {
			f := &s.fields[i]
			from, to := int(ends[f.position])+1, int(ends[f.position+1])
			if f.position == s.width-1 && to < len(lines) {
				to -= s.lineBreak - 1
			}
			if f.spelled == anyText {
				text += to - from + 1
			} else if !f.spelled.admits(lines[from:to]) {
				f.spelled = anyText
			}
			kept = append(append(kept, lines[from:to]...), s.delimiter)
		}
		kept[len(kept)-1] = '\n'
	}
	if !s.begun && 3*text > size {
		return 0, errNotSifted
	}
	s.kept, s.begun = kept[:0], true
	_, err := s.out.Write(kept)
	return size, err
}

// findEnds appends the index at which each field ends. It looks at a block
// of bytes at a time, as the bits of a mask.
func findEnds(ends []int32, lines []byte, delimiter byte) (_ []int32, regular bool) {
	// These carry what the previous block's last byte means for this block's first.
	quoted, mayOpen, justClosed := uint64(0), uint64(1), uint64(0)
	for at := 0; at < len(lines); at += blockSize {
		quotes, breaks := marks(lines[at:], delimiter)
		inside := runningParity(quotes) ^ quoted
		breaks &^= inside
		closing := quotes &^ inside
		if quotes&inside&^((breaks|closing)<<1|mayOpen) != 0 {
			return nil, false
		}
		for past := (closing<<1 | justClosed) &^ (breaks | quotes); past != 0; past &= past - 1 {
			if next := at + bits.TrailingZeros64(past); next < len(lines) && lines[next] != '\r' {
				return nil, false
			}
		}
		quoted, mayOpen, justClosed = -(inside >> 63), (breaks|closing)>>63, closing>>63
		for ; breaks != 0; breaks &= breaks - 1 {
			ends = append(ends, int32(at+bits.TrailingZeros64(breaks)))
		}
	}
	return append(ends, int32(len(lines))), quoted == 0
}

const blockSize = 64

// marks finds the quotes in the first block of text, and its delimiters and line feeds.
func marks(text []byte, delimiter byte) (quotes, breaks uint64) {
	const (
		ones = 0x0101010101010101
		low  = 0x7f * ones
		// A product with gather has the top bit of each byte in its own top byte.
		gather = 0x0002040810204081
	)
	if len(text) < blockSize {
		text = slices.Concat(text, bytes.Repeat([]byte{0xff}, blockSize))
	}
	block, delimiters := (*[blockSize]byte)(text), uint64(delimiter)*ones
	for i := blockSize - 8; i >= 0; i -= 8 {
		word := binary.LittleEndian.Uint64(block[i:])
		// Adding low to seven bits sets the eighth, unless they are all zero.
		ascii, other := word&low, word|low
		quote := ^(other | ((ascii ^ '"'*ones) + low))
		broken := ^(other | ((ascii^delimiters)+low)&((ascii^'\n'*ones)+low))
		quotes, breaks = quotes<<8|quote*gather>>56, breaks<<8|broken*gather>>56
	}
	return quotes, breaks
}

// runningParity sets each bit that has an odd number of set bits at or below it.
func runningParity(mask uint64) uint64 {
	mask ^= mask << 1
	mask ^= mask << 2
	mask ^= mask << 4
	mask ^= mask << 8
	mask ^= mask << 16
	return mask ^ mask<<32
}
