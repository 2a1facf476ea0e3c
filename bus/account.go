package bus

import (
	"context"
	"slices"
	"strings"

	"github.com/nats-io/nats.go/jetstream"
)

// Installations lists the prefixes in use in the account.
func (b *Bus) Installations(ctx context.Context) (found []Names, err error) {
	streams := b.JS.ListStreams(ctx, jetstream.WithStreamListSubject(Names("*").epoch()))
	for stream := range streams.Info() {
		if stream.Config.Metadata[identityKey] != "" && len(stream.Config.Subjects) > 0 {
			prefix, _, _ := strings.Cut(stream.Config.Subjects[0], ".")
			found = append(found, Names(prefix))
		}
	}
	return found, streams.Err()
}

// The last parts of the names of an installation's buckets, and the second tokens
// of its subjects.
var (
	bucketWords  = strings.Fields("jobs results objects lease listeners cursors files files-kept outbox")
	subjectWords = strings.Fields("submit cancel run cluster events knock orders blocks report leader status logs listeners cursors schedule due")
)

// HasStream reports whether a stream, which may be that of a bucket, is the
// installation's.
func (n Names) HasStream(name string) bool {
	for _, kind := range []string{"KV_", "OBJ_"} {
		if word, ok := strings.CutPrefix(name, kind+string(n)+"-"); ok {
			return slices.Contains(bucketWords, word)
		}
	}
	return slices.Contains([]string{n.LogStream(), n.EventStream(), n.outputStream(), n.scheduleStream()}, name)
}

// HasSubject reports whether a subject is below the prefix, or is a pattern that
// matches subjects of the installation.
func (n Names) HasSubject(subject string) bool {
	first, rest, _ := strings.Cut(subject, ".")
	second, _, _ := strings.Cut(rest, ".")
	return first == string(n) || first == ">" || first == "*" && (second == "*" || second == ">" || slices.Contains(subjectWords, second))
}
