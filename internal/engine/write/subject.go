package write

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"

	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/internal/engine/duck"
	"github.com/sluice/sluice/internal/remote"
)

// A commit records its progress after so many rows or bytes.
const batchRows, batchBytes = 4096, 8 << 20

// onSubject publishes rows as messages. They wait in the installation's outbox:
//
//	ID/ATTEMPT          what a task wrote, as JSON Lines
//	LINEAGE.parts       the winners, fixed before the first message goes
//	LINEAGE.progress    how far they are published
//
// Messages cannot be taken back. So once some are out, a retry of the job goes on
// with the same rows, in the same order and under the same ids, and drops its own.
type onSubject struct {
	*Target
	env Env
	at  remote.Location
}

type outgoing struct {
	// Write is the ID of the target that staged the rows.
	Write    string
	Receipts []receipt
}

type progress struct {
	Sent, Rows int64
	// Mark is a place in the stream before any message that Sent does not count.
	Mark uint64
}

// load reports whether there is such a record.
func load[T any](ctx context.Context, outbox remote.Bucket, key string, record *T) (bool, error) {
	text, err := remote.ReadAll(ctx, outbox, key)
	if err != nil || text == nil {
		return false, err
	}
	return true, json.Unmarshal(text, record)
}

func save[T any](ctx context.Context, outbox remote.Bucket, key string, record T) error {
	text, err := json.Marshal(record)
	if err != nil {
		return err
	}
	return remote.WriteAll(ctx, outbox, key, text)
}

func (s *onSubject) partsKey() string    { return s.Lineage + ".parts" }
func (s *onSubject) progressKey() string { return s.Lineage + ".progress" }

func (s *onSubject) open(ctx context.Context) (*remote.Publisher, remote.Bucket, error) {
	publisher, err := s.env.Remote.Publisher(ctx, s.at)
	if err != nil {
		return nil, nil, err
	}
	outbox, err := s.env.Remote.Outbox(ctx)
	return publisher, outbox, err
}

// done gives the write's row if all is published.
func (s *onSubject) done(ctx context.Context, outbox remote.Bucket) (*Row, error) {
	var p progress
	if begun, err := load(ctx, outbox, s.progressKey(), &p); err != nil || !begun || p.Sent < p.Rows {
		return nil, err
	}
	return &Row{Path: s.Path, Rows: p.Rows}, nil
}

func (s *onSubject) Check(ctx context.Context) error {
	_, outbox, err := s.open(ctx)
	if err == nil {
		s.Done, err = s.done(ctx, outbox)
	}
	return err
}

func (s *onSubject) Stage(ctx context.Context, db *duck.DB, query string, attempt dag.TaskRef) (Staged, error) {
	publisher, outbox, err := s.open(ctx)
	if err != nil {
		return Staged{}, err
	}
	key := s.ID + "/" + attempt.Attempt.String() + stagedSuffix
	staged, err := s.stageWith(ctx, db, s.env.Scratch, query, attempt, func(part file, content *os.File) error {
		if err := s.checkSizes(content, publisher.MaxSize()); err != nil || part.Size() == 0 {
			return err
		}
		return outbox.Put(ctx, key, content, part.Size())
	})
	done, _ := s.done(ctx, outbox)
	if err = cmp.Or(err, context.Cause(ctx)); err != nil || done != nil {
		tidy(ctx, func(ctx context.Context) error { return outbox.Clear(ctx, key) })
	}
	return staged, err
}

// checkSizes fails before any row is published, rather than in their midst.
func (s *onSubject) checkSizes(rows io.Reader, limit int) error {
	lines := bufio.NewScanner(rows)
	lines.Buffer(make([]byte, min(64<<10, max(limit, 1))), limit)
	var message []byte
	for len(message) <= limit && lines.Scan() {
		message = AppendStrict(message[:0], lines.Bytes())
	}
	if len(message) > limit || errors.Is(lines.Err(), bufio.ErrTooLong) {
		return dag.Fatalf("%s: a row is too large for a message, which holds %d bytes here", s.Path, limit)
	}
	return lines.Err()
}

func (s *onSubject) Discard(ctx context.Context) error { return outlast(ctx, s.discard) }

// discard spares rows of which some are published.
func (s *onSubject) discard(ctx context.Context) error {
	outbox, err := s.env.Remote.Outbox(ctx)
	if err != nil {
		return err
	}
	var parts outgoing
	if _, err := load(ctx, outbox, s.partsKey(), &parts); err != nil || parts.Write == s.ID {
		return err
	}
	return outbox.Clear(ctx, s.ID+"/")
}

// delivery is one attempt to publish, in its turn.
type delivery struct {
	*onSubject
	outbox    *turn
	publisher *remote.Publisher
	outgoing
	progress
	// stored holds the ids of messages past Sent that an earlier attempt got into
	// the stream. Its duplicate window may have forgotten them.
	stored map[string]bool
	// row counts the rows passed, and pending the bytes sent since progress was saved.
	row, pending int64
}

