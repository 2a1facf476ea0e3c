package write

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/bus"
	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/internal/bustest"
	"github.com/sluice/sluice/internal/job"
	"github.com/sluice/sluice/internal/remote"
	"github.com/sluice/sluice/internal/remote/remotetest"
	"github.com/sluice/sluice/tracker"
)

// far is a fixture with a bucket at url.
type far struct {
	*fixture
	env    Env
	bus    *bus.Bus
	url    string
	bucket remote.Bucket
}

func setupFar(t *testing.T) *far {
	t.Helper()
	f := &far{fixture: setup(t)}
	f.bus, _ = bustest.Start(t)
	f.env = Env{Remote: &remote.Stores{Own: f.bus}, Scratch: t.TempDir()}
	return f
}

func (f *far) use(url string) *far {
	f.Helper()
	at, _ := remote.Parse(url)
	var err error
	f.url = url
	f.bucket, err = f.env.Remote.Bucket(f.Context(), at)
	f.must(err)
	return f
}

func inEachStore(t *testing.T, test func(*far)) {
	t.Helper()
	t.Run("S3", func(t *testing.T) { test(setupFar(t).use(remotetest.NewS3(t).Use(t).URL)) })
	t.Run("ObjectStore", func(t *testing.T) {
		f := setupFar(t)
		url, _ := remotetest.NewObjectStore(t, f.bus, jetstream.ObjectStoreConfig{})
		test(f.use(url))
		// Every chunk belongs to an object.
		stream, err := f.bus.JS.Stream(t.Context(), "OBJ_"+strings.TrimPrefix(url, "object://"))
		f.must(err)
		objects, err := f.bucket.List(t.Context(), "")
		f.must(err)
		left := int(stream.CachedInfo().State.Msgs)
		for _, o := range objects {
			left -= 1 + o.Chunks.Count
		}
		if left != 0 {
			t.Errorf("%d messages belong to no object", left)
		}
	})
}

// try stages a partition for each query, at a path below the bucket.
func (f *far) try(op job.Write, queries ...string) (p pending, err error) {
	f.Helper()
	if !strings.Contains(op.Path, "://") {
		op.Path = f.url + "/" + op.Path
	}
	columns, err := f.db.Describe(f.Context(), queries[0])
	f.must(err)
	if p.Target, err = Plan(&job.Step{ID: "write", Op: &op}, columns, job.Submission{Scope: rand.Text(), Salt: f.salt}); err != nil {
		return p, err
	}
	if err := p.In(f.env).Check(f.Context()); err != nil || p.Done != nil {
		return p, err
	}
	for i, query := range queries {
		f.attempt++
		staged, err := p.In(f.env).Stage(f.Context(), f.db, query, dag.TaskRef{Partition: i, Attempt: tracker.AttemptID{Term: 1, Serial: f.attempt}})
		if err != nil {
			return p, err
		}
		p.payloads = append(p.payloads, staged.Payload)
	}
	return p, nil
}

func (f *far) staged(op job.Write, queries ...string) pending {
	f.Helper()
	p, err := f.try(op, queries...)
	f.must(err)
	return p
}

func (f *far) finish(p pending) error {
	_, err := p.In(f.env).Commit(f.Context(), p.payloads)
	return err
}

// holds checks the bucket: each key's folder and lines after the header, or its
// name if it is no part.
func (f *far) holds(want string) {
	f.Helper()
	if got := f.contents(); got != want {
		f.Errorf("the bucket holds %q, want %q", got, want)
	}
}

func (f *far) contents() string {
	f.Helper()
	objects, err := f.bucket.List(f.Context(), "")
	f.must(err)
	var items []string
	for _, o := range objects {
		item := o.Key
		if strings.HasSuffix(o.Key, ".csv") {
			text, err := remote.ReadAll(f.Context(), f.bucket, o.Key)
			f.must(err)
			item = filepath.Dir(o.Key) + ":" + strings.Join(strings.Fields(string(text))[1:], ",")
		}
		items = append(items, item)
	}
	return strings.Join(items, " ")
}

