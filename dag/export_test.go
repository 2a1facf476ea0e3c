package dag

import "fmt"

// Residue lists the soft state that should be gone when no job is left.
func (s *Scheduler) Residue() []string {
	var residue []string
	for name, n := range map[string]int{
		"attempts": len(s.attempts), "runs": s.runs.len, "pools": len(s.pools), "ready pools": len(s.ready),
		"errands": s.errand.waiting.len, "watched stages": s.speculation.watched.len, "recalls": s.recalled,
		"backlogged workers": s.backlogged.len, "timers": len(s.timers), "stages": len(s.stages),
		"benched stages": s.bench.len, "idle stages": s.idle.len, "idle outputs": s.idle.outputs,
		"idle durable bytes": int(s.idle.durable),
	} {
		if n != 0 {
			residue = append(residue, fmt.Sprint(n, " ", name))
		}
	}
	return residue
}

// Corrupt damages a job's last stage, so that placing its tasks panics.
func (s *Scheduler) Corrupt(id JobID) {
	holds := s.jobs[id].holds
	st := holds[len(holds)-1].stage
	st.lineage.cut.end().Deps = []Dependency{{Parent: "nowhere", Kind: Stored}}
	st.lineage.placed = true
}
