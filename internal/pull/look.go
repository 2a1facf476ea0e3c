package pull

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// Lookup names one message: the first on NextOn at or after Seq, or the last on LastOn.
type Lookup struct {
	Seq    uint64 `json:"seq,omitempty"`
	NextOn string `json:"next_by_subj,omitempty"`
	LastOn string `json:"last_by_subj,omitempty"`
}

// Look gives a message of a stream, or nil. It asks the stream's leader, whereas
// the library may be answered by a replica or a mirror that lags.
func Look(ctx context.Context, js jetstream.JetStream, stream string, l Lookup) (*Message, error) {
	ctx, cancel := context.WithTimeout(ctx, js.Options().DefaultTimeout)
	defer cancel()
	request, err := json.Marshal(l)
	if err != nil {
		return nil, err
	}
	reply, err := js.Conn().RequestWithContext(ctx, api(js, "STREAM.MSG.GET."+stream), request)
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
	found := &Message{Subject: m.Subject, Seq: m.Seq, Data: m.Data, Time: m.Time}
	if len(m.Hdrs) > 0 {
		found.Header, err = nats.DecodeHeadersMsg(m.Hdrs)
	}
	return found, err
}
