package remote

import (
	"errors"
	"fmt"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/bus"
	"github.com/sluice/sluice/dag"
)

func failure(kind dag.FailureKind, format string, args ...any) error {
	return &dag.Failure{Kind: kind, Message: fmt.Sprintf(format, args...)}
}

func changed(at Location) error {
	return failure(dag.Replan, "%s changed or was removed while the job ran", at)
}

// orDenied replaces an error by the server's latest complaint about permissions,
// if that mentions name. A request that is not permitted merely times out.
func orDenied(b *bus.Bus, name string, err error) error {
	if last := b.Conn.LastError(); err != nil && errors.Is(last, nats.ErrPermissionViolation) && strings.Contains(last.Error(), name) {
		return last
	}
	return err
}

// Codes by which JetStream says that it has no room.
const (
	storeFailed           jetstream.ErrorCode = 10077
	accountLimit          jetstream.ErrorCode = 10002
	insufficientResources jetstream.ErrorCode = 10023
)

// natsFailure keeps nil nil.
func natsFailure(at Location, err error) error {
	if _, known := errors.AsType[*dag.Failure](err); known || err == nil || isLocal(err) {
		return err
	}
	what := "stream"
	if at.Scheme == Objects {
		what = "bucket"
	}
	switch refusal, refused := errors.AsType[*jetstream.APIError](err); {
	case errors.Is(err, nats.ErrPermissionViolation):
		return dag.Fatalf("%s: the worker's NATS user lacks a permission: %v", at, err)
	case errors.Is(err, jetstream.ErrStreamNotFound):
		return dag.Fatalf("%s: there is no %s %q; `nats %s ls` lists them", at, what, at.Name, at.Scheme)
	case errors.Is(err, jetstream.ErrInvalidStreamName), errors.Is(err, jetstream.ErrStreamNameRequired):
		return dag.Fatalf("%s: %q cannot be the name of a %s", at, at.Name, what)
	case !refused:
		return failure(dag.Errored, "%s: JetStream does not answer: %v", at, err)
	case refusal.ErrorCode == storeFailed || refusal.ErrorCode == accountLimit || refusal.ErrorCode == insufficientResources:
		return dag.Fatalf("%s: the %s is full: %s", at, what, refusal.Description)
	case refusal.Code < 500:
		return dag.Fatalf("%s: NATS refuses: %s", at, refusal.Description)
	}
	return failure(dag.Errored, "%s: %v", at, err)
}
