package read

import (
	"bytes"
	"fmt"
	"io"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/internal/job"
	"github.com/sluice/sluice/internal/remote"
)

// The benchmarks set a bare NATS client, which only receives, beside package remote,
// which does the same, and beside one task that also parses and sums.

func (f *fixture) sum(spec job.Read, column string) {
	f.tb.Helper()
	table, err := f.list(&spec, false)
	f.must(err)
	scan, err := Open(f.ctx, f.env, &table.Schema, table.Split(1, 1)[0], Need{Columns: []string{column}})
	f.must(err)
	_, err = f.env.DB.ExecContext(f.ctx, "SELECT max("+column+") FROM ("+scan.SQL+")")
	f.must(scan.Finish(f.ctx, err))
}

func order(i int) []byte {
	return fmt.Appendf(nil, `{"id":%d,"customer":"customer-%06d","amount":%d.25,"note":"%0120d"}`, i, i%50_000, i%1000, i)
}

func BenchmarkStream(b *testing.B) {
	const messages = 200_000
	f := setupRemote(b)
	js := f.env.Remote.Own.JS
	stream, err := js.CreateStream(f.ctx, jetstream.StreamConfig{Name: "S", PersistMode: jetstream.AsyncPersistMode})
	f.must(err)
	for i := range messages {
		_, err := js.PublishAsync("S", order(i), jetstream.WithStallWait(1<<40))
		f.must(err)
	}
	<-js.PublishAsyncComplete()
	run := func(name string, read func()) {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				read()
			}
			b.ReportMetric(messages*float64(b.N)/b.Elapsed().Seconds(), "msgs/s")
		})
	}
	run("bare", func() {
		consumer, err := stream.OrderedConsumer(f.ctx, jetstream.OrderedConsumerConfig{})
		f.must(err)
		iterator, err := consumer.Messages()
		f.must(err)
		defer iterator.Stop()
		for range messages {
			_, err := iterator.Next()
			f.must(err)
		}
	})
	run("remote", func() {
		r, err := f.env.Remote.Select(f.ctx, remote.Selection{Stream: "S"})
		f.must(err)
		f.must(f.env.Remote.Read(f.ctx, r, func(*remote.Message) error { return nil }))
	})
	run("text", func() { f.sum(paths("stream://S"), "line") })
	run("json", func() { f.sum(job.Read{Paths: []string{"stream://S"}, Format: job.JSON}, "amount") })
}

func BenchmarkObject(b *testing.B) {
	f := setupRemote(b)
	var content bytes.Buffer
	for i := 0; content.Len() < 64<<20; i++ {
		content.Write(append(order(i), '\n'))
	}
	store, err := f.env.Remote.Own.JS.CreateObjectStore(f.ctx, jetstream.ObjectStoreConfig{Bucket: "b"})
	f.must(err)
	_, err = store.PutBytes(f.ctx, "a.jsonl", content.Bytes())
	f.must(err)
	run := func(name string, read func()) {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(content.Len()))
			for b.Loop() {
				read()
			}
		})
	}
	run("bare", func() {
		object, err := store.Get(f.ctx, "a.jsonl")
		f.must(err)
		_, err = io.Copy(io.Discard, object)
		f.must(err)
		f.must(object.Close())
	})
	bucket := f.upload("object://b")
	o, err := bucket.Stat(f.ctx, "a.jsonl")
	f.must(err)
	run("remote", func() { f.must(bucket.Get(f.ctx, *o, 0, o.Size, io.Discard)) })
	run("windows", func() {
		_, err := io.Copy(io.Discard, io.NewSectionReader(remote.NewReader(f.ctx, bucket, *o, o.Size), 0, o.Size))
		f.must(err)
	})
	run("json", func() { f.sum(paths("object://b/a.jsonl"), "amount") })
}
