package remote

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"time"

	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/internal/bustest"
	"github.com/sluice/sluice/internal/remote/remotetest"
)

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func fails(t *testing.T, err error, kind dag.FailureKind, want string) {
	t.Helper()
	if failure, ok := errors.AsType[*dag.Failure](err); !ok || failure.Kind != kind || !strings.Contains(failure.Message, want) {
		t.Errorf("got %v, want a failure of kind %d with %q", err, kind, want)
	}
}

func newStores(tb testing.TB) *Stores {
	tb.Helper()
	b, _ := bustest.Start(tb)
	return &Stores{Own: b}
}

func open(tb testing.TB, s *Stores, url string) Bucket {
	tb.Helper()
	at, _ := Parse(url)
	bucket, err := s.Bucket(tb.Context(), at)
	must(tb, err)
	return bucket
}

func stat(tb testing.TB, bucket Bucket, key string) Object {
	tb.Helper()
	o, err := bucket.Stat(tb.Context(), key)
	if err != nil || o == nil {
		tb.Fatalf("%s is missing: %v", key, err)
	}
	return *o
}

func noise(size int) []byte {
	content := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(content)
	return content
}

// checkRanges reads an object whole, and in seeded ranges.
func checkRanges(t *testing.T, bucket Bucket, key string, want []byte) {
	t.Helper()
	o, random := stat(t, bucket, key), rand.New(rand.NewPCG(1, 2))
	got, err := io.ReadAll(io.NewSectionReader(NewReader(t.Context(), bucket, o, o.Size), 0, o.Size))
	if must(t, err); !bytes.Equal(got, want) {
		t.Fatalf("%s differs", key)
	}
	for i := range 30 {
		from := random.Int64N(o.Size)
		if i%3 == 0 {
			from -= from % chunkSize
		}
		to := min(from+1+random.Int64N(1<<(i%21)), o.Size)
		var part filler
		if must(t, bucket.Get(t.Context(), o, from, to, &part)); !bytes.Equal(part, want[from:to]) {
			t.Fatalf("%s differs from %d to %d", key, from, to)
		}
	}
}

func TestBuckets(t *testing.T) {
	s := newStores(t)
	objects, _ := remotetest.NewObjectStore(t, s.Own, jetstream.ObjectStoreConfig{})
	for name, url := range map[string]string{"S3": remotetest.NewS3(t).Use(t).URL, "ObjectStore": objects} {
		t.Run(name, func(t *testing.T) {
			ctx, bucket, content, key := t.Context(), open(t, s, url), noise(1<<20+17), "a b/é+%20=?#.bin"
			must(t, WriteAll(ctx, bucket, key, content))
			checkRanges(t, bucket, key, content)
			old := stat(t, bucket, key)
			must(t, bucket.Copy(ctx, old, "copy", `{"n":1}`))
			must(t, bucket.Clear(ctx, "a b/"))
			if checkRanges(t, bucket, "copy", content); stat(t, bucket, "copy").Note != `{"n":1}` {
				t.Error("the note is lost")
			}
			old = stat(t, bucket, "copy")
			must(t, WriteAll(ctx, bucket, "copy", append([]byte("x"), content[1:]...)))
			fails(t, bucket.Get(ctx, old, 5, 200_000, io.Discard), dag.Replan, "changed or was removed")
			fails(t, bucket.Get(ctx, old, 0, old.Size, io.Discard), dag.Replan, "changed or was removed")

			var writers sync.WaitGroup
			for w := range 10 {
				writers.Go(func() {
					for i := w; i < 1010; i += 10 {
						if err := WriteAll(ctx, bucket, fmt.Sprintf("many/%04d", i), nil); err != nil {
							t.Error(err)
						}
					}
				})
			}
			writers.Wait()
			if listed, err := bucket.List(ctx, "many/"); err != nil || len(listed) != 1010 || listed[1009].Key != "many/1009" {
				t.Errorf("%d objects are listed: %v", len(listed), err)
			}
		})
	}
}

// paced takes turns with another reader, so that their chunks alternate.
type paced struct {
	io.Reader
	mine, theirs chan struct{}
}

