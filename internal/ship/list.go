// Package ship takes the `files` of a job from where it is submitted to the
// workers. Each file is an object named by its digest, and so is the manifest
// that lists them, whose name travels with the submission. It needs no cgo.
package ship

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/internal/confine"
)

// One entry of `files` may match at most this many files, and a job ships at
// most this many bytes.
const maxFiles, maxBytes = 10_000, 1 << 30

// File is one that a command needs. All of it belongs in a fingerprint.
type File struct {
	Name string `json:"name"`
	// Digest is the content's SHA-256, in hex.
	Digest     string `json:"digest"`
	Size       int64  `json:"size"`
	Executable bool   `json:"executable,omitempty"`
	// Shipped is false for a file that each worker has under Name.
	Shipped bool `json:"shipped,omitempty"`
}

// list gives the files that one entry of `files` names: a file, a folder or a glob.
func list(paths confine.Paths, pattern string) ([]File, error) {
	matches := []string{pattern}
	if _, err := os.Lstat(pattern); err != nil {
		if matches, _ = doublestar.FilepathGlob(pattern, doublestar.WithNoFollow()); len(matches) == 0 {
			return nil, dag.Fatalf("files: nothing matches %s", pattern)
		}
	}
	l := lister{paths: paths}
	for _, match := range matches {
		if err := l.add(filepath.Clean(match), nil); err != nil {
			return nil, dag.Fatalf("files: %v", err)
		}
	}
	return l.files, nil
}

type lister struct {
	paths confine.Paths
	files []File
}

// add follows links. above holds the folders on the way, to end a loop.
func (l *lister) add(name string, above []fs.FileInfo) error {
	path, err := l.paths.Resolve(name)
	if err != nil {
		return err
	}
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return err
	case len(l.files) == maxFiles:
		return fmt.Errorf("%s is one of more than %d files: name fewer, or pack them", name, maxFiles)
	case info.Mode().IsRegular():
		digest, err := digestOf(path)
		l.files = append(l.files, File{Name: name, Digest: digest, Size: info.Size(), Executable: info.Mode()&0o100 != 0})
		return err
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
		if err := l.add(filepath.Join(name, entry.Name()), append(above, info)); err != nil {
			return err
		}
	}
	return err
}

func digestOf(path string) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close() //nolint:errcheck // It is only read.
	sum := sha256.New()
	_, err = io.Copy(sum, f)
	return hex.EncodeToString(sum.Sum(nil)), err
}
