package bus

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

var (
	// ErrNoObject says that an object does not exist, or has lost some of its chunks.
	ErrNoObject = jetstream.ErrObjectNotFound

	errNoRoom  = errors.New("JetStream has no room")
	errStalled = errors.New("the transfer stalled")
)

func forLackOfRoom(refusal *jetstream.APIError) bool {
	const accountLimit, serverLimit, storeFailed = 10002, 10023, 10077
	code, text := refusal.ErrorCode, refusal.Description
	return code == accountLimit || code == serverLimit ||
		code == storeFailed && (strings.Contains(text, "exceeded") || strings.Contains(text, "no space"))
}

const (
	// objectChunk is the library's default, which not every server's max_payload allows.
	objectChunk = 128 << 10
	// A read is given up once nothing has arrived for stallTimeout. Until then it
	// looks every readPoll whether its context has ended.
	stallTimeout, readPoll = 5 * time.Second, 200 * time.Millisecond
)

// Store is an Object Store bucket.
type Store struct {
	bus    *Bus
	bucket string
	handle lazy[jetstream.ObjectStore]
}

// Objects is the store of large messages and durable blocks.
func (b *Bus) Objects() *Store { return &b.objects }

// Results is the store of large results.
func (b *Bus) Results() *Store { return &b.results }

func (s *Store) open(ctx context.Context) (jetstream.ObjectStore, error) {
	store, err := s.handle.get(ctx, s.bucket, s.bus.JS.ObjectStore)
	return store, s.bus.notProvisioned(err)
}

func (s *Store) stream(ctx context.Context) (jetstream.Stream, error) {
	return s.bus.JS.Stream(ctx, "OBJ_"+s.bucket)
}

// An object is one message on its meta subject, and many on its chunk subject.
func (s *Store) chunkSubject(id string) string { return "$O." + s.bucket + ".C." + id }

func (s *Store) metaSubject(name string) string {
	return "$O." + s.bucket + ".M." + base64.URLEncoding.EncodeToString([]byte(name))
}

// count gives the number of messages on each subject that a filter matches. The
// stream's leader answers, where a get may come from a replica that is behind.
func (s *Store) count(ctx context.Context, filter string) (map[string]uint64, error) {
	stream, err := s.stream(ctx)
	if err != nil {
		return nil, err
	}
	info, err := stream.Info(ctx, jetstream.WithSubjectFilter(filter))
	if err != nil {
		return nil, err
	}
	return info.State.Subjects, nil
}

// put stores an object, replacing any of that name. It tries until it succeeds or
// gets errNoRoom.
func (s *Store) put(ctx context.Context, name string, content io.ReadSeeker) error {
	return s.bus.Retry(ctx, "store "+name, func(ctx context.Context) error {
		store, err := s.open(ctx)
		if err != nil {
			return err
		}
		if _, err := content.Seek(0, io.SeekStart); err != nil {
			return Permanent(err)
		}
		options := &jetstream.ObjectMetaOptions{ChunkSize: uint32(min(objectChunk, s.bus.inlineLimit()))}
		_, err = store.Put(ctx, jetstream.ObjectMeta{Name: name, Opts: options}, content)
		if refusal, ok := errors.AsType[*jetstream.APIError](err); ok && forLackOfRoom(refusal) {
			return Permanent(fmt.Errorf("%w in %s: %s", errNoRoom, s.bucket, refusal.Description))
		}
		return finalIfLocal(err)
	})
}

// finalIfLocal marks the errors of a file as permanent.
func finalIfLocal(err error) error {
	if _, local := errors.AsType[*fs.PathError](err); local {
		return Permanent(err)
	}
	return err
}

func (s *Store) putBytes(ctx context.Context, name string, content []byte) error {
	return s.put(ctx, name, bytes.NewReader(content))
}

// putOnce is putBytes that leaves the same content alone, and so needs no room for it twice.
func (s *Store) putOnce(ctx context.Context, name string, content []byte) error {
	meta, err := s.bus.last(ctx, "OBJ_"+s.bucket, s.metaSubject(name))
	if err != nil {
		return err
	}
	var info jetstream.ObjectInfo
	if meta != nil && json.Unmarshal(meta.Data, &info) == nil {
		digest := sha256.New()
		if digest.Write(content); !info.Deleted && info.Digest == jetstream.GetObjectDigestValue(digest) {
			return nil
		}
	}
	return s.putBytes(ctx, name, content)
}

// PutFile stores a file as an object, waiting for NATS if it is away.
func (s *Store) PutFile(ctx context.Context, name, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(s.put(ctx, name, file), file.Close())
}

// Get copies an object to w, checking its digest.
func (s *Store) Get(ctx context.Context, name string, w io.Writer) error {
	store, err := s.open(ctx)
	if err != nil {
		return err
	}
	info, err := download(ctx, store, name, w)
	switch {
	case errors.Is(err, ErrNoObject):
		err = s.explain(ctx, s.metaSubject(name), 1, errors.New("a replica does not have it yet"))
	case info != nil && (errors.Is(err, errStalled) || errors.Is(err, jetstream.ErrDigestMismatch)):
		err = s.explain(ctx, s.chunkSubject(info.NUID), uint64(info.Chunks), err)
	}
	if err != nil {
		return fmt.Errorf("object %s of %s: %w", name, s.bucket, err)
	}
	return nil
}

