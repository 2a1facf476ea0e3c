package bus

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/nats-io/nats.go"

	"github.com/sluice/sluice/tracker"
)

// ErrNoPiece says that a worker answered, but does not have a piece.
var ErrNoPiece = errors.New("the worker cannot read it")

const errorHeader = "Sluice-Error"

// ChunkRequest asks a worker for a byte range of one piece.
type ChunkRequest struct {
	Block          tracker.Block
	Bucket         int
	Offset, Length int64
}

// ChunkSize is the most that a ChunkRequest may ask for.
func (b *Bus) ChunkSize() int64 { return int64(min(b.inlineLimit(), 256<<10)) }

// FetchChunk asks a worker for a chunk, once.
func (b *Bus) FetchChunk(ctx context.Context, from tracker.WorkerID, r ChunkRequest) ([]byte, error) {
	body, err := Marshal(r)
	if err != nil {
		return nil, err
	}
	reply, err := b.Conn.RequestWithContext(ctx, b.Names.Blocks(from), body)
	if err != nil {
		return nil, err
	}
	if cause := reply.Header.Get(errorHeader); cause != "" {
		return nil, fmt.Errorf("%w: %s", ErrNoPiece, cause)
	}
	return reply.Data, nil
}

// ServeChunks answers requests for a worker's chunks with read, one at a time,
// until the connection closes. read fills the buffer that it is given.
func (b *Bus) ServeChunks(id tracker.WorkerID, read func(ChunkRequest, []byte) error) error {
	buffer := make([]byte, 512<<10)
	_, err := b.Conn.Subscribe(b.Names.Blocks(id), func(msg *nats.Msg) {
		var r ChunkRequest
		if err := Unmarshal(msg.Data, &r); err != nil || r.Length < 0 || r.Length > int64(len(buffer)) {
			b.Log.Warn("skipping junk", "subject", msg.Subject, "error", err)
			return
		}
		reply := &nats.Msg{Data: buffer[:r.Length]}
		if err := read(r, reply.Data); err != nil {
			reply = &nats.Msg{Header: nats.Header{errorHeader: {err.Error()}}}
		}
		_ = msg.RespondMsg(reply) // the reader asks again
	})
	return err
}

// PieceName names a piece as a path below a folder of blocks.
func PieceName(b tracker.Block, bucket int) string {
	return fmt.Sprintf("%s/%d-%s-%d.parquet", b.Stage, b.Partition, b.Attempt, bucket)
}

// ParsePieceName is the reverse of PieceName.
func ParsePieceName(name string) (b tracker.Block, bucket int, ok bool) {
	stage, file, _ := strings.Cut(name, "/")
	b.Stage = tracker.Key(stage)
	_, err := fmt.Sscanf(file, "%d-%d-%d-%d.parquet", &b.Partition, &b.Attempt.Term, &b.Attempt.Serial, &bucket)
	return b, bucket, err == nil
}

// PieceObject names a piece in durable storage.
func PieceObject(b tracker.Block, bucket int) string { return blockFolder + PieceName(b, bucket) }

// Block gives the block that the object is a piece of, if it is one.
func (o Object) Block() (tracker.Block, bool) {
	name, ok := strings.CutPrefix(o.Name, blockFolder)
	block, _, parsed := ParsePieceName(name)
	return block, ok && parsed
}
