// Package remote reaches the data that is not in files: S3 buckets, NATS Object
// Store buckets, streams and subjects. It knows nothing of formats or SQL.
//
// Its errors are a *dag.Failure that names the place: Fatal if the store has
// refused, Replan if an object has changed since it was listed, and Errored if
// another attempt may do better.
package remote

import (
	"context"
	"errors"
	"io"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/sluice/sluice/bus"
	"github.com/sluice/sluice/dag"
)

// The schemes.
const (
	S3      = "s3"
	Objects = "object"
	Stream  = "stream"
	Subject = "nats"
)

// Location is a parsed SCHEME://NAME/KEY. Only buckets have keys.
type Location struct {
	Scheme, Name, Key string
}

var schemePrefix = regexp.MustCompile(`^([a-zA-Z][a-zA-Z0-9+]*)://`)

// Parse reports false for a local path.
func Parse(path string) (at Location, ok bool) {
	match := schemePrefix.FindStringSubmatch(path)
	if match == nil {
		return at, false
	}
	at = Location{Scheme: strings.ToLower(match[1]), Name: path[len(match[0]):]}
	if at.InBucket() {
		at.Name, at.Key, _ = strings.Cut(at.Name, "/")
	}
	return at, true
}

// InBucket reports whether the location is that of objects.
func (l Location) InBucket() bool { return l.Scheme == S3 || l.Scheme == Objects }

func (l Location) String() string {
	if l.Key == "" {
		return l.Scheme + "://" + l.Name
	}
	return l.Scheme + "://" + l.Name + "/" + l.Key
}

// At gives the location of another key of the same bucket.
func (l Location) At(key string) Location { return Location{l.Scheme, l.Name, key} }

// Unfinished names the object that stands in a folder, in place of its _SUCCESS,
// while a commit changes it.
const Unfinished = ".sluice-unfinished"

// Object is one version of an object. It is plain data.
type Object struct {
	Key  string
	Size int64
	// Version changes whenever the content does.
	Version string
	// Modified is by the store's clock.
	Modified time.Time `json:"-" msgpack:"-"`
	// Note is what Copy attached. List may leave it out.
	Note string `json:"-" msgpack:"-"`
	// Chunks is set in an Object Store.
	Chunks Chunks `json:",omitzero"`
}

// Bucket holds objects. Whatever it changes is seen by the next call.
type Bucket interface {
	// List gives the objects whose keys start with prefix, in key order.
	List(ctx context.Context, prefix string) ([]Object, error)
	// Stat gives nil if there is no such object.
	Stat(ctx context.Context, key string) (*Object, error)
	// Get copies the bytes from one offset up to another, of exactly this version.
	Get(ctx context.Context, o Object, from, to int64, w io.Writer) error
	// Put stores an object, which appears whole or not at all.
	Put(ctx context.Context, key string, content io.ReaderAt, size int64) error
	// Copy gives an object a second key.
	Copy(ctx context.Context, o Object, key, note string) error
	// Remove passes over objects that are gone.
	Remove(ctx context.Context, objects ...Object) error
	// Clear removes all below a prefix, unfinished uploads included.
	Clear(ctx context.Context, prefix string) error
}

// maxListed bounds a listing.
const maxListed = 2_000_000

// Dialer gives a connection, the same one at every call that succeeds.
type Dialer func(context.Context) (*bus.Bus, error)

// Stores is a worker's way to remote data. It is safe for concurrent use.
type Stores struct {
	// Own is the installation's connection, if there is an installation.
	Own *bus.Bus
	// Data, if set, leads to the NATS that jobs name, which is otherwise Own.
	Data Dialer

	mu      sync.Mutex
	buckets map[Location]openBucket
}

type openBucket struct {
	Bucket
	opened time.Time
}

// bucketLife is how long a bucket is used before its settings, and whose it is,
// are looked up again.
const bucketLife = time.Minute

// Bucket opens the bucket of a location.
func (s *Stores) Bucket(ctx context.Context, at Location) (bucket Bucket, err error) {
	at.Key = ""
	s.mu.Lock()
	known := s.buckets[at]
	s.mu.Unlock()
	switch {
	case time.Since(known.opened) < bucketLife:
		return known.Bucket, nil
	case at.Scheme == S3:
		bucket, err = openS3(at)
	default:
		bucket, err = s.objectStore(ctx, at)
	}
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	fresh := map[Location]openBucket{at: {bucket, time.Now()}}
	for other, known := range s.buckets {
		if other != at && time.Since(known.opened) < bucketLife {
			fresh[other] = known
		}
	}
	s.buckets = fresh
	return bucket, nil
}

// Outbox opens the installation's own bucket for rows that wait to be published.
func (s *Stores) Outbox(ctx context.Context) (Bucket, error) {
	at := Location{Scheme: Objects, Name: s.Own.Names.OutboxBucket()}
	if err := s.Own.EnsureOutbox(ctx); err != nil {
		return nil, natsFailure(at, err)
	}
	return openObjectStore(ctx, s, s.Own, at)
}

// data gives the connection for a location in NATS.
func (s *Stores) data(ctx context.Context, at Location) (*bus.Bus, error) {
	switch {
	case s.Data == nil && s.Own == nil:
		return nil, dag.Fatalf("%s: there is no connection to NATS", at)
	case s.Data == nil:
		return s.Own, nil
	}
	b, err := s.Data(ctx)
	if errors.Is(err, bus.ErrNoScheduler) {
		cause := strings.TrimPrefix(err.Error(), bus.ErrNoScheduler.Error()+": ")
		return nil, dag.Fatalf("%s: cannot reach NATS (%s): say where it is with --server or --context", at, cause)
	}
	if err != nil {
		return nil, dag.Fatalf("%s: %v", at, err)
	}
	return b, nil
}

// rereads bounds the tries at an object that keeps changing.
const rereads = 10

// ReadAll gives the content of a small object, or nil if there is none. Another
// process may be replacing or removing it.
func ReadAll(ctx context.Context, bucket Bucket, key string) ([]byte, error) {
	for try := 1; ; try++ {
		o, err := bucket.Stat(ctx, key)
		if err != nil || o == nil {
			return nil, err
		}
		content := filler{}
		err = bucket.Get(ctx, *o, 0, o.Size, &content)
		if failure, ok := errors.AsType[*dag.Failure](err); !ok || failure.Kind != dag.Replan || try == rereads {
			return content, err
		}
	}
}

// WriteAll stores a small object.
func WriteAll(ctx context.Context, bucket Bucket, key string, content []byte) error {
	return bucket.Put(ctx, key, strings.NewReader(string(content)), int64(len(content)))
}

// pause waits before the next of several tries.
func pause(ctx context.Context, try int) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(50 * time.Millisecond << try):
		return nil
	}
}
