package dag_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/tracker"
)

var rewrite = flag.Bool("rewrite", false, "regenerate the expected output in testdata")

// outputMark starts the lines of a script that hold its expected output.
const outputMark = "  > "

// TestScripts runs testdata/*.txt, which testdata/README.md explains.
func TestScripts(t *testing.T) {
	paths, err := filepath.Glob("testdata/*.txt")
	if err != nil || len(paths) == 0 {
		t.Fatal("no scripts: ", err)
	}
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		parts := strings.Split(string(text), "\ntest ")
		for i, want := range parts[1:] {
			name, _, _ := strings.Cut(want, "\n")
			t.Run(name, func(t *testing.T) {
				parts[i+1] = transcript(t, want)
				if got := parts[i+1]; got != want && !*rewrite {
					t.Errorf("%s differs; run with -rewrite and read the diff. Got:\n%s", path, got)
				}
			})
		}
		if *rewrite {
			if err := os.WriteFile(path, []byte(strings.Join(parts, "\ntest ")), 0o644); err != nil {
				t.Fatal(err)
			}
		}
	}
}

// transcript runs a script, and gives it back with fresh output.
func transcript(t *testing.T, script string) string {
	t.Helper()
	lines := slices.DeleteFunc(strings.Split(script, "\n"), func(line string) bool { return strings.HasPrefix(line, outputMark) })
	r := newRig(t)
	r.lines = lines[:1:1]
	for i := 1; i < len(lines); i++ {
		r.lines = append(r.lines, lines[i])
		if lines[i] == "" || lines[i][0] == '#' {
			continue
		}
		c := parse(lines[i])
		for ; i+1 < len(lines) && strings.HasPrefix(lines[i+1], "  "); i++ {
			r.lines = append(r.lines, lines[i+1])
			c.body = append(c.body, parse(lines[i+1]))
		}
		r.do(c)
		r.settle()
	}
	return strings.Join(r.lines, "\n")
}

// command is a verb, its plain words, and its key=value options in order.
type command struct {
	verb    string
	words   []string
	options [][2]string
	body    []command
}

func parse(line string) command {
	fields := strings.Fields(line)
	c := command{verb: fields[0]}
	for _, field := range fields[1:] {
		if key, value, ok := strings.Cut(field, "="); ok {
			c.options = append(c.options, [2]string{key, value})
		} else {
			c.words = append(c.words, field)
		}
	}
	return c
}

func (c command) has(word string) bool { return slices.Contains(c.words, word) }

func (c command) text(key, otherwise string) string {
	for _, option := range c.options {
		if option[0] == key {
			return option[1]
		}
	}
	return otherwise
}

func (c command) list(key string) []string {
	return strings.FieldsFunc(c.text(key, ""), func(r rune) bool { return r == ',' })
}

func (c command) number(key string, otherwise int) int {
	return must(strconv.Atoi(c.text(key, strconv.Itoa(otherwise))))
}

func (c command) duration(key string, otherwise time.Duration) time.Duration {
	return must(time.ParseDuration(c.text(key, otherwise.String())))
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func (r *rig) do(c command) {
	switch c.verb {
	case "config":
		r.configure(c)
	case "show":
		r.shown = c
	case "worker":
		r.join(c)
	case "job":
		r.submit(c)
	case "finish", "fail":
		r.report(c)
	case "run":
		r.runAll(c)
	case "repeat":
		r.record(r.lastReport)
	case "wait":
		r.wait(must(time.ParseDuration(c.words[0])))
	case "lose":
		r.lose(c)
	case "migrate":
		r.migrate(c.words[0])
	case "cancel":
		f := dag.CancelRequested{Stage: c.number("stage", 0), Group: c.text("group", ""), Close: c.has("close")}
		if len(c.words) > 0 {
			f.Job = r.jobIDs[c.words[0]]
		}
		r.record(f)
	case "failover":
		r.failover()
	case "corrupt":
		r.Corrupt(r.jobIDs[c.words[0]])
	case "status":
		r.status(c.words[0])
	case "load":
		r.print("%+v, %d stages kept", r.Load(), len(r.Snapshot().Stages))
	default:
		r.t.Fatalf("unknown command %q", c.verb)
	}
}

func (r *rig) configure(c command) {
	config := &r.config
	config.Fair, config.Speculation = c.has("fair"), c.has("speculation")
	config.SpeculateAfter = c.duration("speculate-after", 0)
	config.IdleStages, config.IdleDurable = c.number("idle-stages", 0), int64(c.number("idle-durable", 0))
	config.Pools = map[string]dag.Pool{}
	for _, pool := range c.list("pools") {
		fields := strings.Split(pool, ":")
		config.Pools[fields[0]] = dag.Pool{Weight: must(strconv.Atoi(fields[1])), MinShare: must(strconv.Atoi(fields[2]))}
	}
	r.failover()
}

var (
	dependencyKinds = map[string]dag.DependencyKind{"narrow": dag.Narrow, "stored": dag.Stored, "shuffle": dag.Shuffle, "broadcast": dag.Broadcast}
	goalKinds       = map[string]dag.GoalKind{"store": dag.Store, "collect": dag.Collect, "commit": dag.Commit}
	failureKinds    = map[string]dag.FailureKind{"fatal": dag.Fatal, "replan": dag.Replan, "disk-full": dag.DiskFull, "killed": dag.Killed}
)

// plans reads the body of a job command.
func plans(body []command) []*dag.Plan {
	all := []*dag.Plan{{}}
	for _, c := range body {
		plan := all[len(all)-1]
		if kind, ok := goalKinds[c.verb]; ok {
			plan.Goals = append(plan.Goals, dag.Goal{Dataset: tracker.Key(c.words[0]), Kind: kind, Result: c.has("result"), Commit: []byte(c.words[0])})
		} else if c.verb == "then" {
			all = append(all, &dag.Plan{})
		} else {
			plan.Datasets = append(plan.Datasets, dataset(c))
		}
	}
	all[len(all)-1].Final = true
	return all
}

func dataset(c command) dag.Dataset {
	d := dag.Dataset{
		Key: tracker.Key(c.verb), Steps: []string{c.verb}, Partitions: must(strconv.Atoi(c.words[0])),
		Reusable: c.has("reusable"), Pinned: c.list("pinned"),
		Policy: dag.Policy{
			Needs: c.list("needs"), MaxFailures: c.number("max-failures", 0),
			MaxPerWorker: c.number("max-per-worker", 0), NoSpeculation: c.has("no-speculation"),
		},
	}
	for _, name := range c.list("prefers") {
		switch {
		case name == "-":
			d.Preferred = append(d.Preferred, nil)
		case name[0] == 'w':
			d.Preferred = append(d.Preferred, []dag.Place{{Worker: name}})
		default:
			d.Preferred = append(d.Preferred, []dag.Place{{Host: name}})
		}
	}
	for _, option := range c.options {
		if kind, ok := dependencyKinds[option[0]]; ok {
			parent, over, partial := strings.Cut(option[1], "@")
			dep := dag.Dependency{Parent: tracker.Key(parent), Kind: kind}
			if partial {
				must(fmt.Sscanf(over, "%d:%d", &dep.Over.From, &dep.Over.To))
			}
			d.Deps = append(d.Deps, dep)
		}
	}
	return d
}
