package planner

import (
	"maps"
	"slices"
	"strings"

	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/internal/job"
	"github.com/sluice/sluice/internal/plan"
)

// NeedCommands is what a worker offers if it may run commands.
const NeedCommands = "commands"

const labelPrefix = "label "

// lower builds the relation of every step that can have one, and sets the goals.
func (r *round) lower() error {
	for _, s := range r.steps {
		if s.live && s.op != nil {
			if err := r.lowerStep(s); err != nil {
				return s.blame(s.Pos, err)
			}
		}
	}
	last := r.index[r.job.Last]
	r.final = !slices.ContainsFunc(r.steps, func(s *step) bool { return s.live && s.rel == nil && !r.onlyCommits(s) })
	switch {
	case !r.final:
	case last.rel != nil && (!r.estimating || !isWrite(last)):
		r.goals[r.ask(last, r.scoped(last, last.rel, plan.Sink{Kind: plan.JSON}), dag.Collect)].Result = true
	default:
		r.goals[slices.IndexFunc(r.goals, func(g goal) bool { return r.commits(g, last) })].Result = true
	}
	return nil
}

func isWrite(s *step) bool {
	_, writes := s.Op.(*job.Write)
	return writes
}

// onlyCommits reports whether all that is left of a step is a commit in this round.
func (r *round) onlyCommits(s *step) bool {
	return isWrite(s) && slices.ContainsFunc(r.goals, func(g goal) bool { return r.commits(g, s) })
}

func (r *round) commits(g goal, s *step) bool {
	return r.memo.Asked[g.Dataset] == asked{Kind: dag.Commit, Step: s.ID}
}

func (r *round) lowerStep(s *step) error {
	if c, committed := r.memo.Commits[s.ID]; committed && isWrite(s) {
		s.rel, s.done = committedRow(s, c), true
		return nil
	}
	if slices.ContainsFunc(s.After, func(before *job.Step) bool { return !r.index[before].done }) {
		return nil
	}
	inputs := make([]*relation, len(s.inputs))
	for i, in := range s.inputs {
		if in.rel == nil {
			return nil
		}
		inputs[i] = project(s, in.rel, s.wants[i].of(in.columns))
		if clashes(inputs[i].needs, policyOf(s).Needs) {
			inputs[i] = cut(s, inputs[i])
		}
	}
	rel, err := s.op.lower(r, s, inputs)
	if rel == nil || err != nil {
		return err
	}
	if isWrite(s) {
		s.rel, s.done = rel, true
		return nil
	}
	rel = r.finish(s, rel)
	// A task that is given up counts as empty, so it may hold nothing else.
	run, _ := s.op.(*running)
	tolerant := run != nil && run.Continue
	if s.Cache || s.Checkpoint || s.awaited || tolerant || r.shared(s) && !rel.cheap() {
		st := newStage(s, rel, plan.Sink{Kind: plan.Block, Columns: rel.columns, Buckets: 1, Checkpoint: s.Checkpoint, Cached: s.Cache})
		if s.awaited {
			r.await(s, st)
		}
		rel = st.deal(s, rel.partitions)
	}
	if tolerant {
		// What was made without the failed tasks' rows answers no other job.
		rel = rel.salted(r.submission.Scope)
	}
	s.rel = rel
	return nil
}

// await sees to it that a step runs to its end, and notes when it has.
func (r *round) await(s *step, st *stage) {
	if r.memo.Done[s.ID] || r.measure(s, st) != nil {
		put(&r.memo.Done, s.ID, true)
		s.done = true
	}
}

// cheap reports whether several readers may each compute the relation.
func (rel *relation) cheap() bool { return !rel.unstable && !rel.costly && rel.depth <= 8 }

// finish gives the step's relation its name and its policy.
func (r *round) finish(s *step, rel *relation) *relation {
	if !r.job.Reuse && !rel.private {
		rel = rel.salted(r.submission.Salt)
	}
	rel = governed(s, rel, policyOf(s))
	if !slices.Contains(rel.steps, s.ID) {
		rel.steps = append(rel.steps, s.ID)
	}
	return rel
}

// governed gives a changeable relation whose tasks obey a policy as well.
func governed(s *step, rel *relation, policy dag.Policy) *relation {
	if policy.Needs == nil && policy.MaxFailures == 0 && policy.Timeout == 0 && policy.MaxPerWorker == 0 && !policy.NoSpeculation {
		return rel.with()
	}
	rel = newRelation(s, plan.Op{Kind: plan.Concat}, rel.partitions, rel.columns, []edge{{relation: rel}}, policy)
	rel.policy = policy
	rel.need(policy.Needs)
	return rel
}

// external is an operator that runs a user's code.
type external interface {
	need() string
}

func policyOf(s *step) dag.Policy {
	policy := dag.Policy{Timeout: s.Timeout, MaxPerWorker: s.MaxPerWorker}
	for _, key := range slices.Sorted(maps.Keys(s.Labels)) {
		policy.Needs = append(policy.Needs, labelPrefix+key+"="+s.Labels[key])
	}
	if op, ok := s.op.(external); ok {
		policy.Needs, policy.NoSpeculation = append(policy.Needs, op.need()), true
	}
	if s.Speculate != nil {
		policy.NoSpeculation = !*s.Speculate
	}
	if s.Retries != nil {
		policy.MaxFailures = *s.Retries + 1
	}
	return policy
}

// clashes reports whether no one worker is likely to meet both sets of needs:
// they ask for other labels, or one for commands and one for Go code.
func clashes(a, b []string) bool {
	labelsA, commandsA, codeA := sortNeeds(a)
	labelsB, commandsB, codeB := sortNeeds(b)
	return commandsA && codeB || codeA && commandsB || !containsAll(labelsA, labelsB) && !containsAll(labelsB, labelsA)
}

func sortNeeds(needs []string) (labels []string, commands, code bool) {
	for _, need := range needs {
		switch {
		case strings.HasPrefix(need, labelPrefix):
			labels = append(labels, need)
		case need == NeedCommands:
			commands = true
		default:
			code = true
		}
	}
	return labels, commands, code
}

// compatible stores the relations that could not share a stage with those before
// them. With sameTask, they are to share each task too.
func compatible(s *step, sameTask bool, relations ...*relation) []*relation {
	var stage lineage
	for i, rel := range relations {
		if clashes(stage.needs, rel.needs) || sameTask && stage.hosts != nil && rel.hosts != nil {
			relations[i] = cut(s, rel)
			continue
		}
		if stage.need(rel.needs); rel.hosts != nil {
			stage.hosts = rel.hosts
		}
	}
	return relations
}
