package write

import (
	"bytes"
	"context"
	"encoding/json"
	"path"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/internal/remote"
)

// copiesAtOnce bounds the requests of one commit.
const copiesAtOnce = 16

// journal stands in a folder while a commit changes it, and tells whoever has the
// next turn how to undo or to finish that. Parts are copied first and old ones
// removed last, so one of the two is always possible.
type journal struct {
	// Write is the ID in the new parts' names.
	Write string
	// Copied says that they are all there, and that Doomed is to be removed.
	Copied bool
	Doomed []string
	// Marker is the _SUCCESS to leave, or null for none.
	Marker []byte
}

// bucketCommit is one attempt to publish a write, in its turn. Staging stays whole
// until the write is recorded, so every attempt starts from the beginning.
type bucketCommit struct {
	*inBucket
	winners
	turn *turn
}

func (b *inBucket) Commit(ctx context.Context, payloads [][]byte) (Row, error) {
	if err := b.open(ctx); err != nil {
		return Row{}, err
	}
	w, err := b.readReceipts(payloads)
	c := bucketCommit{inBucket: b, winners: w}
	if err == nil {
		err = inTurn(ctx, b.bucket, b.turnPrefix(), b.turnLife, func(t *turn) error {
			if c.turn = t; c.Single {
				return c.publishObject(ctx)
			}
			err := c.publishFolder(ctx)
			if err != nil {
				tidy(ctx, c.settle)
			}
			return err
		})
	}
	if isFinal(err) {
		tidy(ctx, b.Discard)
	}
	if err != nil {
		return Row{}, err
	}
	return Row{Path: b.Path, Rows: c.rows}, b.Discard(ctx)
}

func (c *bucketCommit) record() record {
	return record{Write: c.Lineage, Rows: c.rows, At: max(c.stamp.UnixNano(), c.planned()+1)}
}

// planned is the time of the newest write that planning saw.
func (c *bucketCommit) planned() int64 {
	if c.Newest.IsZero() {
		return 0
	}
	return c.Newest.UnixNano()
}

// staged gives the winners' parts, by their paths in the destination.
func (c *bucketCommit) staged(ctx context.Context) (map[string]remote.Object, error) {
	objects, err := c.bucket.List(ctx, c.staging)
	if err != nil {
		return nil, err
	}
	won := map[string]bool{}
	var count, size int64
	for _, r := range c.receipts {
		won[r.Attempt], count, size = true, count+r.Files, size+r.Bytes
	}
	parts := map[string]remote.Object{}
	for _, o := range objects {
		if attempt, name, _ := strings.Cut(strings.TrimPrefix(o.Key, c.staging), "/"); won[attempt] {
			parts[strings.TrimSuffix(name, stagedSuffix)], size = o, size-o.Size
		}
	}
	if int64(len(parts)) != count || size != 0 {
		return nil, dag.Fatalf("cannot commit %s: objects that its tasks wrote are not there: they were removed, or the workers do not reach the same store", c.Path)
	}
	return parts, nil
}

func (c *bucketCommit) publishObject(ctx context.Context) error {
	old, err := c.bucket.Stat(ctx, c.at.Key)
	if err != nil {
		return err
	}
	if old != nil {
		records := parseRecords([]byte(old.Note))
		switch done := c.rowIn(records); {
		case done != nil:
			c.rows = done.Rows
			return nil
		case !c.overwrites():
			return c.exists()
		case len(records) > 0 && records[0].At > c.record().At:
			return nil
		}
	}
	parts, err := c.staged(ctx)
	if err != nil {
		return err
	}
	return c.turn.Copy(ctx, parts[c.receipts[0].First], c.at.Key, string(bytes.TrimSpace(formatRecords(c.record()))))
}

func (c *bucketCommit) publishFolder(ctx context.Context) error {
	if err := c.settle(ctx); err != nil {
		return err
	}
	marker, err := remote.ReadAll(ctx, c.bucket, c.root+successName)
	if err != nil {
		return err
	}
	records := parseRecords(marker)
	if done := c.rowIn(records); done != nil {
		c.rows = done.Rows
		return nil
	}
	parts, err := c.staged(ctx)
	if err != nil {
		return err
	}
	doomed, err := c.compare(ctx, parts, records)
	if err != nil {
		return err
	}
	if err := c.note(ctx, journal{Write: c.ID, Marker: marker}); err != nil {
		return err
	}
	if err := c.turn.Remove(ctx, remote.Object{Key: c.root + successName}); err != nil {
		return err
	}
	if err := c.copyAll(ctx, parts); err != nil {
		return err
	}
	finished := journal{Write: c.ID, Copied: true, Doomed: doomed, Marker: formatRecords(withRecord(records, c.record())...)}
	if err := c.note(ctx, finished); err != nil {
		return err
	}
	return c.follow(ctx, finished)
}

