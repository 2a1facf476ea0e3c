package command

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/sluice/sluice/internal/confine"
)

// Digest covers the names and contents of a step's `files`, which may be folders
// and globs, for its fingerprint.
func Digest(paths confine.Paths, files []string) (string, error) {
	sum := sha256.New()
	for _, name := range files {
		matches := []string{name}
		if _, err := os.Lstat(name); err != nil {
			if matches, _ = doublestar.FilepathGlob(name, doublestar.WithNoFollow()); len(matches) == 0 {
				return "", fatalf("files: nothing matches %s", name)
			}
		}
		for _, match := range matches {
			if err := digestPath(sum, paths, match, nil); err != nil {
				return "", fatalf("files: %v", err)
			}
		}
	}
	return hex.EncodeToString(sum.Sum(nil)), nil
}

// digestPath follows links. above holds the folders on the way, to end a loop.
func digestPath(sum io.Writer, paths confine.Paths, name string, above []fs.FileInfo) error {
	path, err := paths.Resolve(name)
	if err != nil {
		return err
	}
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return err
	case info.Mode().IsRegular():
		fmt.Fprintf(sum, "%q %d\n", name, info.Size())
		return digestFile(sum, path)
	case !info.IsDir():
		return fmt.Errorf("%s is not an ordinary file", name)
	}
	for _, folder := range above {
		if os.SameFile(folder, info) {
			return nil
		}
	}
	entries, err := os.ReadDir(path)
	for _, entry := range entries {
		if err := digestPath(sum, paths, filepath.Join(name, entry.Name()), append(above, info)); err != nil {
			return err
		}
	}
	return err
}

func digestFile(sum io.Writer, path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close() //nolint:errcheck // It is only read.
	_, err = io.Copy(sum, f)
	return err
}
