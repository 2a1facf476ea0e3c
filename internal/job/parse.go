package job

import (
	"cmp"
	"fmt"
	"strings"
)

// parser holds the state of one Parse. It goes on after a problem, to find the rest.
type parser struct {
	report
	job *Job
	// key is the key being read.
	key string
	// drafts lists the steps in the document's order, and byID finds them by
	// their ids in lower case.
	drafts []*draft
	byID   map[string]*draft
	// tangled is set when a problem leaves it unknown what some step reads.
	tangled bool
	// substituted counts the bytes that parameters have put in.
	substituted int
}

// Parse reads a YAML or JSON document, with params overriding its defaults. The
// error is of type Problems. Time and memory are linear in the document's size.
func Parse(doc []byte, params map[string]string) (*Job, error) {
	p := parser{job: &Job{Reuse: true}}
	if root := load(doc, &p.report); root != nil {
		p.readJob(root, params)
	}
	if err := p.err(); err != nil {
		return nil, err
	}
	return p.job, nil
}

// Name returns the name that a document gives its job, even if the job is
// invalid, or "" if none can be read.
func Name(doc []byte) string {
	if root := load(doc, &report{}); root != nil {
		if name := root.get("name"); name != nil && name.isText() && isName(name.text) {
			return name.text
		}
	}
	return ""
}

func (p *parser) readJob(root *node, params map[string]string) {
	if root.form != mapping {
		p.failf(root.pos, stepsHint, "the document is not a map of keys to values")
		return
	}
	p.readParams(root.get("params"), params)
	for _, entry := range root.pairs {
		p.key = entry.key.text
		if k := keyNamed(jobKeys, p.key); k == nil {
			p.unknownJobKey(entry.key)
		} else if k.apply != nil {
			k.apply(p, p.job, entry.value)
		}
	}
	p.key = "steps"
	switch steps := root.get("steps"); {
	case steps == nil:
		p.failf(root.pos, stepsHint, "the job has no `steps`")
	case steps.form != list || len(steps.items) == 0:
		p.failf(steps.pos, newStepHint, "`steps` must be a list of at least one step")
	case len(steps.items) > MaxSteps:
		p.failf(steps.items[MaxSteps].pos, "split it into several jobs", "the job has %d steps, more than the limit of %d", len(steps.items), MaxSteps)
	default:
		p.readSteps(steps.items)
	}
}

func (p *parser) unknownJobKey(name *node) {
	names := keyNames(jobKeys)
	hint := cmp.Or(Suggest(name.text, names), fmt.Sprintf("a job takes %s", strings.Join(names, ", ")))
	if operationNamed(name.text) != nil || keyNamed(stepKeys, name.text) != nil {
		hint = "it is a key of a step: indent it below `steps`"
	}
	p.failf(name.pos, hint, "unknown key %.60q", name.text)
}
