package read

import (
	"errors"
	"io"
	"os"
)

// CopyLines writes the scan's rows to a new file, a line each, if they are lines of
// text that need no change. It reports whether they are.
func (s *Scan) CopyLines(path string) (copied bool, err error) {
	if len(s.lineFiles) != len(s.pieces) || len(s.needed) != 1 || s.needed[0].Origin != fromContent || !s.converter().verbatim(&s.needed[0]) {
		return false, nil
	}
	out, err := os.Create(path)
	if err != nil {
		return false, err
	}
	for i := 0; i < len(s.lineFiles) && err == nil; i++ {
		err = appendLines(out, s.lineFiles[i])
	}
	return true, errors.Join(err, out.Close())
}

// appendLines copies a file, and ends its last line if that has no end.
func appendLines(out *os.File, path string) error {
	in, err := os.Open(path)
	if err != nil {
		return err
	}
	defer in.Close() //nolint:errcheck // It was only read.
	size, err := io.Copy(out, in)
	if err != nil || size == 0 {
		return err
	}
	var last [1]byte
	if _, err = in.ReadAt(last[:], size-1); err == nil && last[0] != '\n' {
		_, err = out.Write(newline)
	}
	return err
}