func (s *onSubject) Commit(ctx context.Context, payloads [][]byte) (row Row, err error) {
	outbox, err := s.env.Remote.Outbox(ctx)
	if err != nil {
		return Row{}, err
	}
	d := delivery{onSubject: s}
	err = inTurn(ctx, outbox, s.Lineage+".turn-", turnLife, func(t *turn) error {
		d.outbox = t
		if err := d.begin(ctx, payloads); err != nil {
			return err
		}
		if err := d.publish(ctx); err != nil {
			return d.explain(ctx, err)
		}
		return d.forget(ctx)
	})
	if err == nil || isFinal(err) {
		tidy(ctx, s.Discard)
	}
	return Row{Path: s.Path, Rows: d.Rows}, err
}

// begin finds where an earlier attempt stopped, or else fixes what is to be published.
func (d *delivery) begin(ctx context.Context, payloads [][]byte) (err error) {
	if d.publisher, err = d.env.Remote.Publisher(ctx, d.at); err != nil {
		return err
	}
	begun, err := load(ctx, d.outbox, d.progressKey(), &d.progress)
	if err != nil {
		return err
	}
	if begun {
		if _, err = load(ctx, d.outbox, d.partsKey(), &d.outgoing); err == nil && d.Sent < d.Rows {
			d.stored, err = d.publisher.Stored(ctx, d.idPrefix(), d.Mark)
		}
		return err
	}
	w, err := d.readReceipts(payloads)
	if err != nil {
		return err
	}
	var size int64
	for _, r := range w.receipts {
		size += r.Bytes
	}
	if err := d.publisher.CheckRoom(w.rows, size); err != nil {
		return err
	}
	d.outgoing, d.progress = outgoing{d.ID, w.receipts}, progress{Rows: w.rows, Mark: d.publisher.Mark()}
	if err := save(ctx, d.outbox, d.partsKey(), d.outgoing); err != nil {
		return err
	}
	return save(ctx, d.outbox, d.progressKey(), d.progress)
}

func (d *delivery) idPrefix() string { return "sluice-" + d.Write + "-" }

func (d *delivery) publish(ctx context.Context) error {
	for _, r := range d.Receipts {
		if d.row+r.Rows <= d.Sent {
			d.row += r.Rows
		} else if err := d.publishPart(ctx, r); err != nil {
			return cmp.Or(err, d.publisher.Flush(ctx))
		}
	}
	if d.Sent < d.Rows && d.row != d.Rows {
		return d.expired()
	}
	if d.Sent == d.Rows {
		return nil
	}
	return d.checkpoint(ctx)
}

func (d *delivery) expired() error {
	return dag.Fatalf("%s: rows that waited to be published have expired or were removed", d.Path)
}

func (d *delivery) publishPart(ctx context.Context, r receipt) error {
	part, err := d.outbox.Stat(ctx, d.Write+"/"+r.Attempt+stagedSuffix)
	if err != nil || part == nil {
		return cmp.Or(err, d.expired())
	}
	lines := bufio.NewReaderSize(io.NewSectionReader(remote.NewReader(ctx, d.outbox, *part, part.Size), 0, part.Size), 256<<10)
	for range r.Rows {
		line, err := lines.ReadBytes('\n')
		if err == nil {
			err = d.send(ctx, AppendStrict(make([]byte, 0, len(line)), line))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (d *delivery) send(ctx context.Context, row []byte) error {
	id := d.idPrefix() + strconv.FormatInt(d.row, 10)
	if d.row++; d.row <= d.Sent || d.stored[id] {
		delete(d.stored, id)
		return nil
	}
	if err := cmp.Or(d.outbox.held(), context.Cause(ctx)); err != nil {
		return err
	}
	if err := d.publisher.Send(ctx, id, row); err != nil {
		return err
	}
	if d.pending += int64(len(row)); d.row-d.Sent < batchRows && d.pending < batchBytes {
		return nil
	}
	return d.checkpoint(ctx)
}

func (d *delivery) checkpoint(ctx context.Context) error {
	if err := d.publisher.Flush(ctx); err != nil {
		return err
	}
	if d.Sent, d.pending = d.row, 0; len(d.stored) == 0 {
		d.Mark = d.publisher.Mark()
	}
	return save(ctx, d.outbox, d.progressKey(), d.progress)
}

// forget removes all but the progress.
func (d *delivery) forget(ctx context.Context) error {
	if d.Write == "" {
		return nil
	}
	if err := d.outbox.Clear(ctx, d.Write+"/"); err != nil {
		return err
	}
	return d.outbox.Remove(ctx, remote.Object{Key: d.partsKey()})
}

// explain adds to an error how much was published. If that is nothing, and no
// attempt follows, nothing is kept either.
func (d *delivery) explain(ctx context.Context, cause error) error {
	if !isFinal(cause) {
		return fmt.Errorf("%w (at least %d of %d rows are published)", cause, d.Sent, d.Rows)
	}
	var stored map[string]bool
	publisher, err := d.env.Remote.Publisher(ctx, d.at)
	if err == nil {
		stored, err = publisher.Stored(ctx, d.idPrefix(), d.Mark)
	}
	if published := d.Sent + int64(len(stored)); published > 0 || err != nil {
		return dag.Fatalf("%v; %d of %d rows are published, and `sluice retry` goes on with the rest", cause, published, d.Rows)
	}
	if d.outbox.Remove(ctx, remote.Object{Key: d.progressKey()}) == nil {
		tidy(ctx, d.forget)
	}
	return cause
}
