package read

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/internal/confine"
	"github.com/sluice/sluice/internal/remote"
)

const maxFiles = 1_000_000

// lister collects the files that paths name.
type lister struct {
	ctx    context.Context
	paths  confine.Paths
	remote *remote.Stores
	files  []File
}

// list gives the files of each path in name order, each file once, and the paths
// that match none.
func list(ctx context.Context, env Env, paths []string) (files []File, unmatched []string, err error) {
	seen := map[string]bool{}
	for _, path := range paths {
		l := lister{ctx: ctx, paths: env.Paths, remote: env.Remote}
		if err := l.path(path); err != nil {
			return nil, nil, err
		}
		if len(l.files) == 0 {
			unmatched = append(unmatched, path)
		}
		slices.SortFunc(l.files, func(a, b File) int { return strings.Compare(a.Path, b.Path) })
		for _, file := range l.files {
			if !seen[file.Path] {
				seen[file.Path] = true
				files = append(files, file)
			}
		}
	}
	return files, unmatched, nil
}

// path takes a name literally if it exists, so that "report [1].csv" needs no escapes.
func (l *lister) path(path string) error {
	if at, ok := remote.Parse(path); ok {
		return l.objects(at)
	}
	if _, err := os.Lstat(path); err == nil || !strings.ContainsAny(path, "*?[{") {
		target, err := l.resolve(path)
		if err != nil {
			return err
		}
		if _, err := os.Stat(target); errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return l.add(filepath.Clean(path), target, nil)
	}
	return l.glob(path)
}

func (l *lister) resolve(path string) (string, error) {
	target, err := l.paths.Resolve(path)
	switch {
	case errors.Is(err, confine.ErrRefused):
		return "", dag.Fatalf("%v", err)
	case err != nil:
		return "", unreachable(path, err)
	}
	return target, nil
}

func (l *lister) glob(path string) error {
	base, pattern := doublestar.SplitPattern(strings.TrimRight(path, "/"))
	root, err := l.resolve(base)
	if err != nil {
		return err
	}
	folders := map[string]string{"": root} // targets, by path below root
	visit := func(match string, entry fs.DirEntry) (err error) {
		if hiddenFrom(pattern, match) {
			return nil
		}
		folder, _ := filepath.Split(match)
		if folders[folder] == "" {
			if folders[folder], err = l.resolve(root + "/" + folder); err != nil {
				return err
			}
		}
		return l.entry(filepath.Join(base, match), filepath.Join(folders[folder], filepath.Base(match)), entry, nil)
	}
	err = doublestar.GlobWalk(os.DirFS(root), pattern, visit, doublestar.WithFailOnIOErrors())
	if _, ok := errors.AsType[*fs.PathError](err); ok || errors.Is(err, doublestar.ErrBadPattern) {
		return dag.Fatalf("%s: %v", path, err)
	}
	return err
}

// entry adds what a folder holds. All of target but its last element is free of links.
func (l *lister) entry(path, target string, entry fs.DirEntry, above []string) (err error) {
	if entry.Type()&fs.ModeSymlink != 0 {
		if target, err = l.resolve(target); err != nil {
			return err
		}
	} else if err := l.paths.Check(path, target); err != nil {
		return dag.Fatalf("%v", err)
	}
	return l.add(path, target, above)
}

// add adds a file, or all that is in a folder. Above holds the folders being
// walked, to which a link may lead back.
func (l *lister) add(path, target string, above []string) error {
	stamp, regular, err := stampOf(target)
	switch {
	case err != nil:
		return unreachable(path, err)
	case len(l.files) == maxFiles:
		return dag.Fatalf("%s: a step reads at most %d files; narrow the path", path, maxFiles)
	case regular:
		l.files = append(l.files, File{Path: path, Target: target, Stamp: stamp})
		return l.ctx.Err()
	case slices.Contains(above, target):
		return nil
	}
	if info, err := os.Stat(target); err == nil && !info.IsDir() {
		return dag.Fatalf("%s is a pipe or a device, which cannot be read twice; save it to a file first", path)
	}
	entries, err := os.ReadDir(target)
	if err != nil {
		return unreachable(path, err)
	}
	above = append(above, target)
	for _, entry := range entries {
		if name := entry.Name(); !hidden(name) {
			if err := l.entry(filepath.Join(path, name), filepath.Join(target, name), entry, above); err != nil {
				return err
			}
		}
	}
	return nil
}

// hidden spares _key=value, which is a partition.
func hidden(name string) bool {
	return strings.HasPrefix(name, ".") || strings.HasPrefix(name, "_") && !strings.Contains(name, "=")
}

// hiddenFrom reports whether match has a hidden element that pattern does not
// ask for by starting one of its own with the same character.
func hiddenFrom(pattern, match string) bool {
	for name := range strings.SplitSeq(match, "/") {
		asks := func(part string) bool {
			return strings.HasPrefix(part, name[:1]) && doublestar.MatchUnvalidated(part, name)
		}
		if hidden(name) && !slices.ContainsFunc(strings.Split(pattern, "/"), asks) {
			return true
		}
	}
	return false
}
