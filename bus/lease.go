package bus

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// ErrDeposed says that another scheduler has become the leader.
var ErrDeposed = errors.New("another scheduler has taken over")

const (
	leaseKey = "leader"
	// leasePoll is how often a standby asks: watchers are not told of expiry.
	leasePoll = 100 * time.Millisecond
)

// Lease chooses the leader. It keeps standbys from competing, and nothing more:
// what makes a deposed leader harmless is its [Term].
type Lease struct {
	bus      *Bus
	bucket   jetstream.KeyValue
	holder   string
	revision uint64
}

// Acquire waits until the lease is free, or held under this holder's own name,
// and takes it. It calls standby once if it has to wait.
func (b *Bus) Acquire(ctx context.Context, holder string, standby func()) (*Lease, error) {
	l := &Lease{bus: b, holder: holder}
	for first := true; ; first = false {
		var held bool
		err := b.retryRequest(ctx, "take the lease", func(ctx context.Context) (err error) {
			if l.bucket == nil {
				if l.bucket, err = b.JS.KeyValue(ctx, b.Names.leaseBucket()); err != nil {
					return err
				}
			}
			held, err = l.claim(ctx)
			return err
		})
		if held || err != nil {
			return l, err
		}
		if first {
			standby()
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(leasePoll):
		}
	}
}

// claim takes or renews the lease. The read may be stale, so a write decides.
func (l *Lease) claim(ctx context.Context) (held bool, err error) {
	entry, err := l.bucket.Get(ctx, leaseKey)
	switch {
	case errors.Is(err, jetstream.ErrKeyNotFound):
		l.revision, err = l.bucket.Create(ctx, leaseKey, []byte(l.holder))
	case err != nil:
		return false, err
	case string(entry.Value()) == l.holder:
		l.revision, err = l.bucket.Update(ctx, leaseKey, []byte(l.holder), entry.Revision())
	default:
		return false, nil
	}
	return err == nil, err
}

// Keep renews the lease until ctx ends, and then frees it. It returns ErrDeposed
// if another holder has it. While NATS is away nobody else can lead either, so
// it just keeps trying.
func (l *Lease) Keep(ctx context.Context, every time.Duration) error {
	ticker := time.NewTicker(every)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 500*time.Millisecond)
			defer cancel()
			_ = l.bucket.Delete(ctx, leaseKey, jetstream.LastRevision(l.revision)) // otherwise it expires
			return nil
		case <-ticker.C:
		}
		err := l.bus.retryRequest(ctx, "renew the lease", func(ctx context.Context) error {
			held, err := l.claim(ctx)
			if !held && err == nil {
				return Permanent(ErrDeposed)
			}
			return err
		})
		if err != nil && ctx.Err() == nil {
			return fmt.Errorf("renew the lease: %w", err)
		}
	}
}