func (p paced) Read(b []byte) (int, error) {
	<-p.mine
	defer func() { p.theirs <- struct{}{} }()
	return p.Reader.Read(b)
}

func TestObjectsOfOtherClients(t *testing.T) {
	s, ctx, content := newStores(t), t.Context(), noise(1<<20+17)
	url, store := remotetest.NewObjectStore(t, s.Own, jetstream.ObjectStoreConfig{})
	one, two := make(chan struct{}, 2), make(chan struct{}, 2)
	one <- struct{}{}
	var writers sync.WaitGroup
	for name, r := range map[string]io.Reader{
		"piped": iotest.HalfReader(bytes.NewReader(content)),
		"one":   paced{bytes.NewReader(content), one, two}, "two": paced{bytes.NewReader(content), two, one},
	} {
		writers.Go(func() {
			if _, err := store.Put(ctx, jetstream.ObjectMeta{Name: name}, r); err != nil {
				t.Error(err)
			}
		})
	}
	writers.Wait()
	info, err := store.GetInfo(ctx, "two")
	must(t, err)
	elsewhere, other := remotetest.NewObjectStore(t, s.Own, jetstream.ObjectStoreConfig{})
	_, err = other.AddLink(ctx, "link", info)
	must(t, err)
	bucket := open(t, s, url)
	checkRanges(t, bucket, "piped", content)
	checkRanges(t, bucket, "one", content)
	checkRanges(t, open(t, s, elsewhere), "link", content)

	must(t, WriteAll(ctx, bucket, "ours", content))
	must(t, bucket.Copy(ctx, stat(t, bucket, "ours"), "one", ""))
	if got, err := store.GetBytes(ctx, "one"); err != nil || !bytes.Equal(got, content) {
		t.Errorf("the library reads %d bytes: %v", len(got), err)
	}
	must(t, store.Delete(ctx, "piped"))
	if listed, err := bucket.List(ctx, "p"); err != nil || len(listed) > 0 {
		t.Errorf("got %v, %v", listed, err)
	}
}

func TestS3Errors(t *testing.T) {
	s3 := remotetest.NewS3(t).Use(t)
	list := func(url string) error {
		_, err := open(t, &Stores{}, url).List(t.Context(), "")
		return err
	}
	fails(t, list("s3://no-such-bucket"), dag.Fatal, `there is no bucket "no-such-bucket"`)

	bucket, content := open(t, &Stores{}, s3.URL), noise(100_000)
	must(t, WriteAll(t.Context(), bucket, "a", content))
	o := stat(t, bucket, "a")
	var cut atomic.Bool
	s3.Intercept.Store(new(func(w http.ResponseWriter, _ *http.Request) bool {
		if cut.Swap(true) {
			return false
		}
		w.Header().Set("Content-Length", "100000")
		w.Header().Set("ETag", o.Version)
		w.Header().Set("Last-Modified", time.Now().UTC().Format(http.TimeFormat))
		_, _ = w.Write(content[:30_000])
		return true
	}))
	var got filler
	if err := bucket.Get(t.Context(), o, 0, o.Size, &got); err != nil || !bytes.Equal(got, content) {
		t.Errorf("a broken response gives %d bytes: %v", len(got), err)
	}

	t.Setenv("AWS_ACCESS_KEY_ID", "unknown")
	fails(t, list(s3.URL), dag.Fatal, "refuses the worker's credentials")
	t.Setenv("AWS_ACCESS_KEY_ID", "")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "")
	fails(t, list(s3.URL), dag.Fatal, "the worker has no credentials")

	dir := t.TempDir()
	t.Setenv("AWS_CONFIG_FILE", filepath.Join(dir, "config"))
	must(t, os.WriteFile(os.Getenv("AWS_CONFIG_FILE"), []byte("[profile lake]\nendpoint_url = "+os.Getenv("AWS_ENDPOINT_URL_S3")+
		"\naws_access_key_id = sluice-test\naws_secret_access_key = sluice-test-secret\n"), 0o600))
	t.Setenv("AWS_PROFILE", "lake")
	if awsProfile()["endpoint_url"] != os.Getenv("AWS_ENDPOINT_URL_S3") {
		t.Errorf("the profile is %v", awsProfile())
	}
	must(t, list(s3.URL))

	s3.Intercept.Store(new(func(http.ResponseWriter, *http.Request) bool { panic(http.ErrAbortHandler) }))
	fails(t, list(s3.URL), dag.Errored, "cannot reach 127.0.0.1")
}

