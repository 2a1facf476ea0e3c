package engine

import (
	"os"
	"sync"
	"time"
)

// spillInterval is how often the spill folder is measured. DuckDB keeps no
// count, and frees the files when a statement ends.
const spillInterval = 50 * time.Millisecond

// watchSpill notes the most that lies in the spill folder until stop is called.
func (a *attempt) watchSpill() (stop func()) {
	var mutex sync.Mutex
	var timer *time.Timer
	var peak int64
	dir := a.spillDir()
	mutex.Lock()
	defer mutex.Unlock()
	timer = time.AfterFunc(spillInterval, func() {
		size := folderSize(dir)
		mutex.Lock()
		defer mutex.Unlock()
		if peak = max(peak, size); timer != nil {
			timer.Reset(spillInterval)
		}
	})
	return func() {
		mutex.Lock()
		defer mutex.Unlock()
		timer.Stop()
		timer = nil
		a.result.Metrics.Spilled += peak
	}
}

// folderSize adds up the files that are there to be seen.
func folderSize(dir string) (size int64) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			size += info.Size()
		}
	}
	return size
}