func csvTo(path string, mode job.WriteMode, keys ...string) job.Write {
	return job.Write{Path: path, Format: job.CSV, Mode: mode, PartitionBy: keys}
}

func TestBucketModes(t *testing.T) {
	inEachStore(t, func(f *far) {
		first, rival := f.staged(csvTo("t", job.ErrorIfExists), "SELECT 1 AS v", "SELECT 2 AS v"), f.staged(csvTo("t", job.ErrorIfExists), "SELECT 0 AS v")
		f.must(f.finish(first))
		f.must(f.finish(first))
		f.refused(f.finish(rival), "already exists")
		f.holds("t/_SUCCESS t:1 t:2")
		f.must(f.finish(f.staged(csvTo("t", job.Append), "SELECT 3 AS v")))
		f.holds("t/_SUCCESS t:1 t:2 t:3")
		f.must(f.finish(f.staged(csvTo("t/", job.Overwrite), "SELECT 4 AS v")))
		f.must(f.staged(csvTo("t", job.Append), "SELECT 5 AS v").In(f.env).Discard(f.Context()))
		f.holds("t/_SUCCESS t:4")

		f.must(f.finish(f.staged(csvTo("t", job.Overwrite), "SELECT 1 AS v WHERE false")))
		f.holds("t/_SUCCESS t:")
		f.must(remote.WriteAll(f.Context(), f.bucket, "t/notes.md", nil))
		_, err := f.try(csvTo("t", job.Overwrite), "SELECT 1 AS v")
		f.refused(err, "it holds notes.md")
		f.must(f.bucket.Clear(f.Context(), "t/"))

		f.must(f.finish(f.staged(csvTo("p", job.Overwrite, "k"), "SELECT range AS v, range AS k FROM range(2)")))
		f.must(f.finish(f.staged(csvTo("p", job.Overwrite, "k"), "SELECT 7 AS v, 1 AS k")))
		f.must(f.finish(f.staged(csvTo("p", job.Overwrite, "k"), "SELECT 7 AS v, 1 AS k WHERE false")))
		f.holds("p/_SUCCESS p/k=0:0 p/k=1:7")
	})
}

func TestBucketKeepsNewerOutputAndSparesRetries(t *testing.T) {
	inEachStore(t, func(f *far) {
		for _, path := range []string{"t", "u/one.csv"} {
			stale := f.staged(csvTo(path, job.Overwrite), "SELECT 1 AS v")
			f.salt = "first"
			f.must(f.finish(f.staged(csvTo(path, job.Overwrite), "SELECT 2 AS v")))
			f.must(f.finish(stale))
			f.must(f.finish(stale))
			if done := f.staged(csvTo(path, job.Overwrite), "SELECT 3 AS v").Done; done == nil || done.Rows != 1 {
				f.Errorf("a retry finds %v at %s", done, path)
			}
			f.salt = ""
		}
		f.holds("t/_SUCCESS t:2 u:2")
	})
}

func TestBucketCommitsTakeTurns(t *testing.T) {
	inEachStore(t, func(f *far) {
		var writes []pending
		for i := range 4 {
			writes = append(writes, f.staged(csvTo("t", job.Overwrite), fmt.Sprint("SELECT ", i, " AS v"), fmt.Sprint("SELECT ", i, " AS v")))
		}
		errs := make([]error, 2*len(writes))
		var all sync.WaitGroup
		for i := range errs {
			all.Go(func() { errs[i] = f.finish(writes[i/2]) })
		}
		all.Wait()
		f.must(errors.Join(errs...))
		f.holds("t/_SUCCESS t:3 t:3")
	})
}

// dying is a bucket to a process that dies after some changes.
type dying struct {
	remote.Bucket
	left *atomic.Int64
}

