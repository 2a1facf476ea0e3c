package web

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/http"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/sluice/sluice/bus"
)

const (
	answerTimeout          = 20 * time.Second
	defaultLimit, maxLimit = 50, 1000
)

// refusal is a mistake in a request.
type refusal struct {
	error
	code int
}

func badRequest(err error) error { return refusal{err, http.StatusBadRequest} }

// answer makes a handler of a function that gives a value for JSON.
func answer[T any](get func(*http.Request) (T, error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), answerTimeout)
		defer cancel()
		value, err := get(r.WithContext(ctx))
		if err == nil {
			writeJSON(w, http.StatusOK, value)
			return
		}
		code := http.StatusServiceUnavailable
		if refused, ok := errors.AsType[refusal](err); ok {
			code = refused.code
		} else if errors.Is(err, bus.ErrNoStatus) || errors.Is(err, bus.ErrNoObject) {
			code = http.StatusNotFound
		}
		writeJSON(w, code, map[string]string{"error": explain(err)})
	})
}

// explain words an error for a visitor. With no buffer for reconnecting, a request
// made while NATS is away fails as if it had overflowed one.
func explain(err error) string {
	if errors.Is(err, nats.ErrReconnectBufExceeded) {
		return "the connection to NATS is down"
	}
	return err.Error()
}

// answerJob is answer for a path that names a job.
func answerJob[T any](s *server, get func(*http.Request, bus.Status) (T, error)) http.Handler {
	return answer(func(r *http.Request) (none T, err error) {
		id, err := bus.ParseJobID(r.PathValue("job"))
		if err != nil {
			return none, badRequest(err)
		}
		status, err := s.bus.Status(r.Context(), id)
		if err != nil {
			return none, err
		}
		return get(r, status)
	})
}

func writeJSON[T any](w http.ResponseWriter, code int, value T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(value) // fails only if the visitor has gone
}

// numbers reads a request's numeric parameters, and keeps the first mistake.
type numbers struct {
	request *http.Request
	err     error
}

func (n *numbers) get(name string, fallback, least, most int) int {
	text := n.request.FormValue(name)
	if text == "" {
		return fallback
	}
	value, err := strconv.Atoi(text)
	if n.err == nil && (err != nil || value < least || value > most) {
		n.err = badRequest(fmt.Errorf("%s must be a whole number from %d to %d, not %.40q", name, least, most, text))
	}
	return value
}

func (n *numbers) page() (offset, limit int) {
	return n.get("offset", 0, 0, math.MaxInt32), n.get("limit", defaultLimit, 0, maxLimit)
}
