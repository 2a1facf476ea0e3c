package ship

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"

	"github.com/dustin/go-humanize"
	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/bus"
	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/internal/confine"
	"github.com/sluice/sluice/internal/job"
)

// transfers is how many files move at once.
const transfers = 8

// manifest holds the files of each entry of a job's `files`, as it is spelled.
type manifest map[string][]File

// Send stores the files that a job's steps name, from the working directory, and
// gives the name of their manifest. That is empty if there are none.
func Send(ctx context.Context, b *bus.Bus, j *job.Job) (string, error) {
	m, err := gather(j)
	if err != nil || len(m) == 0 {
		return "", err
	}
	store, err := b.Files(ctx)
	if err != nil {
		return "", fmt.Errorf("ship files: %w", err)
	}
	group, going := errgroup.WithContext(ctx)
	group.SetLimit(transfers)
	for _, f := range m.distinct() {
		group.Go(func() error { return sendFile(going, store, f) })
	}
	if err := group.Wait(); err != nil {
		return "", err
	}
	text, err := json.Marshal(m)
	if err != nil {
		return "", err
	}
	digest := sha256.Sum256(text)
	name := hex.EncodeToString(digest[:])
	return name, store.Offer(ctx, name, bytes.NewReader(text))
}

func gather(j *job.Job) (manifest, error) {
	m := manifest{}
	for _, step := range j.Steps {
		run, ok := step.Op.(*job.Run)
		if !ok {
			continue
		}
		for _, pattern := range run.Files {
			if filepath.IsAbs(pattern) || m[pattern] != nil {
				continue
			}
			if !filepath.IsLocal(pattern) {
				return nil, step.Errorf(step.Pos, "files: %s is outside the working directory, so it cannot be shipped", pattern).
					WithHint("submit from a folder above it, or give the absolute path at which workers have it")
			}
			files, err := list(confine.Paths{}, pattern)
			if err != nil {
				return nil, step.Errorf(step.Pos, "%v", err)
			}
			for i := range files {
				files[i].Shipped = true
			}
			m[pattern] = files
		}
	}
	var size int64
	for _, f := range m.distinct() {
		size += f.Size
	}
	if size > maxBytes {
		return nil, fmt.Errorf("the job's `files` take %s, and at most %s are shipped: put large data where workers can read it",
			humanize.IBytes(uint64(size)), humanize.IBytes(maxBytes))
	}
	return m, nil
}

// distinct gives a file for each digest.
func (m manifest) distinct() map[string]File {
	distinct := map[string]File{}
	for _, files := range m {
		for _, f := range files {
			distinct[f.Digest] = f
		}
	}
	return distinct
}

func sendFile(ctx context.Context, store *bus.Store, f File) error {
	content, err := os.Open(f.Name)
	if err != nil {
		return err
	}
	defer content.Close() //nolint:errcheck // It is only read.
	if err := store.Offer(ctx, f.Digest, content); err != nil {
		return fmt.Errorf("ship %s: %w", f.Name, err)
	}
	return nil
}

var digestPattern = regexp.MustCompile(`^[0-9a-f]{64}$`)

// fetch copies an object from the first store that has it, and checks its digest.
func fetch(ctx context.Context, b *bus.Bus, digest string, w io.Writer) (err error) {
	if !digestPattern.MatchString(digest) {
		return dag.Fatalf("%.80q is not the digest of a shipped file", digest)
	}
	sum := sha256.New()
	for _, bucket := range []string{b.Names.FileBucket(), b.Names.KeptFileBucket()} {
		err = b.Store(bucket).Get(ctx, digest, io.MultiWriter(w, sum))
		if !errors.Is(err, bus.ErrNoObject) && !errors.Is(err, bus.ErrNoScheduler) {
			break
		}
	}
	switch {
	case errors.Is(err, bus.ErrNoObject) || errors.Is(err, bus.ErrNoScheduler):
		return dag.Fatalf("it has expired or was removed: submit the job again")
	case err == nil && hex.EncodeToString(sum.Sum(nil)) != digest:
		return dag.Fatalf("it changed while it was shipped: run `nats object rm %s %s`, and submit the job again", b.Names.FileBucket(), digest)
	}
	return err
}

func readManifest(ctx context.Context, b *bus.Bus, name string) (m manifest, err error) {
	var text bytes.Buffer
	if err := fetch(ctx, b, name, &text); err != nil {
		return nil, fmt.Errorf("the list of shipped files: %w", err)
	}
	if err := json.Unmarshal(text.Bytes(), &m); err != nil {
		return nil, dag.Fatalf("the list of shipped files is damaged: %v", err)
	}
	for _, files := range m {
		for _, f := range files {
			if !filepath.IsLocal(f.Name) || !digestPattern.MatchString(f.Digest) || !f.Shipped {
				return nil, dag.Fatalf("the list of shipped files is damaged: it holds %q", f.Name)
			}
		}
	}
	return m, nil
}
