package bus

import (
	"context"
	"errors"
	"sync"
	"time"
)

const (
	// requestTimeout bounds one try at something small. A reply that is lost with
	// a connection never comes, so it should be short.
	requestTimeout = 2 * time.Second

	firstBackoff, lastBackoff = 10 * time.Millisecond, 200 * time.Millisecond
	// A failure is logged once it has lasted complainAfter, and then now and again.
	complainAfter, complainEvery = time.Second, 30 * time.Second
)

type permanent struct{ error }

func (p permanent) Unwrap() error { return p.error }

// Permanent marks an error at which [Bus.Retry] gives up. It keeps nil nil.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return permanent{err}
}

// Retry calls try until it succeeds, fails permanently or ctx ends. A try that
// timed out may have taken effect, so it must be harmless to repeat.
func (b *Bus) Retry(ctx context.Context, what string, try func(context.Context) error) error {
	complain := time.Now().Add(complainAfter)
	for backoff := firstBackoff; ; backoff = min(2*backoff, lastBackoff) {
		err := try(ctx)
		if p, ok := errors.AsType[permanent](err); ok {
			return p.error
		}
		if err == nil || b.Conn != nil && b.Conn.IsClosed() {
			return err
		}
		if time.Now().After(complain) && ctx.Err() == nil {
			b.Log.Warn("still trying to "+what, "error", err)
			complain = time.Now().Add(complainEvery)
		}
		select {
		case <-ctx.Done():
			return errors.Join(ctx.Err(), err)
		case <-time.After(backoff):
		}
	}
}

// retryRequest is Retry for one request, each try bounded by requestTimeout.
func (b *Bus) retryRequest(ctx context.Context, what string, try func(context.Context) error) error {
	return b.Retry(ctx, what, func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, requestTimeout)
		defer cancel()
		return try(ctx)
	})
}

// lazy holds a handle that is looked up on first use, and again if that fails.
type lazy[T any] struct {
	mu    sync.Mutex
	value T
	found bool
}

func (l *lazy[T]) get(ctx context.Context, name string, open func(context.Context, string) (T, error)) (T, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	var err error
	if !l.found {
		l.value, err = open(ctx, name)
		l.found = err == nil
	}
	return l.value, err
}
