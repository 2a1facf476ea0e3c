package integration

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/client"
	"github.com/sluice/sluice/dag"
)

const everySecond = "* * * * * *"

func TestScheduledRunFiresOnceAcrossRestartsWithItsTime(t *testing.T) {
	c := newCluster(t)
	scheduler := c.scheduler()
	c.workers("a")
	const job = `{params: {scheduled_at: null, scheduled_date: null}, steps: [{run: 'echo "$scheduled_at/$scheduled_date" >> ran'}]}`
	c.must(job, "sluice", "schedule", "add", "tick", "-", "--cron", everySecond, "--tz", "Pacific/Kiritimati", "--overlap")
	for runs := 1; runs <= 3; runs++ {
		await(t, "a run", func() bool { return len(readLines(c.path("ran"))) >= runs })
		scheduler.Kill()
		scheduler = c.scheduler()
	}
	contains(t, c.must("", "sluice", "schedule", "ls"), "tick", everySecond, "Pacific/Kiritimati")
	c.must("", "sluice", "schedule", "rm", "tick")
	equal(t, "schedules", c.must("", "sluice", "schedule", "ls", "--format", "json"), "[]\n")

	ran := readLines(c.path("ran"))
	equal(t, "distinct times", len(slices.Compact(slices.Sorted(slices.Values(ran)))), len(ran))
	for _, line := range ran {
		at, date, _ := strings.Cut(line, "/")
		utc, err := time.Parse(time.DateTime, at)
		check(t, err)
		equal(t, "the date in the schedule's zone", date, utc.Add(14*time.Hour).Format(time.DateOnly))
	}
}

func TestScheduledRunIsSkippedWhileThePreviousOneRuns(t *testing.T) {
	c := newCluster(t)
	c.scheduler()
	c.workers("a")
	c.must("steps: [{run: 'echo ran >> ran; until [ -e gate ]; do sleep 0.01; done'}]", "sluice", "schedule", "add", "slow", "-", "--cron", everySecond)
	var skipped client.ID
	await(t, "a skipped run", func() bool {
		jobs, _ := c.Jobs(t.Context(), 10)
		return len(readLines(c.path("ran"))) > 0 && slices.ContainsFunc(jobs, func(s client.Status) bool {
			skipped = s.ID
			return s.Name == "slow" && s.State == dag.Cancelled && strings.Contains(s.Error, "still running")
		})
	})
	_, stderr, status := c.run("", "sluice", "result", fmt.Sprint(skipped))
	equal(t, "exit status", status, 1)
	contains(t, stderr, "skipped, because job", "of schedule slow was still running")
	equal(t, "runs", len(readLines(c.path("ran"))), 1)
	c.openGate()
	await(t, "the next run", func() bool { return len(readLines(c.path("ran"))) > 1 })
}
