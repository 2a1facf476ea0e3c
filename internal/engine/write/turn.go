package write

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	mathrand "math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/remote"
)

// turnLife is how long a commit that has gone silent keeps others waiting.
const turnLife = 15 * time.Second

var errTurnLost = errors.New("the commit stalled, and another may have taken its turn")

// turn is a bucket to a commit that has one destination to itself. It needs no
// conditional writes, which not every S3 server has: each commit stores a ticket
// and then lists them, so of two that overlap at least one sees the other.
//
// The holder stores its ticket again and again. Others judge its age by the
// store's clock, and the holder stops changing things well before they would.
type turn struct {
	remote.Bucket
	ticket string
	life   time.Duration
	// renewed is when the last renewal that came in time was sent.
	renewed atomic.Pointer[time.Time]
}

// inTurn calls use once no other commit has a ticket with the prefix.
func inTurn(ctx context.Context, bucket remote.Bucket, prefix string, life time.Duration, use func(*turn) error) error {
	t := &turn{Bucket: bucket, ticket: prefix + rand.Text(), life: life}
	defer tidy(ctx, t.leave)
	for wait := 20 * time.Millisecond; ; wait = min(2*wait, life/10) {
		alone, err := t.enter(ctx, prefix)
		if err != nil {
			return err
		}
		if alone {
			break
		}
		if err := t.leave(ctx); err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(wait/2 + mathrand.N(wait)):
		}
	}
	finished, kept := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(kept)
		t.keep(ctx, finished)
	}()
	defer func() { close(finished); <-kept }()
	return use(t)
}

func (t *turn) enter(ctx context.Context, prefix string) (alone bool, err error) {
	t.renewed.Store(new(time.Now()))
	if err := remote.WriteAll(ctx, t.Bucket, t.ticket, nil); err != nil {
		return false, err
	}
	tickets, err := t.List(ctx, prefix)
	at := slices.IndexFunc(tickets, func(o remote.Object) bool { return o.Key == t.ticket })
	if err != nil || at < 0 {
		return false, err
	}
	now := tickets[at].Modified
	others := slices.Delete(tickets, at, at+1)
	if slices.ContainsFunc(others, func(o remote.Object) bool { return now.Sub(o.Modified) < t.life }) {
		return false, nil
	}
	return true, t.Bucket.Remove(ctx, others...)
}

func (t *turn) leave(ctx context.Context) error {
	return t.Bucket.Remove(ctx, remote.Object{Key: t.ticket})
}

func (t *turn) keep(ctx context.Context, finished <-chan struct{}) {
	for {
		select {
		case <-finished:
			return
		case <-time.After(t.life / 10):
		}
		sent := time.Now()
		if remote.WriteAll(ctx, t, t.ticket, nil) == nil && t.held() == nil {
			t.renewed.Store(&sent)
		}
	}
}

// held fails for good once a renewal has been late.
func (t *turn) held() error {
	if time.Since(*t.renewed.Load()) > t.life/3*2 {
		return errTurnLost
	}
	return nil
}

func (t *turn) Put(ctx context.Context, key string, content io.ReaderAt, size int64) error {
	if err := t.held(); err != nil {
		return err
	}
	return t.Bucket.Put(ctx, key, content, size)
}

func (t *turn) Copy(ctx context.Context, o remote.Object, key, note string) error {
	if err := t.held(); err != nil {
		return err
	}
	return t.Bucket.Copy(ctx, o, key, note)
}

func (t *turn) Remove(ctx context.Context, objects ...remote.Object) error {
	if err := t.held(); err != nil {
		return err
	}
	return t.Bucket.Remove(ctx, objects...)
}
