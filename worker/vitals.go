package worker

import (
	"sync/atomic"

	"github.com/prometheus/procfs"

	"github.com/sluice/sluice/bus"
)

// serving counts the workers of this process. Each reports an equal share of its
// memory, so that their sum is right.
var serving atomic.Int64

// vitals is empty where there is no /proc.
func vitals() bus.Vitals {
	self, err := procfs.Self()
	if err != nil {
		return bus.Vitals{}
	}
	stat, err := self.Stat()
	if err != nil {
		return bus.Vitals{}
	}
	return bus.Vitals{Resident: int64(stat.ResidentMemory()) / max(serving.Load(), 1)}
}
