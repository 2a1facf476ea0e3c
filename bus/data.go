package bus

import (
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// FileBucket holds the files that were shipped with jobs, by digest.
func (n Names) FileBucket() string { return string(n) + "-files" }

// KeptFileBucket holds the files of schedules, for as long as those exist.
func (n Names) KeptFileBucket() string { return string(n) + "-files-kept" }

// OutboxBucket holds the rows that wait to be published to a subject.
func (n Names) OutboxBucket() string { return string(n) + "-outbox" }

// cursorBucket holds how far each named cursor has read its stream.
func (n Names) cursorBucket() string { return string(n) + "-cursors" }

// provisionData makes the buckets that jobs' data passes through. An installation
// in memory makes them on first use, on disk.
func (b *Bus) provisionData(ctx context.Context, s Storage) error {
	if s.InMemory {
		return nil
	}
	n := b.Names
	for bucket, life := range map[string]time.Duration{n.FileBucket(): s.JobAge, n.OutboxBucket(): s.JobAge, n.KeptFileBucket(): 0} {
		if _, err := b.JS.CreateOrUpdateObjectStore(ctx, jetstream.ObjectStoreConfig{Bucket: bucket, TTL: life, Replicas: s.Replicas}); err != nil {
			return err
		}
	}
	_, err := b.JS.CreateOrUpdateKeyValue(ctx, jetstream.KeyValueConfig{Bucket: b.Names.cursorBucket(), Replicas: s.Replicas})
	return err
}

// EnsureOutbox makes the outbox unless it exists.
func (b *Bus) EnsureOutbox(ctx context.Context) error {
	_, err := b.ensureStore(ctx, b.Names.OutboxBucket())
	return err
}

func (b *Bus) ensureStore(ctx context.Context, bucket string) (jetstream.ObjectStore, error) {
	store, err := b.JS.ObjectStore(ctx, bucket)
	if errors.Is(err, jetstream.ErrBucketNotFound) {
		return b.JS.CreateObjectStore(ctx, jetstream.ObjectStoreConfig{Bucket: bucket})
	}
	return store, err
}

// Store gives an Object Store bucket that exists.
func (b *Bus) Store(bucket string) *Store { return &Store{bus: b, bucket: bucket} }

// Files gives the store of shipped files, which it makes unless it exists.
func (b *Bus) Files(ctx context.Context) (*Store, error) {
	if _, err := b.JS.Stream(ctx, b.Names.LogStream()); err != nil {
		return nil, b.notProvisioned(err)
	}
	s := b.Store(b.Names.FileBucket())
	_, err := s.handle.get(ctx, s.bucket, b.ensureStore)
	return s, err
}

// Offer stores an object whose name stands for its content, unless the store has
// it with nine tenths of its life ahead.
func (s *Store) Offer(ctx context.Context, name string, content io.ReadSeeker) error {
	store, err := s.open(ctx)
	if err != nil {
		return err
	}
	info, err := store.GetInfo(ctx, name)
	if err == nil {
		var stream jetstream.Stream
		if stream, err = s.bus.JS.Stream(ctx, "OBJ_"+s.bucket); err != nil {
			return err
		}
		if life := stream.CachedInfo().Config.MaxAge; life == 0 || time.Since(info.ModTime) < life/10 {
			return nil
		}
	} else if !errors.Is(err, ErrNoObject) {
		return err
	}
	if _, err = content.Seek(0, io.SeekStart); err == nil {
		_, err = store.Put(ctx, jetstream.ObjectMeta{Name: name}, content)
	}
	return err
}

// OnDemand is a connection that is made when it is first needed.
type OnDemand struct {
	Options Options

	mu  sync.Mutex
	bus *Bus
}

// Dial gives the connection.
func (d *OnDemand) Dial(ctx context.Context) (*Bus, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.bus == nil {
		b, err := Dial(ctx, d.Options)
		if err != nil {
			return nil, err
		}
		d.bus = b
	}
	return d.bus, nil
}

// Close ends the connection, if it was made.
func (d *OnDemand) Close() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.bus != nil {
		d.bus.Close()
	}
}
