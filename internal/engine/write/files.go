package write

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// file is anything but a folder.
type file struct {
	fs.FileInfo
	// path is relative to the folder that was listed.
	path string
}

func (f file) folder() string { return filepath.Dir(f.path) }

// listFiles lists the files below root in lexical order, following no link.
// What is missing, root included, is left out.
func listFiles(root string) ([]file, error) {
	var files []file
	err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return ignore(err, fs.ErrNotExist)
		}
		info, err := entry.Info()
		if err != nil {
			return ignore(err, fs.ErrNotExist)
		}
		path, err = filepath.Rel(root, path)
		files = append(files, file{info, path})
		return err
	})
	return files, err
}

// present reports whether something is at path.
func present(path string) (bool, error) {
	_, err := os.Lstat(path)
	return err == nil, ignore(err, fs.ErrNotExist)
}

func ignore(err, expected error) error {
	if errors.Is(err, expected) {
		return nil
	}
	return err
}

// syncPath flushes a file, or the names in a folder.
func syncPath(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	// Some network file systems cannot sync a folder, and need not.
	return errors.Join(ignore(f.Sync(), unix.EINVAL), f.Close())
}

// syncFolders flushes root and every folder below it.
func syncFolders(root string) error {
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() {
			return err
		}
		return syncPath(path)
	})
}

// makeBelow makes the folders of a relative path, but never root: a folder that
// was taken from its owner must stay gone.
func makeBelow(root, folder string) error {
	if folder == "." {
		return nil
	}
	if err := makeBelow(root, filepath.Dir(folder)); err != nil {
		return err
	}
	return ignore(os.Mkdir(filepath.Join(root, folder), 0o777), fs.ErrExist)
}

// rename is rename(2), which unlike os.Rename replaces an empty folder. A folder
// with entries gives fs.ErrExist.
func rename(from, to string) error {
	if err := unix.Rename(from, to); err != nil {
		return &os.LinkError{Op: "rename", Old: from, New: to, Err: err}
	}
	return nil
}

// lockPatience is how long a commit waits for another in the same parent folder.
// One that takes longer is taken to be frozen: its retry will disarm it.
const lockPatience = 10 * time.Second

// lock makes commits take turns. It locks the folder itself, which leaves nothing
// behind and ends with the process. Closing the file unlocks it.
func lock(ctx context.Context, folder string, patience time.Duration) (*os.File, error) {
	f, err := os.Open(folder)
	if err != nil {
		return nil, err
	}
	deadline := time.Now().Add(patience)
	for errors.Is(unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB), unix.EWOULDBLOCK) && time.Now().Before(deadline) {
		select {
		case <-ctx.Done():
			return nil, errors.Join(context.Cause(ctx), f.Close())
		case <-time.After(2 * time.Millisecond):
		}
	}
	return f, nil
}
