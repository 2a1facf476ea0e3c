package cli

import (
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/sluice/sluice/client"
	"github.com/sluice/sluice/internal/render"
)

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return humanize.Comma(int64(n)) + " " + noun
}

func size(bytes int64) string { return humanize.IBytes(uint64(max(bytes, 0))) }

func title(s client.Status) string {
	if s.Name == "" {
		return fmt.Sprintf("job %d", s.ID)
	}
	return fmt.Sprintf("job %d (%s)", s.ID, render.Line(s.Name))
}

// elapsed is the time from a job's submission to its end, or to now.
func elapsed(s client.Status) string {
	end := s.Ended
	if end.IsZero() {
		end = time.Now()
	}
	switch d := end.Sub(s.Submitted); {
	case d < time.Second:
		return d.Round(time.Millisecond).String()
	case d < time.Minute:
		return d.Round(100 * time.Millisecond).String()
	default:
		return d.Round(time.Second).String()
	}
}

// stepList names a stage's steps, leaving out the middle of a long chain.
func stepList(steps []string) string {
	if n := len(steps); n > 6 {
		steps = []string{steps[0], steps[1], fmt.Sprintf("%d more", n-4), steps[n-2], steps[n-1]}
	}
	return render.Line(strings.Join(steps, " → "))
}

// failedTasks lists the partitions that a job went on without.
func failedTasks(s client.Status) string {
	var text strings.Builder
	for _, task := range s.FailedTasks {
		fmt.Fprintf(&text, "stage %d, partition %d failed: %s\n", task.Stage, task.Partition, strings.ReplaceAll(task.Error, "\n", "\n    "))
	}
	return text.String()
}
