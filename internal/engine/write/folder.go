package write

import (
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/internal/job"
)

func (c *commit) publishFolder() error {
	out, err := c.gather()
	if err != nil {
		return err
	}
	// After an exchange, out holds the old output in place of ours.
	parts, err := listFiles(out)
	if err != nil {
		return err
	}
	parts = slices.DeleteFunc(parts, func(f file) bool { return !c.owns(f.Name()) })
	switch {
	case len(parts) > 0:
		return c.publishParts(out, parts)
	case c.merges():
		return c.markComplete()
	}
	return nil
}

// gather moves the winners' files into one tree, as the destination is to hold
// them, and gives its path.
func (c *commit) gather() (string, error) {
	gathering, ready := filepath.Join(c.work, "gathering"), filepath.Join(c.work, "ready")
	if done, err := present(ready); done || err != nil {
		return filepath.Join(ready, "out"), err
	}
	if err := makeBelow(c.work, "gathering/out"); err != nil {
		return "", err
	}
	out := filepath.Join(gathering, "out")
	for _, r := range c.receipts {
		if err := c.gatherAttempt(filepath.Join(c.work, r.Attempt), out); err != nil {
			return "", err
		}
	}
	if err := c.checkGathered(out); err != nil {
		return "", err
	}
	if err := syncFolders(gathering); err != nil {
		return "", err
	}
	if err := c.rename(gathering, ready); err != nil {
		return "", err
	}
	return filepath.Join(ready, "out"), syncPath(c.work)
}

func (c *commit) gatherAttempt(folder, out string) error {
	files, err := listFiles(folder)
	if err != nil {
		return err
	}
	for _, f := range files {
		from := filepath.Join(folder, f.path)
		// Only a file's owner may set its time, and workers may be different users.
		if err := cmp.Or(ignore(os.Chtimes(from, c.stamp, c.stamp), fs.ErrPermission), makeBelow(out, f.folder())); err != nil {
			return err
		}
		if err := c.rename(from, filepath.Join(out, f.path)); err != nil {
			return err
		}
	}
	return nil
}

func (c *commit) checkGathered(out string) error {
	files, err := listFiles(out)
	var count, bytes int64
	for _, r := range c.receipts {
		count, bytes = count+r.Files, bytes+r.Bytes
	}
	for _, f := range files {
		if c.owns(f.Name()) {
			count, bytes = count-1, bytes-f.Size()
		}
	}
	if err == nil && (count != 0 || bytes != 0) {
		return errMissing
	}
	return err
}

func (c *commit) publishParts(out string, parts []file) error {
	if err := c.writeMarker(out); err != nil {
		return err
	}
	// A destination that is absent or empty appears in one step, in every mode.
	if info, err := os.Lstat(c.destination); err == nil && info.IsDir() {
		if err := os.Chmod(out, info.Mode()); err != nil {
			return err
		}
	}
	err := c.rename(out, c.destination)
	if !errors.Is(err, fs.ErrExist) && !errors.Is(err, unix.ENOTDIR) {
		return c.explainRename(err)
	}
	old, err := c.inspect(c.destination)
	switch {
	case err != nil:
		return err
	case !c.merges():
		return c.replace(out, ".", old)
	case c.rows == 0:
		return c.markComplete()
	}
	return c.merge(out, parts, old)
}

func (c *commit) explainRename(err error) error {
	if errors.Is(err, unix.EBUSY) || errors.Is(err, unix.EXDEV) {
		return dag.Fatalf("cannot commit %s: it is a mount point, or holds one: write to a folder inside that (%v)", c.Path, err)
	}
	return err
}

