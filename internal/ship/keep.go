package ship

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/sluice/sluice/bus"
)

// KeepScheduled makes the files of all schedules outlast the jobs' retention, and
// hands those of former schedules back to it. Call it after changing a schedule.
func KeepScheduled(ctx context.Context, b *bus.Bus) error {
	kept := b.Store(b.Names.KeptFileBucket())
	// The objects come first, so that none of a schedule being added looks unused.
	objects, err := kept.List(ctx)
	if err != nil {
		return err
	}
	needed, err := scheduled(ctx, b)
	if err != nil {
		return err
	}
	unused := slices.DeleteFunc(objects, func(o bus.Object) bool {
		used := needed[o.Name]
		delete(needed, o.Name)
		return used
	})
	for digest := range needed {
		if err := copyTo(ctx, b, kept, digest); err != nil {
			return fmt.Errorf("keep a shipped file: %w", err)
		}
	}
	for _, o := range unused {
		// A run that has started may still need it.
		if err := copyTo(ctx, b, b.Store(b.Names.FileBucket()), o.Name); err != nil {
			return fmt.Errorf("release a shipped file: %w", err)
		}
	}
	return kept.Remove(ctx, unused)
}

// scheduled gives the digests of all that schedules have shipped.
func scheduled(ctx context.Context, b *bus.Bus) (map[string]bool, error) {
	schedules, err := b.Schedules(ctx)
	if err != nil {
		return nil, err
	}
	digests := map[string]bool{}
	for _, s := range schedules {
		if s.Submission.Files == "" {
			continue
		}
		m, err := readManifest(ctx, b, s.Submission.Files)
		if err != nil {
			return nil, fmt.Errorf("schedule %s: %w", s.Name, err)
		}
		digests[s.Submission.Files] = true
		for digest := range m.distinct() {
			digests[digest] = true
		}
	}
	return digests, nil
}

func copyTo(ctx context.Context, b *bus.Bus, store *bus.Store, digest string) (err error) {
	file, err := os.CreateTemp("", "sluice-file-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close(), os.Remove(file.Name())) }()
	if err := fetch(ctx, b, digest, file); err != nil {
		return err
	}
	return store.Offer(ctx, digest, file)
}
