package read

import (
	"os"
	"strings"
)

// scratch is a folder of temporary files, made below parent when it is first needed.
type scratch struct{ parent, dir string }

func (s *scratch) file() (*os.File, error) {
	if s.dir == "" {
		if err := os.MkdirAll(s.parent, 0o700); err != nil {
			return nil, err
		}
		var err error
		if s.dir, err = os.MkdirTemp(s.parent, "read-"); err != nil {
			return nil, err
		}
	}
	return os.CreateTemp(s.dir, "")
}

func (s *scratch) remove() {
	_ = os.RemoveAll(s.dir) // what stays behind costs space, not correctness
}

// pattern gives a name by which DuckDB finds the file at path, and no other. In its
// patterns a backslash is a separator that nothing escapes, so that takes a link.
func (s *scratch) pattern(path string) (string, error) {
	if escaped := escapeGlob(path); escaped == path || !strings.Contains(path, `\`) {
		return escaped, nil
	}
	file, err := s.file()
	if err != nil {
		return "", err
	}
	link := file.Name() + ".link"
	if err := file.Close(); err != nil {
		return "", err
	}
	return escapeGlob(link), os.Symlink(path, link)
}

// escapeGlob keeps DuckDB from taking a file's name for a pattern.
var escapeGlob = strings.NewReplacer("*", "[*]", "?", "[?]", "[", "[[]").Replace