// merge publishes folder by folder, or file by file, into a destination that
// stays. _SUCCESS is away meanwhile.
func (c *commit) merge(out string, parts, old []file) error {
	ours := map[string][]file{}
	for _, f := range parts {
		ours[f.folder()] = append(ours[f.folder()], f)
	}
	doomed, err := c.filesIn(ours, old)
	if err != nil {
		return err
	}
	err = c.rename(filepath.Join(c.destination, successName), filepath.Join(c.work, successName))
	if err := cmp.Or(ignore(err, fs.ErrNotExist), syncPath(c.destination)); err != nil {
		return err
	}
	for _, folder := range slices.Sorted(maps.Keys(ours)) {
		if err := makeBelow(c.destination, filepath.Dir(folder)); err != nil {
			return err
		}
		if c.Mode == job.Append {
			err = c.add(out, folder, ours[folder])
		} else {
			err = c.replace(out, folder, doomed[folder])
		}
		for ; err == nil && folder != "."; folder = filepath.Dir(folder) {
			err = syncPath(filepath.Join(c.destination, folder))
		}
		if err != nil {
			return c.explainRename(err)
		}
	}
	return c.markComplete()
}

// filesIn gives the old files below each of our folders, relative to it. It
// refuses, before anything has changed, what would stop the merge halfway.
func (c *commit) filesIn(ours map[string][]file, old []file) (map[string][]file, error) {
	above := map[string]bool{}
	for folder := range ours {
		for ; folder != "."; folder = filepath.Dir(folder) {
			above[folder] = true
		}
	}
	inside := map[string][]file{}
	for _, f := range old {
		if above[f.path] {
			return nil, dag.Fatalf("cannot add to %s: %s is a file or a link, not a folder", c.Path, f.path)
		}
		names := strings.SplitAfterN(f.path, "/", len(c.PartitionBy)+1)
		rest := names[len(names)-1]
		folder := filepath.Clean(strings.TrimSuffix(f.path, rest))
		if c.Mode == job.Overwrite && ours[folder] != nil {
			f.path = rest
			if err := c.checkDisposable([]file{f}, folder); err != nil {
				return nil, err
			}
			inside[folder] = append(inside[folder], f)
		}
	}
	return inside, nil
}

func (c *commit) add(out, folder string, parts []file) error {
	if err := makeBelow(c.destination, folder); err != nil {
		return err
	}
	for _, f := range parts {
		if err := c.rename(filepath.Join(out, f.path), filepath.Join(c.destination, f.path)); err != nil {
			return err
		}
	}
	return nil
}

// replace swaps one folder of the destination, which holds the files old, for
// ours. If newer jobs got there first, it leaves what would be there had this
// commit come before theirs.
func (c *commit) replace(out, folder string, old []file) error {
	ours, theirs := filepath.Join(out, folder), filepath.Join(c.destination, folder)
	if slices.ContainsFunc(old, c.supersedes) {
		return nil
	}
	for _, f := range old {
		if !c.isNewer(f) {
			continue
		}
		if f.folder() != "." {
			return dag.Fatalf("will not overwrite %s: a newer job has written %s since", c.Path, f.path)
		}
		if err := ignore(os.Link(filepath.Join(theirs, f.path), filepath.Join(ours, f.path)), fs.ErrExist); err != nil {
			return err
		}
	}
	info, err := os.Lstat(theirs)
	if errors.Is(err, fs.ErrNotExist) {
		return c.rename(ours, theirs)
	}
	if err != nil {
		return err
	}
	if err := os.Chmod(ours, info.Mode()); err != nil {
		return err
	}
	return c.swap(ours, theirs)
}

func (c *commit) swap(ours, theirs string) error {
	c.pause()
	err := c.exchange(ours, theirs)
	if !errors.Is(err, unix.EINVAL) && !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	// NFS cannot exchange, so there the folder is absent for a moment.
	aside, err := os.MkdirTemp(c.work, "old-")
	if err != nil {
		return err
	}
	if err := c.rename(theirs, aside); err != nil {
		return err
	}
	return c.rename(ours, theirs)
}

func (c *commit) markComplete() error {
	if err := cmp.Or(c.writeMarker(c.work), syncPath(c.destination)); err != nil {
		return err
	}
	return c.rename(filepath.Join(c.work, successName), filepath.Join(c.destination, successName))
}
