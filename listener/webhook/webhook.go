// Package webhook posts each job that ends to a URL, signed as the Standard
// Webhooks specification describes.
package webhook

import (
	"bytes"
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/sluice/sluice/bus"
	"github.com/sluice/sluice/listener"
)

const (
	requestTimeout = 15 * time.Second
	// The pause between tries doubles from firstPause up to longestPause.
	firstPause, longestPause = 100 * time.Millisecond, time.Minute
	// encodedKeyPrefix marks a secret that is base64, as receivers hand them out.
	encodedKeyPrefix = "whsec_"
)

// Options configures a hook.
type Options struct {
	// URL may hold secrets: only its host is ever logged.
	URL string
	// Secret, if set, signs each request.
	Secret string
	Log    *slog.Logger
}

// Hook is a listener that posts each job_ended, and each events_dropped since that
// may stand for some. It posts one at a time, in order, and tries for as long as
// the receiver is away or failing, while later events wait in the stream.
type Hook struct {
	url    string
	key    []byte
	log    *slog.Logger
	client *http.Client
}

// New checks the options and makes a hook.
func New(o Options) (*Hook, error) {
	target, err := url.Parse(o.URL)
	if err != nil || target.Scheme != "http" && target.Scheme != "https" || target.Hostname() == "" {
		return nil, errors.New("the webhook's URL must look like https://host/path")
	}
	key := []byte(o.Secret)
	if encoded, ok := strings.CutPrefix(o.Secret, encodedKeyPrefix); ok {
		if key, err = base64.StdEncoding.DecodeString(encoded); err != nil || len(key) == 0 {
			return nil, fmt.Errorf("a secret that starts with %s must go on in base64", encodedKeyPrefix)
		}
	}
	return &Hook{
		url: o.URL, key: key, log: cmp.Or(o.Log, slog.New(slog.DiscardHandler)).With("webhook", target.Host),
		// A redirect would turn the POST into a GET, or send it where nobody chose.
		client: &http.Client{Timeout: requestTimeout, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }},
	}, nil
}

// message is an event with a sentence about it, which chat services show.
type message struct {
	listener.Event
	Text string `json:"text"`
}

// describe leaves out the job's name and error: chat services would read markup
// and mentions in them.
func describe(e *listener.Event) string {
	if e.Type == bus.EventsDropped {
		return fmt.Sprintf("Sluice missed %d events, and with them perhaps the end of some jobs", e.Count)
	}
	return fmt.Sprintf("Sluice job %d %s after %s", e.Job, e.Outcome, e.Time.Sub(e.Submitted).Round(time.Millisecond))
}

// OnEvent returns when the receiver has accepted the event or rejected its
// content, or when ctx ends.
func (h *Hook) OnEvent(ctx context.Context, e listener.Event) error {
	if e.Type != bus.JobEnded && e.Type != bus.EventsDropped {
		return nil
	}
	body, err := json.Marshal(message{Event: e, Text: describe(&e)})
	if err != nil {
		return err
	}
	id := fmt.Sprintf("%s_%d_%d", e.Type, e.Seq, e.Time.UnixNano())
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		code, wait, err := h.post(ctx, id, body)
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case code/100 == 2:
			return nil
		case rejected(code):
			h.log.Error("the receiver rejects an event: skipping it", "job", e.Job, "seq", e.Seq, "status", code)
			return nil
		case err == nil:
			err = fmt.Errorf("status %d %s", code, http.StatusText(code))
		}
		wait = min(max(wait, pause), longestPause)
		h.log.Warn("cannot post an event: trying again", "job", e.Job, "in", wait, "error", err)
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(wait):
		}
	}
}

// rejected reports whether a status faults this one event. Any other, such as 401
// or 404, would meet the next event too, and skipping would lose them all.
func rejected(code int) bool {
	return code == http.StatusBadRequest || code == http.StatusConflict ||
		code == http.StatusRequestEntityTooLarge || code == http.StatusUnprocessableEntity
}

// post tries once, and gives the status and how long the receiver asks to wait.
func (h *Hook) post(ctx context.Context, id string, body []byte) (code int, wait time.Duration, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, h.url, bytes.NewReader(body))
	if err != nil {
		return 0, 0, withoutURL(err)
	}
	timestamp := strconv.FormatInt(time.Now().Unix(), 10)
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("User-Agent", "sluice")
	request.Header.Set("Webhook-Id", id)
	request.Header.Set("Webhook-Timestamp", timestamp)
	if len(h.key) > 0 {
		request.Header.Set("Webhook-Signature", sign(h.key, id, timestamp, body))
	}
	response, err := h.client.Do(request)
	if err != nil {
		return 0, 0, withoutURL(err)
	}
	defer func() { _ = response.Body.Close() }()
	_, _ = io.CopyN(io.Discard, response.Body, 64<<10) // so that the connection is used again
	seconds, _ := strconv.ParseInt(response.Header.Get("Retry-After"), 10, 32)
	return response.StatusCode, time.Duration(seconds) * time.Second, nil
}

func sign(key []byte, id, timestamp string, body []byte) string {
	mac := hmac.New(sha256.New, key)
	fmt.Fprintf(mac, "%s.%s.%s", id, timestamp, body)
	return "v1," + base64.StdEncoding.EncodeToString(mac.Sum(nil))
}

func withoutURL(err error) error {
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return failure.Err
	}
	return err
}