func TestInstanceMetadataCanBeDisabled(t *testing.T) {
	remotetest.NewS3(t).Use(t)
	isRole := func(p credentials.Provider) bool { _, ok := p.(*credentials.IAM); return ok }
	if slices.ContainsFunc(credentialProviders(), isRole) {
		t.Error("the instance would be asked for credentials")
	}
}

// sequences reads a range.
func sequences(tb testing.TB, s *Stores, r Range) (seqs []uint64, err error) {
	tb.Helper()
	err = s.Read(tb.Context(), r, func(m *Message) error {
		seqs = append(seqs, m.Seq)
		return nil
	})
	return seqs, err
}

func TestStreamsAreReadWithoutDisturbingThem(t *testing.T) {
	s, ctx := newStores(t), t.Context()
	for name, config := range map[string]jetstream.StreamConfig{
		"LIMITS": {}, "QUEUE": {Retention: jetstream.WorkQueuePolicy}, "INTEREST": {Retention: jetstream.InterestPolicy}, "FULL": {MaxConsumers: 1},
	} {
		config.Name = name
		stream, prefix := remotetest.NewStream(t, s.Own, config), strings.ToLower(name)
		own, err := stream.CreateConsumer(ctx, jetstream.ConsumerConfig{Durable: "own"})
		must(t, err)
		for i := range 8 {
			// An empty message with a status is what the server's own notices look like.
			_, err := s.Own.JS.PublishMsg(ctx, &nats.Msg{Subject: fmt.Sprint(prefix, ".", i%2), Header: nats.Header{"Status": {"503"}}})
			must(t, err)
		}
		timeOf := func(seq uint64) time.Time {
			m, err := stream.GetMsg(ctx, seq)
			must(t, err)
			return m.Time
		}
		since, until := timeOf(3), timeOf(7)
		must(t, errors.Join(stream.DeleteMsg(ctx, 3), stream.DeleteMsg(ctx, 8)))
		for want, selection := range map[string]Selection{
			"[1 2 4 5 6 7]": {}, "[2 4 6]": {Subject: "*.1"}, "[4 5 6]": {Since: since, Until: until}, "[]": {Since: time.Now()},
		} {
			if selection.Stream = name; selection.Subject != "" {
				selection.Subject = prefix + ".1"
			}
			r, err := s.Select(ctx, selection)
			must(t, err)
			if got, err := sequences(t, s, r); err != nil || fmt.Sprint(got) != want {
				t.Errorf("%+v gives %v, want %s: %v", selection, got, want, err)
			}
		}
		info, err := stream.Info(ctx)
		must(t, err)
		if consumer, err := own.Info(ctx); err != nil || consumer.NumPending != 6 || info.State.Msgs != 6 || info.State.Consumers != 1 {
			t.Errorf("%s was disturbed: %+v, %v", name, info.State, err)
		}
	}
}

