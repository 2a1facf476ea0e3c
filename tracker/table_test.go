package tracker_test

import (
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/sluice/sluice/tracker"
)

func output(checksums ...uint64) tracker.Output {
	var out tracker.Output
	for bucket, sum := range checksums {
		if sum != 0 {
			out.Pieces = append(out.Pieces, tracker.Piece{Bucket: bucket, Rows: 1, Bytes: 10, Checksum: sum})
		}
	}
	return out
}

func TestARerunIsComparedWithWhatWasLost(t *testing.T) {
	for _, c := range []struct {
		name    string
		rerun   tracker.Output
		differs bool
	}{
		{"same", output(1, 2), false},
		{"other rows", output(1, 3), true},
		{"swapped buckets", output(2, 1), true},
		{"other bucket", output(1, 0, 2), true},
		{"empty", output(), true},
	} {
		for _, lose := range []func(*tracker.Table, int){(*tracker.Table).Lose, (*tracker.Table).Drop} {
			table := new(tracker.Tracker).Table("a", 1)
			first := table.Put(0, tracker.AttemptID{Serial: 1}, "w", output(1, 2))
			lose(table, 0)
			if got := table.Put(0, tracker.AttemptID{Serial: 2}, "w", c.rerun); first || got != c.differs {
				t.Errorf("%s: the first run differs: %v, the rerun: %v", c.name, first, got)
			}
		}
	}
}

func TestOnlyTheLatestUndroppedBlockCanComeBack(t *testing.T) {
	table := new(tracker.Tracker).Table("a", 1)
	table.Put(0, tracker.AttemptID{Serial: 2}, "old", output(1))
	at, _ := table.Locate(0)
	at.Worker = "new"
	stale := at
	stale.Block.Attempt.Serial = 1

	table.Lose(0)
	if table.Move(stale) || !table.Move(at) || !table.Complete() {
		t.Error("want the block of attempt 2 alone to be taken back")
	}
	if table.Drop(0); table.Move(at) {
		t.Error("a dropped block came back")
	}
}

// The indexes by worker and by bucket must agree with a plain search of the records.
func TestIndexesFollowRandomChanges(t *testing.T) {
	const partitions, buckets = 30, 6
	random := rand.New(rand.NewPCG(1, 2))
	workers := []tracker.WorkerID{"", "a", "b"}
	var all tracker.Tracker
	table := all.Table("t", partitions)
	for i := range 5000 {
		p, worker := random.IntN(partitions), workers[random.IntN(len(workers))]
		switch random.IntN(8) {
		case 0:
			table.Lose(p)
		case 1:
			table.Drop(p)
		case 2:
			table.Forget(p)
		case 3:
			at, _ := table.Locate(p)
			table.Move(tracker.Location{Block: at.Block, Worker: worker})
		default:
			sums := make([]uint64, buckets)
			for b := range sums {
				sums[b] = random.Uint64N(2)
			}
			table.Put(p, tracker.AttemptID{Serial: uint64(i + 1)}, worker, output(sums...))
		}
		checkWorker(t, &all, table, "a")
		from, bucket := random.IntN(partitions), random.IntN(buckets)
		checkRead(t, table, tracker.Range{From: from, To: from + random.IntN(partitions-from+1)}, tracker.Range{From: bucket, To: bucket + random.IntN(3)})
		checkRead(t, table, tracker.Range{To: partitions}, tracker.Range{From: bucket, To: bucket + random.IntN(3)})
	}
	twin := new(tracker.Tracker).Table("t", partitions)
	if err := twin.Load(table.Records()); err != nil || !reflect.DeepEqual(twin.Records(), table.Records()) {
		t.Errorf("the records do not survive loading: %v", err)
	}
}

func checkWorker(t *testing.T, all *tracker.Tracker, table *tracker.Table, worker tracker.WorkerID) {
	t.Helper()
	var want []tracker.Block
	var bytes int64
	for _, r := range table.Records() {
		if r.Worker == worker {
			want = append(want, tracker.Block{Stage: "t", Partition: r.Partition, Attempt: r.Attempt})
			bytes += 10 * int64(len(r.Pieces))
		}
	}
	if got := all.Blocks(worker); !slices.Equal(got, want) || all.Stored(worker) != bytes || all.Usage(worker)["t"] != bytes {
		t.Fatalf("the worker has %v and %d bytes, want %v and %d", got, all.Stored(worker), want, bytes)
	}
}

func checkRead(t *testing.T, table *tracker.Table, partitions, buckets tracker.Range) {
	t.Helper()
	in := func(r tracker.Range, i int) bool { return r.From <= i && i < r.To }
	got, want := map[[2]int]int{}, map[[2]int]int{}
	for at, piece := range table.Read(partitions, buckets) {
		got[[2]int{at.Block.Partition, piece.Bucket}]++
	}
	for _, r := range table.Records() {
		for _, piece := range r.Pieces {
			if r.Status == tracker.Present && in(partitions, r.Partition) && in(buckets, piece.Bucket) {
				want[[2]int{r.Partition, piece.Bucket}]++
			}
		}
	}
	if !maps.Equal(got, want) {
		t.Fatalf("partitions %v, buckets %v: read %v, want %v", partitions, buckets, got, want)
	}
}
