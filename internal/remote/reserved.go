package remote

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/bus"
	"github.com/sluice/sluice/dag"
)

// reserved is what jobs may not touch in an account: all of each installation,
// and the subjects of NATS itself.
type reserved struct {
	installations []bus.Names
	inbox         string
}

// account gives the connection for a location, and what is reserved there.
func (s *Stores) account(ctx context.Context, at Location) (*bus.Bus, reserved, error) {
	b, err := s.data(ctx, at)
	if err != nil {
		return nil, reserved{}, err
	}
	installations, err := b.Installations(ctx)
	if lacksJetStream(err) && at.Scheme == Subject {
		err = nil
	}
	if err != nil {
		return nil, reserved{}, natsFailure(at, orDenied(b, "STREAM.LIST", err))
	}
	inbox, _, _ := strings.Cut(b.Conn.Opts.InboxPrefix, ".")
	return b, reserved{append(installations, b.Names), inbox}, nil
}

func lacksJetStream(err error) bool {
	return errors.Is(err, nats.ErrNoResponders) || errors.Is(err, jetstream.ErrJetStreamNotEnabled) ||
		errors.Is(err, jetstream.ErrJetStreamNotEnabledForAccount)
}

func (r reserved) checkName(at Location, stream string) error {
	for _, names := range r.installations {
		if names.HasStream(stream) {
			return dag.Fatalf("%s: jobs may not touch %s, which is Sluice's own", at, stream)
		}
	}
	return nil
}

// checkOrigins refuses a stream that copies a reserved one.
func (r reserved) checkOrigins(at Location, config jetstream.StreamConfig) error {
	for _, origin := range append(slices.Clone(config.Sources), config.Mirror) {
		if origin == nil {
			continue
		}
		if err := r.checkName(at, origin.Name); err != nil {
			return err
		}
	}
	return nil
}

// checkSubject refuses a subject, or a pattern that could match one, that is reserved.
func (r reserved) checkSubject(at Location, subject string) error {
	first, _, _ := strings.Cut(subject, ".")
	if strings.HasPrefix(first, "$") || strings.HasPrefix(first, "_") || first == r.inbox {
		return dag.Fatalf("%s: jobs may not touch %s, a subject of NATS itself", at, subject)
	}
	for _, names := range r.installations {
		if names.HasSubject(subject) {
			return dag.Fatalf("%s: jobs may not touch %s, as the subjects below %q are Sluice's own", at, subject, names)
		}
	}
	return nil
}

// checkStream refuses to read a stream that may hold reserved subjects, unless a
// filter keeps them out.
func (r reserved) checkStream(at Location, config jetstream.StreamConfig, filter string) error {
	if err := r.checkOrigins(at, config); err != nil {
		return err
	}
	if first, _, _ := strings.Cut(filter, "."); first != "*" && first != ">" && config.SubjectTransform == nil {
		return r.checkSubject(at, filter)
	}
	for _, subject := range config.Subjects {
		if err := r.checkSubject(at, subject); err != nil {
			return err
		}
	}
	return nil
}
