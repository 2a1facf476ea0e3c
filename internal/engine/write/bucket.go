package write

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/internal/engine/duck"
	"github.com/sluice/sluice/internal/remote"
)

const (
	// asidePrefix starts the names of all that a write keeps beside its output.
	asidePrefix = ".sluice-"
	// stagedSuffix keeps other tools' globs from matching a staged part.
	stagedSuffix = ".staged"
)

// inBucket writes to S3 or an Object Store. All that it needs lies within the
// destination folder, or beside a single object, where credentials that are
// limited to a prefix reach it:
//
//	.sluice-ID/ATTEMPT/….staged    what tasks wrote
//	.sluice-turn-…                 see turn
//	.sluice-unfinished             see journal
type inBucket struct {
	*Target
	env Env
	at  remote.Location
	// root is empty or ends with a slash, as does staging.
	root, staging string
	turnLife      time.Duration
	// bucket is set by open.
	bucket remote.Bucket
}

func newInBucket(t *Target, env Env, at remote.Location) *inBucket {
	b := &inBucket{Target: t, env: env, at: at, root: at.Key, turnLife: turnLife}
	if t.Single {
		b.root, _ = path.Split(at.Key)
	} else if b.root != "" {
		b.root = strings.TrimSuffix(b.root, "/") + "/"
	}
	b.staging = b.root + asidePrefix + t.ID + "/"
	return b
}

func (b *inBucket) open(ctx context.Context) (err error) {
	if b.bucket == nil {
		b.bucket, err = b.env.Remote.Bucket(ctx, b.at)
	}
	return err
}

func (b *inBucket) turnPrefix() string {
	if b.Single {
		return fmt.Sprintf("%s%sturn-of-%.8x-", b.root, asidePrefix, sha256.Sum256([]byte(b.at.Key)))
	}
	return b.root + asidePrefix + "turn-here-"
}

func (b *inBucket) Check(ctx context.Context) error {
	if err := b.open(ctx); err != nil {
		return err
	}
	records, err := b.records(ctx)
	if b.Done = b.rowIn(records); err != nil || b.Done != nil {
		return err
	}
	// Credentials that may not delete would leave a commit that nobody can undo.
	if b.at.Scheme == remote.S3 {
		if err := b.bucket.Remove(ctx, remote.Object{Key: b.staging + "absent"}); err != nil {
			return err
		}
	}
	b.Checked = time.Now()
	for _, r := range records {
		if at := time.Unix(0, r.At); at.After(b.Newest) {
			b.Newest = at
		}
	}
	if b.Single {
		// A listing, unlike a look at one key, tells if the bucket is missing.
		found, err := b.bucket.List(ctx, b.at.Key)
		if err == nil && len(found) > 0 && found[0].Key == b.at.Key && !b.overwrites() {
			return b.exists()
		}
		return err
	}
	files, err := b.files(ctx)
	if err != nil {
		return err
	}
	// The commit will undo what an earlier run of this job left half done.
	return b.admit(slices.DeleteFunc(files, func(f file) bool { return strings.Contains(f.Name(), b.Lineage) }))
}

// records gives the writes that the destination says are committed.
func (b *inBucket) records(ctx context.Context) ([]record, error) {
	if !b.Single {
		text, err := remote.ReadAll(ctx, b.bucket, b.root+successName)
		return parseRecords(text), err
	}
	o, err := b.bucket.Stat(ctx, b.at.Key)
	if err != nil || o == nil {
		return nil, err
	}
	return parseRecords([]byte(o.Note)), nil
}

// files lists the destination folder, less what writes keep aside.
func (b *inBucket) files(ctx context.Context) (files []file, err error) {
	objects, err := b.bucket.List(ctx, b.root)
	for _, o := range objects {
		if name := strings.TrimPrefix(o.Key, b.root); !strings.Contains("/"+name, "/"+asidePrefix) {
			files = append(files, file{objectInfo{o}, name})
		}
	}
	return files, err
}

func (b *inBucket) Stage(ctx context.Context, db *duck.DB, query string, attempt dag.TaskRef) (Staged, error) {
	if err := b.open(ctx); err != nil {
		return Staged{}, err
	}
	folder := b.staging + attempt.Attempt.String() + "/"
	staged, err := b.stageWith(ctx, db, b.env.Scratch, query, attempt, func(part file, content *os.File) error {
		// A server may store an upload whose request was cut off, after the clean-up has
		// passed. So one that is under way gets a moment to end.
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		upload, cancel := context.WithCancel(context.WithoutCancel(ctx))
		defer cancel()
		defer context.AfterFunc(ctx, func() { time.AfterFunc(2*time.Second, cancel) })()
		return b.bucket.Put(upload, folder+part.path+stagedSuffix, content, part.Size())
	})
	// An attempt that ends after the commit has nobody to clear up after it.
	records, _ := b.records(ctx)
	if err = cmp.Or(err, context.Cause(ctx)); err != nil || b.rowIn(records) != nil {
		tidy(ctx, func(ctx context.Context) error { return b.bucket.Clear(ctx, folder) })
	}
	return staged, err
}

func (b *inBucket) Discard(ctx context.Context) error {
	return outlast(ctx, func(ctx context.Context) error {
		if err := b.open(ctx); err != nil {
			return err
		}
		return b.bucket.Clear(ctx, b.staging)
	})
}

// objectInfo presents an object as a file.
type objectInfo struct{ object remote.Object }

func (o objectInfo) Name() string       { return path.Base(o.object.Key) }
func (o objectInfo) Size() int64        { return o.object.Size }
func (o objectInfo) ModTime() time.Time { return o.object.Modified }
func (objectInfo) Mode() fs.FileMode    { return 0 }
func (objectInfo) IsDir() bool          { return false }
func (objectInfo) Sys() any             { return nil }