// explain gives ErrNoObject if a subject has fewer messages than it should.
func (s *Store) explain(ctx context.Context, subject string, want uint64, otherwise error) error {
	counts, err := s.count(ctx, subject)
	if err == nil && counts[subject] < want {
		return ErrNoObject
	}
	return cmp.Or(err, otherwise)
}

// polling is a context whose deadline is always near. The library's reader waits
// for the deadline, not for the context's end, and cannot be closed meanwhile.
type polling struct{ context.Context } //nolint:containedctx // it is one

func (polling) Deadline() (time.Time, bool) { return time.Now().Add(readPoll), true }

// download takes as long as it makes progress, and as w likes.
func download(ctx context.Context, store jetstream.ObjectStore, name string, w io.Writer) (*jetstream.ObjectInfo, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stall := time.AfterFunc(stallTimeout, func() { cancel(errStalled) })
	defer stall.Stop()
	object, err := store.Get(polling{ctx}, name)
	if err != nil {
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	defer func() { _ = object.Close() }() // closing a pipe cannot fail
	info, _ := object.Info()              // the error is that of reading
	_, err = io.Copy(w, readerFunc(func(p []byte) (int, error) {
		stall.Reset(stallTimeout)
		defer stall.Stop()
		for {
			if n, err := object.Read(p); !errors.Is(err, os.ErrDeadlineExceeded) {
				return n, err
			}
		}
	}))
	if err != nil {
		err = cmp.Or(context.Cause(ctx), err)
	}
	return info, err
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

// getAgain is Get, tried until it succeeds or the object proves to be missing or
// damaged. rewind empties w before each try.
func (s *Store) getAgain(ctx context.Context, name string, w io.Writer, rewind func() error) error {
	return s.bus.Retry(ctx, "fetch "+name, func(ctx context.Context) error {
		err := rewind()
		if err == nil {
			err = s.Get(ctx, name, w)
		}
		if errors.Is(err, ErrNoObject) || errors.Is(err, jetstream.ErrDigestMismatch) {
			return Permanent(err)
		}
		return finalIfLocal(err)
	})
}

func (s *Store) getBytes(ctx context.Context, name string) ([]byte, error) {
	var content bytes.Buffer
	err := s.getAgain(ctx, name, &content, func() error { content.Reset(); return nil })
	return content.Bytes(), err
}

// GetFile copies an object to a file, waiting for NATS if it is away.
func (s *Store) GetFile(ctx context.Context, name, path string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(s.getAgain(ctx, name, file, func() error { return file.Truncate(0) }), file.Close())
}

// Object is an entry of a listing. One without a name is what an upload that is
// under way, or was interrupted, has stored.
type Object struct {
	Name     string
	Modified time.Time
	chunks   string
}

// List gives every object.
func (s *Store) List(ctx context.Context) (objects []Object, err error) {
	store, err := s.open(ctx)
	if err != nil {
		return nil, err
	}
	unclaimed, err := s.count(ctx, s.chunkSubject("*"))
	if err != nil {
		return nil, err
	}
	var infos []*jetstream.ObjectInfo
	err = s.bus.Retry(ctx, "list "+s.bucket, func(ctx context.Context) error {
		// The library waits for ever if the objects that it counted on are removed meanwhile.
		ctx, cancel := context.WithTimeout(ctx, requestTimeout+time.Duration(len(unclaimed))*time.Millisecond)
		defer cancel()
		if infos, err = store.List(ctx); ctx.Err() != nil || errors.Is(err, jetstream.ErrNoObjectsFound) {
			return ctx.Err()
		}
		return Permanent(err)
	})
	if err != nil {
		return nil, err
	}
	for _, info := range infos {
		chunks := s.chunkSubject(info.NUID)
		objects = append(objects, Object{Name: info.Name, Modified: info.ModTime, chunks: chunks})
		delete(unclaimed, chunks)
	}
	for chunks := range unclaimed {
		last, err := s.bus.last(ctx, "OBJ_"+s.bucket, chunks)
		if err != nil {
			return nil, err
		}
		if last != nil {
			objects = append(objects, Object{Modified: last.Time, chunks: chunks})
		}
	}
	return objects, nil
}

// Remove deletes objects. The library's Delete would leave a marker for each,
// for ever, so this purges their subjects instead.
func (s *Store) Remove(ctx context.Context, objects []Object) error {
	if len(objects) == 0 {
		return nil
	}
	stream, err := s.stream(ctx)
	for i := 0; err == nil && i < len(objects); i++ {
		if name := objects[i].Name; name != "" {
			err = stream.Purge(ctx, jetstream.WithPurgeSubject(s.metaSubject(name)))
		}
		if err == nil {
			err = stream.Purge(ctx, jetstream.WithPurgeSubject(objects[i].chunks))
		}
	}
	return err
}

func (s *Store) removeNamed(ctx context.Context, name string) error {
	store, err := s.open(ctx)
	if err != nil {
		return err
	}
	info, err := store.GetInfo(ctx, name)
	if err != nil {
		return err
	}
	return s.Remove(ctx, []Object{{Name: name, chunks: s.chunkSubject(info.NUID)}})
}
