package bus

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// ErrNameTaken says that another process is the listener of that name.
var ErrNameTaken = errors.New("another listener is running under this name")

var listenerNamePattern = regexp.MustCompile(`^[\w-]{1,100}$`)

// listenerBucket holds a [ListenerRecord] under each listener's name.
func (n Names) listenerBucket() string { return string(n) + "-listeners" }

// holders is how the subjects start on which named listeners answer.
func (n Names) holders() string { return n.subject("listeners.") }

// ListenerRecord is what NATS keeps for a named listener, as JSON.
type ListenerRecord struct {
	Position EventPosition `json:"position"`
	// Dropped counts all the events that the listener was told it had missed.
	Dropped uint64 `json:"dropped"`
	// Holder is a subject on which the last process to have the name answers
	// while it runs. So a killed one frees the name at once, with no lease.
	Holder string `json:"holder"`
}

// Bookmark is a claim on a listener's name. It is not safe for concurrent use.
type Bookmark struct {
	// Record is as last stored.
	Record   ListenerRecord
	bus      *Bus
	name     string
	bucket   jetstream.KeyValue
	revision uint64
	alive    *nats.Subscription
}

// ClaimBookmark takes a listener's name, or returns ErrNameTaken if its holder
// still answers.
func (b *Bus) ClaimBookmark(ctx context.Context, name string) (*Bookmark, error) {
	if !listenerNamePattern.MatchString(name) {
		return nil, fmt.Errorf("listener name %.110q must be 1 to 100 letters, digits, - or _", name)
	}
	alive, err := b.Conn.Subscribe(b.Names.holders()+rand.Text(), func(ping *nats.Msg) {
		_ = ping.Respond(nil) // if this is lost, so is the name
	})
	if err != nil {
		return nil, err
	}
	m := &Bookmark{bus: b, name: name, alive: alive}
	if err := b.Retry(ctx, "claim the listener's name", m.claim); err != nil {
		m.Release()
		return nil, fmt.Errorf("listener %q: %w", name, err)
	}
	return m, nil
}

func (m *Bookmark) claim(ctx context.Context) error {
	bucket, err := m.bus.JS.KeyValue(ctx, m.bus.Names.listenerBucket())
	if err != nil {
		return m.bus.notProvisioned(err)
	}
	m.bucket = bucket
	if err := m.load(ctx); err != nil {
		return err
	}
	if holder := m.Record.Holder; strings.HasPrefix(holder, m.bus.Names.holders()) && holder != m.alive.Subject {
		ping, cancel := context.WithTimeout(ctx, requestTimeout)
		defer cancel()
		if _, err := m.bus.Conn.RequestWithContext(ping, holder, nil); err == nil {
			return Permanent(ErrNameTaken)
		}
	}
	return m.store(ctx, m.Record)
}

func (m *Bookmark) load(ctx context.Context) error {
	entry, err := m.bucket.Get(ctx, m.name)
	if errors.Is(err, jetstream.ErrKeyNotFound) {
		m.Record, m.revision = ListenerRecord{}, 0
		return nil
	}
	if err != nil {
		return err
	}
	m.revision = entry.Revision()
	if err := json.Unmarshal(entry.Value(), &m.Record); err != nil {
		return Permanent(fmt.Errorf("its entry in bucket %s is damaged, so delete that: %w", m.bucket.Bucket(), err))
	}
	return nil
}

func (m *Bookmark) store(ctx context.Context, r ListenerRecord) error {
	r.Holder = m.alive.Subject
	value, err := json.Marshal(r)
	if err != nil {
		return Permanent(err)
	}
	var revision uint64
	if m.revision == 0 {
		revision, err = m.bucket.Create(ctx, m.name, value)
	} else {
		revision, err = m.bucket.Update(ctx, m.name, value, m.revision)
	}
	if err == nil {
		m.Record, m.revision = r, revision
	}
	return err
}

// Save stores the listener's progress. It returns ErrNameTaken if another
// process took the name while this one was frozen or cut off.
func (m *Bookmark) Save(ctx context.Context, at EventPosition, dropped uint64) error {
	r := ListenerRecord{Position: at, Dropped: dropped}
	return m.bus.Retry(ctx, "store the listener's position", func(ctx context.Context) error {
		if m.store(ctx, r) == nil {
			return nil
		}
		// The write may have been stored after all, or the bucket may be gone.
		if err := m.claim(ctx); err != nil {
			return err
		}
		return m.store(ctx, r)
	})
}

// Release frees the name.
func (m *Bookmark) Release() {
	_ = m.alive.Unsubscribe() // fails only on a closed connection
	_ = m.bus.Conn.FlushTimeout(100 * time.Millisecond)
}

// Listeners gives the record of every named listener, running or not.
func (b *Bus) Listeners(ctx context.Context) (map[string]ListenerRecord, error) {
	records := map[string]ListenerRecord{}
	bucket, err := b.JS.KeyValue(ctx, b.Names.listenerBucket())
	if err != nil {
		return nil, b.notProvisioned(err)
	}
	watcher, err := bucket.WatchAll(ctx, jetstream.IgnoreDeletes())
	if err != nil {
		return nil, err
	}
	defer func() { _ = watcher.Stop() }() // otherwise its consumer expires
	for entry := range watcher.Updates() {
		if entry == nil {
			return records, nil
		}
		var r ListenerRecord
		if json.Unmarshal(entry.Value(), &r) == nil {
			records[entry.Key()] = r
		}
	}
	return nil, fmt.Errorf("list the listeners: %w", context.Cause(ctx))
}
