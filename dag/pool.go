package dag

import (
	"cmp"
	"time"
)

// pool is a share of the cluster that is in use. Without Config.Fair all jobs
// are in one.
type pool struct {
	Pool
	name string
	// runs holds the stages that have pending tasks.
	runs ranking[*run]
	// load counts each task in a slot as aheadTarget and each queued one as its
	// cost, so that a queue of short tasks weighs at most as much as one more slot.
	load time.Duration
	// users counts the attempts and the runs that refer to the pool.
	users int
	rank  int
}

func (p *pool) position() *int { return &p.rank }

func (p *pool) before(other *pool) bool {
	needy, share := p.standing()
	otherNeedy, otherShare := other.standing()
	if needy != otherNeedy {
		return needy
	}
	return cmp.Or(cmp.Compare(share, otherShare), cmp.Compare(p.name, other.name)) < 0
}

// standing says whether the pool is below its minimum, and how much of its due it has.
func (p *pool) standing() (needy bool, share float64) {
	running := float64(p.load) / float64(aheadTarget)
	if running < float64(p.MinShare) {
		return true, running / float64(p.MinShare)
	}
	return false, running / float64(max(p.Weight, 1))
}

func (r *run) position() *int { return &r.rank }

func (r *run) before(other *run) bool {
	return cmp.Or(r.owner.compare(other.owner), r.stage.compare(other.stage)) < 0
}

func (s *Scheduler) poolName(j *job) string {
	if !s.config.Fair {
		return ""
	}
	return cmp.Or(j.Pool, "default")
}

func (s *Scheduler) poolNamed(name string) *pool {
	p := s.pools[name]
	if p == nil {
		p = &pool{name: name, Pool: s.config.Pools[name]}
		s.pools[name] = p
	}
	return p
}

func (s *Scheduler) charge(p *pool, n int, load time.Duration) {
	p.users += n
	p.load += time.Duration(n) * load
	if p.rank > 0 && len(s.ready) > 1 {
		s.ready.put(p)
	}
}

func (s *Scheduler) dropIfUnused(p *pool) {
	if p.users == 0 {
		delete(s.pools, p.name)
	}
}

// enqueue makes a run that is in no queue wait for workers.
func (s *Scheduler) enqueue(r *run) {
	if r.stage.errand() {
		s.errand.waiting.push(&r.waitLink, r.stage)
		return
	}
	r.pool = s.poolNamed(s.poolName(r.owner))
	r.pool.users++
	r.pool.runs.put(r)
	s.ready.put(r.pool)
}

func (s *Scheduler) dequeue(r *run) {
	r.waitLink.unlink()
	p := r.pool
	if p == nil {
		return
	}
	r.pool = nil
	if p.runs.remove(r); len(p.runs) == 0 {
		s.ready.remove(p)
	}
	p.users--
	s.dropIfUnused(p)
}
