package ship

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/bus"
	"github.com/sluice/sluice/internal/confine"
)

// idleLife is how long a worker keeps a file that no task uses.
const idleLife = 24 * time.Hour

// Cache holds the files that one worker has fetched. It is safe for concurrent
// use. The zero value serves jobs that ship nothing.
type Cache struct {
	Bus *bus.Bus
	// Dir is the cache's own folder, on the file system of those that Lay makes.
	Dir string

	mu      sync.Mutex
	entries map[File]*entry
	swept   time.Time
}

// entry is a file on the worker's disk that is known to have the right content.
type entry struct {
	used time.Time // guarded by the cache

	mu sync.Mutex
	// seen is nil until the content is known.
	seen fs.FileInfo
}

// List gives the files of a step: those that the manifest has, if there is one,
// and else the worker's own.
func (c *Cache) List(ctx context.Context, paths confine.Paths, manifestName string, patterns []string) (files []File, err error) {
	var m manifest
	if manifestName != "" && len(patterns) > 0 {
		if m, err = readManifest(ctx, c.Bus, manifestName); err != nil {
			return nil, err
		}
	}
	for _, pattern := range patterns {
		found, shipped := m[pattern]
		if !shipped {
			if found, err = list(paths, pattern); err != nil {
				return nil, err
			}
		}
		files = append(files, found...)
	}
	return files, nil
}

// Lay gives a folder in which a command finds its files under their names. If
// any were shipped it is dir, which Lay makes, with links to the rest of the
// working directory. Otherwise it is empty, for the working directory itself.
func (c *Cache) Lay(ctx context.Context, files []File, dir string) (string, error) {
	group, going := errgroup.WithContext(ctx)
	group.SetLimit(transfers)
	for _, f := range files {
		group.Go(func() error {
			if err := c.provide(going, f); err != nil {
				return fmt.Errorf("files: %s: %w", f.Name, err)
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil || !slices.ContainsFunc(files, func(f File) bool { return f.Shipped }) {
		return "", err
	}
	folders := map[string]bool{".": true}
	for _, f := range files {
		if !f.Shipped {
			continue
		}
		for folder := filepath.Dir(f.Name); !folders[folder]; folder = filepath.Dir(folder) {
			folders[folder] = true
		}
		path := filepath.Join(dir, f.Name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			return "", err
		}
		if err := os.Link(c.path(f), path); err != nil && !errors.Is(err, fs.ErrExist) {
			return "", err
		}
	}
	return dir, linkTheRest(dir, folders)
}

// linkTheRest keeps relative paths to the worker's own files working.
func linkTheRest(dir string, folders map[string]bool) error {
	home, err := os.Getwd()
	if err != nil {
		return err
	}
	for folder := range folders {
		entries, _ := os.ReadDir(filepath.Join(home, folder)) // the worker need not have it
		for _, entry := range entries {
			name := filepath.Join(folder, entry.Name())
			if err := os.Symlink(filepath.Join(home, name), filepath.Join(dir, name)); err != nil && !errors.Is(err, fs.ErrExist) {
				return err
			}
		}
	}
	return nil
}

func (c *Cache) path(f File) string {
	if !f.Shipped {
		return f.Name
	}
	return filepath.Join(c.Dir, fmt.Sprint(f.Digest, "-", f.Executable))
}

// provide makes sure that the file's path has its content. A command may have
// written to a shipped file through its link, which is then fetched again.
func (c *Cache) provide(ctx context.Context, f File) (err error) {
	e, path := c.entry(f), c.path(f)
	e.mu.Lock()
	defer e.mu.Unlock()
	if now, err := os.Stat(path); err == nil && e.seen != nil && os.SameFile(now, e.seen) &&
		now.Size() == e.seen.Size() && now.ModTime().Equal(e.seen.ModTime()) && now.Mode() == e.seen.Mode() {
		return nil
	}
	if e.seen = nil; f.Shipped {
		err = c.download(ctx, f)
	} else if digest, _ := digestOf(path); digest != f.Digest {
		err = errors.New("this worker lacks it, or has another version than the job was planned with; `sluice submit` ships files to all")
	}
	if err == nil {
		e.seen, err = os.Stat(path)
	}
	return err
}

func (c *Cache) entry(f File) *entry {
	c.mu.Lock()
	defer c.mu.Unlock()
	if f.Shipped {
		f.Name = ""
	}
	if c.entries == nil {
		c.entries = map[File]*entry{}
	}
	if c.entries[f] == nil {
		c.entries[f] = &entry{}
	}
	c.entries[f].used = time.Now()
	if time.Since(c.swept) > time.Hour {
		c.sweep()
	}
	return c.entries[f]
}

func (c *Cache) sweep() {
	c.swept = time.Now()
	for f, e := range c.entries {
		if time.Since(e.used) > idleLife {
			if delete(c.entries, f); f.Shipped {
				_ = os.Remove(c.path(f)) // or else when the worker stops
			}
		}
	}
}

func (c *Cache) download(ctx context.Context, f File) error {
	if err := os.MkdirAll(c.Dir, 0o700); err != nil {
		return err
	}
	file, err := os.CreateTemp(c.Dir, "partial-")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name()) //nolint:errcheck // It is gone if it was renamed.
	mode := fs.FileMode(0o444)
	if f.Executable {
		mode = 0o555
	}
	// An old time makes any later write show, however coarse the clock.
	old := time.Now().Add(-time.Minute)
	if err := errors.Join(fetch(ctx, c.Bus, f.Digest, file), file.Chmod(mode), file.Close(), os.Chtimes(file.Name(), old, old)); err != nil {
		return err
	}
	return os.Rename(file.Name(), c.path(f))
}
