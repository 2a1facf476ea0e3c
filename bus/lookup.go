package bus

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// API gives the subject of a JetStream request, in the connection's domain.
func (b *Bus) API(request string) string {
	switch o := b.JS.Options(); {
	case o.Domain != "":
		return "$JS." + o.Domain + ".API." + request
	case o.APIPrefix != "":
		return strings.TrimSuffix(o.APIPrefix, ".") + "." + request
	}
	return jetstream.DefaultAPIPrefix + request
}

// Lookup names one message: the first on NextOn at or after Seq, or the last on LastOn.
type Lookup struct {
	Seq    uint64 `json:"seq,omitempty"`
	NextOn string `json:"next_by_subj,omitempty"`
	LastOn string `json:"last_by_subj,omitempty"`
}

// Look gives a message of a stream, or nil. It asks the stream's leader, whereas
// the library may be answered by a replica or a mirror that lags.
func (b *Bus) Look(ctx context.Context, stream string, l Lookup) (*jetstream.RawStreamMsg, error) {
	ctx, cancel := context.WithTimeout(ctx, b.JS.Options().DefaultTimeout)
	defer cancel()
	request, err := json.Marshal(l)
	if err != nil {
		return nil, err
	}
	reply, err := b.Conn.RequestWithContext(ctx, b.API("STREAM.MSG.GET."+stream), request)
	if err != nil {
		return nil, err
	}
	var answer struct {
		Error   *jetstream.APIError
		Message struct {
			Subject    string
			Seq        uint64
			Hdrs, Data []byte
			Time       time.Time
		}
	}
	switch err := json.Unmarshal(reply.Data, &answer); {
	case err != nil:
		return nil, err
	case answer.Error == nil:
	case errors.Is(answer.Error, jetstream.ErrMsgNotFound):
		return nil, nil
	default:
		return nil, answer.Error
	}
	m := answer.Message
	found := &jetstream.RawStreamMsg{Subject: m.Subject, Sequence: m.Seq, Data: m.Data, Time: m.Time}
	if len(m.Hdrs) > 0 {
		found.Header, err = nats.DecodeHeadersMsg(m.Hdrs)
	}
	return found, err
}