var errDead = errors.New("dead")

func (d dying) change(do func() error) error {
	if d.left.Add(-1) < 0 {
		return errDead
	}
	return do()
}

func (d dying) Put(ctx context.Context, key string, content io.ReaderAt, size int64) error {
	return d.change(func() error { return d.Bucket.Put(ctx, key, content, size) })
}

func (d dying) Copy(ctx context.Context, o remote.Object, key, note string) error {
	return d.change(func() error { return d.Bucket.Copy(ctx, o, key, note) })
}

func (d dying) Remove(ctx context.Context, objects ...remote.Object) error {
	return d.change(func() error { return d.Bucket.Remove(ctx, objects...) })
}

func (d dying) Clear(ctx context.Context, prefix string) error {
	return d.change(func() error { return d.Bucket.Clear(ctx, prefix) })
}

func TestBucketCommitSurvivesDeathAtEveryPoint(t *testing.T) {
	inEachStore(t, func(f *far) {
		for changes, err := int64(0), errDead; err != nil; changes++ {
			f.must(f.bucket.Clear(f.Context(), "t/"))
			f.must(f.finish(f.staged(csvTo("t", job.Overwrite), "SELECT 0 AS v")))
			p := f.staged(csvTo("t", job.Overwrite), "SELECT 1 AS v", "SELECT 2 AS v")
			doomed, left := p.In(f.env).(*inBucket), new(atomic.Int64)
			left.Store(changes)
			doomed.bucket = dying{f.bucket, left}
			_, err = doomed.Commit(f.Context(), p.payloads)
			if _, parts, marked := strings.Cut(f.contents(), "t/_SUCCESS "); marked && parts != "t:0" && parts != "t:1 t:2" {
				f.Errorf("after %d changes, %s looks complete", changes, parts)
			}
			f.must(f.bucket.Clear(f.Context(), doomed.turnPrefix())) // as time would
			// Another job finds the old rows or the new, and the retry still does its work.
			f.must(f.finish(f.staged(csvTo("t", job.Append), "SELECT 3 AS v")))
			if _, parts, _ := strings.Cut(f.contents(), "t/_SUCCESS "); parts != "t:0 t:3" && parts != "t:1 t:2 t:3" {
				f.Errorf("after %d changes, an append gives %s", changes, parts)
			}
			f.must(f.finish(p))
			f.holds("t/_SUCCESS t:1 t:2 t:3")
		}
	})
}

func TestAStalledCommitLosesItsTurn(t *testing.T) {
	f := setupFar(t)
	url, _ := remotetest.NewObjectStore(t, f.bus, jetstream.ObjectStoreConfig{})
	f.use(url)
	left := new(atomic.Int64)
	left.Store(2) // enough to take the turn, but not to keep it
	f.must(inTurn(t.Context(), dying{f.bucket, left}, "turn-", 300*time.Millisecond, func(stalled *turn) error {
		return inTurn(t.Context(), f.bucket, "turn-", 300*time.Millisecond, func(*turn) error {
			if err := stalled.Remove(t.Context()); !errors.Is(err, errTurnLost) {
				t.Errorf("two commits have the turn: %v", err)
			}
			return nil
		})
	}))
	f.holds("")
}

func TestS3LeavesNoUploadUnfinished(t *testing.T) {
	s3 := remotetest.NewS3(t).Use(t)
	f := setupFar(t).use(s3.URL)
	var parts atomic.Int64
	s3.Intercept.Store(new(func(_ http.ResponseWriter, r *http.Request) bool {
		if r.URL.Query().Has("partNumber") {
			parts.Add(1)
		}
		return false
	}))
	p := f.staged(job.Write{Path: "big.txt"}, "SELECT repeat('x', 1023) FROM range(17 * 1024)")
	_, err := s3.Client.NewMultipartUpload(t.Context(), s3.Bucket, p.In(f.env).(*inBucket).staging+"1.9/dead", minio.PutObjectOptions{})
	f.must(err)
	f.must(f.finish(p))
	f.holds("big.txt")
	if o, err := f.bucket.Stat(t.Context(), "big.txt"); err != nil || o.Size != 17<<20 || parts.Load() != 2 || s3.Uploads(t) != 0 {
		t.Errorf("%+v in %d parts leaves %d uploads: %v", o, parts.Load(), s3.Uploads(t), err)
	}
	if left, _ := os.ReadDir(f.env.Scratch); len(left) > 0 {
		t.Errorf("scratch holds %v", left)
	}
}

