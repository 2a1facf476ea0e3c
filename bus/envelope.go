package bus

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// A message too large for NATS travels as an object, and this header names it.
const referenceHeader = "Sluice-Object"

// headerRoom is kept free in each message, because headers count towards the
// server's limit.
const headerRoom = 4 << 10

// inlineLimit is the size of the largest body that rides in a message.
func (b *Bus) inlineLimit() int { return min(int(b.Conn.MaxPayload())-headerRoom, 512<<10) }

// seal makes a message of a value. A large one is stored first, under a name
// that starts with folder.
func seal[T any](ctx context.Context, b *Bus, subject, folder string, value T) (*nats.Msg, error) {
	body, err := Marshal(value)
	if err != nil {
		return nil, err
	}
	return b.enclose(ctx, subject, folder, body)
}

// enclose is seal for a value that is encoded already.
func (b *Bus) enclose(ctx context.Context, subject, folder string, body []byte) (*nats.Msg, error) {
	msg := &nats.Msg{Subject: subject}
	if len(body) <= b.inlineLimit() {
		msg.Data = body
		return msg, nil
	}
	name := folder + rand.Text()
	msg.Header = nats.Header{referenceHeader: {name}}
	// Unlike a block or a result, a message has no job to fail, so it waits for room.
	return msg, b.Retry(ctx, "store a large message", func(ctx context.Context) error { return b.objects.putBytes(ctx, name, body) })
}

// checkFirstHand refuses a message that NATS made of a stored one. Whoever may store
// and read a message anywhere can have it sent to a subject that is closed to them,
// by naming that as the reply to a direct get.
func checkFirstHand(header nats.Header) error {
	if stream := header.Get(jetstream.StreamHeader); stream != "" {
		return fmt.Errorf("%w: it is a copy from stream %.80q", ErrMalformed, stream)
	}
	return nil
}

// unseal is the reverse of seal.
func unseal[T any](ctx context.Context, b *Bus, header nats.Header, body []byte, value *T) (err error) {
	if name := header.Get(referenceHeader); name != "" {
		body, err = b.objects.getBytes(ctx, name)
		if errors.Is(err, ErrNoObject) || errors.Is(err, jetstream.ErrDigestMismatch) {
			return fmt.Errorf("%w: %w", ErrMalformed, err)
		}
		if err != nil {
			return err
		}
	}
	return Unmarshal(body, value)
}

// The folders of the object bucket.
const (
	messageFolder  = "message/"
	snapshotFolder = "snapshot/"
	blockFolder    = "block/"
)

// IsMessage reports whether the object is the body of a fact or of orders.
func (o Object) IsMessage() bool { return strings.HasPrefix(o.Name, messageFolder) }
