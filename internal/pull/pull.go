// Package pull reads JetStream streams through the server's API, where the client
// library will not do. That takes a stored message with a Status header and no
// body for a word from the server, and never gets past it. It also asks for more
// messages than are wanted, and is slow to notice that a consumer is gone.
package pull

import (
	"cmp"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// Message is a stored message.
type Message struct {
	Subject string
	Seq     uint64
	Time    time.Time
	Header  nats.Header
	Data    []byte
	// Pending counts the messages that a consumer has behind this one.
	Pending uint64
}

// api gives the subject of a request.
func api(js jetstream.JetStream, request string) string {
	return strings.TrimSuffix(cmp.Or(js.Options().APIPrefix, jetstream.DefaultAPIPrefix), ".") + "." + request
}
