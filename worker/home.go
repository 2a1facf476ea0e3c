package worker

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/gofrs/flock"

	"github.com/sluice/sluice/tracker"
)

// home is a worker's folder, which it holds locked:
//
//	blocks/LOG/STAGE/  the pieces of its blocks
//	files/             what jobs have shipped
//	incarnation        the id of the latest to hold it
//	scratch-*/         one folder for each engine, and two for the files of its task
type home struct {
	name, dir string
	lock      *flock.Flock
}

const lockFile, idFile, blocksFolder = "lock", "incarnation", "blocks"

// claimHome locks the folder of the given name, or else the first free one of
// host, host-2, host-3 and so on.
func claimHome(dataDir, name, host string) (*home, error) {
	if dataDir == "" {
		return nil, errors.New("a worker needs a data folder")
	}
	for n := 1; ; n++ {
		h := &home{name: name}
		if name == "" {
			if h.name = host; n > 1 {
				h.name = fmt.Sprintf("%s-%d", host, n)
			}
		}
		if !filepath.IsLocal(h.name) || h.name != filepath.Base(h.name) || h.name == "." {
			return nil, fmt.Errorf("%q cannot be a worker's name, because it names the worker's folder", h.name)
		}
		switch locked, err := h.claim(dataDir); {
		case locked || err != nil:
			return h, err
		case name != "":
			return nil, fmt.Errorf("a worker named %q is already running in %s: choose another --name", name, dataDir)
		}
	}
}

func (h *home) claim(dataDir string) (locked bool, err error) {
	if h.dir, err = filepath.Abs(filepath.Join(dataDir, "workers", h.name)); err != nil {
		return false, err
	}
	if err := os.MkdirAll(filepath.Join(h.dir, blocksFolder), 0o700); err != nil {
		return false, err
	}
	h.lock = flock.New(filepath.Join(h.dir, lockFile))
	return h.lock.TryLock()
}

// prepare removes all but the blocks of one log, and gives their folder.
func (h *home) prepare(log string) (string, error) {
	blocks := filepath.Join(h.dir, blocksFolder)
	if !filepath.IsLocal(log) {
		return "", fmt.Errorf("the scheduler names its log %q", log)
	}
	return filepath.Join(blocks, log), errors.Join(h.clearScratch(), removeExcept(blocks, log))
}

// succeed notes an incarnation, and gives the one before it. If either fails, the
// leader finds out a little later that the old one is gone.
func (h *home) succeed(id tracker.WorkerID) tracker.WorkerID {
	path := filepath.Join(h.dir, idFile)
	previous, _ := os.ReadFile(path)
	_ = os.WriteFile(path, []byte(id), 0o600)
	return tracker.WorkerID(previous)
}

func (h *home) clearScratch() error { return removeExcept(h.dir, lockFile, idFile, blocksFolder) }

func removeExcept(dir string, keep ...string) error {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if !slices.Contains(keep, entry.Name()) {
			err = errors.Join(err, os.RemoveAll(filepath.Join(dir, entry.Name())))
		}
	}
	return err
}
