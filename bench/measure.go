package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/version"
)

// line has the fields of the line that peers/run.py prints.
type line struct {
	Peer        string  `json:"peer"`
	Version     string  `json:"version"`
	Workload    string  `json:"workload"`
	Median      float64 `json:"median"`
	Min         float64 `json:"min"`
	Max         float64 `json:"max"`
	Unit        string  `json:"unit"`
	Runs        int     `json:"runs"`
	Warmup      int     `json:"warmup"`
	PeakRSS     int     `json:"peak_rss_mib"`
	OtherCPU    float64 `json:"other_cpu"`
	P99         float64 `json:"p99,omitempty"`
	Undisturbed float64 `json:"undisturbed,omitempty"`
	Digest      string  `json:"digest,omitempty"`
}

// trial is one timed run.
type trial struct {
	outcome
	took time.Duration
	// undisturbed is what took is in addition to, in the recover workload.
	undisturbed time.Duration
}

func measure(ctx context.Context, s settings, bin, name string) (_ line, err error) {
	w := workloads[name]
	l := line{Peer: "sluice", Version: version.Number, Workload: name, Unit: cmp.Or(w.unit, "s"), Runs: cmp.Or(s.repeat, w.repeat, 3), Warmup: s.warmup}
	if s.via = cmp.Or(w.via, s.via); s.warmup < 0 {
		if l.Warmup = cmp.Or(w.warmup, 1); s.via == "run" {
			l.Warmup = 0
		}
	}
	c, err := newCluster(s, bin)
	if err != nil {
		return l, err
	}
	defer func() { err = errors.Join(err, c.close(err != nil)) }()
	if w.needsData && !c.hasData() {
		return l, fmt.Errorf("no input in %s: run peers/data.py first", s.data)
	}
	ctx, cancel := context.WithTimeout(ctx, 15*time.Minute)
	defer cancel()

	stopSampling := sample(s.via == "run")
	trials, err := runTrials(ctx, c, w, l.Warmup+l.Runs)
	l.PeakRSS, l.OtherCPU = stopSampling()
	if err != nil {
		return l, err
	}
	if l.Digest, err = w.verify(ctx, c, trials); err != nil {
		return l, fmt.Errorf("wrong answer: %w", err)
	}
	l.summarize(trials[l.Warmup:], float64(w.count*s.scale))
	return l, nil
}

func runTrials(ctx context.Context, c *cluster, w *workload, n int) ([]trial, error) {
	if c.via != "run" {
		if err := c.start(ctx); err != nil {
			return nil, err
		}
	}
	job, err := w.job(ctx, c)
	if err != nil {
		return nil, err
	}
	job.Document = append([]byte("reuse: false\n"), job.Document...)
	run := w.run
	if run == nil {
		run = once
	}
	trials := make([]trial, n)
	for i := range trials {
		if w.writes != "" {
			if err := os.RemoveAll(c.out()); err != nil {
				return nil, err
			}
		}
		if trials[i], err = run(ctx, c, job); err != nil {
			return nil, err
		}
	}
	return trials, nil
}

func (l *line) summarize(trials []trial, count float64) {
	var values, undisturbed []float64
	for _, t := range trials {
		value := t.took.Seconds()
		switch {
		case l.Unit == "ms":
			value *= 1000
		case l.Unit != "s":
			value = count / value
		}
		values, undisturbed = append(values, value), append(undisturbed, t.undisturbed.Seconds())
	}
	l.Median, l.Undisturbed = median(values), median(undisturbed)
	l.Min, l.Max = round(values[0]), round(values[len(values)-1])
	if l.Workload == "latency" {
		l.P99 = round(values[(99*len(values)+99)/100-1])
	}
}

// median sorts its argument.
func median(values []float64) float64 {
	slices.Sort(values)
	return round((values[(len(values)-1)/2] + values[len(values)/2]) / 2)
}

func round(value float64) float64 { return math.Round(value*1000) / 1000 }
