package write

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/internal/confine"
)

const (
	commitPrefix = "commit-"
	trashPrefix  = "trash-"
)

// errMissing says that staging does not hold all the winners' files.
var errMissing = errors.New("staged files are missing")

// commit is one attempt to publish a write.
type commit struct {
	*Target
	site
	// The winners' stamp becomes the modification time of all their files.
	winners
	// work is the claimed folder, if there is one.
	work string

	patience time.Duration
	exchange func(a, b string) error
	// pause comes before each change to the file system.
	pause func()
}

// Commit publishes the winning attempts, given their payloads, and removes all
// staging. An empty payload is a partition that was given up on. Commit may be
// repeated, also at once and after a crash at any point.
func (t *Target) Commit(ctx context.Context, paths confine.Paths, payloads [][]byte) (Row, error) {
	c, err := t.newCommit(paths)
	if err != nil {
		return Row{}, err
	}
	return c.run(ctx, payloads)
}

// Discard removes what was staged for a commit that will not happen.
func (t *Target) Discard(paths confine.Paths) error {
	c, err := t.newCommit(paths)
	if err != nil {
		return err
	}
	if err := c.claim(); err != nil {
		return err
	}
	return c.release()
}

func (t *Target) newCommit(paths confine.Paths) (*commit, error) {
	at, err := t.locate(paths)
	return &commit{Target: t, site: at, patience: lockPatience, exchange: exchange, pause: func() {}}, err
}

func (c *commit) run(ctx context.Context, payloads [][]byte) (_ Row, err error) {
	if c.winners, err = c.readReceipts(payloads); err != nil {
		return Row{}, err
	}
	turn, err := lock(ctx, filepath.Dir(c.destination), c.patience)
	if errors.Is(err, fs.ErrNotExist) {
		return Row{}, c.unshared()
	}
	if err != nil {
		return Row{}, fmt.Errorf("commit %s: %w", c.Path, err)
	}
	defer turn.Close() //nolint:errcheck // Nothing was written to it.

	err = c.publish()
	if _, refused := errors.AsType[*dag.Failure](err); err != nil && !refused {
		return Row{}, fmt.Errorf("commit %s: %w", c.Path, err)
	}
	// Only an attempt that still has its folder knows that what it saw was so.
	if err := c.release(); err != nil {
		return Row{}, fmt.Errorf("commit %s: %w", c.Path, err)
	}
	if err != nil {
		return Row{}, err
	}
	return Row{Path: c.Path, Rows: c.rows}, nil
}

func (c *commit) publish() error {
	if err := c.claim(); err != nil {
		return err
	}
	done, err := c.recorded(c.destination)
	switch {
	case err != nil:
	case done != nil:
		c.rows = done.Rows
	case c.work == "":
		err = errMissing
	case c.Single:
		err = c.publishFile()
	default:
		err = c.publishFolder()
	}
	if errors.Is(err, errMissing) {
		err = c.confirm()
	}
	if err != nil {
		return err
	}
	return cmp.Or(syncPath(c.destination), syncPath(filepath.Dir(c.destination)))
}

// claim takes the staged files from the tasks, or from an earlier attempt.
func (c *commit) claim() error {
	entries, err := os.ReadDir(c.staging)
	// The entries are sorted, so an earlier attempt's folder comes before one
	// that a late task has opened since.
	at := slices.IndexFunc(entries, func(e fs.DirEntry) bool {
		return strings.HasPrefix(e.Name(), commitPrefix) || e.Name() == openName
	})
	if err != nil || at < 0 {
		return ignore(err, fs.ErrNotExist)
	}
	c.work = filepath.Join(c.staging, commitPrefix+rand.Text())
	return c.rename(filepath.Join(c.staging, entries[at].Name()), c.work)
}

// release removes all staging, and fails if a later attempt has claimed it. The
// rename makes sure that a half-removed folder is never published.
func (c *commit) release() (err error) {
	if c.work != "" {
		if err := c.rename(c.work, filepath.Join(c.staging, trashPrefix+rand.Text())); err != nil {
			return fmt.Errorf("another attempt has taken over: %w", err)
		}
	}
	c.pause()
	// A losing attempt may still be adding files.
	for range 5 {
		if err = os.RemoveAll(c.staging); err == nil {
			break
		}
	}
	return err
}

// confirm explains missing files. Either an earlier attempt published them, and
// they or their replacement are in the destination, or they are on another disk.
func (c *commit) confirm() error {
	for _, r := range c.receipts {
		done, err := c.isPublished(r)
		if err != nil {
			return err
		}
		if !done {
			return c.unshared()
		}
	}
	return nil
}

func (c *commit) isPublished(r receipt) (bool, error) {
	if c.Single {
		info, err := os.Lstat(c.destination)
		return err == nil && (c.isNewer(info) || info.ModTime().Equal(c.stamp) && info.Size() == r.Bytes), ignore(err, fs.ErrNotExist)
	}
	path := filepath.Join(c.destination, r.First)
	if found, err := present(path); found || err != nil {
		return found, err
	}
	files, err := listFiles(filepath.Dir(path))
	return slices.ContainsFunc(files, c.supersedes), err
}

func (c *commit) unshared() error {
	return dag.Fatalf("cannot commit %s: files that its tasks wrote are not there, so the workers do not share this destination: "+
		"use a path that is the same folder for every worker", c.Path)
}

// isNewer reports whether a file was written after this commit's own. What was
// there at planning never was, whatever the clocks say.
func (c *commit) isNewer(info fs.FileInfo) bool {
	return info.ModTime().After(c.stamp) && info.ModTime().After(c.Newest) && !isMarker(info.Name())
}

// supersedes reports whether a newer job has replaced the folder that f is in.
func (c *commit) supersedes(f file) bool {
	return c.isNewer(f) && f.folder() == "." && !strings.HasPrefix(f.Name(), appendedPrefix)
}

func (c *commit) rename(from, to string) error {
	c.pause()
	return rename(from, to)
}

func (c *commit) publishFile() error {
	r := c.receipts[0]
	staged := filepath.Join(c.work, r.Attempt, r.First)
	if info, err := os.Lstat(staged); err != nil || info.Size() != r.Bytes {
		return cmp.Or(ignore(err, fs.ErrNotExist), errMissing)
	}
	old, err := c.inspect(c.destination)
	if err != nil {
		return err
	}
	c.recordOnFile(staged)
	if len(old) > 0 {
		if c.isNewer(old[0]) {
			return nil
		}
		if err := os.Chmod(staged, old[0].Mode()); err != nil {
			return err
		}
	}
	return c.rename(staged, c.destination)
}
