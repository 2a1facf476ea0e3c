// Package blocks keeps a worker's blocks on disk, and moves their pieces between
// workers and to durable storage.
package blocks

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/zeebo/xxh3"

	"github.com/sluice/sluice/bus"
	"github.com/sluice/sluice/tracker"
)

// Store is one worker's blocks. Files are not synced: every reader checks a piece
// against its checksum, and a damaged one is computed again.
type Store struct {
	bus *bus.Bus
	id  tracker.WorkerID
	dir string
	// window holds a token for each chunk in flight.
	window chan struct{}
	caches atomic.Uint64

	// mu also keeps a stage's folder from being removed while a piece is added.
	mu      sync.Mutex
	buckets map[tracker.Block][]int
	// stages counts the blocks in each stage's folder.
	stages map[tracker.Key]int
	// pulls holds the fetches from other workers that are under way.
	pulls map[*pull]struct{}
}

// Open finds the blocks in dir, and serves them to other workers until b closes.
func Open(b *bus.Bus, id tracker.WorkerID, dir string) (*Store, error) {
	s := &Store{
		bus: b, id: id, dir: dir, window: make(chan struct{}, workerWindow),
		buckets: map[tracker.Block][]int{}, stages: map[tracker.Key]int{}, pulls: map[*pull]struct{}{},
	}
	if err := errors.Join(os.RemoveAll(filepath.Join(dir, cacheFolder)), os.MkdirAll(dir, 0o700)); err != nil {
		return nil, err
	}
	names, err := fs.Glob(os.DirFS(dir), "*/*")
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		if block, bucket, ok := bus.ParsePieceName(name); ok {
			s.note(block, bucket)
		}
	}
	if err := b.ServeChunks(id, s.readChunk); err != nil {
		return nil, err
	}
	// Other workers may be sent here as soon as this one has joined.
	return s, b.Conn.Flush()
}

func (s *Store) note(block tracker.Block, bucket int) {
	if s.buckets[block] == nil {
		s.stages[block.Stage]++
	}
	s.buckets[block] = append(s.buckets[block], bucket)
}

func (s *Store) path(block tracker.Block, bucket int) string {
	return filepath.Join(s.dir, bus.PieceName(block, bucket))
}

// List gives the blocks on disk.
func (s *Store) List() []tracker.Block {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.buckets))
}

// Add moves a file into the store as one piece of a block.
func (s *Store) Add(block tracker.Block, bucket int, file string) (piece tracker.Piece, err error) {
	if !filepath.IsLocal(string(block.Stage)) {
		return piece, fmt.Errorf("stage key %q cannot name a folder", block.Stage)
	}
	piece.Bucket = bucket
	if piece.Bytes, piece.Checksum, err = checksum(file); err != nil {
		return piece, err
	}
	path := s.path(block, bucket)
	s.mu.Lock()
	defer s.mu.Unlock()
	if err = os.Rename(file, path); errors.Is(err, fs.ErrNotExist) {
		err = errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.Rename(file, path))
	}
	if err == nil {
		s.note(block, bucket)
	}
	return piece, err
}

// Inline describes a piece that is kept in its record, and not in a store.
func Inline(bucket int, rows int64, data string) tracker.Piece {
	return tracker.Piece{Bucket: bucket, Rows: rows, Bytes: int64(len(data)), Checksum: xxh3.HashString(data), Inline: data}
}

// Free deletes blocks.
func (s *Store) Free(blocks []tracker.Block) {
	for _, block := range blocks {
		s.mu.Lock()
		buckets := s.buckets[block]
		delete(s.buckets, block)
		s.mu.Unlock()
		if buckets == nil {
			continue
		}
		for _, bucket := range buckets {
			s.warn(os.Remove(s.path(block, bucket)))
		}
		s.mu.Lock()
		if s.stages[block.Stage]--; s.stages[block.Stage] == 0 {
			delete(s.stages, block.Stage)
			s.warn(os.Remove(filepath.Join(s.dir, string(block.Stage))))
		}
		s.mu.Unlock()
	}
}

func (s *Store) warn(removal error) {
	if removal != nil && !errors.Is(removal, fs.ErrNotExist) {
		s.bus.Log.Warn("a block was not removed", "error", removal)
	}
}

// Upload copies a block to durable storage, waiting for NATS if it is away.
func (s *Store) Upload(ctx context.Context, block tracker.Block) error {
	s.mu.Lock()
	buckets := s.buckets[block]
	s.mu.Unlock()
	if buckets == nil {
		return fmt.Errorf("block %s: %w", bus.PieceName(block, 0), fs.ErrNotExist)
	}
	for _, bucket := range buckets {
		if err := s.bus.Objects().PutFile(ctx, bus.PieceObject(block, bucket), s.path(block, bucket)); err != nil {
			return fmt.Errorf("copy a block to JetStream: %w", err)
		}
	}
	return nil
}

func (s *Store) readChunk(r bus.ChunkRequest, chunk []byte) error {
	file, err := os.OpenInRoot(s.dir, bus.PieceName(r.Block, r.Bucket))
	if err != nil {
		return err
	}
	_, err = file.ReadAt(chunk, r.Offset)
	return errors.Join(err, file.Close())
}

// summer is the memory that a checksum needs.
type summer struct {
	hash   xxh3.Hasher
	buffer [256 << 10]byte
}

var summers = sync.Pool{New: func() any { return new(summer) }}

func checksum(path string) (size int64, sum uint64, err error) {
	file, err := os.Open(path)
	if err != nil {
		return 0, 0, err
	}
	s := summers.Get().(*summer)
	defer summers.Put(s)
	s.hash.Reset()
	// Hiding the file's WriteTo makes the copy use the buffer.
	size, err = io.CopyBuffer(&s.hash, struct{ io.Reader }{file}, s.buffer[:])
	return size, s.hash.Sum64(), errors.Join(err, file.Close())
}
