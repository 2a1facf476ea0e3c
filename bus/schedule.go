package bus

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"
	_ "time/tzdata" // zones must mean the same on machines without a zone database

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/robfig/cron/v3"

	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/internal/pull"
)

// Schedule submits a job at the times of a cron pattern. It is a JetStream message
// schedule: at each time the server copies it to a subject that keeps only its
// latest message, from which the leader starts the job.
type Schedule struct {
	Name string
	// Cron has five fields, or six with seconds first, or is a name such as @daily.
	Cron string
	// Zone is an IANA time zone. Empty means UTC.
	Zone string
	// Overlap starts a run even while the previous one goes on.
	Overlap    bool
	Submission Submission

	// stored is when the server took the schedule. Only Schedules sets it.
	stored time.Time
}

var scheduleName = regexp.MustCompile(`^[\w-]{1,64}$`)

// pattern gives Cron as the server takes it.
func (s Schedule) pattern() string {
	fields := strings.Fields(strings.ToLower(s.Cron))
	if len(fields) == 5 {
		fields = slices.Insert(fields, 0, "0")
	}
	if len(fields) == 6 {
		// Most crons also call Sunday 7.
		days := strings.Split(fields[5], ",")
		for i, day := range days {
			if from, ok := strings.CutSuffix(day, "-7"); ok {
				days[i] = from + "-6,0"
			} else if day == "7" {
				days[i] = "0"
			}
		}
		fields[5] = strings.Join(days, ",")
	}
	return strings.Join(fields, " ")
}

// Times gives a function from a time to the schedule's next one after it, or says
// what is wrong with the schedule.
func (s Schedule) Times() (next func(time.Time) time.Time, err error) {
	if !scheduleName.MatchString(s.Name) {
		return nil, fmt.Errorf("%.80q cannot name a schedule: use up to 64 letters, digits, _ and -", s.Name)
	}
	zone, err := time.LoadLocation(s.Zone)
	if err != nil || s.Zone == "Local" {
		return nil, fmt.Errorf("%q is not a time zone such as Europe/Berlin", s.Zone)
	}
	const example = "'0 2 * * *' is 02:00 each day"
	parsed, err := cron.NewParser(cron.Second | cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow | cron.Descriptor).Parse(s.pattern())
	spec, ok := parsed.(*cron.SpecSchedule)
	switch n := len(strings.Fields(s.pattern())); {
	case !ok && (err == nil || n != 6):
		return nil, fmt.Errorf("cron pattern %q needs five fields: minute, hour, day, month and weekday (%s)", s.Cron, example)
	case !ok:
		return nil, fmt.Errorf("cron pattern %q: %w (%s)", s.Cron, err, example)
	}
	if spec.Location = zone; spec.Next(time.Now()).IsZero() {
		return nil, fmt.Errorf("cron pattern %q names no day that exists", s.Cron)
	}
	return func(after time.Time) time.Time { return spec.Next(after).In(zone) }, nil
}

// latest gives the last time of next that is not after now. The server does not
// say which time a copy stands for, and after an outage it sends one for several.
func latest(next func(time.Time) time.Time, now time.Time) (last time.Time) {
	const longest = 10 * 366 * 24 * time.Hour
	for back := time.Second; last.IsZero() && back < longest; back *= 2 {
		for t := next(now.Add(-back)); !t.IsZero() && !t.After(now); t = next(t) {
			last = t
		}
	}
	return last
}

// PutSchedule stores a schedule, replacing any of its name.
func (b *Bus) PutSchedule(ctx context.Context, s Schedule) error {
	if _, err := s.Times(); err != nil {
		return err
	}
	body, err := Marshal(s)
	if err != nil {
		return err
	}
	header := nats.Header{"Nats-Schedule": {s.pattern()}, "Nats-Schedule-Target": {b.Names.due(s.Name)}}
	if s.Zone != "" {
		header.Set("Nats-Schedule-Time-Zone", s.Zone)
	}
	if _, err := b.JS.PublishMsg(ctx, &nats.Msg{Subject: b.Names.schedule(s.Name), Header: header, Data: body}); err != nil {
		return fmt.Errorf("store schedule %s: %w", s.Name, b.notProvisioned(err))
	}
	return nil
}

// scheduleSubjects counts the messages of the schedule stream by subject.
func (b *Bus) scheduleSubjects(ctx context.Context, filter string) (map[string]uint64, error) {
	stream, err := b.JS.Stream(ctx, b.Names.scheduleStream())
	if err != nil {
		return nil, b.notProvisioned(err)
	}
	info, err := stream.Info(ctx, jetstream.WithSubjectFilter(filter))
	if err != nil {
		return nil, err
	}
	return info.State.Subjects, nil
}

