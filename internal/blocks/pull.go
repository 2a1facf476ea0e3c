package blocks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/bus"
	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/tracker"
)

const (
	// So many pieces of a task, chunks of a piece, and chunks of a worker are in
	// flight at once. The last keeps well below what NATS buffers for a client.
	taskWindow, pieceWindow, workerWindow = 8, 4, 32

	// A chunk is asked for again until its holder has been unreachable for
	// absentFor, or has left maxSilences requests unanswered.
	chunkTimeout = 4 * time.Second
	maxSilences  = 3
	absentFor    = 600 * time.Millisecond
)

// pull is the fetch of one piece from another worker.
type pull struct {
	from tracker.WorkerID
	stop context.CancelCauseFunc
}

// Abandon fails the fetches from a worker that is known to be lost.
func (s *Store) Abandon(lost tracker.WorkerID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for p := range s.pulls {
		if p.from == lost {
			p.stop(errors.New("its worker is lost"))
		}
	}
}

// track gives a context that Abandon can end.
func (s *Store) track(ctx context.Context, from tracker.WorkerID) (_ context.Context, done func()) {
	p := &pull{from: from}
	ctx, p.stop = context.WithCancelCause(ctx)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pulls[p] = struct{}{}
	return ctx, func() {
		p.stop(nil)
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.pulls, p)
	}
}

func (s *Store) pull(ctx context.Context, in dag.Input, path string) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	tracked, done := s.track(ctx, in.Worker)
	defer done()
	group, ctx := errgroup.WithContext(tracked)
	group.SetLimit(pieceWindow)
	size := s.bus.ChunkSize()
	for offset := int64(0); offset < in.Piece.Bytes && ctx.Err() == nil; offset += size {
		r := bus.ChunkRequest{Block: in.Block, Bucket: in.Piece.Bucket, Offset: offset, Length: min(size, in.Piece.Bytes-offset)}
		group.Go(func() error {
			chunk, err := s.pullChunk(ctx, in.Worker, r)
			if err == nil {
				_, err = file.WriteAt(chunk, offset)
			}
			return err
		})
	}
	err = group.Wait()
	return errors.Join(cmp.Or(context.Cause(tracked), err), file.Close())
}

// pullChunk holds nothing against the holder while this worker is itself cut off.
func (s *Store) pullChunk(ctx context.Context, from tracker.WorkerID, r bus.ChunkRequest) (chunk []byte, err error) {
	select {
	case s.window <- struct{}{}:
		defer func() { <-s.window }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	silences, giveUp := 0, time.Now().Add(absentFor)
	err = s.bus.Retry(ctx, "fetch a block", func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, chunkTimeout)
		defer cancel()
		chunk, err = s.bus.FetchChunk(ctx, from, r)
		switch {
		case err == nil || errors.Is(err, bus.ErrNoPiece):
			return bus.Permanent(err)
		case !s.bus.Conn.IsConnected():
			silences, giveUp = 0, time.Now().Add(4*absentFor)
		case errors.Is(err, nats.ErrNoResponders):
			if time.Now().After(giveUp) {
				return bus.Permanent(errors.New("its worker is not connected"))
			}
		default:
			if silences++; silences == maxSilences {
				return bus.Permanent(fmt.Errorf("its worker does not answer: %w", err))
			}
		}
		return err
	})
	return chunk, err
}
