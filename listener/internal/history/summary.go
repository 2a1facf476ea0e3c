package history

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

// A measure is skewed if its largest value is skewRatio times its median, and
// exceeds it by enough to matter.
const skewRatio = 3

var skewFloors = []struct {
	measure string
	floor   int64
}{{"run_ns", int64(200 * time.Millisecond)}, {"rows_in", 100_000}, {"bytes_in", 8 << 20}}

// Summary describes a stage's attempts. Quantiles and Skew cover the successful ones.
type Summary struct {
	Outcomes  map[string]int       `json:"outcomes"`
	Locality  map[string]int       `json:"locality"`
	Quantiles map[string]Quantiles `json:"quantiles"`
	Skew      []Skew               `json:"skew"`
	Workers   []WorkerShare        `json:"workers"`
}

// Quantiles are values that occurred, chosen by nearest rank.
type Quantiles struct {
	Min    int64 `json:"min"`
	P25    int64 `json:"p25"`
	Median int64 `json:"median"`
	P75    int64 `json:"p75"`
	P95    int64 `json:"p95"`
	Max    int64 `json:"max"`
	Total  int64 `json:"total"`
}

// Skew points at the attempt that stands out in a measure.
type Skew struct {
	Measure   string `json:"measure"`
	Partition int    `json:"partition"`
	Worker    string `json:"worker"`
}

// WorkerShare is one worker's part in a stage.
type WorkerShare struct {
	Worker    string        `json:"worker"`
	Host      string        `json:"host"`
	Attempts  int           `json:"attempts"`
	Succeeded int           `json:"succeeded"`
	Run       time.Duration `json:"run_ns"`
}

// Summary describes a stage.
func (j *Job) Summary(stage int) Summary {
	attempts := j.of(stage)
	s := Summary{Outcomes: map[string]int{}, Locality: map[string]int{}, Quantiles: map[string]Quantiles{}, Skew: []Skew{}, Workers: shares(attempts)}
	for _, a := range attempts {
		s.Outcomes[a.outcome.Value()]++
		s.Locality[a.locality.Value()]++
	}
	attempts = slices.DeleteFunc(attempts, func(a *attempt) bool { return a.outcome != succeeded })
	if len(attempts) == 0 {
		return s
	}
	values := make([]int64, len(attempts))
	for name, measure := range measures {
		for i, a := range attempts {
			values[i] = measure(a)
		}
		s.Quantiles[name] = quantiles(values)
	}
	for _, rule := range skewFloors {
		if q := s.Quantiles[rule.measure]; q.Max >= skewRatio*q.Median && q.Max-q.Median >= rule.floor {
			worst := slices.MaxFunc(attempts, orders[rule.measure])
			s.Skew = append(s.Skew, Skew{Measure: rule.measure, Partition: int(worst.partition), Worker: worst.worker.name})
		}
	}
	return s
}

// quantiles sorts values, of which there must be some.
func quantiles(values []int64) Quantiles {
	slices.Sort(values)
	at := func(percent int) int64 { return values[(len(values)*percent+99)/100-1] }
	q := Quantiles{Min: values[0], P25: at(25), Median: at(50), P75: at(75), P95: at(95), Max: at(100)}
	for _, v := range values {
		q.Total += v
	}
	return q
}

func shares(attempts []*attempt) []WorkerShare {
	workers, groups := byWorker(attempts)
	shares := make([]WorkerShare, len(workers))
	for i, w := range workers {
		s := WorkerShare{Worker: w.name, Host: w.host, Attempts: len(groups[w])}
		for _, a := range groups[w] {
			if s.Run += a.metrics.Run; a.outcome == succeeded {
				s.Succeeded++
			}
		}
		shares[i] = s
	}
	return shares
}

// byWorker groups attempts, and lists their workers by host and name.
func byWorker(attempts []*attempt) ([]*worker, map[*worker][]*attempt) {
	groups := map[*worker][]*attempt{}
	for _, a := range attempts {
		groups[a.worker] = append(groups[a.worker], a)
	}
	return slices.SortedFunc(maps.Keys(groups), func(a, b *worker) int {
		return cmp.Or(compareNames(a.host, b.host), compareNames(a.name, b.name))
	}), groups
}

// compareNames puts worker-9 before worker-10.
func compareNames(a, b string) int { return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b)) }
