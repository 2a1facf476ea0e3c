package bus

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// DuplicateWindow is how long a Nats-Msg-Id makes a repeated submission harmless.
const DuplicateWindow = 2 * time.Minute

const identityKey = "sluice.identity"

// Storage shapes an installation's streams and buckets.
type Storage struct {
	Replicas int
	// InMemory suits an installation that lives as long as one process.
	InMemory bool
	// Lease is how long a leader may be silent before another takes over.
	Lease time.Duration
	// JobAge is how long status, results and logs are kept.
	JobAge, EventAge     time.Duration
	EventBytes, LogBytes int64
}

// Provision creates the streams and buckets, or brings their settings up to
// date. It returns the identity of the log, which changes only if the log is lost.
func (b *Bus) Provision(ctx context.Context, s Storage) (identity string, err error) {
	err = b.Retry(ctx, "set up streams", func(ctx context.Context) error {
		identity, err = b.provision(ctx, s)
		if refusal, ok := errors.AsType[*jetstream.APIError](err); ok && !passing[refusal.ErrorCode] {
			return Permanent(fmt.Errorf("set up streams: %w", err))
		}
		return err
	})
	return identity, err
}

// passing holds the refusals of a cluster that is still forming, or of a race
// with another scheduler.
var passing = map[jetstream.ErrorCode]bool{
	10005:                                  true, // no suitable peers
	10008:                                  true, // temporarily unavailable
	10118:                                  true, // stream is offline
	jetstream.JSErrCodeStreamNameInUse:     true,
	jetstream.JSErrCodeJetStreamNotEnabled: true, // also what a server without a leader says
}

func (b *Bus) provision(ctx context.Context, s Storage) (string, error) {
	n, storage := b.Names, jetstream.FileStorage
	if s.InMemory {
		storage = jetstream.MemoryStorage
	}
	identity, err := b.identity(ctx)
	if err != nil {
		return "", err
	}
	for _, stream := range []jetstream.StreamConfig{
		{Name: n.EventStream(), Subjects: []string{n.Events()}, MaxAge: s.EventAge, MaxBytes: s.EventBytes},
		{Name: n.outputStream(), Subjects: []string{n.output("*")}, MaxAge: s.JobAge, MaxBytes: s.LogBytes},
		// Schedules need roll-ups, with which a publisher could erase the log if they lived there.
		{Name: n.scheduleStream(), Subjects: []string{n.schedule("*"), n.due("*")}, MaxMsgsPerSubject: 1, AllowMsgSchedules: true, AllowRollup: true},
	} {
		stream.Storage, stream.Replicas = storage, s.Replicas
		if _, err := b.JS.CreateOrUpdateStream(ctx, stream); err != nil {
			return "", err
		}
	}
	announce := &jetstream.RePublish{Source: "$KV." + n.StatusBucket() + ".*", Destination: n.status("{{wildcard(1)}}")}
	for _, bucket := range []jetstream.KeyValueConfig{
		{Bucket: n.StatusBucket(), TTL: s.JobAge, RePublish: announce},
		{Bucket: n.leaseBucket(), TTL: s.Lease},
		{Bucket: n.listenerBucket()},
	} {
		bucket.Storage, bucket.Replicas = storage, s.Replicas
		if _, err := b.JS.CreateOrUpdateKeyValue(ctx, bucket); err != nil {
			return "", err
		}
	}
	for _, bucket := range []jetstream.ObjectStoreConfig{{Bucket: n.ObjectBucket()}, {Bucket: n.resultBucket(), TTL: s.JobAge}} {
		bucket.Storage, bucket.Replicas = storage, s.Replicas
		if _, err := b.JS.CreateOrUpdateObjectStore(ctx, bucket); err != nil {
			return "", err
		}
	}
	if err := b.provisionData(ctx, s); err != nil {
		return "", err
	}
	// The log comes last: once a submission is accepted, all the rest exists.
	log := jetstream.StreamConfig{
		Name:       n.LogStream(),
		Subjects:   []string{n.Submit(), n.Cancel(), n.report(), n.epoch(), n.verdict(), n.snapshot()},
		Storage:    storage,
		Replicas:   s.Replicas,
		Discard:    jetstream.DiscardNew,
		Duplicates: DuplicateWindow,
		Metadata:   map[string]string{identityKey: identity},
	}
	if identity != "" {
		_, err = b.JS.UpdateStream(ctx, log)
		return identity, err
	}
	if log.FirstSeq, err = b.firstUnusedSeq(ctx); err != nil {
		return "", err
	}
	// Create, unlike update, fails for the loser of a race to choose the identity.
	identity = strings.ToLower(rand.Text()[:10])
	log.Metadata[identityKey] = identity
	_, err = b.JS.CreateStream(ctx, log)
	return identity, err
}

// firstUnusedSeq is where a new log starts. Statuses and events may have outlived
// an old one, and must not be taken for those of a new job or of a later term.
func (b *Bus) firstUnusedSeq(ctx context.Context) (uint64, error) {
	var used uint64
	ids, err := b.JobIDs(ctx)
	if err != nil {
		return 0, err
	}
	if len(ids) > 0 {
		used = uint64(ids[0])
	}
	msg, err := b.last(ctx, b.Names.EventStream(), b.Names.Events())
	if batch := new(EventBatch); msg != nil && Unmarshal(msg.Data, batch) == nil {
		used = max(used, batch.Term, batch.Covers.Fact)
	}
	if used == 0 {
		return 0, err // the default
	}
	return used + 1, err
}

// ErrLogLost says that the log was deleted, or that NATS came back without it.
var ErrLogLost = errors.New("the log is gone")

// GuardLog returns ErrLogLost once the log with an identity is no longer there, or
// nil when ctx ends.
func (b *Bus) GuardLog(ctx context.Context, identity string) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(time.Second):
		}
		if current, err := b.identity(ctx); err == nil && current != identity {
			return ErrLogLost
		}
	}
}

// identity is empty if there is no log yet.
func (b *Bus) identity(ctx context.Context) (string, error) {
	log, err := b.JS.Stream(ctx, b.Names.LogStream())
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return "", nil
	}
	if err != nil {
		return "", err
	}
	identity := log.CachedInfo().Config.Metadata[identityKey]
	if identity == "" {
		return "", Permanent(fmt.Errorf("stream %s was not made by Sluice: choose another nats.prefix", b.Names.LogStream()))
	}
	return identity, nil
}
