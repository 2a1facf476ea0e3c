package scheduler

import (
	"context"
	"sync"
)

// outbox passes items from the loop to one other goroutine. Adding never waits;
// instead the loop stops taking facts while an outbox is heavy.
type outbox[T any] struct {
	mu     sync.Mutex
	items  []T
	weight int
	filled chan struct{}
}

func newOutbox[T any]() *outbox[T] { return &outbox[T]{filled: make(chan struct{}, 1)} }

func (o *outbox[T]) put(item T, weight int) {
	o.mu.Lock()
	o.items, o.weight = append(o.items, item), o.weight+weight
	o.mu.Unlock()
	signal(o.filled)
}

func (o *outbox[T]) heavierThan(weight int) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.weight > weight
}

// drain passes everything that has gathered to send, again and again, until ctx
// ends or send fails. The slower send is, the larger its batches.
func (o *outbox[T]) drain(ctx context.Context, send func([]T) error) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-o.filled:
		}
		o.mu.Lock()
		items := o.items
		o.items, o.weight = nil, 0
		o.mu.Unlock()
		if len(items) == 0 {
			continue
		}
		if err := send(items); err != nil {
			return err
		}
	}
}

// signal leaves a token in a channel of capacity one.
func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
