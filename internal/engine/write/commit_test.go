package write

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/job"
)

// scenario is a commit onto what an earlier write left, if before is set.
type scenario struct {
	name         string
	op           job.Write
	before       string
	partitions   []string
	want         string
	noExchanging bool
}

var scenarios = []scenario{
	{"create", create, "", []string{"a2", "b2"}, "a2 b2", false},
	{"overwrite", overwrite, "a1", []string{"a2", "b2"}, "a2 b2", false},
	{"overwrite with nothing", overwrite, "a1", []string{""}, "", false},
	{"overwrite on NFS", overwrite, "a1", []string{"a2", "b2"}, "a2 b2", true},
	{"append", appending, "a1", []string{"a2", "b2"}, "a1 a2 b2", false},
	{"append to nothing", appending, "", []string{"a2"}, "a2", false},
	{"overwrite partitions", overwriteByKey, "a1 b1", []string{"b2 c2", "b3"}, "a1 b2 b3 c2", false},
	{"overwrite partitions on NFS", overwriteByKey, "a1 b1", []string{"b2 c2"}, "a1 b2 c2", true},
	{"append partitions", appendByKey, "a1 b1", []string{"b2 c2"}, "a1 b1 b2 c2", false},
	{"create a file", createOneFile, "", []string{"a2"}, "a2", false},
	{"overwrite a file", overwriteOneFile, "a1", []string{"a2"}, "a2", false},
}

// begin stages the scenario in a new working directory.
func (s scenario) begin(f *fixture) (p pending, old string) {
	f.Chdir(f.TempDir())
	if s.before != "" {
		f.write(s.op, rows(s.before))
	}
	var queries []string
	for _, values := range s.partitions {
		queries = append(queries, rows(values))
	}
	return f.prepare(s.op, queries...), f.values(s.op.Path)
}

// commitWith commits, and calls interrupt before change number step. It reports
// whether there was such a change.
func (s scenario) commitWith(f *fixture, p pending, step int, interrupt func()) (reached bool, err error) {
	c, err := p.newCommit(f.paths)
	f.must(err)
	c.patience = 0
	if s.noExchanging {
		c.exchange = func(_, _ string) error { return errors.ErrUnsupported }
	}
	c.pause = func() {
		if step--; step == -1 {
			reached = true
			interrupt()
		}
	}
	defer func() {
		if value := recover(); value != nil && value != any(crashed{}) {
			panic(value)
		}
	}()
	_, err = c.run(f.Context(), p.payloads)
	return reached, err
}

type crashed struct{}

func crash() { panic(crashed{}) }

func TestCommitSurvivesACrashAtEveryStep(t *testing.T) {
	for _, s := range scenarios {
		t.Run(s.name, func(t *testing.T) {
			f := setup(t)
			for step, reached := 0, true; reached; step++ {
				p, old := s.begin(f)
				var err error
				reached, err = s.commitWith(f, p, step, crash)
				f.must(err)
				// What readers see meanwhile is old or new, or else is not marked complete.
				marked, _ := present("out/" + successName)
				got := f.values(s.op.Path)
				if got != old && got != s.want && (marked || !p.merges() && !s.noExchanging) {
					t.Errorf("after a crash at step %d the output is %q", step, got)
				}
				// The retries crash too, each one step later, until one gets through.
				for retry, again := 0, true; again; retry++ {
					again, err = s.commitWith(f, p, retry, crash)
					f.must(err)
				}
				f.holds(s.op.Path, s.want)
				f.commit(p)
				f.holds(s.op.Path, s.want)
			}
		})
	}
}

func TestAFrozenCommitDoesNoHarmWhenItWakes(t *testing.T) {
	for _, s := range scenarios {
		t.Run(s.name, func(t *testing.T) {
			f := setup(t)
			newer := s.op
			newer.Mode = job.Overwrite
			for step, reached := 0, true; reached; step++ {
				p, _ := s.begin(f)
				want := s.want
				// Whatever the woken attempt returns, nobody is waiting for it.
				reached, _ = s.commitWith(f, p, step, func() {
					_, err := s.commitWith(f, p, -1, nil)
					f.must(err)
					f.holds(s.op.Path, s.want)
					want = "a9 b9 c9"
					_, err = s.commitWith(f, f.prepare(newer, rows(want)), -1, nil)
					f.must(err)
				})
				f.holds(s.op.Path, want)
			}
		})
	}
}

// awaitNextTick returns once new files get a later time than earlier ones.
func (f *fixture) awaitNextTick() {
	path, start := filepath.Join(f.TempDir(), "clock"), time.Now()
	for {
		f.touch(path)
		info, err := os.Stat(path)
		f.must(err)
		if info.ModTime().After(start) {
			return
		}
	}
}

