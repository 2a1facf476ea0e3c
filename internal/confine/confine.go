// Package confine keeps a job's file access inside the folders that a worker
// was given.
package confine

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// ErrRefused marks a path that jobs may not touch.
var ErrRefused = errors.New("access refused")

// Paths says which files jobs may touch. The zero value allows every one.
type Paths struct {
	roots, denied []string
}

// New allows what is below one of roots (anything, if there are none) and below
// none of denied. The folders need not exist yet.
func New(roots, denied []string) (Paths, error) {
	var p Paths
	var err error
	if p.roots, err = realPaths(roots); err != nil {
		return Paths{}, err
	}
	p.denied, err = realPaths(denied)
	return p, err
}

// Resolve makes a user's path absolute, follows its symbolic links, and refuses
// it with ErrRefused unless it is allowed. The path need not exist.
func (p Paths) Resolve(path string) (string, error) {
	target, err := realPath(path)
	if err != nil {
		return "", err
	}
	return target, p.Check(path, target)
}

// Check is Resolve for a caller that knows target, the absolute and link-free
// form of path. It makes no system call.
func (p Paths) Check(path, target string) error {
	for _, dir := range p.denied {
		if below(dir, target) {
			return fmt.Errorf("%s: %w: it is in Sluice's own data folder", path, ErrRefused)
		}
	}
	for _, dir := range p.roots {
		if below(dir, target) {
			return nil
		}
	}
	if len(p.roots) == 0 {
		return nil
	}
	return fmt.Errorf("%s: %w: it is outside this worker's folders (%s); start the worker with --root to allow another",
		path, ErrRefused, strings.Join(p.roots, ", "))
}

func below(dir, path string) bool {
	rest, ok := strings.CutPrefix(path, strings.TrimSuffix(dir, "/"))
	return ok && (rest == "" || rest[0] == '/')
}

func realPaths(paths []string) ([]string, error) {
	targets := make([]string, len(paths))
	for i, path := range paths {
		var err error
		if targets[i], err = realPath(path); err != nil {
			return nil, err
		}
	}
	return targets, nil
}

// realPath follows links as the kernel would. It does not clean the path first,
// because ".." after a link leads to the parent of the link's target.
func realPath(path string) (string, error) {
	if !filepath.IsAbs(path) {
		dir, err := os.Getwd()
		if err != nil {
			return "", err
		}
		path = dir + "/" + path
	}
	target, err := filepath.EvalSymlinks(path)
	if !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR) {
		return target, err
	}
	dir, name := filepath.Split(strings.TrimRight(path, "/"))
	if name == ".." {
		return "", err // what is above a missing folder is unknown
	}
	if dir, err = realPath(dir); err != nil {
		return "", err
	}
	target = filepath.Join(dir, name)
	// Writing through a dangling link would create the file that it names.
	if link, err := os.Readlink(target); err == nil {
		if !filepath.IsAbs(link) {
			link = dir + "/" + link
		}
		return realPath(link)
	}
	return target, nil
}
