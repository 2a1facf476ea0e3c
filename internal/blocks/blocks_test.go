package blocks_test

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/sluice/sluice/bus"
	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/internal/blocks"
	"github.com/sluice/sluice/internal/bustest"
	"github.com/sluice/sluice/tracker"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// pair is a worker that holds a piece of several chunks, and one that wants it.
type pair struct {
	bus            *bus.Bus
	holder, reader *blocks.Store
	dir            string
	input          dag.Input
	content        []byte
}

func newPair(t *testing.T) pair {
	t.Helper()
	b, _ := bustest.Start(t)
	p := pair{bus: b, dir: t.TempDir(), content: make([]byte, 3<<20+17)}
	_, _ = rand.NewChaCha8([32]byte{}).Read(p.content) // it cannot fail
	p.input = dag.Input{Worker: "holder", Block: tracker.Block{Stage: "stage", Partition: 3, Attempt: tracker.AttemptID{Term: 1, Serial: 2}}}
	file := filepath.Join(t.TempDir(), "piece")
	check(t, os.WriteFile(file, p.content, 0o600))
	var err error
	p.holder, err = blocks.Open(b, "holder", p.dir)
	check(t, err)
	p.input.Piece, err = p.holder.Add(p.input.Block, 5, file)
	check(t, err)
	p.reader, err = blocks.Open(b, "reader", t.TempDir())
	check(t, err)
	return p
}

// remote gathers the piece, checks it, and reports whether it came over NATS.
func (p pair) remote(t *testing.T, neighbours map[tracker.WorkerID]string, cache *blocks.Cache) bool {
	t.Helper()
	files, err := p.reader.Gather(t.Context(), []dag.Input{p.input}, t.TempDir(), neighbours, cache)
	check(t, err)
	content, err := os.ReadFile(files[0].Path)
	if check(t, err); !bytes.Equal(content, p.content) {
		t.Error("the piece differs")
	}
	return files[0].Remote
}

func (p pair) fails(t *testing.T, cause string) {
	t.Helper()
	_, err := p.reader.Gather(t.Context(), []dag.Input{p.input}, t.TempDir(), nil, p.reader.NewCache())
	failure, ok := errors.AsType[*dag.Failure](err)
	if !ok || failure.Kind != dag.FetchFailed || *failure.Missing != p.input || !strings.Contains(failure.Message, cause) {
		t.Errorf("got %v, want a failed fetch because %q", err, cause)
	}
}

func TestNeighbourIsReadFromDiskWhereThatIsShared(t *testing.T) {
	p := newPair(t)
	if p.remote(t, map[tracker.WorkerID]string{"holder": p.dir}, p.reader.NewCache()) {
		t.Error("a neighbour's piece came over NATS")
	}
	if !p.remote(t, map[tracker.WorkerID]string{"holder": t.TempDir()}, p.reader.NewCache()) {
		t.Error("a piece on another disk did not come over NATS")
	}
}

func TestPieceThatManyTasksReadIsFetchedTwiceAtMost(t *testing.T) {
	p := newPair(t)
	cache := p.reader.NewCache()
	remote := []bool{p.remote(t, nil, cache), p.remote(t, nil, cache), p.remote(t, nil, cache), p.remote(t, nil, cache)}
	cache.Close()
	if remote = append(remote, p.remote(t, nil, cache)); !slices.Equal(remote, []bool{true, true, false, false, true}) {
		t.Errorf("fetches: %v", remote)
	}
}

func TestUploadedBlockOutlivesItsWorker(t *testing.T) {
	p := newPair(t)
	check(t, p.holder.Upload(t.Context(), p.input.Block))
	p.holder.Free([]tracker.Block{p.input.Block})
	if left, _ := os.ReadDir(p.dir); len(left) > 0 {
		t.Errorf("left on disk: %v", left)
	}
	p.fails(t, "cannot read it")
	p.input.Worker = ""
	p.remote(t, nil, p.reader.NewCache())
	p.input.Piece.Bucket++
	p.fails(t, "not found")
}

func TestRestartedStoreFindsItsBlocks(t *testing.T) {
	p := newPair(t)
	restarted, err := blocks.Open(p.bus, "again", p.dir)
	if check(t, err); !slices.Equal(restarted.List(), []tracker.Block{p.input.Block}) {
		t.Errorf("found %v", restarted.List())
	}
}

func TestAbsentOrLostHolderIsAFailedFetch(t *testing.T) {
	p := newPair(t)
	p.input.Worker = "frozen"
	p.fails(t, "not connected")
	_, err := p.bus.Conn.Subscribe(p.bus.Names.Blocks("frozen"), func(*nats.Msg) { p.reader.Abandon("frozen") })
	check(t, err)
	p.fails(t, "is lost")
}