// Schedules lists the schedules by name.
func (b *Bus) Schedules(ctx context.Context) ([]Schedule, error) {
	subjects, err := b.scheduleSubjects(ctx, b.Names.schedule("*"))
	if err != nil {
		return nil, err
	}
	var schedules []Schedule
	for _, subject := range slices.Sorted(maps.Keys(subjects)) {
		msg, err := b.last(ctx, b.Names.scheduleStream(), subject)
		if err != nil {
			return nil, err
		}
		if s := (Schedule{}); msg != nil && Unmarshal(msg.Data, &s) == nil {
			s.stored = msg.Time
			schedules = append(schedules, s)
		}
	}
	return schedules, nil
}

// RemoveSchedule deletes a schedule, and any run of it that is due but not started.
func (b *Bus) RemoveSchedule(ctx context.Context, name string) error {
	schedules, err := b.Schedules(ctx)
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(schedules, func(s Schedule) bool { return s.Name == name }) {
		return fmt.Errorf("%q: no such schedule", name)
	}
	stream, err := b.JS.Stream(ctx, b.Names.scheduleStream())
	if err != nil {
		return err
	}
	return errors.Join(
		stream.Purge(ctx, jetstream.WithPurgeSubject(b.Names.schedule(name))),
		stream.Purge(ctx, jetstream.WithPurgeSubject(b.Names.due(name))),
	)
}

// Firing is one run of a schedule.
type Firing struct {
	Schedule Schedule
	// At is the time for which the run is scheduled.
	At time.Time
}

// LastRun is what the log has seen of a schedule.
type LastRun struct {
	// At is that of the latest firing, and Job the latest that was not skipped.
	At  time.Time
	Job dag.JobID
}

// ReadFirings shows handle the latest firing of each schedule, and then each new
// one, until handle fails or ctx ends. After any break in the reading it starts
// over, so handle must ignore a firing that is not later than one it has had.
func (b *Bus) ReadFirings(ctx context.Context, handle func(Firing) error) error {
	return b.Retry(ctx, "read stream "+b.Names.scheduleStream(), func(ctx context.Context) error {
		if err := b.pastFirings(ctx, handle); err != nil {
			return err
		}
		return b.newFirings(ctx, handle)
	})
}

// pastFirings works out the latest firings from the patterns. A server that
// recovers from a crash sends no copy for the times that it missed.
func (b *Bus) pastFirings(ctx context.Context, handle func(Firing) error) error {
	schedules, err := b.Schedules(ctx)
	if err != nil {
		return err
	}
	for _, s := range schedules {
		next, err := s.Times()
		if err != nil {
			continue // it is logged when it fires
		}
		if at := latest(next, time.Now()); at.After(s.stored) {
			if err := handle(Firing{Schedule: s, At: at}); err != nil {
				return Permanent(err)
			}
		}
	}
	return nil
}

func (b *Bus) newFirings(ctx context.Context, handle func(Firing) error) error {
	return b.followOnce(ctx, b.Names.scheduleStream(), b.Names.due("*"), 0, func(m *pull.Message) error {
		var s Schedule
		var next func(time.Time) time.Time
		err := errors.Join(checkFirstHand(m.Header), Unmarshal(m.Data, &s))
		if err == nil {
			next, err = s.Times()
		}
		if err != nil {
			b.Log.Warn("skipping junk", "subject", m.Subject, "error", err)
			return nil
		}
		return handle(Firing{Schedule: s, At: latest(next, m.Time)})
	})
}

// Fire logs a firing as a submission. It may be stored twice.
func (t *Term) Fire(ctx context.Context, f Firing) error { return t.append(ctx, Record{Firing: &f}) }

// Retired says that a schedule was removed, and had last fired for At.
type Retired struct {
	Name string
	At   time.Time
}

// Retire logs which of these schedules are gone, along with any firing that a
// leader could still read.
func (t *Term) Retire(ctx context.Context, runs map[string]LastRun) error {
	if len(runs) == 0 {
		return nil
	}
	n := t.bus.Names
	stored, err := t.bus.scheduleSubjects(ctx, ">")
	if err != nil {
		return err
	}
	for name, last := range runs {
		if stored[n.schedule(name)]+stored[n.due(name)] > 0 {
			continue
		}
		if err := t.append(ctx, Record{Retired: &Retired{Name: name, At: last.At}}); err != nil {
			return err
		}
	}
	return nil
}