func TestAStaleCommitKeepsNewerOutput(t *testing.T) {
	f := setup(t)
	for _, c := range []struct {
		stale, newer job.Write
		want         string
	}{
		{overwrite, overwrite, "b3 c3"},
		{overwrite, appending, "a2 b2 b3 c3"},
		{overwriteByKey, overwriteByKey, "a2 b3 c3"},
		{overwriteByKey, appendByKey, "a2 b2 b3 c3"},
		{overwriteOneFile, overwriteOneFile, "b3 c3"},
	} {
		for _, repeated := range []bool{false, true} {
			f.Chdir(t.TempDir())
			f.write(c.stale, rows("a1"))
			stale := f.prepare(c.stale, rows("a2 b2"))
			if repeated {
				f.commit(stale)
			}
			f.awaitNextTick()
			f.write(c.newer, rows("b3 c3"))
			f.commit(stale)
			f.holds(c.stale.Path, c.want)
		}
	}
}

func TestOutputDatedInTheFutureIsStillReplaced(t *testing.T) {
	f := setup(t)
	f.write(overwriteOneFile, rows("a1"))
	future := time.Now().Add(time.Hour)
	f.must(os.Chtimes("out.parquet", future, future))
	f.write(overwriteOneFile, rows("a2"))
	f.holds("out.parquet", "a2")
}

func TestRacingJobs(t *testing.T) {
	f := setup(t)
	for _, op := range []job.Write{create, createOneFile, overwrite, overwriteByKey, appending} {
		f.Chdir(t.TempDir())
		var jobs []pending
		var outputs []string
		for i := range 4 {
			outputs = append(outputs, fmt.Sprintf("a%d b%d", i, i))
			jobs = append(jobs, f.prepare(op, rows(outputs[i])))
		}
		errs := make([]error, len(jobs))
		var group sync.WaitGroup
		for i, p := range jobs {
			group.Go(func() { _, errs[i] = p.Commit(t.Context(), f.paths, p.payloads) })
		}
		group.Wait()
		winner := slices.Index(outputs, f.values(op.Path))
		for i, err := range errs {
			if op.Mode == job.ErrorIfExists && i != winner {
				f.refused(err, "already exists")
			} else {
				f.must(err)
			}
		}
		if op.Mode == job.Append {
			f.holds(op.Path, strings.Join(outputs, " "))
		} else {
			f.holds(op.Path, outputs[max(winner, 0)])
		}
	}
}

func TestADestinationThatIsNotSharedIsAnError(t *testing.T) {
	f := setup(t)
	for _, s := range scenarios {
		if s.want == "" {
			continue
		}
		for _, allElsewhere := range []bool{false, true} {
			p, old := s.begin(f)
			here, err := os.Getwd()
			f.must(err)
			if allElsewhere {
				f.must(p.Discard(f.paths))
			}
			f.Chdir(t.TempDir())
			staged, err := f.stage(p.Target, 0, rows("z9"))
			f.must(err)
			p.payloads[0] = staged.Payload
			f.Chdir(here)
			_, err = p.Commit(t.Context(), f.paths, p.payloads)
			f.refused(err, "the workers do not share this destination")
			f.holds(s.op.Path, old)
		}
	}
}

func TestARetriedJobDoesNotWriteAgain(t *testing.T) {
	f := setup(t)
	for _, s := range scenarios {
		f.salt = ""
		f.Chdir(t.TempDir())
		if s.before != "" {
			f.write(s.op, rows(s.before))
		}
		f.salt = "first"
		first, twin := f.prepare(s.op, rows("a2 b2")), f.prepare(s.op, rows("z9"))
		row := f.commit(first)
		if !first.Single {
			f.salt = ""
			later := s.op
			later.Mode = job.Append
			f.write(later, rows("c3"))
		}
		want := f.values(s.op.Path)
		f.salt = "first"
		retry, err := f.plan(s.op, rows(""))
		f.must(err)
		if retry.Done == nil || *retry.Done != row || f.commit(twin) != row {
			t.Errorf("%s: the retry found %v, want %v", s.name, retry.Done, row)
		}
		f.holds(s.op.Path, want)
	}
}

func TestARetryRefusesAHalfFinishedAppend(t *testing.T) {
	f := setup(t)
	f.write(appending, rows("a1"))
	f.salt = "first"
	p := f.prepare(appending, rows("a2"), rows("a3"))
	c, err := p.newCommit(f.paths)
	f.must(err)
	c.pause = func() {
		if f.values("out") != "a1" {
			f.must(p.Discard(f.paths))
		}
	}
	if _, err := c.run(t.Context(), p.payloads); err == nil {
		t.Error("the commit went on without its files")
	}
	_, err = f.plan(appending, rows(""))
	f.refused(err, "perhaps not all its rows")
}