func TestS3RefusalInMidCommitRestoresTheOldOutput(t *testing.T) {
	s3 := remotetest.NewS3(t).Use(t)
	f := setupFar(t).use(s3.URL)
	f.must(f.finish(f.staged(csvTo("t", job.Overwrite), "SELECT 0 AS v")))
	s3.Intercept.Store(new(func(w http.ResponseWriter, r *http.Request) bool {
		refuse := strings.Contains(r.Header.Get("X-Amz-Copy-Source"), "part-000001")
		if refuse {
			remotetest.Refuse(w, http.StatusForbidden, "AccessDenied")
		}
		return refuse
	}))
	f.refused(f.finish(f.staged(csvTo("t", job.Overwrite), "SELECT 1 AS v", "SELECT 2 AS v")), "refuses the worker's credentials (AccessDenied)")
	f.holds("t/_SUCCESS t:0")
}

func TestS3RefusesAWriteBeforeItsWork(t *testing.T) {
	s3 := remotetest.NewS3(t).Use(t)
	f := setupFar(t).use(s3.URL)
	for _, path := range []string{"s3://no-such-bucket/t", "s3://no-such-bucket/t.csv"} {
		_, err := f.try(job.Write{Path: path}, "SELECT 1")
		f.refused(err, `there is no bucket "no-such-bucket"`)
	}
	s3.Intercept.Store(new(func(w http.ResponseWriter, r *http.Request) bool {
		if r.URL.Query().Has("delete") {
			remotetest.Refuse(w, http.StatusForbidden, "AccessDenied")
		}
		return r.URL.Query().Has("delete")
	}))
	_, err := f.try(job.Write{Path: "t"}, "SELECT 1")
	f.refused(err, "AccessDenied")
	f.holds("")
}

func TestAFullObjectStoreKeepsNothing(t *testing.T) {
	f := setupFar(t)
	url, store := remotetest.NewObjectStore(t, f.bus, jetstream.ObjectStoreConfig{MaxBytes: 500_000})
	_, err := f.use(url).try(csvTo("t", job.Overwrite), "FROM range(200000)")
	f.refused(err, "the bucket is full")
	if status, err := store.Status(t.Context()); err != nil || status.Size() != 0 {
		t.Errorf("%d bytes are left: %v", status.Size(), err)
	}
}

// received gives the data of a stream's messages.
func (f *far) received(name string) (rows []string) {
	f.Helper()
	messages, err := f.env.Remote.Select(f.Context(), remote.Selection{Stream: name})
	f.must(err)
	f.must(f.env.Remote.Read(f.Context(), messages, func(m *remote.Message) error {
		rows = append(rows, string(m.Data))
		return nil
	}))
	return rows
}

func (f *far) outboxHolds(n int) {
	f.Helper()
	outbox, err := f.env.Remote.Outbox(f.Context())
	f.must(err)
	if objects, err := outbox.List(f.Context(), ""); err != nil || len(objects) != n {
		f.Errorf("the outbox holds %v: %v", objects, err)
	}
}

