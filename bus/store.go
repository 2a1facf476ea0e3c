package bus

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// ErrNoObject says that an object does not exist.
var ErrNoObject = jetstream.ErrObjectNotFound

// transferTimeout bounds moving one object. Without a deadline the library
// would allow five seconds for all of it.
const transferTimeout = 10 * time.Minute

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

// put stores an object, replacing any of that name. It tries until it succeeds.
func (s *Store) put(ctx context.Context, name string, content io.ReadSeeker) error {
	return s.bus.Retry(ctx, "store "+name, func(ctx context.Context) error {
		store, err := s.open(ctx)
		if err != nil {
			return err
		}
		if _, err := content.Seek(0, io.SeekStart); err != nil {
			return Permanent(err)
		}
		_, err = store.Put(ctx, jetstream.ObjectMeta{Name: name}, content)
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
	ctx, cancel := context.WithTimeout(ctx, transferTimeout)
	defer cancel()
	object, err := store.Get(ctx, name)
	if err != nil {
		return fmt.Errorf("object %s of %s: %w", name, s.bucket, err)
	}
	_, err = io.Copy(w, object)
	return errors.Join(err, object.Close())
}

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

// Object is an entry of a listing.
type Object struct {
	Name     string
	Modified time.Time
	chunks   string
}

// List gives every object.
func (s *Store) List(ctx context.Context) ([]Object, error) {
	store, err := s.open(ctx)
	if err != nil {
		return nil, err
	}
	infos, err := store.List(ctx)
	if errors.Is(err, jetstream.ErrNoObjectsFound) {
		return nil, nil
	}
	objects := make([]Object, len(infos))
	for i, info := range infos {
		objects[i] = Object{Name: info.Name, Modified: info.ModTime, chunks: info.NUID}
	}
	return objects, err
}

// Remove deletes objects. The library's Delete would leave a marker for each,
// for ever, so this purges their subjects instead.
func (s *Store) Remove(ctx context.Context, objects []Object) error {
	if len(objects) == 0 {
		return nil
	}
	stream, err := s.bus.JS.Stream(ctx, "OBJ_"+s.bucket)
	if err != nil {
		return err
	}
	for _, o := range objects {
		for _, tail := range []string{"C." + o.chunks, "M." + base64.URLEncoding.EncodeToString([]byte(o.Name))} {
			if err := stream.Purge(ctx, jetstream.WithPurgeSubject("$O."+s.bucket+"."+tail)); err != nil {
				return err
			}
		}
	}
	return nil
}
