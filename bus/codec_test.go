package bus_test

import (
	"bytes"
	"errors"
	"reflect"
	"testing"
	"time"

	"github.com/sluice/sluice/bus"
	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/tracker"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func same[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

var sample = bus.Record{Completed: &dag.Completed{Worker: "w", Completions: []dag.Completion{{
	TaskRef: dag.TaskRef{Stage: "s", Generation: 1 << 40, Attempt: tracker.AttemptID{Term: 1, Serial: 300}},
	Output:  tracker.Output{Pieces: []tracker.Piece{{Bytes: 70_000, Checksum: 1<<64 - 1}}, Payload: bytes.Repeat([]byte("x"), 300)},
	Metrics: dag.Metrics{Run: time.Second},
}, {
	Failure: &dag.Failure{},
}}}}

func TestValuesSurviveEncoding(t *testing.T) {
	encoded, err := bus.Marshal(sample)
	check(t, err)
	var decoded bus.Record
	check(t, bus.Unmarshal(encoded, &decoded))
	same(t, "record", decoded, sample)

	for cut := range encoded {
		if err := bus.Unmarshal(encoded[:cut], new(bus.Record)); !errors.Is(err, bus.ErrMalformed) {
			t.Fatalf("the first %d bytes gave %v", cut, err)
		}
	}
}

func TestHostileMessagesAreRefusedBeforeDecoding(t *testing.T) {
	const v = bus.FormatVersion
	for name, message := range map[string][]byte{
		"text":           []byte("steps: []"),
		"huge array":     {v, 0xdd, 0xff, 0xff, 0xff, 0xff},
		"huge map":       {v, 0xdf, 0x7f, 0xff, 0xff, 0xff},
		"huge bytes":     {v, 0x81, 0xa1, 'x', 0xc6, 0x10, 0, 0, 0},
		"deep":           append(append([]byte{v, 0x81, 0xa1, 'x'}, bytes.Repeat([]byte{0x91}, 8<<20)...), 0),
		"trailing bytes": {v, 0x80, 0x80},
		"wrong type":     {v, 0xa1, 'x'},
	} {
		if err := bus.Unmarshal(message, new(bus.Record)); !errors.Is(err, bus.ErrMalformed) {
			t.Errorf("%s gave %v", name, err)
		}
	}
}

func TestNewerFormatIsRefusedByNameAndUnknownFieldsAreSkipped(t *testing.T) {
	if err := bus.Unmarshal([]byte{bus.FormatVersion + 1, 0x80}, new(bus.Record)); !errors.Is(err, bus.ErrNewerFormat) {
		t.Errorf("got %v", err)
	}
	encoded, err := bus.Marshal(struct{ Term, Later uint64 }{7, 8})
	check(t, err)
	var welcome bus.Welcome
	check(t, bus.Unmarshal(encoded, &welcome))
	same(t, "welcome", welcome, bus.Welcome{Term: 7})
}

func FuzzUnmarshal(f *testing.F) {
	for _, seed := range []func() ([]byte, error){
		func() ([]byte, error) { return bus.Marshal(sample) },
		func() ([]byte, error) {
			return bus.Marshal(bus.Record{Joined: &dag.Joined{Deadline: time.Unix(1, 2), Blocks: []tracker.Block{{Stage: "s"}}}})
		},
		func() ([]byte, error) {
			return bus.Marshal(bus.Orders{Neighbours: map[tracker.WorkerID]string{"a": "b"}, Items: []bus.Order{{Launch: &dag.Launch{Tasks: make([]dag.Task, 2)}}}})
		},
	} {
		encoded, err := seed()
		if err != nil {
			f.Fatal(err)
		}
		f.Add(encoded)
	}
	f.Fuzz(func(t *testing.T, message []byte) {
		for _, err := range []error{
			bus.Unmarshal(message, new(bus.Record)), bus.Unmarshal(message, new(bus.Orders)), bus.Unmarshal(message, new(bus.EventBatch)),
		} {
			if err != nil && !errors.Is(err, bus.ErrMalformed) && !errors.Is(err, bus.ErrNewerFormat) {
				t.Errorf("an error of no known kind: %v", err)
			}
		}
	})
}
