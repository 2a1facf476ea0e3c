package ship

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// Gather moves what a command made in the folder that Lay gave it to the working
// directory, where it would be had nothing been shipped.
func Gather(files []File, dir string) error {
	home, err := os.Getwd()
	if err != nil {
		return err
	}
	laid := map[string]bool{".": true}
	for _, f := range files {
		for name := f.Name; f.Shipped && !laid[name]; name = filepath.Dir(name) {
			laid[name] = true
		}
	}
	return fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || laid[name] {
			return err
		}
		if entry.IsDir() && entry.Name() == "__pycache__" { // Python's by-product of the shipped scripts
			return fs.SkipDir
		}
		if err := bring(filepath.Join(dir, name), filepath.Join(home, name), entry); err != nil {
			return fmt.Errorf("keep %s, which the command made: %w", name, err)
		}
		return nil
	})
}

// bring copies one entry. The two folders are seldom on one file system.
func bring(from, to string, entry fs.DirEntry) error {
	link, _ := os.Readlink(from) // empty for all but a link
	info, err := entry.Info()
	switch {
	case err != nil || link == to:
		return err
	case info.IsDir():
		return os.MkdirAll(to, info.Mode().Perm())
	}
	if err := os.MkdirAll(filepath.Dir(to), 0o777); err != nil {
		return err
	}
	if link != "" {
		_ = os.Remove(to) // there need be none
		return os.Symlink(link, to)
	}
	if !info.Mode().IsRegular() {
		return nil
	}
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	target, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, info.Mode().Perm())
	if err != nil {
		return errors.Join(err, source.Close())
	}
	_, err = io.Copy(target, source)
	return errors.Join(err, source.Close(), target.Close())
}
