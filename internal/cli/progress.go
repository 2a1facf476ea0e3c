package cli

import (
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mattn/go-runewidth"
	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"

	"github.com/sluice/sluice/client"
	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/internal/render"
)

const (
	// waitingNotice is how long a job waits before its reason is worth a line.
	waitingNotice = time.Second
	// plainInterval is how often a running stage gets a line, away from a terminal.
	plainInterval = 5 * time.Second
	maxBars       = 12
)

// progress shows a job's stages on stderr: as bars on a terminal, and otherwise as
// plain lines. What is written to it appears above the bars.
type progress struct {
	mu  sync.Mutex
	out io.Writer
	// bars is nil away from a terminal.
	bars   *mpb.Progress
	width  int
	active map[int]*bar

	states   map[int]dag.State
	lastLine time.Time

	waiting      string
	waitingSince time.Time
	waitingTold  bool
}

type bar struct {
	*mpb.Bar
	note atomic.Pointer[string]
}

func newProgress(stderr io.Writer) *progress {
	p := &progress{out: stderr, width: render.Width(stderr), active: map[int]*bar{}, states: map[int]dag.State{}, lastLine: time.Now()}
	if p.width > 0 {
		p.bars = mpb.New(mpb.WithOutput(stderr), mpb.WithWidth(30), mpb.WithRefreshRate(100*time.Millisecond))
		p.out = render.GuardTerminal(p.bars)
	}
	return p
}

func (p *progress) Write(text []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.out.Write(text)
}

func (p *progress) show(s client.Status) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if s.Waiting != p.waiting {
		p.waiting, p.waitingSince, p.waitingTold = s.Waiting, time.Now(), s.Waiting == ""
	} else if !p.waitingTold && s.Waiting != "" && time.Since(p.waitingSince) >= waitingNotice {
		p.waitingTold = true
		fmt.Fprintf(p.out, "waiting: %s\n", s.Waiting)
	}
	due := time.Since(p.lastLine) >= plainInterval
	for _, stage := range s.Stages {
		changed := p.states[stage.ID] != stage.State
		p.states[stage.ID] = stage.State
		switch running := stage.State == dag.Running; {
		case p.bars != nil:
			p.draw(stage)
		case running && due, changed && !running && stage.State != dag.Waiting:
			fmt.Fprintf(p.out, "stage %d (%s): %s, %s\n", stage.ID, stepList(stage.Steps), stage.State, tally(stage))
			p.lastLine = time.Now()
		}
	}
}

func tally(stage dag.StageStatus) string {
	text := fmt.Sprintf("%d/%d tasks", stage.Done, stage.Tasks)
	if stage.Failures > 0 {
		text += ", " + count(stage.Failures, "failure")
	}
	return text
}

// draw keeps a bar for each running stage.
func (p *progress) draw(stage dag.StageStatus) {
	b := p.active[stage.ID]
	if stage.State != dag.Running {
		if b != nil {
			b.Abort(true)
			delete(p.active, stage.ID)
		}
		return
	}
	note := " " + tally(stage)
	if b == nil {
		if len(p.active) == maxBars {
			return
		}
		b = &bar{}
		b.note.Store(&note)
		label := runewidth.Truncate(fmt.Sprintf("stage %d  %s", stage.ID, stepList(stage.Steps)), max(p.width-58, 12), "…")
		// With no total at first, a bar never completes by itself: a stage can lose output.
		b.Bar = p.bars.New(0, mpb.BarStyle().Lbound("").Filler("━").Tip("╸").Padding("·").Rbound(""),
			mpb.PrependDecorators(decor.Name(label, decor.WCSyncSpaceR)),
			mpb.AppendDecorators(decor.Any(func(decor.Statistics) string { return *b.note.Load() })))
		b.SetTotal(int64(stage.Tasks), false)
		p.active[stage.ID] = b
	}
	b.note.Store(&note)
	b.SetCurrent(int64(stage.Done))
}

// close removes the bars.
func (p *progress) close() {
	if p.bars == nil {
		return
	}
	for _, b := range p.active {
		b.Abort(true)
	}
	p.bars.Wait()
}
