package main

import (
	"math"
	"os"
	"runtime"
	"time"

	"github.com/prometheus/procfs"
)

// sample watches this process and its descendants, as peers/run.py does. stop gives
// the peak of their summed resident memory in MiB, and the share of the machine
// that other processes used. Both are zero without Linux's /proc.
func sample(often bool) (stop func() (peakMiB int, otherCPU float64)) {
	interval := 250 * time.Millisecond
	if often {
		interval = 50 * time.Millisecond
	}
	start, busyBefore := time.Now(), busySeconds()
	_, ownBefore := tree()
	peak := 0
	done, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for ticks := time.Tick(interval); ; {
			select {
			case <-done:
				return
			case <-ticks:
				rss, _ := tree()
				peak = max(peak, rss)
			}
		}
	}()
	return func() (int, float64) {
		close(done)
		<-stopped
		rss, own := tree()
		other := (busySeconds() - busyBefore - (own - ownBefore)) / time.Since(start).Seconds() / float64(runtime.NumCPU())
		return max(peak, rss) >> 20, math.Round(max(other, 0)*100) / 100
	}
}

func busySeconds() float64 {
	fs, err := procfs.NewDefaultFS()
	if err != nil {
		return 0
	}
	stat, _ := fs.Stat() // zero on failure
	return stat.CPUTotal.User + stat.CPUTotal.Nice + stat.CPUTotal.System + stat.CPUTotal.Steal
}

// tree sums the resident bytes and CPU seconds of this process and its descendants.
func tree() (rss int, cpu float64) {
	const ticksPerSecond = 100
	all, _ := procfs.AllProcs() // none on failure
	children := map[int][]procfs.ProcStat{}
	var pending []procfs.ProcStat
	for _, p := range all {
		if stat, err := p.Stat(); err == nil && p.PID == os.Getpid() {
			pending = append(pending, stat)
		} else if err == nil {
			children[stat.PPID] = append(children[stat.PPID], stat)
		}
	}
	for len(pending) > 0 {
		stat := pending[0]
		pending = append(pending[1:], children[stat.PID]...)
		rss += stat.ResidentMemory()
		cpu += stat.CPUTime() + float64(stat.CUTime+stat.CSTime)/ticksPerSecond
	}
	return rss, cpu
}
