package scheduler

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"runtime"
	"slices"
	"sync"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/micro"

	"github.com/sluice/sluice/bus"
	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/internal/version"
)

// maxWaiting bounds the requests to the run subject that are open at once.
const maxWaiting = 10_000

// serve answers requests, from the end of replay to the end of the term.
func (l *leader) serve(ctx context.Context) error {
	if _, ok := receive(ctx, l.elected); !ok {
		return nil
	}
	welcome, err := bus.Marshal(bus.Welcome{Log: l.identity, Term: l.term.Number})
	if err != nil {
		return err
	}
	names := l.bus.Names
	service, err := micro.AddService(l.bus.Conn, micro.Config{Name: string(names), Version: version.Number, Description: "Sluice scheduler"})
	if err != nil {
		return err
	}
	var waiting sync.WaitGroup
	defer waiting.Wait()
	defer func() { _ = service.Stop() }() // fails only on a closed connection
	seats := make(chan struct{}, maxWaiting)

	// A frozen leader stays subscribed for a while, so questions go to all. Only a
	// submission must reach just one.
	everyone := micro.WithEndpointQueueGroupDisabled()
	err = errors.Join(
		service.AddEndpoint("knock", micro.HandlerFunc(func(r micro.Request) {
			l.respond(r, welcome, nil)
		}), micro.WithEndpointSubject(names.Knock()), everyone),
		service.AddEndpoint("cluster", micro.HandlerFunc(func(r micro.Request) {
			var cluster bus.Cluster
			if l.ask(ctx, func() { cluster = l.describe() }) {
				body, err := json.Marshal(cluster)
				l.respond(r, body, err)
			}
		}), micro.WithEndpointSubject(names.Cluster()), everyone),
		service.AddEndpoint("run", micro.HandlerFunc(func(r micro.Request) {
			select {
			case seats <- struct{}{}:
				waiting.Go(func() {
					body, err := l.runJob(ctx, r)
					l.respond(r, body, err)
					<-seats
				})
			default:
				l.respond(r, nil, errors.New("too many requests are waiting: publish to "+names.Submit()+" instead"))
			}
		}), micro.WithEndpointSubject(names.Run())),
	)
	if err != nil {
		return err
	}
	if l.Leading != nil {
		l.Leading(true)
		defer l.Leading(false)
	}
	<-ctx.Done()
	return nil
}

// runJob submits a request's body and gives the job's last status. If this
// scheduler stops first, that is the status so far: the job goes on under the next.
func (l *leader) runJob(ctx context.Context, r micro.Request) ([]byte, error) {
	submission, err := bus.ReadSubmission(nats.Header(r.Headers()), r.Data())
	if err != nil {
		return nil, err
	}
	id, err := l.bus.Submit(ctx, submission)
	if err != nil {
		return nil, err
	}
	status, err := l.bus.Watch(ctx, id, nil)
	if err != nil {
		status = bus.Status{JobStatus: dag.JobStatus{ID: id, State: dag.Running, Stages: []dag.StageStatus{}}}
		status.Error = "the scheduler stopped before the job ended; it will go on under the next one"
	}
	return status.Encode()
}

// respond puts an error in the body as well, since `nats request --raw` shows no headers.
func (l *leader) respond(r micro.Request, body []byte, err error) {
	if r.Reply() == "" {
		return
	}
	if err == nil {
		err = r.Respond(body)
	} else {
		body, _ = json.Marshal(map[string]string{"state": string(dag.Failed), "error": err.Error()}) // strings always encode
		err = r.Error("400", "request refused", body)
	}
	if err != nil {
		l.bus.Log.Warn("a request was not answered", "subject", r.Subject(), "error", err)
	}
}

func (l *leader) describe() bus.Cluster {
	load := l.dag.Load()
	cluster := bus.Cluster{
		Term: l.term.Number, Version: version.Number,
		Jobs: load.Jobs, Stages: load.Stages, Pending: load.Pending, Running: load.Running,
		Handled: l.handled, BusySeconds: l.busy.Seconds(), Backlog: l.backlog + uint64(len(l.entries)),
		Goroutines: runtime.NumGoroutine(), Workers: []bus.WorkerInfo{},
	}
	for _, w := range l.dag.Workers() {
		info := bus.WorkerInfo{
			Name: w.Name, Host: w.Host, State: "ready", Slots: w.Slots, Running: w.Running, Queued: w.Queued,
			Memory: w.Memory, Disk: w.Stored, DiskBudget: w.DiskBudget, Offers: w.Offers,
		}
		if m := l.roster.members[w.ID]; m != nil {
			info.Resident = m.vitals.Resident
		}
		if w.Draining {
			info.State = "draining"
		} else if w.Excluded {
			info.State = "excluded"
		}
		cluster.Workers = append(cluster.Workers, info)
		if !slices.ContainsFunc(cluster.Catalogs, func(c []byte) bool { return bytes.Equal(c, w.Catalog) }) {
			cluster.Catalogs = append(cluster.Catalogs, w.Catalog)
		}
	}
	return cluster
}
