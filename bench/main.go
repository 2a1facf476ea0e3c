// Command bench times a workload on real Sluice processes and checks its answer.
// docs/performance.md gives the method, and peers/ runs the same work on other engines.
package main

import (
	"cmp"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// settings are the command's flags.
type settings struct {
	data, via        string
	warmup, repeat   int
	natsNodes        int
	hosts, listeners bool
	scale            int
	memory           string
	asJSON           bool
}

func main() {
	var s settings
	home, _ := os.UserHomeDir() // without one, -data must be given
	flag.StringVar(&s.data, "data", cmp.Or(os.Getenv("PEERS_DATA"), filepath.Join(home, ".cache/peers/data")), "the `folder` that peers/data.py wrote")
	flag.BoolVar(&s.asJSON, "json", false, "print the JSON line of peers/run.py")
	flag.IntVar(&s.warmup, "warmup", -1, "untimed runs (default: the workload's)")
	flag.IntVar(&s.repeat, "repeat", 0, "timed runs (default: the workload's)")
	flag.StringVar(&s.via, "via", "client", "submit through `client|submit|nats|run`")
	flag.IntVar(&s.natsNodes, "nats", 0, "use an external NATS of `N` nodes, with as many replicas")
	flag.BoolVar(&s.hosts, "hosts", false, "give the workers different hosts, so that blocks travel over NATS")
	flag.BoolVar(&s.listeners, "listeners", false, "run three listeners, one of them stalled")
	flag.IntVar(&s.scale, "scale", 1, "multiply the tasks, jobs or rows of a workload that makes its own input")
	flag.StringVar(&s.memory, "memory", "", "each worker's --memory")
	flag.Usage = func() {
		fmt.Fprintf(os.Stderr, "usage: go run ./bench [flags] WORKLOAD...\nworkloads: %s\nstudies: %s\n",
			strings.Join(slices.Sorted(maps.Keys(workloads)), " "), strings.Join(slices.Sorted(maps.Keys(studies)), " "))
		flag.PrintDefaults()
	}
	flag.Parse()
	if flag.NArg() == 0 || slices.ContainsFunc(flag.Args(), func(name string) bool { return workloads[name] == nil && studies[name] == nil }) {
		flag.Usage()
		os.Exit(2)
	}
	if err := run(s, flag.Args()); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(s settings, names []string) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if s.data, err = filepath.Abs(s.data); err != nil {
		return err
	}
	bin, err := build(s)
	if err != nil {
		return err
	}
	for _, name := range names {
		if studies[name] != nil {
			if err := study(ctx, s, bin, name); err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
			continue
		}
		line, err := measure(ctx, s, bin, name)
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		if s.asJSON {
			err = json.NewEncoder(os.Stdout).Encode(line)
		} else {
			_, err = fmt.Printf("%s: %g %s (%g to %g), %d MiB\n", name, line.Median, line.Unit, line.Min, line.Max, line.PeakRSS)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
