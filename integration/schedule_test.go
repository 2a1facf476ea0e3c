package integration

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/bus"
	"github.com/sluice/sluice/client"
	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/internal/rig"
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

func TestRunMissedDuringACrashOfNATSIsMadeUpFor(t *testing.T) {
	for _, where := range []string{"embedded", "external"} {
		t.Run(where, func(t *testing.T) {
			c := newCluster(t)
			start := func() *rig.Process { return c.scheduler() }
			var server *rig.Process
			if where == "embedded" {
				server = start()
			} else {
				nodes, processes := c.externalNATS(1, "")
				server, start = processes[0], func() *rig.Process { return c.spawn(nodes[0].Command(binDir)) }
				c.scheduler()
			}
			c.workers("a")
			// Two times in the whole year, both of which the outage covers.
			first := time.Now().UTC().Add(2 * time.Second).Truncate(2 * time.Second).Add(2 * time.Second)
			second := first.Add(time.Second)
			check(t, c.Bus().PutSchedule(bounded(t), bus.Schedule{
				Name: "yearly", Cron: first.Format("5,") + second.Format("5 4 15 2 1 *"),
				Submission: bus.Submission{Document: []byte(`{params: {scheduled_at: null}, steps: [{run: 'echo "$scheduled_at" >> ran'}]}`)},
			}))
			if server.Kill(); time.Now().After(first) {
				t.Skip("the machine stalled, and the outage began too late")
			}
			await(t, "both times to pass", func() bool { return time.Now().After(second) })
			start()
			await(t, "the latest run", func() bool { return slices.Contains(readLines(c.path("ran")), second.Format(time.DateTime)) })
			equal(t, "runs", len(readLines(c.path("ran"))), 1)
		})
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