func TestARangeThatAgesOutIsAnError(t *testing.T) {
	s, ctx := newStores(t), t.Context()
	config := jetstream.StreamConfig{Name: "S", MaxMsgs: 40_000}
	remotetest.NewStream(t, s.Own, config)
	remotetest.Publish(t, s.Own, "s.x", make([]string, 40_000)...)
	r, err := s.Select(ctx, Selection{Stream: "S"})
	must(t, err)
	count := 0
	must(t, s.Read(ctx, r, func(m *Message) error {
		if count++; m.Seq == 20_000 {
			remotetest.Publish(t, s.Own, "s.x", "pushes out one that was read")
			must(t, s.Own.Conn.ForceReconnect())
		}
		return nil
	}))
	if count != 40_000 {
		t.Errorf("%d messages were read across a reconnection", count)
	}
	_, err = sequences(t, s, r)
	fails(t, err, dag.Fatal, "aged out")

	for subject, possible := range map[string]bool{"s": false, "t.>": false, "*.y.z": true, "s.*": true} {
		if _, err := s.Select(ctx, Selection{Stream: "S", Subject: subject, Since: time.Now()}); (err == nil) != possible {
			t.Errorf("%s: %v", subject, err)
		}
	}

	must(t, s.Own.JS.DeleteStream(ctx, "S"))
	_, err = sequences(t, s, r)
	fails(t, err, dag.Fatal, `there is no stream "S"`)
	remotetest.NewStream(t, s.Own, config)
	_, err = sequences(t, s, r)
	fails(t, err, dag.Fatal, "deleted and made again")
}

func TestChunksGoWithTheLastOfTwoCopiesRemovedAtOnce(t *testing.T) {
	s, ctx := newStores(t), t.Context()
	url, _ := remotetest.NewObjectStore(t, s.Own, jetstream.ObjectStoreConfig{})
	bucket := open(t, s, url)
	stream, err := s.Own.JS.Stream(ctx, "OBJ_"+strings.TrimPrefix(url, "object://"))
	must(t, err)
	for round := range 20 {
		must(t, WriteAll(ctx, bucket, "first", noise(10)))
		must(t, bucket.Copy(ctx, stat(t, bucket, "first"), "second", ""))
		var removals errgroup.Group
		for _, key := range []string{"first", "second"} {
			removals.Go(func() error { return bucket.Clear(ctx, key) })
		}
		must(t, removals.Wait())
		info, err := stream.Info(ctx)
		if must(t, err); info.State.Msgs != 0 {
			t.Fatalf("round %d leaves %d messages", round, info.State.Msgs)
		}
	}
}

func TestObjectStoredDuringItsKeysRemovalKeepsItsDescription(t *testing.T) {
	s, ctx, content := newStores(t), t.Context(), noise(chunkSize+1)
	url, _ := remotetest.NewObjectStore(t, s.Own, jetstream.ObjectStoreConfig{})
	store := open(t, s, url).(*objectStore)
	must(t, WriteAll(ctx, store, "key", noise(10)))
	doomed, shared, err := store.condemn(ctx, func(string) bool { return true })
	must(t, err)
	must(t, WriteAll(ctx, store, "key", content))
	must(t, store.erase(ctx, doomed, shared))
	checkRanges(t, store, "key", content)

	must(t, store.Clear(ctx, ""))
	info, err := store.Info(ctx)
	if must(t, err); info.State.Msgs != 0 {
		t.Errorf("%d messages are left", info.State.Msgs)
	}
}

// meddled is a bucket that changes once, just before an object is read.
type meddled struct {
	Bucket
	change func()
}

func (m meddled) Get(ctx context.Context, o Object, from, to int64, w io.Writer) error {
	m.change()
	return m.Bucket.Get(ctx, o, from, to, w)
}

func TestSmallObjectIsReadAgainIfItChanges(t *testing.T) {
	s := newStores(t)
	objects, _ := remotetest.NewObjectStore(t, s.Own, jetstream.ObjectStoreConfig{})
	for name, url := range map[string]string{"S3": remotetest.NewS3(t).Use(t).URL, "ObjectStore": objects} {
		t.Run(name, func(t *testing.T) {
			ctx, bucket := t.Context(), open(t, s, url)
			for want, change := range map[string]func(){
				"new": func() { must(t, WriteAll(ctx, bucket, "key", []byte("new"))) },
				"":    func() { must(t, bucket.Remove(ctx, Object{Key: "key"})) },
			} {
				must(t, WriteAll(ctx, bucket, "key", []byte("old")))
				if got, err := ReadAll(ctx, meddled{bucket, sync.OnceFunc(change)}, "key"); err != nil || string(got) != want {
					t.Errorf("got %q, %v, want %q", got, err, want)
				}
			}
		})
	}
}