func TestAFullStreamIsResumedWithoutDuplicates(t *testing.T) {
	f, to := setupFar(t), job.Write{Path: "nats://out.rows.csv"}
	config := jetstream.StreamConfig{
		Name: "OUT", Subjects: []string{"out.>"}, Storage: jetstream.MemoryStorage,
		Discard: jetstream.DiscardNew, MaxBytes: 500_000, Duplicates: 100 * time.Millisecond,
	}
	remotetest.NewStream(t, f.bus, config)
	f.refused(f.finish(f.staged(to, "SELECT repeat('x', 1000) AS v FROM range(1000)")), "the stream OUT is full")
	f.outboxHolds(0)

	f.salt = "first"
	f.refused(f.finish(f.staged(to, "SELECT range AS v FROM range(6000)", "SELECT range AS v FROM range(6000, 10000)")), "of 10000 rows are published")
	// The server has forgotten the ids once it takes a repeated one.
	for duplicate, seen := true, false; duplicate || !seen; {
		config.MaxBytes = -1
		_, err := f.bus.JS.UpdateStream(t.Context(), config)
		f.must(err)
		ack, err := f.bus.JS.Publish(t.Context(), "out.probe", nil, jetstream.WithMsgID("probe"))
		f.must(err)
		duplicate, seen = ack.Duplicate, seen || ack.Duplicate
	}
	retry := f.staged(to, "SELECT -range AS v FROM range(10000)")
	f.must(f.finish(retry))
	f.must(f.finish(retry))
	next := 0
	for _, row := range f.received("OUT") {
		if row == fmt.Sprintf(`{"v":%d}`, next) {
			next++
		} else if row != "" {
			t.Fatalf("%s comes in place of row %d", row, next)
		}
	}
	if done := f.staged(to, "SELECT 1").Done; next != 10000 || done == nil || done.Rows != 10000 {
		t.Errorf("%d rows were published, and another retry finds %v", next, done)
	}
	f.outboxHolds(1)
}

func TestPlainSubscribers(t *testing.T) {
	f, to := setupFar(t), job.Write{Path: "nats://alerts"}
	f.refused(f.finish(f.staged(to, "SELECT 1 AS v")), "no stream and no subscriber")
	f.outboxHolds(0)
	f.must(f.finish(f.staged(to, "SELECT 1 AS v WHERE false")))
	_, err := f.try(to, "SELECT repeat('x', 9000000) AS v")
	f.refused(err, "too large for a message")

	subscription, err := f.bus.Conn.SubscribeSync("alerts")
	f.must(err)
	p := f.staged(to, "SELECT range AS v FROM range(3)")
	f.must(f.finish(p))
	f.must(f.finish(p))
	if n, _, _ := subscription.Pending(); n != 3 {
		t.Errorf("%d messages came", n)
	}
	if m, err := subscription.NextMsg(0); err != nil || string(m.Data) != `{"v":0}` || m.Header.Get(jetstream.MsgIDHeader) != "sluice-"+p.ID+"-0" {
		t.Errorf("got %+v, %v", m, err)
	}
}

func TestMessagesAreStandardJSON(t *testing.T) {
	f, to := setupFar(t), job.Write{Path: "nats://readings"}
	remotetest.NewStream(t, f.bus, jetstream.StreamConfig{Name: "READINGS", Subjects: []string{"readings"}, Storage: jetstream.MemoryStorage})
	f.must(f.finish(f.staged(to, `SELECT 'nan'::DOUBLE AS v, ['inf'::FLOAT, '-inf'::FLOAT] AS l, 'NaN "Infinity' AS "NaN"`)))
	const want = `{"v":"NaN","l":["Infinity","-Infinity"],"NaN":"NaN \"Infinity"}`
	if got := f.received("READINGS"); len(got) != 1 || got[0] != want {
		t.Errorf("got %q", got)
	}

	// This row is too large only once it has its quotes.
	_, err := f.try(to, fmt.Sprintf("SELECT list('nan'::DOUBLE) AS v FROM range(%d)", f.bus.Conn.MaxPayload()/5))
	f.refused(err, "too large for a message")
}