// compare refuses a destination that bars the write, and gives the keys that it
// replaces. It takes out of parts those that a newer job has replaced already.
func (c *bucketCommit) compare(ctx context.Context, parts map[string]remote.Object, records []record) (doomed []string, err error) {
	old, err := c.files(ctx)
	if err != nil {
		return nil, err
	}
	if err := c.admit(old); err != nil {
		return nil, err
	}
	if c.merges() && c.rows == 0 && len(old) > 0 {
		clear(parts)
	}
	if !c.overwrites() {
		return nil, nil
	}
	newer := slices.DeleteFunc(slices.Clone(records), func(r record) bool { return r.At <= c.record().At })
	isNewer := func(f file) bool {
		return slices.ContainsFunc(newer, func(r record) bool { return strings.Contains(f.Name(), r.Write) })
	}
	// replaced holds the folders that this write replaces.
	replaced := map[string]bool{}
	for name := range parts {
		replaced[c.unit(name)] = true
	}
	for _, f := range old {
		if isNewer(f) && !strings.HasPrefix(f.Name(), appendedPrefix) {
			delete(replaced, c.unit(f.path))
		}
	}
	for name := range parts {
		if !replaced[c.unit(name)] {
			delete(parts, name)
		}
	}
	for _, f := range old {
		if replaced[c.unit(f.path)] && !isNewer(f) && f.path != successName {
			if err := c.checkDisposable([]file{f}, "."); err != nil {
				return nil, err
			}
			doomed = append(doomed, c.root+f.path)
		}
	}
	return doomed, nil
}

// unit gives the folder above a path that overwriting replaces as a whole.
func (c *bucketCommit) unit(name string) string {
	folders := strings.Split(path.Dir(name), "/")
	return strings.Join(folders[:min(len(folders), len(c.PartitionBy))], "/")
}

// copyAll lets every request end, so that none lands after it has failed.
func (c *bucketCommit) copyAll(ctx context.Context, parts map[string]remote.Object) error {
	group, going := errgroup.WithContext(ctx)
	group.SetLimit(copiesAtOnce)
	for name, part := range parts {
		group.Go(func() error {
			if err := going.Err(); err != nil {
				return err
			}
			return c.turn.Copy(ctx, part, c.root+name, "")
		})
	}
	return group.Wait()
}

func (c *bucketCommit) note(ctx context.Context, j journal) error {
	text, err := json.Marshal(j)
	if err != nil {
		return err
	}
	return remote.WriteAll(ctx, c.turn, c.root+remote.Unfinished, text)
}

// settle undoes or finishes the commit that left a journal, if one has.
func (c *bucketCommit) settle(ctx context.Context) error {
	text, err := remote.ReadAll(ctx, c.bucket, c.root+remote.Unfinished)
	if err != nil || text == nil {
		return err
	}
	var j journal
	if json.Unmarshal(text, &j) != nil || j.Write == "" || slices.ContainsFunc(j.Doomed, func(key string) bool { return !strings.HasPrefix(key, c.root) }) {
		return dag.Fatalf("cannot commit %s: its %s is damaged: check the folder, and remove that", c.Path, remote.Unfinished)
	}
	if !j.Copied {
		files, err := c.files(ctx)
		if err != nil {
			return err
		}
		for _, f := range files {
			if strings.Contains(f.Name(), "-"+j.Write) {
				j.Doomed = append(j.Doomed, c.root+f.path)
			}
		}
	}
	return c.follow(ctx, j)
}

// follow does what a journal says, and removes it.
func (c *bucketCommit) follow(ctx context.Context, j journal) error {
	doomed := make([]remote.Object, len(j.Doomed))
	for i, key := range j.Doomed {
		doomed[i].Key = key
	}
	if err := c.turn.Remove(ctx, doomed...); err != nil {
		return err
	}
	if j.Marker != nil {
		if err := remote.WriteAll(ctx, c.turn, c.root+successName, j.Marker); err != nil {
			return err
		}
	}
	return c.turn.Remove(ctx, remote.Object{Key: c.root + remote.Unfinished})
}
