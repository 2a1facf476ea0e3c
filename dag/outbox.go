package dag

import "github.com/sluice/sluice/tracker"

// outbox gathers the actions of one event. Orders are held until its end, so
// that each worker gets few.
type outbox struct {
	actions []Action
	// addressed lists the workers that have orders.
	addressed agenda[*worker]
	frees     []Free
	// freeing gives the index in frees for a worker.
	freeing  map[tracker.WorkerID]int
	discards []Discard
}

// orders are what one worker is about to be told.
type orders struct {
	kills, recalls []tracker.AttemptID
	launches       []Launch
}

func (s *Scheduler) emit(a Action) { s.out.actions = append(s.out.actions, a) }

func (s *Scheduler) ordersFor(w *worker) *orders {
	if o := &w.orders; len(o.kills)+len(o.recalls)+len(o.launches) == 0 {
		s.out.addressed.add(w)
	}
	return &w.orders
}

// freeBlock deletes a block. One on a lost worker is freed when that comes back.
func (s *Scheduler) freeBlock(at tracker.Location) {
	if at.Worker != "" && s.workers[at.Worker] == nil {
		return
	}
	i, ok := s.out.freeing[at.Worker]
	if !ok {
		i = len(s.out.frees)
		s.out.freeing[at.Worker] = i
		s.out.frees = append(s.out.frees, Free{Worker: at.Worker})
	}
	s.out.frees[i].Blocks = append(s.out.frees[i].Blocks, at.Block)
}

func (s *Scheduler) flush() {
	for _, w := range s.out.addressed.take() {
		o := w.orders
		w.orders = orders{}
		if w.gone {
			continue
		}
		if len(o.kills) > 0 {
			s.emit(Kill{Worker: w.ID, Attempts: o.kills})
		}
		if len(o.recalls) > 0 {
			s.emit(Kill{Worker: w.ID, Attempts: o.recalls, OnlyQueued: true})
		}
		for _, launch := range o.launches {
			s.emit(launch)
		}
	}
	for _, f := range s.out.frees {
		delete(s.out.freeing, f.Worker)
		s.emit(f)
	}
	for _, d := range s.out.discards {
		s.emit(d)
	}
	s.out.frees, s.out.discards = nil, nil
}
