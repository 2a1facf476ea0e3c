package blocks

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"syscall"

	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/bus"
	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/tracker"
)

// File is a piece that is ready to be read.
type File struct {
	Path string
	// Remote says that it came over NATS.
	Remote bool
}

// Gather gives a checked local file for each input that is not inline. This worker's pieces stay
// where they are, a neighbour's are linked into dir, and others are fetched there.
// A piece that cannot be had is a *dag.Failure of kind FetchFailed.
func (s *Store) Gather(ctx context.Context, inputs []dag.Input, dir string, neighbours map[tracker.WorkerID]string, cache *Cache) ([]File, error) {
	files := make([]File, len(inputs))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(taskWindow)
	made := false
	for i, in := range inputs {
		if in.Piece.Inline != "" {
			continue
		}
		name, path := bus.PieceName(in.Block, in.Piece.Bucket), filepath.Join(dir, strconv.Itoa(i)+".parquet")
		if in.Worker != s.id && !made {
			if err := os.MkdirAll(dir, 0o700); err != nil {
				return nil, err
			}
			made = true
		}
		switch neighbour := neighbours[in.Worker]; {
		case in.Worker == s.id:
			files[i].Path = filepath.Join(s.dir, name)
		case neighbour != "" && os.Link(filepath.Join(neighbour, name), path) == nil, cache.link(name, path):
			files[i].Path = path
		default:
			files[i] = File{Path: path, Remote: true}
			group.Go(func() error {
				err := s.fetch(ctx, in, path)
				if err == nil {
					err = verify(in, path)
				}
				if err == nil {
					cache.offer(name, path)
				}
				return err
			})
			continue
		}
		if err := verify(in, files[i].Path); err != nil {
			group.Go(func() error { return err })
			break
		}
	}
	return files, group.Wait()
}

func verify(in dag.Input, path string) error {
	size, sum, err := checksum(path)
	switch {
	case errors.Is(err, syscall.EMFILE):
		return err
	case err != nil:
		return missing(in, err)
	case size != in.Piece.Bytes:
		return missing(in, fmt.Errorf("it has %d bytes instead of %d", size, in.Piece.Bytes))
	case sum != in.Piece.Checksum:
		return missing(in, errors.New("its checksum is wrong"))
	}
	return nil
}

func missing(in dag.Input, cause error) error {
	message := fmt.Sprintf("partition %d of an earlier stage cannot be read: %v", in.Block.Partition, cause)
	return &dag.Failure{Kind: dag.FetchFailed, Message: message, Missing: &in}
}

// fetch copies a piece from its worker, or from durable storage.
func (s *Store) fetch(ctx context.Context, in dag.Input, path string) error {
	var err error
	if in.Worker == "" {
		err = s.bus.Objects().GetFile(ctx, bus.PieceObject(in.Block, in.Piece.Bucket), path)
	} else {
		err = s.pull(ctx, in, path)
	}
	if _, ownDisk := errors.AsType[*fs.PathError](err); err == nil || ownDisk || ctx.Err() != nil {
		return err
	}
	return missing(in, err)
}
